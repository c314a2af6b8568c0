"""Cross-validation of one split, and of learners whose fits differ."""

import numpy as np
import pytest
from scipy import stats
from sklearn.datasets import make_classification
from sklearn.model_selection import (
    GridSearchCV,
    GroupShuffleSplit,
    KFold,
    PredefinedSplit,
    ShuffleSplit,
    cross_val_score,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

import erm_magic as erm
from erm_magic.core.assess.one_split import count_margins

X, y = make_classification(400, 10, flip_y=0.2, random_state=0)
ROWS = np.arange(400)
SPLITS = {
    "shuffled": ShuffleSplit(n_splits=1, test_size=100, random_state=0),
    "predefined": PredefinedSplit(np.where(ROWS < 300, -1, 0)),
    "listed": [(ROWS[:300], ROWS[300:])],
}


def search(cv, groups=None, **options):
    tree = DecisionTreeClassifier(random_state=0)
    grid = {"min_samples_leaf": [1, 20, 200]}
    return GridSearchCV(tree, grid, cv=cv, **options).fit(X, y, groups=groups)


def exact(accuracy, n, level=0.95):
    return tuple(stats.binomtest(round(accuracy * n), n).proportion_ci(level))


@pytest.mark.parametrize("name", SPLITS)
def test_a_watched_single_split_is_a_held_out_set(run, shell, name):
    shell.user_ns.update(X=X, y=y, cv=SPLITS[name], score=cross_val_score, model=GaussianNB())
    run("%erm_watch on")
    ran = run("score(model, X, y, cv=cv)")
    (found,) = ran.reports[0]["evaluations"]
    interval = found["interval"]
    assert (interval["low"], interval["high"]) == pytest.approx(exact(ran.value[0], 100))
    assert interval["guarantee"] == "proved"
    assert "GaussianNB, 100 test rows of one split" in ran.text
    assert "1 fold" not in ran.text


@pytest.mark.parametrize("name", SPLITS)
def test_a_search_on_one_split_allows_for_its_settings(name):
    fitted = search(SPLITS[name])
    report = erm.bound_search(fitted, X, y)
    interval = report.evaluations[0].interval
    expected = exact(fitted.best_score_, 100, 1 - 0.05 / 3)
    assert (interval.low, interval.high) == pytest.approx(expected)
    assert [s.standing for s in report.selection.settings] == ["best", "tied", "worse"]
    assert "1 other setting may be as good" in " ".join(str(report).split())


def test_one_score_with_its_sizes_gets_the_exact_interval():
    interval = erm.bound_cv([0.8], metric="accuracy", n=399, test_size=0.25).evaluations[0].interval
    assert (interval.low, interval.high) == pytest.approx(exact(0.8, 100))


@pytest.mark.parametrize(
    ("report", "reason"),
    [
        (lambda: erm.bound_cv([0.8], metric="accuracy", n=400), "test rows is not known"),
        (lambda: erm.bound_cv([0.805], metric="accuracy", n=400, test_size=0.25), "plain count"),
        (lambda: erm.bound_search(search(SPLITS["listed"], scoring="f1"), X, y), "one number"),
        (lambda: erm.bound_search(search(iter(SPLITS["listed"])), X, y), "not known"),
        (lambda: erm.bound_search(search([(ROWS, ROWS[:100])]), X, y), "No interval"),
        (
            lambda: erm.bound_search(
                search(GroupShuffleSplit(1), ROWS // 4), X, y, groups=ROWS // 4
            ),
            "not independent",
        ),
        (lambda: erm.bound_search(search(GroupShuffleSplit(1), ROWS // 4), X, y), "not known"),
    ],
)
def test_one_split_says_why_it_has_no_interval(report, reason):
    found = report()
    assert found.evaluations[0].interval is None
    assert reason in " ".join(str(found).split())


def test_a_setting_is_worse_only_if_it_is_however_the_errors_overlap():
    n, best = 40, 33
    right = np.arange(best + 1)
    margins = count_margins(right / n, best, n, np.log(0.05))
    for other, margin in zip(right, margins, strict=True):
        lone = np.arange(min(other, n - best) + 1)  # The rows that only the other gets right.
        worst = stats.binom.cdf(lone, 2 * lone + best - other, 0.5).max()
        assert ((best - other) / n > margin) == (worst < 0.05)


def quadrants(rng, n):
    X = rng.uniform(-1, 1, (n, 8))
    return X, (X[:, 0] * X[:, 1] > 0) ^ (rng.random(n) < 0.05)


def blobs(rng, n):
    y = rng.random(n) < 0.3
    return rng.normal(size=(n, 4)) + y[:, None], y


def cross_validated(model, world, n, k, trials):
    rng, found = np.random.default_rng(7), []
    for _ in range(trials):
        X, y = world(rng, n)
        scores = [
            np.mean(model.fit(X[a], y[a]).predict(X[b]) == y[b]) for a, b in KFold(k).split(X)
        ]
        found += erm.bound_cv(scores, metric="accuracy", n=n).evaluations
    return found


def test_the_widened_interval_covers_an_unstable_learner():
    tree = DecisionTreeClassifier(max_depth=5, random_state=0)
    found = cross_validated(tree, quadrants, 400, 8, 200)
    truth = np.mean([e.value for e in found])
    covered = [e.interval.low <= truth <= e.interval.high for e in found if e.unstable]
    assert len(covered) > 120
    assert np.mean(covered) >= 0.93


def test_a_stable_learner_is_seldom_called_unstable():
    assert sum(e.unstable for e in cross_validated(GaussianNB(), blobs, 300, 5, 200)) <= 5


def test_the_card_names_an_unstable_learner():
    assert "unstable" in str(erm.bound_cv([0.55, 0.9, 0.6, 0.85, 0.5], metric="accuracy", n=1000))
    assert "unstable" not in str(erm.bound_cv([0.55, 0.9, 0.6, 0.85, 0.5], metric="accuracy", n=50))
