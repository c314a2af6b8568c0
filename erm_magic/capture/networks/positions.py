"""Outputs for each token or pixel, summed up for each row on the device that holds them.

A row's tokens are not independent, so the row is the observation, and weighs as many as it has.
"""

import sys
from dataclasses import replace
from typing import Any

from erm_magic.capture.networks.tensors import Parts, is_label_name, is_one_answer, named_parts
from erm_magic.core.metrics import LOSS, METRICS, Metric
from erm_magic.core.records.tensors import WIDEST_OUTPUT

# Rows are summed up in pieces of about this many numbers, so that no copy of the logits is made.
_MOST_AT_ONCE = 2**20
Target = tuple[str, Any]


def _each(name: str, unit: str) -> Metric:
    known = METRICS[name]
    return replace(
        LOSS,
        name=f"{name} per {unit}",
        higher_is_better=known.higher_is_better,
        limits=known.limits,
        loss_range=known.loss_range,
        transform=known.transform,
    )


# What `sums_by_row` gives, as pairs of a count and a sum, in the order of `_classes` and `_values`.
_OF_CLASSES = "accuracy", "log_loss", "log_loss", "log_loss"
SUMMED = {
    unit: [_each(name, unit) for name in names]
    for unit, names in (
        ("token", _OF_CLASSES),
        ("pixel", _OF_CLASSES[:2]),
        ("value", (*_OF_CLASSES[:3], "mse", "mae")),
    )
}


def target_of(output: Any, arguments: Any, batch: Parts | None) -> Target | None:
    """Return what an output has one answer for, and the first tensor with a target for each."""
    shape, several = output.shape, not is_one_answer(output)
    if not several and max(shape[1:], default=1) <= WIDEST_OUTPUT:
        return None
    given = [*named_parts(arguments), *(batch or ())]
    named = [part for name, part in given if is_label_name(name)]
    # With no name, labels come last in a batch. An autoencoder's target is the first part.
    for target in named or [part for name, part in (batch or [])[::-1] if "mask" not in name]:
        if target.shape[0] != shape[0]:
            continue
        if target.is_floating_point():
            if target.numel() == output.numel():
                return "value", target
        elif several and len(shape) == 3 and target.shape == shape[:-1]:
            return "token", target
        elif several and target.numel() * shape[1] == output.numel():
            return "pixel" if shape[1] > 1 else "value", target
    return None


def sums_by_row(output: Any, unit: str, target: Any) -> Any:
    """Return each row's count of targets and its sum of losses, for each metric in `SUMMED`."""
    torch, n = sys.modules["torch"], len(output)
    target = target.detach().to(output.device, non_blocking=output.is_cuda).reshape(n, -1)
    output = output.detach()
    if unit == "pixel":
        output = output.reshape(n, output.shape[1], -1).transpose(1, 2)
    size = max(1, _MOST_AT_ONCE * n // output.numel())
    summed = _values if unit == "value" else _classes
    pieces = zip(output.split(size), target.split(size), strict=True)
    return torch.cat([torch.stack(summed(some.float(), truth), 1) for some, truth in pieces])


def _classes(logits: Any, truth: Any) -> list[Any]:
    """A target that is no class, such as -100 or 255, is left out."""
    truth, most = truth.long(), logits.shape[2] - 1
    counted, truth = (truth >= 0) & (truth <= most), truth.clamp(0, most)[..., None]
    total = logits.logsumexp(2, keepdim=True)
    pairs = (
        (counted, logits.argmax(2, keepdim=True) != truth),
        (counted, total - logits.gather(2, truth)),
        (counted[:, 1:], total[:, :-1] - logits[:, :-1].gather(2, truth[:, 1:])),  # The next token.
    )
    sums = [
        part.sum(1, dtype=logits.dtype)
        for kept, losses in pairs
        for part in (kept, losses[..., 0].masked_fill(~kept, 0))
    ]
    return [*sums, sums[0], sums[-1]]  # Transformers may divide those losses by all the tokens.


def _values(outputs: Any, truth: Any) -> list[Any]:
    """The outputs may be logits, probabilities or measurements."""
    torch = sys.modules["torch"]
    outputs, truth = outputs.reshape(truth.shape), truth.float()
    chances = outputs.clamp(0, 1)
    losses = (
        (outputs > 0) != truth,
        torch.nn.functional.softplus(outputs) - truth * outputs,
        -truth * chances.log().clamp(min=-100) - (1 - truth) * (-chances).log1p().clamp(min=-100),
        (outputs - truth).square(),
        (outputs - truth).abs(),
    )
    count = outputs.new_full((len(truth),), truth.shape[1])
    return [part for loss in losses for part in (count, loss.sum(1, dtype=count.dtype))]
