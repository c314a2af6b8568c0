"""Every shortcut against plain refitting, and the cases in which it must decline."""

from contextlib import contextmanager
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import ensemble, metrics
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification, make_friedman1
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, Ridge
from sklearn.model_selection import StratifiedKFold, learning_curve
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    PolynomialFeatures,
    RobustScaler,
    StandardScaler,
    TargetEncoder,
)

import erm_magic as erm
from erm_magic.core.diagnosis.readers import outputs
from erm_magic.core.refit import Reader, RefitJob, Runner, SeededSplit, refit
from erm_magic.core.refit.shortcuts import SHORTCUTS

NUMBERS = make_friedman1(120, 5, noise=1, random_state=0)
LABELS = make_classification(120, 6, n_informative=4, n_classes=3, random_state=0)
TWO_LABELS = LABELS[0], LABELS[1] % 2
ORDER = np.random.default_rng(0).permutation(120)
SPLITS = [SeededSplit(ORDER[:90], ORDER[90:], 1), SeededSplit(ORDER[30:], ORDER[:30], 2)]
VALUES = {"alpha": [0.01, 1, 50], "n_neighbors": [7, 1, 4], "n_estimators": [5, 2, 9]}
VALUES["max_iter"] = VALUES["n_estimators"]


@contextmanager
def counted_fits(kind):
    with mock.patch.object(kind, "fit", autospec=True, side_effect=kind.fit) as fit:
        yield fit


def fits_to_agree(model, data, name=None, values=(), *, method="predict", splits=SPLITS, **grid):
    """Check the engine against plain refits, and return how often it fitted the last step."""
    (X, y), settings = data, [{name: value} for value in values] or [{}]
    job = RefitJob(
        model, X, y, Reader(method, outputs), settings=settings, **{"on_train": True} | grid
    )
    with counted_fits(type(model[-1] if hasattr(model, "steps") else model)) as fit:
        outcomes = refit(job, splits, Runner(n_jobs=1))
    rows = X.iloc if hasattr(X, "iloc") else X
    for (i, k, j), outcome in np.ndenumerate(outcomes):
        train = splits[i].train[: job.sizes[k]]
        plain = clone(model).set_params(**settings[j]).fit(rows[train], y[train])
        assert outcome.error is None
        for found, scored in zip(outcome, job.scored(splits[i], job.sizes[k]), strict=False):
            expected = getattr(plain, method)(rows[scored])
            assert found.shape == expected.shape
            np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9 * np.abs(expected).max())
    return fit.call_count


def table():
    for shortcut in SHORTCUTS:
        for kind in shortcut.types:
            for method in ("predict", "predict_proba", "decision_function"):
                if hasattr(kind(), method) and shortcut.varies in kind().get_params():
                    yield kind, shortcut.varies, method


@pytest.mark.parametrize("behind_scaler", [False, True])
@pytest.mark.parametrize(("kind", "name", "method"), list(table()))
def test_each_shortcut_agrees_from_at_most_one_fit_per_split(kind, name, method, behind_scaler):
    model, values = kind(), VALUES[name]
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    data = LABELS if is_classifier(model) else NUMBERS
    if behind_scaler:
        model, name = make_pipeline(StandardScaler(), model), f"{kind.__name__.lower()}__{name}"
    assert fits_to_agree(model, data, name, values, method=method) <= len(SPLITS)
    if is_classifier(model):
        assert fits_to_agree(model, TWO_LABELS, name, values, method=method) <= len(SPLITS)


def agreement(y, predicted):
    return np.mean(y == predicted)


