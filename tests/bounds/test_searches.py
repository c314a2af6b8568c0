import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.datasets import make_classification
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import Ridge
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    KFold,
    RepeatedKFold,
    ShuffleSplit,
    cross_validate,
)
from sklearn.tree import DecisionTreeClassifier

import erm_magic as erm
from erm_magic.core.results.evaluation import Finding

X, Y = make_classification(403, n_informative=5, flip_y=0.1, random_state=0)
TREE = DecisionTreeClassifier(random_state=0)
GRID = {"max_depth": [1, 3, 5, 8], "min_samples_leaf": [1, 5, 300]}


def search(kind=GridSearchCV, **options):
    return kind(TREE, GRID, **options).fit(X, Y)


def test_fold_scores_get_nadeau_and_bengios_interval_with_the_sign_undone():
    results = cross_validate(
        Ridge(), X, Y, scoring=["neg_mean_squared_error"], return_train_score=True
    )
    losses = -results["test_neg_mean_squared_error"]
    (e,) = erm.bound_cv(results).evaluations
    expected = stats.t.interval(0.95, 4, losses.mean(), losses.std(ddof=1) * (1 / 5 + 1 / 4) ** 0.5)
    assert (e.metric, e.kind, e.interval.guarantee) == ("mse", "cv", "approximate")
    assert (e.interval.low, e.interval.high) == pytest.approx(expected)
    assert e.train_value == pytest.approx(-results["train_neg_mean_squared_error"].mean())


def test_perfect_folds_never_get_zero_width():
    assert erm.bound_cv([1.0] * 5, metric="accuracy").evaluations[0].interval is None
    # The 170 rows count as 100.
    interval = erm.bound_cv([1.0] * 5, metric="accuracy", n=170).evaluations[0].interval
    assert interval.low == pytest.approx(
        stats.binomtest(100, 100).proportion_ci(method="wilson").low
    )


def test_a_search_is_read_without_its_rows_or_any_refit(monkeypatch):
    fitted = search(return_train_score=True)
    monkeypatch.delattr(DecisionTreeClassifier, "fit")
    report = erm.bound(fitted)
    (e,) = report.evaluations
    assert (e.kind, e.n, e.candidates, e.value) == ("search", 403, 12, fitted.best_score_)
    with_rows = erm.bound_search(fitted, X, Y)
    assert (e.interval, report.selection) == (
        with_rows.evaluations[0].interval,
        with_rows.selection,
    )
    standings = {s.label: s.standing for s in report.selection.settings}
    assert standings["max_depth=3, min_samples_leaf=300"] == "worse"
    assert list(standings.values()).count("tied") == report.selection.tied > 0


@pytest.mark.parametrize(
    ("cv", "label"),
    [
        (KFold(5), "proved"),
        (RepeatedKFold(n_splits=3, n_repeats=2, random_state=0), "proved"),
        (ShuffleSplit(3, test_size=0.3, random_state=0), "proved"),
        (5, "approximate"),
        (list(KFold(5).split(X)), "approximate"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_the_fold_bound_is_proved_only_for_folds_that_ignore_the_labels(cv, label):
    report = erm.bound_search(search(cv=cv), X, Y)
    assert report.selection.fold_bound.guarantee == label
    assert report.evaluations[0].interval.guarantee == "approximate"


def test_weighted_or_unbounded_scores_get_no_proof():
    fitted = search(cv=KFold(5))
    for fold in range(5):
        fitted.cv_results_[f"split{fold}_test_score"] *= 0.9991234567
    assert erm.bound_search(fitted).selection.fold_bound is None
    assert erm.bound_search(fitted, X, Y).selection.fold_bound.guarantee == "approximate"
    assert erm.bound_search(search(cv=KFold(5), scoring="f1"), X, Y).selection.fold_bound is None


def test_a_halving_search_counts_every_round_and_compares_the_last():
    fitted = search(HalvingGridSearchCV, cv=KFold(3), random_state=0)
    report = erm.bound_search(fitted, X, Y)
    assert report.selection.candidates == sum(fitted.n_candidates_)
    assert len(report.selection.settings) == fitted.n_candidates_[-1]
    assert report.selection.fold_bound is None


@pytest.mark.filterwarnings("ignore")
def test_several_scorings_and_failed_settings():
    scoring = {"a": "neg_mean_absolute_error", "b": "r2"}
    fitted = GridSearchCV(Ridge(), {"alpha": [-1, 1, 100]}, scoring=scoring, refit="a").fit(X, Y)
    (e,) = erm.bound(fitted).evaluations
    assert (e.metric, e.value, e.candidates) == ("mae", -fitted.best_score_, 3)
    assert erm.bound(fitted, metric="r2").evaluations[0].metric == "r2"
    with pytest.raises(erm.InputError, match="scored mae, r2"):
        erm.bound(fitted, metric="mse")


def test_inflation_is_the_whole_lead_when_every_setting_is_noise():
    fitted, rng, misses = search(), np.random.default_rng(0), []
    del fitted.best_index_
    for _ in range(60):
        scores = rng.binomial(80, 0.5, (5, 12)) / 80
        fitted.cv_results_ |= {f"split{i}_test_score": fold for i, fold in enumerate(scores)}
        fitted.cv_results_["rank_test_score"] = stats.rankdata(-scores.mean(axis=0))
        report = erm.bound_search(fitted, n=400)
        misses.append(report.evaluations[0].value - report.selection.inflation - 0.5)
    # The best of 12 leads by 0.04 on average.
    assert np.mean(misses) == pytest.approx(0, abs=0.015)


def test_the_splitters_random_state_does_not_move():
    state = np.random.RandomState(0)
    fitted = search(cv=KFold(3, shuffle=True, random_state=state))
    before = state.get_state()
    erm.bound(fitted)
    np.testing.assert_equal(state.get_state(), before)


def test_bound_hands_known_findings_on_to_a_search():
    leak = Finding("preprocessing-leak", "invalid", "A step used the labels of all rows.")
    report = erm.bound(search(), findings=(leak,))
    assert (report.evaluations[0].interval, report.findings) == (None, (leak,))


def test_fold_models_are_not_proved_on_dated_rows():
    fitted = search(cv=KFold())
    dated = pd.DataFrame(X, index=pd.date_range("2020", periods=len(X)))
    assert erm.bound_search(fitted, X, Y).selection.fold_bound.guarantee == "proved"
    assert erm.bound_search(fitted, dated, Y).selection.fold_bound.guarantee == "approximate"
    shuffled = erm.bound_search(search(cv=KFold(shuffle=True, random_state=0)), dated, Y)
    assert (shuffled.evaluations[0].interval, shuffled.findings[0].code) == (None, "non-iid-time")


@pytest.mark.parametrize("share", [0, 1])
def test_a_test_size_of_all_or_no_rows_is_refused(share):
    with pytest.raises(erm.InputError, match="test_size"):
        erm.bound_cv([0.9, 0.8], test_size=share)


def test_repeating_the_folds_does_not_pass_for_more_rows():
    scores = [0.90, 0.86, 0.93, 0.88, 0.91] * 10
    unsaid, said = (erm.bound_cv(scores, test_size=size).evaluations[0] for size in (None, 0.2))
    assert unsaid.interval == said.interval


def test_a_method_for_independent_rows_is_refused_on_ordered_ones():
    with pytest.raises(erm.InputError, match="ordered in time"):
        erm.bound_predictions([0, 1] * 50, [0, 0] * 50, method="kl", ordered=True)
