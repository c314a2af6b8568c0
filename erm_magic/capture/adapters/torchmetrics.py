"""torchmetrics: the numbers that its metrics give. Recomputing them tells which they are."""

from collections.abc import Iterator
from typing import Any

from erm_magic.capture.adapters.torch import reported
from erm_magic.capture.calls import Adapter, Call, Watched, packages_of
from erm_magic.capture.facts import Fact


def _computed(_: Call, result: Any) -> Iterator[Fact]:
    yield reported(result)


def _is_metric(kind: type) -> bool:
    return "torchmetrics" in packages_of(kind)


ADAPTER = Adapter((Watched("compute", read=_computed, applies=_is_metric, by_anyone=True),))
