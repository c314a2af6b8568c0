"""Results of the worlds where the truth is known."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Lesson:
    """One idea of the theory, worked out.

    ``topic`` names the function that made it, and ``settings`` what it was asked. ``table`` holds
    equally long columns, ``values`` single figures, and ``curves`` what only the picture needs.
    """

    topic: str
    settings: dict[str, Any]
    table: dict[str, tuple[Any, ...]]
    values: dict[str, float] = field(default_factory=dict)
    curves: dict[str, tuple[float, ...]] = field(default_factory=dict)

    def to_rows(self) -> list[dict[str, Any]]:
        """Return the table, one dict per row."""
        rows = zip(*self.table.values(), strict=True)
        return [dict(zip(self.table, row, strict=True)) for row in rows]
