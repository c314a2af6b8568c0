"""pandas: a table of labels against predictions."""

from collections.abc import Iterator
from typing import Any

from erm_magic.capture.calls import Adapter, Call, Watched
from erm_magic.capture.facts import Fact, Measured


def _crosstab(call: Call, _: Any) -> Iterator[Fact]:
    if call.arguments["values"] is None:
        arrays = call.positional(0), call.positional(1)
        yield Measured(*arrays, ["accuracy"], summary_of="crosstab", unordered=True)


ADAPTER = Adapter((Watched("crosstab", "pandas", _crosstab),))
