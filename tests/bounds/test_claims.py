"""What may be called proved, and what may be called better."""

import math
from functools import partial

import numpy as np
import pytest
from scipy import sparse, stats
from sklearn import metrics as sk

import erm_magic as erm
from erm_magic.core.bounds.folds import fold_limits
from erm_magic.core.bounds.heldout import beats, difference_limits, score_limits
from erm_magic.core.metrics import METRICS, resolve_metric, score_rows
from erm_magic.core.records.units import find_units

rng = np.random.default_rng(0)
N = 100
Y = rng.integers(2, size=N)
GUESS, OTHER = Y ^ (rng.random((2, N)) < 0.2)
WORDS = np.array(["ham", "spam"])
LOG_DELTA = math.log(0.05)


def ends(limits):
    interval = limits.interval(0.05)
    return interval.low, interval.high


@pytest.mark.parametrize("metric", ["accuracy", "f1"])
@pytest.mark.parametrize(("weights", "groups"), [(np.full(N, 3), None), (None, np.arange(N))])
def test_weights_or_groups_that_are_all_alike_cost_the_proof_and_no_width(metric, weights, groups):
    plain = [score_rows(METRICS[metric], Y, p) for p in (GUESS, OTHER)]
    given = [score_rows(METRICS[metric], Y, p, weights=weights) for p in (GUESS, OTHER)]
    units = find_units(N, groups, ordered=False)
    assert score_limits(plain[0]).guarantee == "proved"
    for usual, found in (
        (score_limits(plain[0]), score_limits(given[0], units)),
        (difference_limits(*plain), difference_limits(*given, units)),
    ):
        assert (found.guarantee, ends(found)) == ("approximate", ends(usual))


def test_groups_of_one_size_prove_nothing():
    units = find_units(N, np.arange(N) // 2, ordered=False)
    limits = score_limits(score_rows(METRICS["accuracy"], Y, GUESS), units)
    assert (limits.method, limits.guarantee) == ("gaffke", "approximate")
    assert "of one size" in limits.note


@pytest.mark.parametrize(
    ("name", "coding", "options", "classes", "proved"),
    [
        ("recall", [0, 1], {}, None, True),
        ("recall", [False, True], {}, None, True),
        ("recall", [-1, 1], {}, None, True),
        ("recall", [1, 2], {}, None, True),
        ("recall", [0, 0], {}, None, True),
        ("recall", [2, 2], {}, None, False),
        ("f1", [0, 2], {}, None, False),
        ("recall", ["ham", "ham"], {}, None, False),
        ("precision", WORDS, {}, None, False),
        ("precision", WORDS, {"pos_label": "ham"}, None, True),
        ("precision", WORDS, {"labels": WORDS}, None, True),
        ("precision", WORDS, {}, WORDS, True),
        ("accuracy", WORDS, {}, None, True),
        ("f1_micro", WORDS, {}, None, True),
        ("balanced_accuracy", [0, 1], {}, None, False),
        ("balanced_accuracy", [0, 1], {"labels": [0, 1]}, None, True),
        ("balanced_accuracy", WORDS, {}, WORDS, True),
    ],
)
def test_classes_read_from_the_rows_prove_nothing(name, coding, options, classes, proved):
    y, p = np.array(coding)[[Y, GUESS]]
    scored = score_rows(resolve_metric(name, **options), y, p, classes=classes)
    limits = score_limits(scored, method="clopper-pearson" if name == "balanced_accuracy" else None)
    assert (limits.guarantee == "proved") == proved
    assert ("read from these rows" in limits.note) != proved


def test_a_brier_score_needs_to_know_its_classes():
    chances = rng.random((2, N))
    for y, guarantee in ((Y, "proved"), (WORDS[Y], "approximate")):
        a, b = (score_rows(METRICS["brier"], y, p) for p in chances)
        assert score_limits(a).guarantee == difference_limits(a, b).guarantee == guarantee


@pytest.mark.parametrize("zero_division", [0, 1])
def test_a_class_that_is_never_predicted_counts_as_0_to_1(zero_division):
    y, p = np.r_[np.tile([0, 1], 5000), 2], np.r_[np.tile([0, 1], 5000), 0]
    metric = partial(sk.precision_score, average="macro", zero_division=zero_division)
    found = erm.bound_predictions(y, p, metric=metric).evaluations[0].interval
    assert (found.low, found.high) == pytest.approx((2 / 3, 1), abs=0.01)


@pytest.mark.parametrize("n", [12, 100, 5000])
@pytest.mark.parametrize("noise", [0, 1e-14, 1e-9, 1e-4])
@pytest.mark.parametrize("metric", ["r2", "mse", "rmse", "mae"])
def test_a_perfect_fit_beats_a_constant(metric, noise, n):
    y, errors = np.random.default_rng(1).normal(100, 30, (2, n))
    report = erm.bound_predictions(y, y + noise * (errors - 100), metric=metric)
    assert report.evaluations[0].baseline.beaten


def test_a_lead_that_is_the_same_on_every_row_is_judged_by_their_number():
    for n, expected in ((4, False), (5, True)):
        y = np.arange(n, dtype=float)
        a, b = (score_rows(METRICS["mae"], y, y + offset) for offset in (1, 2))
        assert beats(a, b, LOG_DELTA) == expected
        assert not beats(b, a, LOG_DELTA)


@pytest.mark.parametrize("metric", ["r2", "mae", sk.median_absolute_error])
def test_a_difference_too_small_to_print_is_a_tie(metric):
    y, errors = np.random.default_rng(0).normal(size=(2, 400))
    a, near, far = (
        score_rows(resolve_metric(metric), y, y + errors * scale) for scale in (1, 1 + 1e-5, 1.2)
    )
    assert np.prod(ends(difference_limits(a, near))) > 0 or a.linear is None
    assert not beats(a, near, LOG_DELTA)
    assert beats(a, far, LOG_DELTA)


def test_folds_that_differ_much_get_the_whole_corrected_t_interval():
    scores = np.array([0.5, 0.75, 0.55, 0.7, 0.6])
    margin = stats.t.isf(0.025, 4) * scores.std(ddof=1) * math.sqrt(1 / 5 + 1 / 4)
    limits = fold_limits(scores, METRICS["accuracy"], test_over_train=0.25, rows=10_000)
    assert ends(limits) == pytest.approx((0.62 - margin, 0.62 + margin))


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.coo_array, np.ndarray.tolist])
@pytest.mark.parametrize("metric", ["f1_micro", "recall_macro", "jaccard_samples", "hamming_loss"])
def test_several_labels_get_an_interval_over_rows(metric, form):
    y, p = (np.random.default_rng(0).random((2, N, 5)) < 0.3).astype(int)
    found = erm.bound_predictions(form(y), form(p), metric=metric).evaluations[0]
    assert found == erm.bound_predictions(y > 0, p > 0, metric=metric).evaluations[0]
    assert found.n == N
    # Copies of a label add no rows, so they must not narrow the interval.
    copied = erm.bound_predictions(np.tile(y, 4), np.tile(p, 4), metric=metric).evaluations[0]
    width = found.interval.high - found.interval.low
    assert copied.interval.high - copied.interval.low >= 0.9 * width > 0
