"""Transformers: its trainer runs an ordinary loop, and returns the numbers of each evaluation."""

from collections.abc import Iterator
from typing import Any

from erm_magic.capture.adapters.torch import reported
from erm_magic.capture.calls import Adapter, Call, Watched, packages_of
from erm_magic.capture.facts import Fact

_TIMINGS = ("runtime", "per_second", "_time", "epoch")


def _is_trainer(kind: type) -> bool:
    return "transformers" in packages_of(kind) and hasattr(kind, "evaluation_loop")


def _evaluated(call: Call, result: Any) -> Iterator[Fact]:
    metrics = result if isinstance(result, dict) else getattr(result, "metrics", None) or {}
    trainer, numbers = call.owner, {k: v for k, v in metrics.items() if not k.endswith(_TIMINGS)}
    callbacks = (type(callback).__name__ for callback in trainer.callback_handler.callbacks)
    picks = trainer.args.load_best_model_at_end or "EarlyStoppingCallback" in callbacks
    # Of several sets of rows, or of those that a callback scores, it is not known which decides.
    own = call.positional(0) is None and not isinstance(trainer.eval_dataset, dict)
    yield reported(numbers, stops=own and picks and trainer.is_in_train)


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
