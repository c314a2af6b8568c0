"""Whether a few rows dominate an unbounded loss."""

import math

import numpy as np

from erm_magic.core.metrics import Scored
from erm_magic.core.metrics.losses import squared_error
from erm_magic.core.results.evaluation import Finding

_FEWEST_ROWS = 10


def check_heavy_tail(scored: Scored) -> Finding | None:
    """Report losses whose second moment is not settling down.

    mean(loss²)/mean(loss)² is the kurtosis of the errors when the loss is their square. It
    stays near 3 for Gaussian errors and 6 for Laplace ones, and grows as the cube root of n
    for Student's t₃. So the threshold grows a little more slowly.
    """
    metric, losses, what = scored.metric, scored.losses, "the loss"
    if metric.tail == "squared error":
        losses = squared_error(scored).reshape(scored.n, -1).mean(axis=1)
        what = "the squared error"
    if losses is None or metric.loss_range or scored.n < _FEWEST_ROWS or not losses.any():
        return None
    sizes = np.abs(losses) / np.abs(losses).max()
    threshold = 4.1 * (scored.n / 100) ** 0.3 if scored.n >= 100 else 5.0
    # Errors at the level of rounding, or a loss of 0 or 1, have no tail to speak of.
    rounding = what != "the loss" and losses.max() < 1e-20 * np.mean(scored.y_true**2)
    if (
        np.mean(sizes**2) <= threshold * sizes.mean() ** 2
        or rounding
        or np.isin(losses, (0, 1)).all()
    ):
        return None
    # An accurate classifier's few errors always carry its log loss. They are a tail only if
    # it gave the truth a probability that n honest forecasts would hardly ever give.
    if metric.tail == "surprise" and losses.max() < math.log(100 * scored.n):
        return None
    count = max(1, scored.n // 100)
    part = np.partition(sizes, -count)[-count:].sum() / sizes.sum()
    rows = "The worst row carries" if count == 1 else f"The worst {count:,} rows carry"
    cap = "cap the loss with clip for a proved bound" if metric.family != "r2" else "report MAE too"
    return Finding(
        "heavy-tail",
        "warning",
        f"{rows} {part:.0%} of {what} of {scored.n:,} rows. Worse rows may be unseen, so the "
        f"interval may be too narrow. Look at the largest errors, or {cap}.",
        count=count,
    )
