"""One function per idea of the theory. ``erm_magic.theory`` makes them public."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from erm_magic.core.results.lesson import Lesson
from erm_magic.core.results.report import Report


def lesson_report(
    topic: str,
    settings: Mapping[str, Any],
    rows: Sequence[Mapping[str, Any]],
    *,
    values: Mapping[str, Any] | None = None,
    curves: Mapping[str, Any] | None = None,
) -> Report:
    """Return the report of a lesson, with NumPy's numbers turned into Python's."""
    names = rows[0] if rows else ()
    table = {name: tuple(np.array([row[name] for row in rows]).tolist()) for name in names}
    figures = {name: float(value) for name, value in (values or {}).items()}
    drawn = {name: tuple(np.ravel(c).astype(float).tolist()) for name, c in (curves or {}).items()}
    return Report(lesson=Lesson(topic, dict(settings), table, figures, drawn))
