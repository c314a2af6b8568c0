"""Functions, scorers and `score` methods mean what they mean in scikit-learn, and no more."""

import functools
import warnings
from functools import partial

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from sklearn import linear_model as lm
from sklearn import metrics as sk
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.cluster import KMeans
from sklearn.datasets import make_classification, make_multilabel_classification
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.feature_selection import RFE, RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, RadiusNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import SelfTrainingClassifier

import erm_magic as erm
from erm_magic.core.errors import InputError
from erm_magic.core.metrics import (
    METRICS,
    UNNAMED,
    default_metric,
    predict_for,
    resolve_metric,
    score_rows,
    scorer_sign,
    scoring_metric,
)
from erm_magic.core.metrics.stock import stock_function
from erm_magic.core.results.spelling import metric_name

X, Y = make_classification(90, 6, flip_y=0.3, random_state=0)
X3, Y3 = make_classification(90, 6, n_informative=4, n_classes=3, flip_y=0.3, random_state=0)
AMOUNTS = np.exp(X[:, 0] / 2 + X3[:, 0] / 4)
PROBLEMS = {
    "0 and 1": (lm.LogisticRegression(), X, Y),
    "1 and 2": (lm.LogisticRegression(), X, Y + 1),
    "-1 and 1": (lm.LogisticRegression(), X, 2 * Y - 1),
    "booleans": (lm.LogisticRegression(), X, Y > 0),
    "strings": (lm.LogisticRegression(), X, np.array(["no", "maybe"])[Y]),
    "three classes": (lm.LogisticRegression(), X3, Y3 + 1),
    "three strings": (lm.LogisticRegression(), X3, np.array(["c", "a", "b"])[Y3]),
    "several labels": (KNeighborsClassifier(), *make_multilabel_classification(random_state=0)),
    "amounts": (lm.GammaRegressor(), X, AMOUNTS),
}


def quietly(function, *arguments):
    with warnings.catch_warnings(action="ignore"):
        return function(*arguments)


def value_of(metric, model, X, y):
    classes = getattr(model, "classes_", None) if y.ndim == 1 else None
    return score_rows(metric, y, predict_for(model, X, metric), classes=classes).value


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("problem", PROBLEMS)
def test_every_scoring_name_gives_its_scorers_value(problem, monkeypatch):
    monkeypatch.setattr("erm_magic.core.bounds.resampling._ROUNDS", 4)
    model, X, y = PROBLEMS[problem]
    model.fit(X, y)
    compared = 0
    for name in sk.get_scorer_names():
        try:
            expected = sk.get_scorer(name)(model, X, y)
        except (ValueError, AttributeError, TypeError):
            continue
        needs = resolve_metric(name).needs
        if problem == "amounts" and needs == "labels":
            continue  # The clustering scores take any numbers for labels, with a warning.
        if problem == "several labels" and ("log_loss" in name or "brier" in name):
            continue  # They are for one label per row, and scikit-learn only warns.
        (found,) = erm.bound(model, X, y, metric=name).evaluations
        assert scorer_sign(model, name) * found.value == pytest.approx(expected), name
        assert found.higher_is_better != name.startswith("neg_"), name
        low, high = resolve_metric(name).limits
        assert low <= found.value <= high, name
        compared += 1
    assert compared >= 10


rng = np.random.default_rng(0)
BINARY, CLASSES = rng.integers(2, size=(2, 50)), rng.integers(4, size=(2, 50))
LACKING = CLASSES[0], np.minimum(CLASSES[1], 2)
CHANCES, SPREAD = (BINARY[0], rng.random(50)), (CLASSES[0], rng.dirichlet(np.ones(4), 50))
NUMBERS, OUTPUTS = rng.lognormal(size=(2, 50)), rng.normal(size=(2, 50, 3)) * [1, 2, 3]
MARKS = rng.random((2, 50, 4)) < [0.5, 0.2, 0.1, 0]
MACRO = {"average": "macro"}


