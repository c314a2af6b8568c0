"""``misaligned``: labels in another order than the rows or the predictions that they meet."""

import math
from collections.abc import Iterator

import numpy as np

from erm_magic.core.findings.inspection import Inspection
from erm_magic.core.findings.slips import CLEAR, Pair, Slip, lead, reported, rescored
from erm_magic.core.metrics import Scored, score_constant
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.columns import correlations, some
from erm_magic.core.records.fingerprints import hash_rows, pair
from erm_magic.core.records.hindsight import reordering
from erm_magic.core.records.rows import Positions, Sample
from erm_magic.core.results.evaluation import Finding

# An order that may be an accident must do better by this many standard errors. It is one order,
# named in advance, and on a clean notebook it is the worse one.
_BETTER = 3.0
# Labels with this many rows for each value are classes, which the user may have renamed.
_ROWS_PER_CLASS = 4
# Training labels in such an order must follow a column twice as well, on up to this many rows.
_STRONGER, _MOST_ROWS = 2, 2000
# Drift takes a model's mean recall a little below a half, and swapped classes take it below this.
_BACKWARDS, _FEWEST_OF_A_CLASS = 0.25, 10


def labels_out_of_order(case: Inspection) -> Iterator[Finding]:
    """Yield a warning for scored labels that are out of order, or else for training labels."""
    if found := list(reported("misaligned", lambda p: _scored_labels(p) or _swapped(p))(case)):
        yield from found
        return
    sample = case.whole or case.train
    if sample is None or sample.inputs is None:
        return
    if _split_apart(sample):
        message = (
            "The rows and their labels came out of two splits that drew different rows, so the "
            "model learned from other rows' labels. Split both in one call: train_test_split(X, y)."
        )
        yield Finding("misaligned", "warning", message, len(sample), case.fitted_in)
        return
    order, labels = reordering(sample.inputs, sample.labels), sample.labels.values
    # An index that counts up may have been reset, and then only the values can tell.
    doubtful = sample.inputs.counts_up or sample.labels.counts_up
    if order is not None and doubtful and not _fits_better(sample, order):
        return
    if order is not None and (count := int(np.count_nonzero(labels[order] != labels))):
        message = (
            f"The index shows that the {len(labels):,} training rows and their labels are in "
            "different orders, so the model learned from other rows' labels. Fit on y.loc[X.index]."
        )
        yield Finding("misaligned", "warning", message, count, case.fitted_in)


def _split_apart(sample: Sample) -> bool:
    """Whether two splits took the rows and the labels from other places, and no column follows."""
    X, y = sample.inputs, sample.labels
    if X is None or X.part is None or y.part is None or X.part is y.part:
        return False
    own, other = (X.index, y.index) if X.place is None or y.place is None else (X.place, y.place)
    if own is None or other is None or np.array_equal(np.argsort(own), np.argsort(other)):
        return False
    return _following(sample, np.arange(len(sample))) < CLEAR


def _fits_better(sample: Sample, order: Positions) -> bool:
    """Whether some column follows the labels in this order, and far less in the given one."""
    given, matched = (_following(sample, each) for each in (np.arange(len(order)), order))
    return matched > CLEAR and matched > _STRONGER * given


def _following(sample: Sample, order: Positions) -> float:
    """Return the best correlation of a column with the labels in some order, in standard errors."""
    X, y = sample.inputs.columns if sample.inputs else None, sample.labels.columns
    if X is None or y is None or X.values is None or y.values is None or not y.whole:
        return math.nan
    places = some(len(X.at), _MOST_ROWS)
    alike = correlations(X.values[places], y.values[order[X.at[places]], :1])
    return float(np.abs(alike).max()) * math.sqrt(len(places))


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


def _swapped(given: Pair) -> Slip | None:
    """Find two classes that are each taken for the other far more often than a coin would."""
    scored, coded = given.scored, given.scored.coded
    if given.holdout is None or coded is None or scored.metric.needs != "labels":
        return None
    if coded.multilabel or len(coded.classes) != 2 or coded.guess.ndim > 1:
        return None
    sizes = np.bincount(coded.truth, minlength=2)
    if sizes.min() < _FEWEST_OF_A_CLASS:
        return None
    recalls = np.bincount(coded.truth, coded.truth == coded.guess) / sizes
    error = math.sqrt((1 / sizes).sum()) / 4
    if recalls.mean() > min(_BACKWARDS, 0.5 - CLEAR * error):
        return None
    right = rescored(scored, scored.y_true, coded.classes[1 - coded.guess])
    return Slip(
        f"The {scored.n:,} predictions are far worse than a coin, as if the two classes had "
        "changed names.",
        "Encode the labels once, for the training and the scored rows.",
        "With the predicted classes exchanged",
        right.value if right else None,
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
