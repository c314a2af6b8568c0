"""PyTorch: loaders and their batches, calls of networks, losses and gradients."""

import functools
import sys
from collections.abc import Iterator
from typing import Any

from erm_magic.capture.calls import Adapter, Call, Watched, packages_of
from erm_magic.capture.facts import (
    Compared,
    Differentiated,
    Fact,
    Fed,
    Forwarded,
    Iterating,
    Labelled,
    Reported,
)

_LOSSES = """
    binary_cross_entropy binary_cross_entropy_with_logits cross_entropy huber_loss l1_loss mse_loss
    nll_loss smooth_l1_loss
"""
_MOST_REPORTED = 50


def labelled(data: Any) -> Labelled:
    """Return the inputs and labels in a pair, or in a dataset of tensors; else the data itself."""
    if isinstance(data, list | tuple) and len(data) > 1:
        return data[0], data[1]
    if (library := sys.modules.get("torch.utils.data")) is not None:
        if type(data) is library.DataLoader:
            return labelled(data.dataset)
        if type(data) is library.TensorDataset:
            return labelled(data.tensors)
        if type(data) is library.Subset and (whole := labelled(data.dataset))[1] is not None:
            return whole[0][data.indices], whole[1][data.indices]
    return data, None


def reported(values: Any, *, stops: bool = False) -> Reported:
    """Return the numbers that a library gave as one, or in a dict."""
    given = list(values.values())[:_MOST_REPORTED] if isinstance(values, dict) else [values]
    single = (v for v in given if isinstance(v, float) or getattr(v, "shape", None) == ())
    return Reported([float(v.item() if hasattr(v, "item") else v) for v in single], stops)


@functools.lru_cache(maxsize=1024)
def _is_module(kind: type) -> bool:
    return "torch" in packages_of(kind) and hasattr(kind, "named_parameters")


@functools.lru_cache(maxsize=1024)
def _is_network(kind: type) -> bool:
    names = [base.__name__ for base in kind.__mro__]
    return "torchmetrics" not in packages_of(kind) and not any("Loss" in name for name in names)


def _only_predicts(kind: type) -> bool:
    """Whether a module's own ``predict`` says less than the calls inside it, as it has no fit."""
    return _is_module(kind) and not hasattr(kind, "fit")


def _is_optimizer(kind: type) -> bool:
    return "torch" in packages_of(kind) and hasattr(kind, "add_param_group")


def _called(call: Call, output: Any) -> Iterator[Fact]:
    if _is_network(type(call.owner)):  # type: ignore[arg-type]
        yield Forwarded(call.owner, call.arguments, output)
    else:
        yield from _compared(call, output)


def _compared(call: Call, _: Any) -> Iterator[Fact]:
    yield Compared(call.arguments.get("target", call.positional(1)))


def _entry(name: str, module: str, read: Any, **options: Any) -> Watched:
    return Watched(name, module, read, by_anyone=True, located=read is _called, **options)


_DATA = "torch.utils.data.dataloader"
ADAPTER = Adapter(
    (
        _entry("DataLoader.__iter__", _DATA, lambda call, it: [Iterating(call.owner, it)]),
        # These two are private, since the public way is a global hook, which torch.compile warns
        # of. tests/capture/test_adapters.py fails if they move.
        _entry(
            "_BaseDataLoaderIter.__next__",
            _DATA,
            lambda call, batch: [Fed(call.owner, batch)],
            even_failed=True,
        ),
        _entry("Module._wrapped_call_impl", "torch.nn.modules.module", _called),
        _entry("forward", "", _called, applies=_is_module),
        *(
            Watched(name, applies=_only_predicts, inside="all")
            for name in ("predict", "predict_proba", "score")
        ),
        # Nothing inside these is wanted, and Python 3.11 is slow where it looks.
        *(
            Watched(name, applies=_is_optimizer, unless="closure")
            for name in ("step", "zero_grad")
            if sys.version_info < (3, 12)
        ),
        *(_entry(name, "torch.nn.functional", _compared) for name in _LOSSES.split()),
        _entry("Tensor.backward", "torch._tensor", lambda call, _: [Differentiated(call.owner)]),
    )
)