@pytest.mark.parametrize(
    ("function", "options", "rows", "name", "text", "tabled"),
    [
        (sk.f1_score, {"pos_label": 1, "zero_division": 0}, BINARY, "f1", "", True),
        (sk.f1_score, {"zero_division": "warn", "labels": [0]}, BINARY, "f1", "", True),
        (sk.f1_score, {"pos_label": 0}, BINARY, "f1", "pos_label=0", True),
        (sk.recall_score, {"pos_label": 0}, BINARY, "specificity", "", True),
        (sk.f1_score, {"pos_label": 2, **MACRO}, CLASSES, "f1_macro", "", True),
        (
            sk.precision_score,
            {"labels": np.array([3, 1]), "zero_division": 1.0, **MACRO},
            LACKING,
            "precision_macro",
            "labels=[1, 3], zero_division=1",
            True,
        ),
        (
            sk.precision_score,
            {"zero_division": np.nan, **MACRO},
            LACKING,
            "precision_macro",
            "zero_division=nan",
            False,
        ),
        (
            sk.precision_score,
            {"average": "weighted", "labels": [8], "zero_division": 1},
            CLASSES,
            "precision_weighted",
            "labels=[8], zero_division=1",
            True,
        ),
        (sk.f1_score, {"labels": [0, 3], **MACRO}, MARKS, "f1_macro", "labels=[0, 3]", True),
        (
            sk.f1_score,
            {"average": "samples", "zero_division": 1},
            MARKS,
            "f1_samples",
            "zero_division=1",
            True,
        ),
        (sk.average_precision_score, {}, (MARKS[0], SPREAD[1]), "average_precision", "", True),
        (
            sk.average_precision_score,
            {"pos_label": 0},
            CHANCES,
            "average_precision",
            "pos_label=0",
            True,
        ),
        (sk.fbeta_score, {"beta": 2}, BINARY, "fbeta", "beta=2", True),
        (
            sk.cohen_kappa_score,
            {"weights": "linear"},
            CLASSES,
            "cohen_kappa",
            "weights='linear'",
            True,
        ),
        (sk.cohen_kappa_score, {"labels": [0, 1]}, CLASSES, "cohen_kappa", "labels=[0, 1]", False),
        (sk.fbeta_score, {"beta": 0}, BINARY, "fbeta", "beta=0", False),
        (
            sk.accuracy_score,
            {"normalize": False},
            CLASSES,
            "summed accuracy",
            "normalize=False",
            False,
        ),
        (
            sk.balanced_accuracy_score,
            {"adjusted": True},
            CLASSES,
            "balanced_accuracy",
            "adjusted=True",
            False,
        ),
        (sk.roc_auc_score, {"multi_class": "ovr"}, SPREAD, "roc_auc_macro", "", True),
        (sk.roc_auc_score, {"multi_class": "ovo"}, SPREAD, "roc_auc_ovo", "", False),
        (sk.roc_auc_score, {"max_fpr": 0.2}, CHANCES, "roc_auc", "max_fpr=0.2", False),
        (sk.log_loss, {"labels": [3, 2, 1, 0]}, SPREAD, "log_loss", "", True),
        (sk.brier_score_loss, {"pos_label": 0}, CHANCES, "brier", "pos_label=0", True),
        (sk.brier_score_loss, {"pos_label": 1}, (CHANCES[0] + 1, CHANCES[1]), "brier", "", True),
        (sk.top_k_accuracy_score, {"k": 3}, SPREAD, "top_k_accuracy", "k=3", True),
        (sk.mean_pinball_loss, {"alpha": 0.1}, NUMBERS, "pinball", "alpha=0.1", True),
        (sk.r2_score, {"multioutput": "uniform_average"}, OUTPUTS, "r2", "", True),
        (
            sk.r2_score,
            {"multioutput": "variance_weighted"},
            OUTPUTS,
            "r2",
            "multioutput='variance_weighted'",
            False,
        ),
        (
            sk.mean_squared_error,
            {"multioutput": [1, 0, 2]},
            OUTPUTS,
            "mse",
            "multioutput=[1, 0, 2]",
            False,
        ),
    ],
)
def test_options_are_part_of_the_value_and_the_identity(
    function, options, rows, name, text, tabled
):
    bound = partial(function, **options)
    scored = score_rows(resolve_metric(bound), *rows)
    assert scored.value == pytest.approx(quietly(bound, *rows))
    assert (scored.metric.name, scored.metric.options) == (name, text)
    assert (scored.metric.family != "function") == tabled
    assert scored.metric.limits[0] <= scored.value <= scored.metric.limits[1]


