"""Learning and validation curves, against scikit-learn's."""

import itertools
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import metrics, model_selection
from sklearn.base import BaseEstimator
from sklearn.cluster import KMeans
from sklearn.datasets import make_classification, make_friedman1
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import erm_magic as erm
from erm_magic.core.diagnosis.splits import folds

NUMBERS = make_friedman1(150, 5, noise=1, random_state=0)
LABELS = make_classification(150, 5, flip_y=0.2, random_state=0)
FOLDS = model_selection.KFold(3, shuffle=True, random_state=1)
QUIET = {"n_jobs": 1, "progress": False}


def assert_same(curve, train, test):
    np.testing.assert_allclose(curve.train_scores, train, rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(curve.test_scores, test, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(
    ("model", "data", "scoring"),
    [
        (Ridge(), NUMBERS, None),
        (Ridge(), (NUMBERS[0], np.c_[NUMBERS[1], NUMBERS[0][:, 0] ** 2]), None),
        (Ridge(), NUMBERS, "neg_mean_squared_error"),
        (Ridge(), NUMBERS, "neg_root_mean_squared_error"),
        (Ridge(), NUMBERS, "neg_median_absolute_error"),
        (Ridge(), NUMBERS, metrics.make_scorer(metrics.max_error, greater_is_better=False)),
        (Ridge(), NUMBERS, lambda fitted, X, y: fitted.coef_[0] + X.sum()),
        (PoissonRegressor(), NUMBERS, None),
        (LogisticRegression(), LABELS, "neg_log_loss"),
        (LogisticRegression(), (LABELS[0], np.array(["no", "yes"])[LABELS[1]]), "roc_auc"),
        (LogisticRegression(), (sparse.coo_matrix(LABELS[0]), LABELS[1]), "f1_macro"),
        (SVC(kernel="precomputed"), (LABELS[0] @ LABELS[0].T, LABELS[1]), None),
        (KMeans(2, random_state=0), (LABELS[0], None), None),
    ],
)
def test_learning_curve_gives_scikit_learns_numbers(model, data, scoring, shuffle):
    options = {"cv": FOLDS, "scoring": scoring, "shuffle": shuffle, "random_state": 3}
    options["train_sizes"] = [0.3, 1.0]
    sizes, *scores = model_selection.learning_curve(model, *data, **options)
    curve = erm.learning_curve(model, *data, **options, **QUIET).curve
    assert curve.x == tuple(sizes)
    assert_same(curve, *scores)


@pytest.mark.parametrize(
    ("model", "name", "values"),
    [
        (KNeighborsClassifier(), "n_neighbors", np.array([9, 1, 3])),
        (DecisionTreeClassifier(random_state=0), "max_depth", [1, None]),
        (make_pipeline(StandardScaler(), SVC()), "svc", [SVC(C=0.1), LogisticRegression()]),
        (make_pipeline(StandardScaler(), SVC()), "standardscaler__with_std", [True, False]),
    ],
)
def test_validation_curve_gives_scikit_learns_numbers(model, name, values):
    options = {"param_name": name, "param_range": values, "cv": 3}
    report = erm.validation_curve(model, *LABELS, shuffle=False, **options, **QUIET)
    assert_same(report.curve, *model_selection.validation_curve(model, *LABELS, **options))
    assert erm.load_report(json.loads(json.dumps(report.to_dict(), allow_nan=False))) == report
    assert "<img" in report._repr_mimebundle_()[0]["text/html"]
    assert len(report.to_frame()) == 3 * len(values)


def test_fit_parameters_follow_the_rows():
    options = {"cv": FOLDS, "shuffle": False, "params": {"sample_weight": np.arange(1, 151)}}
    curve = erm.learning_curve(Ridge(), *NUMBERS, **options, **QUIET).curve
    assert_same(curve, *model_selection.learning_curve(Ridge(), *NUMBERS, **options)[1:])


@pytest.mark.parametrize(
    "held",
    [
        lambda X, y: (pd.DataFrame(X, index=np.arange(150)[::-1]), pd.Series(y)),
        lambda X, y: (pl.DataFrame(X), pl.Series(y)),
        lambda X, y: (X.tolist(), y[:, None]),
    ],
)
@pytest.mark.parametrize("model", [Ridge(), PoissonRegressor()])
def test_any_container_gives_the_same_curve(held, model):
    plain = erm.learning_curve(model, *NUMBERS, cv=2, **QUIET).curve
    found = erm.learning_curve(model, *held(*NUMBERS), cv=2, **QUIET).curve
    assert_same(found, plain.train_scores, plain.test_scores)
    assert not hasattr(model, "coef_")


def test_rows_sorted_by_a_rare_class_still_fit_at_every_size():
    y = np.r_[np.zeros(140, int), np.ones(10, int)]
    report = erm.learning_curve(LogisticRegression(), LABELS[0], y, train_sizes=[2, 30], **QUIET)
    assert report.curve.x == (2, 30)
    assert not report.findings


def test_folds_keep_groups_whole_and_classes_even():
    rng = np.random.default_rng(0)
    groups, strata = rng.integers(20, size=200), (np.arange(200) < 50).astype(int)
    for options in ((None, groups), (strata, None), (None, None)):
        splits = folds(200, 5, *options, rng)
        assert sorted(np.concatenate([split.test for split in splits])) == list(range(200))
        assert all(sorted([*split.train, *split.test]) == list(range(200)) for split in splits)
    for train, test, _ in folds(200, 5, None, groups, rng):
        assert not set(groups[train]) & set(groups[test])
    for train, test, _ in folds(200, 5, strata, None, rng):
        assert strata[test].sum() == 10
        assert abs(strata[train[:40]].sum() - 10) <= 1


@pytest.mark.parametrize(
    ("model", "y"),
    [(KNeighborsClassifier(20), LABELS[1]), (LogisticRegression(), np.sort(LABELS[1]))],
)
def test_a_size_that_cannot_be_fitted_is_skipped_and_reported(model, y):
    report = erm.learning_curve(model, LABELS[0], y, train_sizes=[10, 100], shuffle=False, **QUIET)
    assert report.curve.x == (100,)
    assert [skip.x for skip in report.curve.skipped] == [10]
    assert "skipped 10 rows" in str(report)


def test_large_data_is_subsampled_and_says_so():
    for cv in (3, FOLDS):
        report = erm.learning_curve(Ridge(), *NUMBERS, cv=cv, max_rows=60, **QUIET)
        assert 30 < report.curve.x[-1] < 50
        assert "Subsampled 60 of the 150 rows" in str(report)


def test_the_band_covers_the_true_risk():
    # Least squares on k Gaussian rows and d columns, through the origin, has this exact risk.
    rng, d, k = np.random.default_rng(0), 5, 160
    model, covered = LinearRegression(fit_intercept=False), []
    for _ in range(200):
        X = rng.normal(size=(200, d))
        y = X.sum(axis=1) + rng.normal(size=200)
        band = erm.learning_curve(model, X, y, train_sizes=[k], scoring="mse", **QUIET).curve.test
        covered.append(band.low[0] <= 1 + d / (k - d - 1) <= band.high[0])
    assert 0.92 <= np.mean(covered) < 1


class Silent(BaseEstimator):
    def fit(self, X, y):
        return self

    def predict(self, X):
        return np.full(len(X), np.nan)


class Renaming(Silent):
    def __init__(self, size=1):
        self.size = [size]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": Ridge}, "the class Ridge"),
        ({"model": Silent()}, "No refit of Silent succeeded .*NaN"),
        ({"model": Renaming()}, "cannot be cloned"),
        ({"y": NUMBERS[1][:5]}, "5 rows"),
        ({"y": None}, "y is missing"),
        ({"train_sizes": [0.5, 3]}, "train_sizes must"),
        ({"train_sizes": range(10**12)}, "at most 2,000 sizes"),
        ({"train_sizes": [range(10**12)]}, "train_sizes must"),
        ({"train_sizes": 0.5}, "train_sizes must"),
        ({"groups": range(10**12)}, "groups has"),
        ({"cv": range(10**12)}, "cv cannot"),
        ({"cv": itertools.repeat(([0, 1], [2]))}, "2,000 splits"),
        ({"cv": 1}, "cv must"),
        ({"cv": "five"}, "cv cannot"),
        ({"cv": [([0, 1], [999])]}, "outside"),
        ({"cv": model_selection.LeavePOut(20)}, "2,000 splits"),
        ({"scoring": "log_loss"}, "no predict_proba"),
        ({"n_jobs": 0}, "n_jobs must"),
        ({"time_budget": -1}, "time_budget must"),
        ({"random_state": "a"}, "random_state must"),
    ],
)
def test_a_mistake_gets_one_line(changes, message):
    with pytest.raises(erm.InputError, match=message) as raised:
        erm.learning_curve(**{"model": Ridge(), "X": NUMBERS[0], "y": NUMBERS[1]} | QUIET | changes)
    assert "\n" not in str(raised.value)


