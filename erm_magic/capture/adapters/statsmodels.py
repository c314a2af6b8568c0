"""statsmodels, whose models take their labels in the constructor."""

from collections.abc import Iterator
from typing import Any

from erm_magic.capture.calls import Adapter, Call, Watched, packages_of
from erm_magic.capture.facts import Fact, Fitted


def _fit(call: Call, _: Any) -> Iterator[Fact]:
    yield Fitted(call.owner, None, vars(call.owner).get("endog"))


ADAPTER = Adapter(
    (Watched("fit", read=_fit, applies=lambda kind: "statsmodels" in packages_of(kind)),)
)