def scorers_of_classes(classes):
    """Return scorers of labels, scores and probabilities, with each class as the positive one."""
    named = ["accuracy", "balanced_accuracy", "f1_macro", "matthews_corrcoef", "neg_log_loss"]
    scorers = [
        *named,
        metrics.make_scorer(agreement),
        metrics.make_scorer(metrics.cohen_kappa_score),
    ]
    if len(classes) > 2:
        return [*scorers, "roc_auc_ovr", "recall_weighted"]
    scorers += ["roc_auc", *["average_precision", "f1", "neg_brier_score"] * (1 in classes)]
    ranked = ("decision_function", "predict_proba")
    for label in classes:
        make = partial(metrics.make_scorer, pos_label=label)
        scorers += [
            make(metrics.precision_score, zero_division=0),
            make(metrics.average_precision_score, response_method=ranked),
            make(metrics.brier_score_loss, response_method="predict_proba"),
            make(mean_output, response_method=ranked),
        ]
    return scorers


def mean_output(y, output, pos_label):
    return output[y == pos_label].mean()


def assert_scores_agree(model, X, y, name, values, scorers, cv):
    """Check each scorer's curve against scikit-learn's refit at each value."""
    ((train, test),) = cv
    plain = [clone(model).set_params(**{name: value}).fit(X[train], y[train]) for value in values]
    for scorer in scorers:
        curve = erm.validation_curve(
            model, X, y, param_name=name, param_range=values, scoring=scorer, cv=cv, n_jobs=1
        ).curve
        for rows, found in ((test, curve.test_scores), (train, curve.train_scores)):
            expected = [[metrics.get_scorer(scorer)(fit, X[rows], y[rows])] for fit in plain]
            np.testing.assert_allclose(found, expected, atol=1e-9, err_msg=str(scorer))


KINDS = sorted({(kind, name) for kind, name, _ in table()}, key=str)


def seeded(kind):
    return kind(random_state=0) if "random_state" in kind().get_params() else kind()


@pytest.mark.parametrize(
    "classes",
    [[0, 1], [1, 2], [-1, 1], [False, True], ["no", "yes"], [1, 2, 5], ["a", "b", "c"]],
    ids=str,
)
@pytest.mark.parametrize(("kind", "name"), [k for k in KINDS if is_classifier(k[0]())])
def test_each_shortcut_scores_as_plain_refits_in_any_label_coding(kind, name, classes):
    X, y = LABELS[0], np.array(classes)[LABELS[1] % len(classes)]
    cv = list(StratifiedKFold(3).split(X, y))[:1]
    assert_scores_agree(seeded(kind), X, y, name, [2, 5], scorers_of_classes(classes), cv)


@pytest.mark.parametrize("dtype", [float, int, bool])
@pytest.mark.parametrize(("kind", "name"), [k for k in KINDS if not is_classifier(k[0]())])
def test_each_shortcut_scores_as_plain_refits_on_any_numbers(kind, name, dtype):
    X, y = NUMBERS[0], (NUMBERS[1] - 14).clip(0).astype(dtype)
    scorers = ["r2", "neg_root_mean_squared_error", "neg_mean_absolute_error", "explained_variance"]
    scorers += [metrics.make_scorer(metrics.mean_pinball_loss, alpha=0.9, greater_is_better=False)]
    assert_scores_agree(seeded(kind), X, y, name, [2, 5], scorers, [SPLITS[0][:2]])


@pytest.mark.parametrize("model", [LinearRegression(), Ridge(), Ridge(3, fit_intercept=False)])
@pytest.mark.parametrize("outputs", [1, 2])
def test_linear_sizes_and_resamples_need_no_fit(model, outputs):
    X, y = NUMBERS
    data = X * [1, 100, 0.1, 5, 1] + 3, y if outputs == 1 else np.c_[y, y**2]
    assert fits_to_agree(model, data, sizes=[20, 50, 90]) == 0
    samples, test = np.random.default_rng(0).integers(90, size=(12, 90)), np.arange(90, 120)
    assert (
        fits_to_agree(
            model, data, splits=[SeededSplit(s, test, 0) for s in samples], on_train=False
        )
        == 0
    )


