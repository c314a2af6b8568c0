"""Where the usual interval would be far too wide or too narrow."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.tree import DecisionTreeClassifier

import erm_magic as erm
from erm_magic.core.bounds.folds import wilson
from erm_magic.core.bounds.heldout import score_limits
from erm_magic.core.bounds.luck import winners_luck
from erm_magic.core.bounds.serial import memory_of
from erm_magic.core.metrics import METRICS, score_rows
from erm_magic.core.records.units import find_units


def words(report):
    return " ".join(str(report).split())


def series(memory, n, seed=0):
    noise = np.random.default_rng(seed).normal(size=n + 500)
    return signal.lfilter([1], [1, -memory], noise)[500:]


@given(st.integers(1, 500), st.floats(0, 1))
def test_wilsons_limit_is_scipys(n, share):
    k = round(n * share)
    expected = stats.binomtest(k, n).proportion_ci(method="wilson").high
    assert wilson(k / n, n, np.log(0.025)) == pytest.approx(expected)


@given(st.lists(st.integers(0, 40), min_size=2, max_size=10), st.integers(1, 10**6))
def test_any_fold_accuracies_lie_inside_an_interval_that_candidates_never_narrow(right, models):
    options = {"metric": "accuracy", "n": 40 * len(right), "n_models": models}
    (e,) = erm.bound_cv(np.array(right) / 40, **options).evaluations
    alone = e.alone or e.interval
    assert 0 <= e.interval.low <= alone.low <= e.value + 1e-12
    assert e.value - 1e-12 <= alone.high == e.interval.high <= 1
    assert alone.low < alone.high


def test_a_diverged_setting_adds_no_luck_of_its_own_size():
    gains = np.random.default_rng(0).normal(size=(10, 5))
    wild = np.r_[gains, [[-1e9, 0, 0, 0, 0]]]
    assert winners_luck(wild, 0.34) == pytest.approx(winners_luck(gains, 0.34), rel=0.05)


def test_a_searchs_proved_interval_is_behind_the_method():
    X, y = make_classification(1000, random_state=0)
    tree = DecisionTreeClassifier(random_state=0)
    search = GridSearchCV(tree, {"max_depth": [1, 3]}, cv=KFold()).fit(X, y)
    usual, proved = (erm.bound(search, train=(X, y), method=m) for m in (None, "kl"))
    assert "--method kl" in words(usual)
    (e,) = proved.evaluations
    assert (e.interval.guarantee, e.bound) == ("proved", usual.selection.fold_bound)
    assert e.interval.low < usual.evaluations[0].interval.low
    with pytest.raises(erm.InputError, match="Only 'kl'"):
        erm.bound(search, method="gaffke")


@pytest.mark.parametrize("sizes", [(200, 60, 12), (40,) * 8])
def test_balanced_accuracy_keeps_its_proved_interval_in_the_fold(sizes):
    y = np.repeat(np.arange(len(sizes)), sizes)
    guess = np.where(np.arange(len(y)) % 5, y, (y + 1) % len(sizes))
    options = {"metric": "balanced_accuracy", "labels": range(len(sizes))}
    report = erm.bound_predictions(y, guess, **options)
    (e,) = report.evaluations
    assert e.interval.guarantee == "approximate"
    assert e.proved.low < e.interval.low < e.interval.high < e.proved.high
    assert f"--method {e.proved.method}" in words(report).partition("▸")[2]
    asked = erm.bound_predictions(y, guess, method=e.proved.method, **options)
    assert asked.evaluations[0].interval == e.proved
    assert erm.load_report(report.to_dict()) == report


@pytest.mark.parametrize("memory", [0, 0.5, 0.8, 0.9])
def test_the_memory_of_an_autoregression_is_the_sum_of_its_correlations(memory):
    n, expected = 2000, (1 + memory) / (1 - memory)
    found = [memory_of(series(memory, n, seed), np.arange(n)) for seed in range(30)]
    assert np.median(found) == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize(("times", "each"), [(8, 100), (20, 50), (100_000, 1)])
def test_independent_rows_are_seldom_too_short_a_series(times, each):
    units = find_units(times * each, None, ordered=np.arange(times).repeat(each))
    errors = np.random.default_rng(0).normal(size=(30, times * each))
    scored = (score_rows(METRICS["mae"], row, 0 * row) for row in errors)
    assert sum(score_limits(one, units).method == "none" for one in scored) <= 1


def test_blocks_grow_with_the_memory_until_the_series_is_too_short():
    def report(memory, n):
        return erm.bound_predictions(np.zeros(n), series(memory, n), metric="mse", ordered=True)

    blocks = [
        int(words(report(memory, 2000)).partition("Each of ")[2].split()[0]) for memory in (0, 0.98)
    ]
    assert blocks[0] == 19 > blocks[1] >= 3
    short = report(0.999, 200)
    assert short.evaluations[0].interval is None
    assert "the series is too short" in words(short).partition("▸")[0]


def test_a_drift_that_noise_hides_from_neighbouring_rows_is_still_covered():
    units, covered = find_units(365, None, ordered=True), 0
    # The mean of |normal| times that of a lognormal.
    truth = (2 / np.pi) ** 0.5 * np.exp(0.45**2 / 2)
    for seed in range(400):
        size = np.exp(0.45 * (1 - 0.97**2) ** 0.5 * series(0.97, 365, seed))
        errors = size * np.random.default_rng(1000 + seed).normal(size=365)
        found = score_limits(score_rows(METRICS["mae"], errors, 0 * errors), units).interval(0.05)
        covered += found is None or found.low <= truth <= found.high
    assert covered / 400 >= 0.87


def test_a_difference_in_two_rows_gets_no_interval_and_no_winner():
    y, a = np.zeros(500), np.random.default_rng(0).normal(size=500)
    report = erm.compare_predictions(y, a, np.r_[a[:2] + 50, a[2:]], metric="mse")
    assert (report.comparison.interval, report.comparison.winner) == (None, None)
    assert "differ on only 2" in words(report)


def test_a_median_of_tied_errors_reaches_the_next_value():
    errors = np.repeat([1.0, 2, 3, 4], [50, 52, 60, 38])
    found = erm.bound_predictions(errors, 0 * errors, metric=lambda y, p: np.median(abs(y - p)))
    interval = found.evaluations[0].interval
    assert 1 < interval.low <= 2 < 3 <= interval.high < 4
