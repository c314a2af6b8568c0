"""Groups and copies stay on one side of our folds, and a splitter that divides them is named."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import model_selection
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import erm_magic as erm
from erm_magic.core.diagnosis.copies import find_copies
from erm_magic.core.diagnosis.data import read_data

QUIET = {"n_jobs": 1, "progress": False}
SHUFFLED = KFold(3, shuffle=True, random_state=0)


def noise(n=300, seed=0):
    """Return rows that say nothing of their labels, a quarter of which are 1."""
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, 3)), (rng.permutation(n) < n / 4).astype(int)


def oversampled(y):
    """Return positions that hold each row once, and each of class 1 three times."""
    return np.r_[np.arange(len(y)), np.repeat(np.flatnonzero(y == 1), 2)]


def codes(report):
    return [finding.code for finding in report.findings]


@pytest.mark.parametrize(
    "held",
    [
        np.asarray,
        np.ndarray.tolist,
        pd.DataFrame,
        pl.DataFrame,
        sparse.coo_matrix,
        lambda X: [f"text {row}" for row in X],
        lambda X: pd.DataFrame(X).assign(kind="a", gap=np.nan),
        lambda X: (X * 5).round(),
    ],
)
def test_copies_are_found_in_any_container(held):
    X, y = noise()
    rows = oversampled(y)
    found = find_copies(held(X[rows]), y[rows], y[rows])
    assert (found[300:] == found[rows[300:]]).all()
    assert len(np.unique(found)) >= 290


@pytest.mark.parametrize("n", [200, 3000])
@pytest.mark.parametrize("flipped", [0, 0.2])
@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, n: rng.integers(5, size=(n, 3)),
        lambda rng, n: rng.integers(400, size=(n, 1)),
        lambda rng, n: PolynomialFeatures(3).fit_transform(rng.integers(5, size=(n, 3)) / 3),
        lambda rng, n: OneHotEncoder().fit_transform(rng.integers(5, size=(n, 5))).toarray(),
        lambda rng, n: rng.random((n, 30)) < 0.04,
        lambda rng, n: rng.normal(size=(n, 2)).round(1),
        lambda rng, n: rng.normal(size=(n, 3)) * (rng.random((n, 1)) < 0.7),
    ],
)
def test_independent_draws_that_repeat_are_no_copies(draw, flipped, n):
    for rng in map(np.random.default_rng, range(5)):
        X = draw(rng, n)
        signal = X @ rng.random(X.shape[1])
        y = ((signal > np.median(signal)) ^ (rng.random(n) < flipped)).astype(int)
        assert find_copies(X, y, y) is None
        assert find_copies(X, signal + flipped * rng.normal(size=n), None) is None


def test_equal_measured_targets_reveal_copies_among_few_inputs():
    rng = np.random.default_rng(0)
    X, y = rng.integers(3, size=(100, 2)), rng.normal(size=100)
    assert find_copies(np.tile(X, (2, 1)), np.tile(y, 2), None).tolist() == [*range(100)] * 2


@given(
    seed=st.integers(0, 999),
    cv=st.sampled_from([None, 2, 7]),
    grouped=st.booleans(),
    max_rows=st.sampled_from([None, 200]),
    model=st.sampled_from([Ridge(), KNeighborsClassifier()]),
)
def test_our_folds_divide_no_group_and_no_copies(seed, cv, grouped, max_rows, model):
    rng, (X, y) = np.random.default_rng(seed), noise(seed=seed)
    rows = rng.permutation(oversampled(y))
    # Copies carry their original's group, or else each a group of its own.
    groups = (rows // 3 if seed % 2 else np.arange(len(rows))) if grouped else None
    data = read_data(model, X[rows], y[rows], groups).with_copies().at_most(max_rows, rng)
    kept = slice(None) if data.kept is None else data.kept
    splits = data.folds(cv, rng)
    for unit in [rows[kept]] + ([groups[kept]] if grouped else []):
        assert not any(set(unit[split.train]) & set(unit[split.test]) for split in splits)
    tested = np.concatenate([rows[kept][split.test] for split in splits])
    assert sorted(tested) == sorted(set(rows[kept]))


def test_group_folds_keep_the_classes_even():
    groups = np.repeat(np.arange(50), 4)
    data = read_data(KNeighborsClassifier(), noise(200)[0], groups < 10, groups)
    splits = data.folds(5, np.random.default_rng(0))
    assert [data.y[split.test].sum() for split in splits] == [8] * 5


def test_oversampled_noise_is_not_learnt():
    # The nearest row's label is an independent draw: it is wrong 2 × 1/4 × 3/4 of the time.
    (X, y), model = noise(600), KNeighborsClassifier(1)
    data = model, X[oversampled(y)], y[oversampled(y)]
    values = {"param_name": "n_neighbors", "param_range": [1]}
    for report in (
        erm.learning_curve(*data, **QUIET),
        erm.validation_curve(*data, **values, **QUIET),
    ):
        assert report.curve.test.mean[-1] == pytest.approx(5 / 8, abs=0.05)
        assert [(f.code, f.count) for f in report.findings] == [("copies", 300)]
    found = erm.diagnose(*data, cv=3, **QUIET).decomposition
    assert found.risk == pytest.approx(3 / 8, abs=0.05)
    assert found.floor == pytest.approx(1 / 4, abs=0.04)


def test_halves_share_no_copies():
    # The nearest row's target is an independent draw, so its variance is the noise's.
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(800, 2)), rng.normal(size=800)
    train = np.repeat(X[:400], 4, axis=0), np.repeat(y[:400], 4)
    report = erm.bias_variance(KNeighborsRegressor(1), *train, X[400:], y[400:], rounds=10, **QUIET)
    assert report.bias_variance.variance == pytest.approx(y[:400].var(), rel=0.15)


@pytest.mark.parametrize("options", [{"cv": SHUFFLED}, {"cv": 3, "shuffle": False}])
def test_scikit_learns_splits_of_copies_keep_its_numbers_and_get_a_finding(options):
    (X, y), model = noise(), DecisionTreeClassifier(random_state=0)
    data, values = (model, X[oversampled(y)], y[oversampled(y)]), {"param_range": [2, None]}
    values["param_name"] = "max_depth"
    report = erm.validation_curve(*data, **values, **options, **QUIET)
    expected = model_selection.validation_curve(*data, **values, cv=options["cv"])[1]
    np.testing.assert_allclose(report.curve.test_scores, expected)
    assert [(f.code, f.severity) for f in report.findings] == [("overlap", "invalid")]
    assert "best of" not in str(report)
    report = erm.diagnose(*data, cv=SHUFFLED, **QUIET)
    assert (report.decomposition, codes(report)) == (None, ["overlap"])


def subjects(count, rows):
    """Return rows whose inputs name their subject, and whose targets are the subject's noise."""
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(count), rows)
    X = rng.normal(size=(count, 3))[groups] + 1e-3 * rng.normal(size=(len(groups), 3))
    return X, rng.normal(size=count)[groups], groups


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("analyse", [erm.learning_curve, erm.diagnose])
def test_a_splitter_that_ignores_the_groups_gets_a_finding_and_no_advice(analyse):
    X, y, groups = subjects(40, 5)
    report = analyse(KNeighborsRegressor(1), X, y, groups=groups, cv=SHUFFLED, **QUIET)
    assert (report.decomposition, codes(report)) == (None, ["non-iid-groups"])
    report = analyse(KNeighborsRegressor(1), X, y, groups=groups, cv=GroupKFold(3), **QUIET)
    assert "non-iid-groups" not in codes(report)