@pytest.mark.parametrize("last", [LinearRegression(), Ridge(), Ridge(fit_intercept=False)])
@pytest.mark.parametrize("between", [[], [StandardScaler()]])
@pytest.mark.parametrize("bias", [False, True])
def test_degrees_need_no_fit(last, between, bias):
    model = make_pipeline(PolynomialFeatures(include_bias=bias), *between, last)
    data = NUMBERS[0][:, :2] * 2 - 1, NUMBERS[1]
    assert fits_to_agree(model, data, "polynomialfeatures__degree", [3, 1, 5]) == 0


def test_only_the_badly_conditioned_degrees_are_refitted():
    model, data = (
        make_pipeline(PolynomialFeatures(), LinearRegression()),
        (NUMBERS[0][:, :1], NUMBERS[1]),
    )
    assert fits_to_agree(model, data, "polynomialfeatures__degree", [1, 3, 20]) == len(SPLITS)


@pytest.mark.filterwarnings("ignore:An ill-conditioned|Singular matrix|Ill-conditioned")
@given(
    seed=st.integers(0, 999),
    alpha=st.sampled_from([None, 1e-6, 1.0, 1e4]),
    spread=st.floats(0, 8),
    closeness=st.floats(0, 9),
    offset=st.sampled_from([0, 1e3]),
)
def test_linear_shortcut_agrees_however_badly_conditioned(seed, alpha, spread, closeness, offset):
    X = np.random.default_rng(seed).normal(size=(120, 4))
    X[:, 1] = X[:, 0] + X[:, 1] * 10**-closeness
    data = (X + offset) * np.logspace(0, spread, 4), NUMBERS[1]
    fits_to_agree(LinearRegression() if alpha is None else Ridge(alpha), data, sizes=[3, 90])


class Subclass(Ridge):
    def predict(self, X):
        return super().predict(X) + 1


@pytest.mark.parametrize(
    ("model", "X"),
    [
        (Subclass(), NUMBERS[0]),
        (Ridge(positive=True), NUMBERS[0]),
        (Ridge(solver="lsqr"), NUMBERS[0]),
        (Ridge(), NUMBERS[0].astype(np.float32)),
    ],
)
def test_linear_shortcut_declines(model, X):
    assert fits_to_agree(model, (X, NUMBERS[1]), "alpha", [1, 2]) == 2 * len(SPLITS)


def test_an_unknown_parameter_turns_the_shortcut_off():
    known = Ridge._get_param_names()
    with (
        mock.patch.object(Ridge, "_get_param_names", return_value=[*known, "novelty"]),
        mock.patch.object(Ridge, "novelty", 1, create=True),
    ):
        assert not SHORTCUTS[0].fits(Ridge())
    assert SHORTCUTS[0].fits(Ridge())


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_neighbours_agree_with_and_without_ties(weights):
    (X, y), model = LABELS, KNeighborsClassifier(weights=weights)
    ks = [1, 2, 6, 60]
    assert fits_to_agree(model, (X, y), "n_neighbors", ks, method="predict_proba") == 2 * len(
        SPLITS
    )
    assert fits_to_agree(model, (X.round(), y), "n_neighbors", ks) > 2 * len(SPLITS)
    fits_to_agree(KNeighborsRegressor(weights=weights), NUMBERS, "n_neighbors", ks)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (
            ensemble.GradientBoostingRegressor(n_iter_no_change=1, tol=1, subsample=0.7),
            "n_estimators",
        ),
        (ensemble.HistGradientBoostingRegressor(early_stopping=True, tol=1), "max_iter"),
    ],
)
def test_boosting_that_stops_early_agrees(model, name):
    assert fits_to_agree(model.set_params(random_state=0), NUMBERS, name, [2, 40, 60]) == len(
        SPLITS
    )


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("last", [Ridge(), Lasso(copy_X=False)])
@pytest.mark.parametrize("encoder", [OneHotEncoder(), TargetEncoder(random_state=0)])
def test_a_prefix_is_fitted_once_per_split(encoder, last):
    frame = pd.DataFrame(NUMBERS[0]).add_prefix("x").assign(kind=list("abc") * 40)
    columns = make_column_transformer((encoder, ["kind"]), remainder="passthrough")
    model, name = (
        make_pipeline(columns, StandardScaler(), last),
        f"{type(last).__name__.lower()}__alpha",
    )
    with counted_fits(StandardScaler) as fit:
        fits_to_agree(model, (frame, NUMBERS[1]), name, [0.1, 0.2, 0.3])
    assert fit.call_count == len(SPLITS) + 3 * len(SPLITS)  # The engine's, and the check's.