def test_a_parameter_and_its_values_are_checked_at_once():
    model = make_pipeline(StandardScaler(), Ridge())
    with pytest.raises(erm.InputError, match="Did you mean 'ridge__alpha'"):
        erm.validation_curve(model, *NUMBERS, param_name="alpha", param_range=[1])
    with pytest.raises(erm.InputError, match="2,000 values"):
        erm.validation_curve(model, *NUMBERS, param_name="ridge__alpha", param_range=range(10**12))


def test_a_perfect_score_still_has_a_band():
    curve = erm.learning_curve(
        DecisionTreeClassifier(), LABELS[1][:, None], LABELS[1], **QUIET
    ).curve
    assert curve.test.low[-1] == pytest.approx(1 - 3 / 150)


def test_an_invalid_value_is_refused_on_every_split():
    options = {"param_name": "min_samples_split", "param_range": [2, 1, 4]}
    report = erm.validation_curve(DecisionTreeClassifier(), *LABELS, **options, **QUIET)
    assert report.curve.x == (2, 4)
    assert "5 of 15 refits failed" in str(report)


def everything(report):
    return json.dumps([report.to_dict(), report._repr_mimebundle_()[0]["text/plain"]])


def test_values_are_saved_only_if_they_are_numbers_or_a_librarys_options():
    values = ["balanced", None, "PRIVATE", "PRIVATE too", {0: 1, 1: 2, "PRIVATE": 3}]
    options = {"param_name": "svc__class_weight", "param_range": values}
    report = erm.validation_curve(make_pipeline(SVC()), *LABELS, **options, **QUIET)
    shown = [*report.curve.x, *(skip.x for skip in report.curve.skipped)]
    assert set(shown) == {"balanced", None, "<str> (#3)", "<str> (#4)", "<dict>"}
    assert "PRIVATE" not in everything(report)


def test_an_error_is_told_by_its_class_and_place_and_never_its_text():
    class Strict(OneHotEncoder):
        """The stock encoder would be told to ignore unseen categories."""

    model = make_pipeline(Strict(), Ridge())
    X = np.array([["PRIVATE" if row in (50, 149) else "a"] for row in range(150)])
    options = {"cv": [(range(100), range(100, 150))], "shuffle": False} | QUIET
    report = erm.learning_curve(model, X, NUMBERS[1], train_sizes=[20, 100], **options)
    assert report.curve.skipped[0].reason == "ValueError in Strict"
    assert "PRIVATE" not in everything(report)

    def metric(y, predicted):
        raise KeyError("private".upper())

    with pytest.raises(erm.InputError, match="KeyError") as raised:
        erm.learning_curve(Ridge(), *NUMBERS, scoring=metric, **QUIET)
    assert "PRIVATE" not in str(raised.value)