@settings(max_examples=400, deadline=None, derandomize=True)
@given(
    st.sampled_from([sk.precision_score, sk.recall_score, sk.f1_score, sk.jaccard_score]),
    st.sampled_from(["binary", "macro", "micro", "weighted", "samples"]),
    st.fixed_dictionaries(
        {},
        optional={
            "labels": st.lists(st.integers(0, 2), min_size=1, unique=True),
            "zero_division": st.integers(0, 1),
            "pos_label": st.integers(0, 2),
        },
    ),
    st.integers(0, 10**6),
)
def test_ratios_agree_on_few_rows_with_any_options(function, average, options, seed):
    rng, bound = np.random.default_rng(seed), partial(function, average=average, **options)
    n, weights = rng.integers(1, 6), None
    if average == "samples" or (average != "binary" and seed % 2):
        rows = rng.random((2, n, 3)) < 0.3
    else:
        rows = rng.integers(2 if average == "binary" else 3, size=(2, n)) + (seed % 3 == 0)
    if seed % 5 < 2:
        weights = np.r_[1, rng.integers(3, size=n - 1)]
    try:
        expected = quietly(partial(bound, sample_weight=weights), *rows)
    except (ValueError, ZeroDivisionError):
        assume(False)
    found = score_rows(resolve_metric(bound), *rows, weights=weights)
    assert found.value == pytest.approx(expected)


def test_a_lone_class_other_than_one_is_not_the_positive_class():
    expected = quietly(sk.precision_score, [2, 2], [2, 2])
    assert score_rows(resolve_metric(sk.precision_score), [2, 2], [2, 2]).value == expected == 0


def test_a_weighted_precision_of_classes_never_predicted_is_the_zero_division():
    bound = partial(sk.precision_score, average="weighted", zero_division=1)
    assert score_rows(resolve_metric(bound), [1], [0]).value == bound([1], [0]) == 1


def test_every_function_that_gives_one_score_has_a_range():
    names = [name for name in sk.__all__ if name.endswith(("_score", "_loss", "_error", "ance"))]
    assert {name for name in names if not stock_function(name)} == {"consensus_score"}
    assert resolve_metric(sk.auc).name != "roc_auc"


def test_long_options_stay_short_and_distinct():
    texts = {resolve_metric("f1_macro", labels=range(n)).options for n in range(100, 200)}
    assert len(texts) == 100
    assert max(map(len, texts)) <= 80


def test_options_reach_a_function_outside_the_table():
    metric = resolve_metric(partial(sk.fbeta_score, beta=0), pos_label=0)
    assert score_rows(metric, *BINARY).value == sk.fbeta_score(*BINARY, beta=0, pos_label=0)
    with pytest.raises(InputError, match="pos_label=0 does not apply"):
        resolve_metric(sk.rand_score, pos_label=0)


def test_an_own_functions_options_show_no_text():
    def judged(y, p, key, power):
        return np.abs(y - p) ** power

    one, other = (resolve_metric(partial(judged, key=key, power=2)) for key in ("sk-1", "sk-2"))
    assert "sk-" not in one.options
    assert "power=2" in one.options
    assert one.options != other.options


@pytest.mark.parametrize("wrap", [lambda f: f, sk.make_scorer], ids=["function", "scorer"])
@pytest.mark.parametrize("namesake", [sk.f1_score, sk.accuracy_score, "accuracy", "RMSE"])
def test_a_namesake_is_not_taken_for_a_known_metric(namesake, wrap):
    def own(y, p):
        return 100 * float(np.mean(y == p))

    if callable(namesake):
        functools.update_wrapper(own, namesake)
    own.__name__ = name = getattr(namesake, "__name__", namesake)
    model = lm.LogisticRegression().fit(X, Y)
    (found,) = erm.bound(model, X, Y, metric=wrap(own)).evaluations
    assert found.interval.low < found.value == own(Y, model.predict(X)) < found.interval.high
    assert found.metric == metric_name(found.metric) == f"{name}()"


def test_a_signed_error_may_have_an_interval_across_zero():
    y = np.random.default_rng(0).normal(size=100)
    report = erm.bound_predictions(y, y[::-1] + 0.01, metric=lambda y, p: np.mean(p - y))
    assert report.evaluations[0].interval.low < -0.1


def test_a_scorer_that_wants_probabilities_is_not_handed_labels():
    def brier(model, X, y):
        return -np.mean((model.predict_proba(X)[:, 1] - y) ** 2)

    with pytest.raises(InputError, match="make_scorer"):
        erm.bound(lm.LogisticRegression().fit(X, Y), X, Y, metric=brier)


def first_column(y, chances, pos_label=1):
    return float(np.mean(chances))


