"""The gap between the training and the test score, against the sampling error of both."""

import math
from collections.abc import Iterator

from erm_magic.core.bounds.heldout import score_limits
from erm_magic.core.bounds.limits import Limits, share
from erm_magic.core.findings.inspection import Inspection
from erm_magic.core.metrics import Scored
from erm_magic.core.results.evaluation import Finding, Gap
from erm_magic.core.results.spelling import figure, metric_name


def measure_gap(train: Scored, test: Scored, limits: Limits | None, delta: float) -> Gap:
    """Return the gap. ``limits`` are the test score's; without them nothing is tested.

    The samples are independent, so their margins add in squares. The test spends δ/2, which
    leaves room for the small true gap that even a well-specified model has.
    """
    higher = test.metric.higher_is_better
    gap = train.value - test.value if higher else test.value - train.value
    if limits is None:
        return Gap(gap, None)
    log_delta = share(delta, 2)
    margin = abs(limits.pessimistic(log_delta, higher_is_better=not higher) - test.value)
    if gap <= margin:
        return Gap(gap, False if math.isfinite(margin) else None)
    worst = score_limits(train).pessimistic(log_delta, higher_is_better=higher)
    # Training losses that are all zero show no spread at all.
    slack = worst - train.value if math.isfinite(worst) else 0.0
    return Gap(gap, gap > math.hypot(margin, slack))


def overfit(case: Inspection) -> Iterator[Finding]:
    """Yield a note on a gap that exceeds sampling error."""
    if case.result and (gap := case.result.gap) and gap.significant:
        message = (
            f"Training {metric_name(case.result.metric)} is better by {figure(gap.value)}, too "
            "much to be chance, so do not quote it. More rows or a simpler model may narrow "
            "the gap."
        )
        yield Finding("overfit", "note", message)
