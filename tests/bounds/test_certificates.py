import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn import preprocessing as maps
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import erm_magic as erm
from erm_magic.core.bounds import forests, growth

X, Y = load_breast_cancer(return_X_y=True)
LOG_DELTA = math.log(0.05)


def forest(**options):
    return RandomForestClassifier(6, random_state=0, **options)


def bound(model, X=X, y=Y, **options):
    return erm.certify(model, X, y, **options).evaluations[0].bound


@pytest.mark.parametrize(
    ("steps", "columns"),
    [
        ([], 30),
        ([maps.StandardScaler()], 30),
        ([maps.FunctionTransformer(np.log1p), "passthrough", maps.MinMaxScaler()], 30),
        ([make_column_transformer((maps.RobustScaler(), [0, 1]), remainder="passthrough")], 30),
        ([maps.PolynomialFeatures(), maps.StandardScaler()], 496),
    ],
)
def test_a_linear_model_pays_for_every_column(steps, columns):
    model = make_pipeline(*steps, RidgeClassifier()).fit(X, Y)
    errors = int(np.sum(model.predict(X) != Y))
    expected = growth.hypergeometric(errors, 569, growth.linear_growth(columns, 2), LOG_DELTA)
    assert bound(model).value == expected


def test_a_tree_pays_for_its_splits_classes_and_missing_values():
    X, y = load_iris(return_X_y=True)
    holes = np.where(np.arange(600).reshape(150, 4) == 0, np.nan, X)
    tree = DecisionTreeClassifier(max_leaf_nodes=3, random_state=0).fit(X, y)
    errors = int(np.sum(tree.predict(X) != y))
    plain = bound(tree, X, y).value
    assert plain == growth.hypergeometric(errors, 150, growth.tree_growth(2, 4, 3), LOG_DELTA)
    assert plain == bound(tree, sparse.csr_matrix(X), y).value
    assert plain < bound(tree, holes, y).value
    assert plain < bound(tree, X, y, labels=range(9)).value


def test_a_tree_that_memorizes_noise_is_vacuous():
    noise = np.random.default_rng(0).integers(2, size=569)
    assert bound(DecisionTreeClassifier().fit(X, noise), y=noise).vacuous


@pytest.mark.parametrize(
    "model", [forest(min_samples_leaf=9), ExtraTreesClassifier(6, bootstrap=True, max_samples=0.5)]
)
def test_a_forests_bound_follows_from_its_trees_one_by_one(model):
    model.fit(X, Y)
    losses = [1 - tree.predict_proba(X)[np.arange(569), Y] for tree in model.estimators_]
    outside = [~np.isin(np.arange(569), bag) for bag in model.estimators_samples_]
    trees = list(zip(losses, outside, strict=True))
    singles = [loss[rows] for loss, rows in trees]
    pairs = [(a * b)[i & j] for (a, i), (b, j) in itertools.product(trees, trees)]
    means = (np.mean([part.mean() for part in parts]) for parts in (singles, pairs))
    bags = forests.OutOfBag(*means, min(map(len, singles)), min(map(len, pairs)))
    assert bound(model).value == pytest.approx(forests.combined(bags, LOG_DELTA))


@pytest.mark.filterwarnings("error")
def test_frames_and_string_labels_give_the_same_certificate():
    frame, words = pd.DataFrame(X).add_prefix("x"), np.array(["a", "b"])[Y]
    assert bound(forest().fit(frame, words), frame, words) == bound(forest().fit(X, Y))


def test_dated_rows_get_no_proof():
    frame = pd.DataFrame(X, index=pd.date_range("2020", periods=569))
    assert bound(RidgeClassifier().fit(frame, Y), frame).guarantee == "approximate"


@pytest.mark.skipif(
    "categorical_features" not in forest().get_params(), reason="older scikit-learn"
)
def test_splits_on_sets_of_categories_are_refused():
    codes = np.arange(569)[:, None] % 40
    with pytest.raises(erm.InputError, match="categorical_features"):
        erm.certify(DecisionTreeClassifier(categorical_features=[0]).fit(codes, Y), codes, Y)