@pytest.mark.parametrize(
    "scorer",
    [
        sk.make_scorer(sk.roc_auc_score),
        sk.make_scorer(sk.roc_auc_score, response_method="predict_proba"),
        sk.make_scorer(sk.mean_squared_error),
        sk.make_scorer(sk.accuracy_score, greater_is_better=False),
        sk.make_scorer(sk.mean_squared_error, response_method="predict_proba"),
        sk.make_scorer(partial(sk.fbeta_score, beta=2), pos_label=2),
        sk.make_scorer(sk.brier_score_loss, response_method="predict_proba", pos_label=1),
        sk.make_scorer(first_column, response_method="predict_proba"),
        sk.make_scorer(first_column, response_method="decision_function", pos_label=2),
        sk.make_scorer(first_column, response_method="predict_proba", greater_is_better=False),
    ],
)
def test_a_scorers_function_sign_options_and_response_are_read(scorer):
    """This also fails if scikit-learn moves the private attributes that hold them."""
    model = lm.LogisticRegression().fit(X, Y + 1)
    value = value_of(scoring_metric(model, scorer), model, X, Y + 1)
    assert scorer_sign(model, scorer) * value == pytest.approx(scorer(model, X, Y + 1))


def searched(model, grid=None, **options):
    return GridSearchCV(model, grid or {}, cv=2, **options)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model",
    [
        DummyClassifier(),
        DummyRegressor(),
        KNeighborsClassifier(),
        RadiusNeighborsClassifier(10),
        lm.RidgeCV(scoring="neg_mean_squared_error"),
        lm.RANSACRegressor(random_state=0),
        lm.TweedieRegressor(power=1.5),
        lm.LogisticRegressionCV(Cs=2, cv=2),
        lm.LogisticRegressionCV(Cs=2, cv=2, scoring="neg_log_loss"),
        RFE(lm.PoissonRegressor()),
        RFECV(lm.Ridge(), cv=2),
        RFECV(lm.Ridge(), cv=2, scoring="neg_mean_squared_error"),
        SelfTrainingClassifier(lm.LogisticRegression()),
        FrozenEstimator(lm.PoissonRegressor().fit(X, Y)),
        make_pipeline(StandardScaler(), searched(lm.Ridge(), scoring="neg_max_error")),
        searched(searched(lm.LogisticRegression(), scoring="roc_auc")),
        searched(lm.LogisticRegression(), scoring=["accuracy", "f1"], refit="f1"),
        searched(Pipeline([("last", lm.Lars())]), {"last": [lm.Ridge(), lm.Lasso()]}),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_known_score_method_is_named_before_and_after_fitting(model):
    metric, sign = scoring_metric(model, None), scorer_sign(model, None)
    model.fit(X, Y)
    assert sign * value_of(metric, model, X, Y) == pytest.approx(model.score(X, Y))
    assert (default_metric(model).name, default_metric(model).options) == (
        metric.name,
        metric.options,
    )


@pytest.mark.parametrize("loss", ["Logloss", "RMSE", "MultiRMSE"])
def test_catboosts_scores_are_known(loss):
    catboost = pytest.importorskip("catboost")
    kind = catboost.CatBoostClassifier if loss == "Logloss" else catboost.CatBoostRegressor
    model = kind(5, loss_function=loss, verbose=0, thread_count=1, allow_writing_files=False)
    y, metric = np.c_[Y, 9 * AMOUNTS] if loss == "MultiRMSE" else Y, scoring_metric(model, None)
    assert value_of(metric, model.fit(X, y), X, y) == pytest.approx(model.score(X, y))


class OwnScore(RegressorMixin, BaseEstimator):
    @functools.wraps(RegressorMixin.score)
    def score(self, X, y):
        raise AssertionError

    def __getattr__(self, name):
        raise AssertionError


@pytest.mark.parametrize(
    "build",
    [
        OwnScore,
        KMeans,
        lambda: Pipeline([("own", OwnScore())]),
        lambda: searched(lm.Ridge(), scoring=lambda model, X, y: 1.0),
        lambda: searched(lm.TweedieRegressor(), {"power": [0, 1]}),
        lambda: searched(Pipeline([("m", lm.Ridge())]), {"m": [lm.PoissonRegressor()]}),
    ],
)
def test_any_other_score_is_unnamed_and_is_not_run(build):
    assert scoring_metric(build(), None) is UNNAMED
    assert scorer_sign(build(), None) == 1
    assert scoring_metric(build(), "r2") == METRICS["r2"]
