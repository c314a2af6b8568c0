"""pandas: a table of labels against predictions, and calls that read labels ahead of a fit."""

import sys
from collections.abc import Iterator
from typing import Any

from erm_magic.capture.calls import Adapter, Call, Watched
from erm_magic.capture.facts import Fact, Grouped, Measured, Ranked


def _crosstab(call: Call, _: Any) -> Iterator[Fact]:
    if call.arguments["values"] is None:
        arrays = call.positional(0), call.positional(1)
        yield Measured(*arrays, ["accuracy"], summary_of="crosstab", unordered=True)


def _correlations(call: Call, result: Any) -> Iterator[Fact]:
    # A notebook that fits no models never pays for importing scikit-learn.
    if "sklearn" in sys.modules:
        yield Ranked(f"{call.name}()", call.owner, result)


def _column_of_groups(_: Call, groups: Any) -> Iterator[Fact]:
    """Read ``df.groupby(key)[column]``, whatever is then computed from it.

    ``obj`` and ``keys`` are not documented. If they move, tests/leaks/test_cases.py fails.
    """
    if "sklearn" in sys.modules and type(groups).__name__ == "SeriesGroupBy":
        yield _grouped(groups, groups.obj)


def _aggregated(call: Call, _: Any) -> Iterator[Fact]:
    """Read ``agg({column: how})`` and ``agg(name=(column, how))``."""
    given, frame = call.positional(0), call.owner.obj
    named = [pair[0] for pair in call.arguments.values() if type(pair) is tuple and pair]
    names = [name for name in (given if type(given) is dict else named) if type(name) is str]
    for name in dict.fromkeys(names) if "sklearn" in sys.modules else ():
        if list(frame.columns).count(name) == 1:
            yield _grouped(call.owner, frame.iloc[:, list(frame.columns).index(name)])


def _grouped(groups: Any, column: Any) -> Grouped:
    keys = groups.keys if type(groups.keys) is list else [groups.keys]
    names = [key.name if type(key).__name__ == "Series" else key for key in keys]
    key = " and ".join(f"`{name:.40}`" for name in names if isinstance(name, str))
    return Grouped(key or "category", column, groups.ngroup)


# On Python 3.11 these would have every cell that uses pandas profiled.
_READ_LABELS = (
    *(Watched(f"DataFrame.{name}", "pandas", _correlations) for name in ("corr", "corrwith")),
    Watched("DataFrameGroupBy.aggregate", "pandas", _aggregated),
    *(
        Watched(name, "pandas", _column_of_groups)
        for name in ("DataFrameGroupBy.__getitem__", "GroupBy.__getattr__", "Series.groupby")
    ),
)
ADAPTER = Adapter(
    (Watched("crosstab", "pandas", _crosstab), *_READ_LABELS * (sys.version_info >= (3, 12)))
)