SCALERS = [StandardScaler(), MinMaxScaler(), MaxAbsScaler(), RobustScaler()]
SCALERS += [StandardScaler(with_mean=False)]


@pytest.mark.parametrize("last", [LinearRegression(), Ridge(7)])
@pytest.mark.parametrize("scaler", SCALERS)
def test_sizes_and_resamples_behind_a_scaler_need_no_fit_of_either_step(scaler, last):
    model, data = make_pipeline(scaler, last), (NUMBERS[0] * [1, 1e6, 1e-3, 5, 1] - 3, NUMBERS[1])
    samples, test = np.random.default_rng(0).integers(90, size=(12, 90)), np.arange(90, 120)
    resamples = [SeededSplit(sample, test, 0) for sample in samples]
    with counted_fits(type(scaler)) as fit:
        assert fits_to_agree(model, data, sizes=[20, 50, 90]) == 0
        assert fits_to_agree(model, data, splits=resamples, on_train=False) == 0
    assert fit.call_count == 6 + 12  # The check's own.


@pytest.mark.parametrize(
    "scaler", [*SCALERS[:-1], StandardScaler(with_std=False), MinMaxScaler((0, 9), clip=True)]
)
@given(
    seed=st.integers(0, 999),
    spread=st.sampled_from([0, 1e-17, 1e-12, 1e-6, 1]),
    offset=st.sampled_from([0, 1, 1e6]),
    intercept=st.booleans(),
)
def test_a_scaled_column_may_be_rare_or_nearly_constant(scaler, seed, spread, offset, intercept):
    X = np.random.default_rng(seed).normal(size=(120, 3))
    X[:, 1], X[:, 2] = X[:, 1] * spread + offset, X[:, 2] > 1.5
    model = make_pipeline(scaler, Ridge(fit_intercept=intercept))
    fits_to_agree(model, (X, NUMBERS[1]), "ridge__alpha", [0.1, 30], sizes=[10, 90])


@pytest.mark.filterwarnings("ignore:Objective did not converge")
@given(
    seed=st.integers(0, 999),
    closeness=st.floats(0, 3),
    ratio=st.sampled_from([0.3, 1]),
    intercept=st.booleans(),
    positive=st.booleans(),
)
def test_a_lasso_path_takes_the_steps_of_plain_fits(seed, closeness, ratio, intercept, positive):
    X = np.random.default_rng(seed).normal(size=(120, 6))
    X[:, 1] = X[:, 0] + X[:, 1] * 10**-closeness
    data = X * np.logspace(0, 2, 6) + 1, X[:, :3].sum(axis=1) + NUMBERS[1]
    model = ElasticNet(l1_ratio=ratio, fit_intercept=intercept, positive=positive)
    fits_to_agree(model, data, "alpha", [1e-3, 0.1, 1, 1e3])


def booster(path, **options):
    library, name = path.split(".")
    quiet = {
        "xgboost": {"n_jobs": 1},
        "lightgbm": {"n_jobs": 1, "verbose": -1},
        "catboost": {"thread_count": 1, "verbose": 0, "allow_writing_files": False, "depth": 2},
    }
    return getattr(pytest.importorskip(library), name)(random_state=0, **quiet[library], **options)


