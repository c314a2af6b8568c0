"""Whether a few rows dominate an unbounded loss."""

import math
from contextlib import suppress

import numpy as np

from erm_magic.core.errors import InputError
from erm_magic.core.metrics import Scored
from erm_magic.core.metrics.arrays import Array, is_binary
from erm_magic.core.metrics.losses import absolute_error, squared_error
from erm_magic.core.metrics.scoring import score_part
from erm_magic.core.results.evaluation import Finding
from erm_magic.core.results.spelling import metric_name

_FEWEST_ROWS = 10
# A deviance of rare claims is lopsided at any size. It has a tail only if its largest row gives
# this share of the variance, as an exponential loss's does in under 1% of samples of 100.
_DOMINANT = 0.5
# Under Laplace errors, which the interval allows for, the worst rows seldom carry this share of
# the loss.
_SLIGHT = 0.2
_ERRORS = {"squared error": squared_error, "absolute error": absolute_error}


def check_heavy_tail(scored: Scored) -> Finding | None:
    """Report losses whose second moment is not settling down, in the score's own metric."""
    metric, losses = scored.metric, scored.losses
    if errors := _ERRORS.get(metric.tail):
        losses = errors(scored).reshape(scored.n, -1).mean(axis=1)
    if losses is None or metric.loss_range or scored.n < _FEWEST_ROWS or not _heavy(scored, losses):
        return None
    count, name = max(1, scored.n // 100), metric_name(metric.name)
    kept = np.argpartition(np.abs(losses), -count)[:-count]
    rows, them = ("The worst row", "it") if count == 1 else (f"The worst {count:,} rows", "them")
    effect, slight = "", False
    with suppress(InputError):
        without = score_part(scored, kept).value
        perfect = metric.limits[metric.higher_is_better]
        slight = abs(without - scored.value) < _SLIGHT * abs(perfect - scored.value) < math.inf
        digits = next((d for d in range(3, 9) if f"{without:.{d}g}" != f"{scored.value:.{d}g}"), 3)
        digits = max(digits, min(9, len(f"{max(abs(without), abs(scored.value)):.0f}")))
        effect = f": without {them}, it is {without:,.{digits}g}, not {scored.value:,.{digits}g}"
    fix = "cap the loss with clip"
    fix = fix if metric.family in ("mean", "function") else "report the median absolute error too"
    return Finding(
        "heavy-tail",
        "note" if slight else "warning",
        f"{rows} of {scored.n:,} weigh{'s' * (count == 1)} heavily on {name}{effect}. "
        f"The interval may be too narrow. Look at the largest errors, or {fix}.",
        count=count,
    )


def _heavy(scored: Scored, losses: Array) -> bool:
    """Whether mean(loss²)/mean(loss)² is too high.

    That is the kurtosis of the errors when the loss is their square. It stays near 3 for Gaussian
    errors and 6 for Laplace ones, and grows as the cube root of n for Student's t₃. So the
    threshold grows a little more slowly.
    """
    tail, largest = scored.metric.tail, float(np.abs(losses).max())
    # A loss of 0 or 1, or errors at the level of rounding, have no tail to speak of.
    if is_binary(losses):
        return False
    if tail in _ERRORS and np.allclose(
        scored.y_true, scored.y_pred, rtol=0, atol=_rounding(scored)
    ):
        return False
    # An accurate classifier's few errors always carry its log loss. They are a tail only if
    # it gave the truth a probability that n honest forecasts would hardly ever give.
    if tail == "surprise" and largest < math.log(100 * scored.n):
        return False
    sizes = np.abs(losses) / largest
    if tail == "skewed" and _DOMINANT * (sizes @ sizes) > 1:
        return False
    threshold = 4.1 * (scored.n / 100) ** 0.3 if scored.n >= 100 else 5.0
    return bool(np.mean(sizes**2) > threshold * sizes.mean() ** 2)


def _rounding(scored: Scored) -> float:
    return 1e-10 * math.sqrt(np.mean(scored.y_true**2))