@pytest.mark.parametrize("options", [{}, {"cv": 3}, {"shuffle": False}, {"max_rows": 80}])
def test_groups_always_mean_group_folds_even_if_they_are_few_and_large(options):
    X, y, groups = subjects(4, 100)
    options |= {"groups": groups, "scoring": "mse", "train_sizes": [1.0]}
    curve = erm.learning_curve(DecisionTreeRegressor(), X, y, **options, **QUIET).curve
    assert min(curve.test_scores[0]) >= np.diff(np.unique(y)).min() ** 2 * 0.99


def test_a_time_series_curve_says_why_it_stops_and_can_go_further():
    X, y = noise(600)
    options = {"cv": TimeSeriesSplit(5), "shuffle": False}
    report = erm.learning_curve(Ridge(), X, y, **options, **QUIET)
    sizes, _, expected = model_selection.learning_curve(Ridge(), X, y, **options)
    assert report.curve.x == tuple(sizes)
    np.testing.assert_allclose(report.curve.test_scores, expected)
    assert "up to 500" in report.findings[0].message

    report = erm.learning_curve(Ridge(), X, y, train_sizes=[100, 400], **options, **QUIET)
    options["cv"] = list(TimeSeriesSplit(5).split(X))[3:]
    expected = model_selection.learning_curve(Ridge(), X, y, train_sizes=[100, 400], **options)[2]
    np.testing.assert_allclose(report.curve.test_scores, expected)
    assert "2 of the 5 splits" in report.findings[0].message
    assert not erm.learning_curve(DummyRegressor(), X[:99], y[:99], cv=KFold(7), **QUIET).findings
