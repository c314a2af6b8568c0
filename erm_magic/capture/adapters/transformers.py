"""Transformers: its trainer runs an ordinary loop, and returns the numbers of each evaluation."""

from collections.abc import Iterator
from typing import Any

from erm_magic.capture.adapters.torch import reported
from erm_magic.capture.calls import Adapter, Call, Watched, packages_of
from erm_magic.capture.facts import Fact

_TIMINGS = ("runtime", "per_second", "_time", "epoch")


def _is_trainer(kind: type) -> bool:
    return "transformers" in packages_of(kind) and hasattr(kind, "evaluation_loop")


def _evaluated(_: Call, result: Any) -> Iterator[Fact]:
    metrics = result if isinstance(result, dict) else getattr(result, "metrics", None) or {}
    yield reported({k: value for k, value in metrics.items() if not k.endswith(_TIMINGS)})


ADAPTER = Adapter(
    (
        *(
            Watched(name, read=_evaluated, applies=_is_trainer, inside="all", by_anyone=True)
            for name in ("evaluate", "predict")
        ),
        # Nothing in these is a score, and they call the model once for each token.
        Watched("GenerationMixin.generate", "transformers.generation.utils"),
    )
)
