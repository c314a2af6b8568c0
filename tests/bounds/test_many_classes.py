"""Averages over many small classes, where bias outlasts noise."""

import itertools

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import average_precision_score

import erm_magic as erm


def interval(y_true, y_pred, metric, **options):
    return erm.bound_predictions(y_true, y_pred, metric=metric, **options).evaluations[0].interval


@pytest.mark.parametrize("metric", ["f1_macro", "f1_weighted", "precision_weighted"])
@pytest.mark.parametrize("recall", [0.3, 0.7, 0.95])
@pytest.mark.parametrize("weighted", [False, True])
def test_averages_cover_with_five_rows_a_class(metric, recall, weighted):
    """All classes are alike, so the true precision and F1 of each equal its recall."""
    rng, covered = np.random.default_rng(0), 0
    for _ in range(20):
        y = rng.integers(1000, size=5000)
        guess = (y + (rng.random(5000) > recall) * rng.integers(1, 1000, 5000)) % 1000
        found = interval(y, guess, metric, weights=rng.uniform(1, 3, 5000) if weighted else None)
        covered += found.low <= recall <= found.high
        assert found.high - found.low < 0.15
    assert covered >= 17


def test_macro_average_precision_covers_with_five_rows_a_class():
    rng = np.random.default_rng(0)
    positive = np.arange(500_000) % 100 == 0
    truth = average_precision_score(positive, rng.normal(size=500_000) + 2 * positive)
    y, covered = np.arange(500) % 100, 0
    for _ in range(10):
        found = interval(y, rng.normal(size=(500, 100)) + 2 * np.eye(100)[y], "average_precision")
        covered += found.low <= truth <= found.high
    assert covered >= 9


def test_balanced_accuracy_on_many_classes_covers_every_law():
    sizes, misses = np.array([2, 2, 2, 2, 3]), []
    y, place = np.repeat(np.arange(5), sizes), np.concatenate([np.arange(n) for n in sizes])
    outcomes = np.array(list(itertools.product(*(range(n + 1) for n in sizes))))
    found = [
        interval(
            y,
            np.where(place < hits[y], y, (y + 1) % 5),
            "balanced_accuracy",
            delta=0.3,
            labels=range(5),
        )
        for hits in outcomes
    ]
    assert {(one.method, one.guarantee) for one in found} == {("kl", "proved")}
    low, high = np.array([(one.low, one.high) for one in found]).T
    for recalls in (
        np.random.default_rng(0).beta(*np.geomspace((0.2, 5), (5, 0.2), 300).T, (5, 300)).T
    ):
        chances = stats.binom.pmf(outcomes, sizes, recalls).prod(axis=1)
        misses += [chances @ (low > recalls.mean()), chances @ (high < recalls.mean())]
    assert 0.02 < max(misses) <= 0.15


def test_balanced_accuracy_on_ten_thousand_classes_is_informative():
    y = np.arange(20_000) // 2
    found = interval(y, np.where(np.arange(20_000) % 5, y, y ^ 1), "balanced_accuracy")
    assert 0.79 < found.low < 0.8 < found.high < 0.81
    labels = np.arange(20_000)
    halved = interval(y, np.where(labels % 5, y, y ^ 1), "balanced_accuracy", labels=labels)
    assert (halved.low, halved.high) == pytest.approx((found.low / 2, (1 + found.high) / 2))
