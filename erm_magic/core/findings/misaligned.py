"""``misaligned``: labels in another order than the rows or the predictions that they meet."""

import math
from collections.abc import Iterator

import numpy as np

from erm_magic.core.findings.inspection import Inspection
from erm_magic.core.findings.slips import Pair, Slip, lead, reported, rescored
from erm_magic.core.metrics import Scored, score_constant
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.fingerprints import hash_rows, pair
from erm_magic.core.records.hindsight import reordering
from erm_magic.core.results.evaluation import Finding

# An order that may be an accident must do better by this many standard errors. It is one order,
# named in advance, and on a clean notebook it is the worse one.
_BETTER = 3.0
# Labels with this many rows for each value are classes, which the user may have renamed.
_ROWS_PER_CLASS = 4


def labels_out_of_order(case: Inspection) -> Iterator[Finding]:
    """Yield a warning for scored labels that are out of order, or else for training labels."""
    if found := list(reported("misaligned", _scored_labels)(case)):
        yield from found
        return
    sample = case.whole or case.train
    if (
        sample is None
        or sample.inputs is None
        or sample.inputs.counts_up
        or sample.labels.counts_up
    ):
        return
    order, labels = reordering(sample.inputs, sample.labels), sample.labels.values
    if order is not None and (count := int(np.count_nonzero(labels[order] != labels))):
        message = (
            f"The index shows that the {len(labels):,} training rows and their labels are in "
            "different orders, so the model learned from other rows' labels. Fit on y.loc[X.index]."
        )
        yield Finding("misaligned", "warning", message, count, case.fitted_in)


def _scored_labels(given: Pair) -> Slip | None:
    scored, (matched, sure) = given.scored, _matched(given)
    if matched is None or (right := rescored(scored, *matched)) is None:
        return None
    if lead(right, scored) <= 1e-6 * abs(scored.value) or _is_renaming(scored, *matched):
        return None
    if not sure and not _restores_skill(right, scored):
        return None
    return Slip(
        f"The {scored.n:,} labels and their predictions are in different orders.",
        "Metrics go by position, not by index: sort or shuffle both together.",
        "In matching order",
        right.value if scored.weights is None else None,  # Weights may be in either order.
    )


def _matched(given: Pair) -> tuple[tuple[Array, Array] | None, bool]:
    """Return the arrays in matching order, and whether only a slip explains that they were not."""
    known, sample, scored = given.known, given.sample, given.scored
    rows = known.named or (sample.inputs if sample else None)
    if rows and sample and (order := reordering(rows, sample.labels)) is not None:
        # An index that counts up may have been reset, and then names no row.
        return (scored.y_true[order], scored.y_pred), not (
            rows.counts_up or sample.labels.counts_up
        )
    return known.matched, known.surely_matched


def _is_renaming(scored: Scored, truth: Array, guess: Array) -> bool:
    """Whether classes of one size have merely swapped their names."""
    old, new = hash_rows(truth), hash_rows(scored.y_true)
    classes = len(np.unique(old))
    few = classes * _ROWS_PER_CLASS <= scored.n and np.array_equal(guess, scored.y_pred)
    return few and len(np.unique(pair(old, new))) == classes


def _restores_skill(right: Scored, given: Scored) -> bool:
    """Whether the given order does about as well as a constant, and the other clearly better."""
    if right.linear is None or given.linear is None:
        return False
    error = math.hypot(*(float(np.linalg.norm(s.influence)) for s in (right.linear, given.linear)))
    constant = score_constant(given)
    like_chance = constant is None or lead(given, constant[1]) < lead(right, given)
    return like_chance and lead(right, given) > _BETTER * error
