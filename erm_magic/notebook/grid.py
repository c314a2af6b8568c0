"""The values that ``--sweep NAME=VALUES`` runs over."""

import math
from collections.abc import Iterable, Sequence
from itertools import islice
from numbers import Integral, Real
from typing import Any

from IPython.core.error import UsageError

from erm_magic.core.naming import describe
from erm_magic.core.results.sweep import Setting
from erm_magic.notebook.arguments import evaluate, one_line, quote

MOST_NAMES = 2
MOST_RUNS = 10_000

# Each value beside the form in which it is shown and saved.
Axis = list[tuple[Any, Setting]]


def read_grid(words: Sequence[str], namespace: dict[str, Any], *, repeat: int) -> dict[str, Axis]:
    """Return each swept name's values, or refuse a grid that is too large."""
    grid: dict[str, Axis] = {}
    for word in words:
        name, _, expression = word.partition("=")
        if not (name.isidentifier() and expression):
            raise UsageError(
                f"--sweep takes NAME=VALUES without spaces; got {quote(word)}. "
                "Write, for example, --sweep degree=1,3,9."
            )
        if name in grid:
            raise UsageError(f"--sweep names {name} twice. List all its values once.")
        if not (values := _values(evaluate(expression, namespace))):
            raise UsageError(f"{quote(word)} has no values. Give at least one.")
        grid[name] = [*zip(values, _settings(values), strict=True)]
    if len(grid) > MOST_NAMES:
        raise UsageError(f"--sweep takes one or two names; got {len(grid)}. Fix the others.")
    if math.prod(map(len, grid.values())) * repeat > MOST_RUNS:
        raise UsageError(
            f"This asks for more than {MOST_RUNS:,} runs, which is the limit. "
            "Sweep fewer values, or lower --repeat."
        )
    return grid


def _values(given: Any) -> list[Any]:
    alone = isinstance(given, str) or hasattr(given, "fit") or getattr(given, "ndim", 1) == 0
    if alone or not isinstance(given, Iterable):
        return [given]
    return list(islice(given, MOST_RUNS + 1))


def _settings(values: Sequence[Any]) -> list[Setting]:
    settings = [_setting(value) for value in values]
    if len(set(settings)) == len(settings):
        return settings
    # Values that look alike can differ, as max_features=1 and 1.0 do.
    return [f"{setting} (#{place})" for place, setting in enumerate(settings, 1)]


def _setting(value: Any) -> Setting:
    if isinstance(value, Integral) and not isinstance(value, bool) and abs(int(value)) < 2**53:
        return int(value)
    if isinstance(value, Real) and not isinstance(value, Integral) and math.isfinite(value):
        return float(value)
    if hasattr(value, "fit") and not isinstance(value, type):
        return describe(value)
    # The text of an array or a frame would put the user's rows into the saved report.
    if shape := getattr(value, "shape", None):
        return f"{type(value).__name__} {tuple(shape)}"
    return one_line(str(getattr(value, "__name__", value)), 40)