@pytest.mark.parametrize("data", [NUMBERS, TWO_LABELS, LABELS], ids=["numbers", "two", "three"])
@pytest.mark.parametrize(
    ("family", "options", "fits"),
    [
        ("xgboost.XGB", {"subsample": 0.7, "colsample_bytree": 0.6}, 1),
        ("xgboost.XGB", {"num_parallel_tree": 2}, 1),
        ("xgboost.XGB", {"booster": "dart", "rate_drop": 0.5}, 3),
        ("lightgbm.LGBM", {"subsample": 0.7, "subsample_freq": 1, "colsample_bytree": 0.6}, 1),
        ("lightgbm.LGBM", {"min_split_gain": 9}, 1),
        ("lightgbm.LGBM", {"boosting_type": "dart"}, 3),
        ("lightgbm.LGBM", {"num_iterations": 4}, 3),
        ("catboost.CatBoost", {"learning_rate": 0.2}, 1),
        ("catboost.CatBoost", {}, 3),
        ("catboost.CatBoost", {"learning_rate": 0.2, "model_shrink_rate": 0.1}, 3),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_boosters_rounds_come_from_one_fit_unless_later_trees_change_earlier(
    family, options, fits, data
):
    model = booster(family + ("Regressor" if data is NUMBERS else "Classifier"), **options)
    for method in ["predict"] + ["predict_proba"] * (data is not NUMBERS):
        found = fits_to_agree(
            model, data, "n_estimators", [9, 2, 30], method=method, splits=SPLITS[:1]
        )
        assert found == fits


@pytest.mark.parametrize(
    ("path", "objective"),
    [
        ("xgboost.XGBRegressor", "count:poisson"),
        ("xgboost.XGBRegressor", "reg:absoluteerror"),
        ("lightgbm.LGBMRegressor", "poisson"),
        ("lightgbm.LGBMRegressor", "l1"),
    ],
)
def test_a_boosters_rounds_agree_under_other_objectives(path, objective):
    model = booster(path, objective=objective)
    assert fits_to_agree(model, NUMBERS, "n_estimators", [9, 2, 30]) == len(SPLITS)


def test_catboost_gets_a_fit_on_each_side_of_where_its_defaults_change():
    model = booster("catboost.CatBoostClassifier", learning_rate=0.1)
    rounds, splits = [20, 199, 200, 220], SPLITS[:1]
    fits = fits_to_agree(
        model, TWO_LABELS, "iterations", rounds, method="predict_proba", splits=splits
    )
    assert fits == 2
    curve = erm.validation_curve(
        model, *TWO_LABELS, param_name="iterations", param_range=[2, 5], cv=2, n_jobs=1
    ).curve
    assert curve.x == (2, 5)


@pytest.mark.parametrize("model", [Ridge(3), make_pipeline(StandardScaler(), LinearRegression())])
@given(
    scoring=st.sampled_from(["r2", "neg_mean_squared_error", "neg_root_mean_squared_error"]),
    noise=st.sampled_from([1e-4, 1e-2, 1]),
    offset=st.sampled_from([0, 1e3]),
    folds=st.integers(2, 7),
    rotated=st.booleans(),
)
def test_squared_scores_from_sums_are_those_of_plain_refits(
    model, scoring, noise, offset, folds, rotated
):
    X = NUMBERS[0] + offset
    y, parts = X.sum(axis=1) + noise * NUMBERS[1], np.array_split(ORDER, folds)
    trains = [np.concatenate(parts[i + 1 :] + parts[:i]) for i in range(folds)]
    cv = [(a if rotated else a[::-1], b) for a, b in zip(trains, parts, strict=True)]
    options = {"cv": cv, "scoring": scoring, "train_sizes": [0.3, 0.77, 1.0], "shuffle": False}
    curve = erm.learning_curve(model, X, y, **options, n_jobs=1).curve
    _, train, test = learning_curve(model, X, y, **options)
    np.testing.assert_allclose([curve.train_scores, curve.test_scores], [train, test], rtol=1e-6)