def test_the_report_says_when_holding_out_is_tighter():
    model = forest().fit(X, Y)
    theory = erm.bound(model, train=(X, Y)).theory
    tighter, looser = (
        stats.beta.isf(0.05, k + 1, 113 - k) for k in theory.holdout_errors + np.arange(2)
    )
    assert theory.holdout_rows == 113
    assert tighter < bound(model).value <= looser


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (make_pipeline(PCA(2), RidgeClassifier()), "survives PCA"),
        (make_pipeline(SelectKBest(k=2), DecisionTreeClassifier()), "survives SelectKBest"),
        (make_pipeline(maps.OrdinalEncoder(), DecisionTreeClassifier()), "survives OrdinalEncoder"),
        (make_pipeline(maps.PowerTransformer(), RidgeClassifier()), "survives PowerTransformer"),
        (make_pipeline(maps.PowerTransformer(), forest()), "survives PowerTransformer"),
        (make_pipeline(maps.MinMaxScaler(clip=True), RidgeClassifier()), "survives MinMaxScaler"),
        (
            make_pipeline(maps.StandardScaler(), maps.Normalizer(), RidgeClassifier()),
            "after a fitted",
        ),
        (make_pipeline(maps.FunctionTransformer(stats.zscore), forest()), "FunctionTransformer:"),
        (make_pipeline(make_column_transformer((PCA(1), [0, 1])), forest()), "ColumnTransformer"),
        (forest(class_weight="balanced"), "class_weight"),
        (forest(bootstrap=False), "no out-of-bag rows"),
        (GradientBoostingClassifier(n_estimators=2), "covers GradientBoostingClassifier"),
        (SVC(), "covers SVC"),
        (Ridge(), "covers Ridge"),
        (type("RidgeClassifier", (RidgeClassifier,), {})(), "covers RidgeClassifier"),
        (GridSearchCV(forest(), {"max_depth": [1]}, cv=2), "best_estimator_"),
    ],
)
def test_what_no_theorem_covers_is_refused_with_the_reason(model, reason):
    with pytest.raises(erm.InputError, match=reason):
        erm.certify(model.fit(X, Y), X, Y)


@pytest.mark.parametrize(
    ("rows", "weights"),
    [((X[::-1], Y[::-1]), None), ((X[:400], Y[:400]), None), ((X, 1 - Y), None), ((X, Y), 1 + Y)],
    ids=["reordered", "fewer", "relabelled", "weighted"],
)
def test_a_forest_needs_exactly_its_own_unweighted_rows(rows, weights):
    with pytest.raises(erm.InputError, match="not grown on these rows"):
        erm.certify(forest().fit(X, Y, sample_weight=weights), *rows)


def test_oversampled_rows_are_never_proved_and_chance_copies_are():
    rng = np.random.default_rng(0)
    rows, coins = rng.choice(200, 2000), rng.integers(2, size=200)
    copied = rng.normal(size=(200, 5))[rows], coins[rows]
    report = erm.certify(RandomForestClassifier(10, random_state=0).fit(*copied), *copied)
    assert report.evaluations[0].bound.guarantee == "approximate"
    assert [(f.code, f.count) for f in report.findings] == [("overlap", 2000 - len(set(rows)))]
    bits = rng.integers(2, size=(2000, 8))
    report = erm.certify(DecisionTreeClassifier().fit(bits, bits[:, 0]), bits, bits[:, 0])
    assert (report.evaluations[0].bound.guarantee, report.findings) == ("proved", ())


@pytest.mark.parametrize(("errors", "vc_dim"), [(2000, 1), (2000, 300), (15_000, 40)])
def test_the_hypergeometric_bound_on_many_errors_matches_scipys_tail(errors, vc_dim):
    n, tau = 20_000, growth.vc_growth(vc_dim)
    marked = errors + 1 + round(4 * n * growth.hypergeometric(errors, n, tau, LOG_DELTA))
    before, at = (
        np.logaddexp.reduce(stats.hypergeom.logpmf(np.arange(errors + 1), 5 * n, m, n))
        for m in (marked - 1, marked)
    )
    assert at <= LOG_DELTA - math.log(4) - tau(5 * n) < before


def test_forests_that_were_tried_in_turn_get_no_proof():
    model = forest().fit(X, Y)
    fixed, in_turn = (
        erm.bound(model, train=(X, Y), n_models=5, adaptive=adaptive).evaluations[0].bound
        for adaptive in (False, True)
    )
    assert (fixed.guarantee, in_turn.guarantee) == ("proved", "approximate")
    assert in_turn.value == fixed.value


def test_a_column_of_the_rows_own_target_means_gets_no_certificate():
    rng = np.random.default_rng(0)
    key, coin = pd.Series(rng.integers(0, 900, 1000)), pd.Series(rng.integers(0, 2, 1000))
    X = pd.DataFrame({"rate": coin.groupby(key).transform("mean"), "x": rng.normal(size=1000)})
    report = erm.certify(RidgeClassifier().fit(X, coin), X, coin)
    assert report.evaluations[0].bound is None
    assert [(f.code, f.severity) for f in report.findings] == [("target-leak", "invalid")]
