"""The cell that is being recorded, and what comes of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from erm_magic.capture.expressions import MEETS
from erm_magic.capture.printout import Printout
from erm_magic.capture.source import Flow, Source, names_test_labels, parse_cell

if TYPE_CHECKING:
    from erm_magic.core.records.scores import Record


@dataclass(eq=False)
class CellState:
    """A running cell. ``passes`` holds the number of each splitter's latest pass, by its id."""

    number: int
    source: str
    namespace: Mapping[str, Any] = field(repr=False)
    printout: Printout
    keep_subject: bool = False
    passes: dict[int, int] = field(default_factory=dict)

    @cached_property
    def parsed(self) -> Source:
        """The cell's statements."""
        return parse_cell(self.source)

    def compares_labels(self, flow: Flow) -> bool:
        """Whether the source sets something against what may be test labels."""
        uses = flow.expand(self.parsed.uses)
        return MEETS in uses and any(map(names_test_labels, uses))


@dataclass(frozen=True)
class Subject:
    """The model that a cell fitted last, with its data, for refits on request."""

    model: Any
    X_train: Any
    y_train: Any
    groups: Any = None
    X_test: Any = None
    y_test: Any = None
    metric: Any = None
    times: Any = None
    settled: frozenset[str] = frozenset()
    groups_test: Any = None


@dataclass(frozen=True)
class Recording:
    """What was seen in a cell, and one quiet line for each thing that went wrong."""

    records: tuple["Record", ...] = ()
    troubles: tuple[str, ...] = ()
    subject: Subject | None = None
