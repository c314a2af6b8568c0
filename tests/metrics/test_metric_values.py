"""Values against scikit-learn, and influences against finite differences."""

import pickle
import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from sklearn import metrics as sk
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from erm_magic.core.bounds.exact import count_limits
from erm_magic.core.bounds.heldout import score_limits
from erm_magic.core.metrics import (
    METRICS,
    baseline_predictions,
    default_metric,
    predict_for,
    resolve_metric,
    score_constant,
    score_rows,
)
from erm_magic.core.naming import describe

rng = np.random.default_rng(0)
N = 60
WEIGHTS = rng.lognormal(size=N)
BINARY, CLASSES = rng.integers(2, size=(2, N)), rng.integers(4, size=(2, N))
CHANCES = BINARY[0], rng.integers(1, 20, N) / 20
SPREAD = CLASSES[0], rng.dirichlet(np.ones(4), N)
NUMBERS, OUTPUTS = rng.normal(size=(2, N)), rng.normal(size=(2, N, 3))
COSTS = rng.random((4, 4))
MARKS = (OUTPUTS > 0.3).astype(int)
RANKINGS = {"roc_auc": sk.roc_auc_score, "average_precision": sk.average_precision_score}
RATIOS = {
    "precision": sk.precision_score,
    "recall": sk.recall_score,
    "f1": sk.f1_score,
    "jaccard": sk.jaccard_score,
}
ERRORS = {
    "mse": sk.mean_squared_error,
    "rmse": sk.root_mean_squared_error,
    "mae": sk.mean_absolute_error,
    "mape": sk.mean_absolute_percentage_error,
    "r2": sk.r2_score,
}
AMOUNTS, TABLES = np.exp(NUMBERS), np.exp(OUTPUTS)
BANDS = NUMBERS[0], NUMBERS[1][:, None] + [-1, 1]
OF_AMOUNTS = {
    "msle": sk.mean_squared_log_error,
    "rmsle": sk.root_mean_squared_log_error,
    "pinball": sk.mean_pinball_loss,
    "pinball(0.9)": partial(sk.mean_pinball_loss, alpha=0.9),
}


def wape(y, p, sample_weight=None):
    mae = partial(sk.mean_absolute_error, sample_weight=sample_weight)
    return mae(y, p) / mae(y, 0 * y)


def smape(y, p, sample_weight=None, scale=2):
    return np.average(scale * abs(y - p) / (abs(y) + abs(p)), weights=sample_weight)


def coverage(y, ends, sample_weight=None):
    return np.average((ends[:, 0] <= y) & (y <= ends[:, 1]), weights=sample_weight)


def sensitivity_at(y, scores, sample_weight=None, specificity=0.9):
    false, true, _ = sk.roc_curve(y, scores, sample_weight=sample_weight, drop_intermediate=False)
    return true[false <= 1 - specificity + 1e-12].max()


CASES = [
    *((name, f, rows) for name, f in OF_AMOUNTS.items() for rows in (AMOUNTS, TABLES)),
    *(("wape", wape, rows) for rows in (NUMBERS, OUTPUTS)),
    ("smape", smape, NUMBERS),
    ("smape(scale=1)", partial(smape, scale=1), NUMBERS),
    ("poisson_deviance", sk.mean_poisson_deviance, (AMOUNTS[0].round(), AMOUNTS[1])),
    ("gamma_deviance", sk.mean_gamma_deviance, AMOUNTS),
    ("tweedie_deviance", partial(sk.mean_tweedie_deviance, power=1.5), AMOUNTS),
    *(
        (f"tweedie_deviance({power})", partial(sk.mean_tweedie_deviance, power=power), AMOUNTS)
        for power in (-1, 0, 1, 2, 3)
    ),
    *(("median_absolute_error", sk.median_absolute_error, rows) for rows in (NUMBERS, OUTPUTS)),
    ("interval_coverage", coverage, BANDS),
    ("npv", partial(sk.precision_score, pos_label=0), BINARY),
    ("fbeta", partial(sk.fbeta_score, beta=2), BINARY),
    ("f0.5", partial(sk.fbeta_score, beta=0.5), BINARY),
    *(
        (
            f"f0.5_{average}",
            partial(sk.fbeta_score, beta=0.5, average=average, zero_division=0),
            rows,
        )
        for average in ("macro", "micro", "weighted", "samples")
        for rows in (MARKS, CLASSES)[: 1 + (average != "samples")]
    ),
    *(("cohen_kappa", sk.cohen_kappa_score, rows) for rows in (BINARY, CLASSES)),
    *(
        (f"kappa({weights})", partial(sk.cohen_kappa_score, weights=weights), CLASSES**2)
        for weights in ("linear", "quadratic")
    ),
    ("top_k_accuracy", partial(sk.top_k_accuracy_score, labels=range(4)), SPREAD),
    (
        "top_3",
        partial(sk.top_k_accuracy_score, k=3, labels=range(4)),
        (SPREAD[0], SPREAD[1].round(1)),
    ),
    ("top_1", partial(sk.top_k_accuracy_score, k=1), CHANCES),
    ("sensitivity_at_specificity", sensitivity_at, CHANCES),
    (
        "sensitivity_at_specificity(0.5)",
        partial(sensitivity_at, specificity=0.5),
        (BINARY[0], NUMBERS[0]),
    ),
    ("accuracy", sk.accuracy_score, CLASSES),
    ("accuracy", sk.accuracy_score, OUTPUTS > 0),
    ("error_rate", sk.zero_one_loss, CLASSES),
    ("hamming_loss", sk.hamming_loss, CLASSES),
    ("hamming_loss", sk.hamming_loss, MARKS),
    *(
        (f"{name}_{average}", partial(f, average=average, zero_division=0), MARKS)
        for name, f in RATIOS.items()
        for average in ("macro", "micro", "weighted", "samples")
    ),
    *(
        (f"{name}_{average}", partial(f, average=average), (MARKS[0], OUTPUTS[1].round(1)))
        for name, f in RANKINGS.items()
        for average in ("macro", "micro", "weighted")
    ),
    ("roc_auc_micro", partial(sk.roc_auc_score, multi_class="ovr", average="micro"), SPREAD),
    ("cost", lambda y, p, sample_weight=None: np.average(COSTS[y, p], 0, sample_weight), CLASSES),
    ("balanced_accuracy", sk.balanced_accuracy_score, CLASSES),
    ("specificity", partial(sk.recall_score, pos_label=0), BINARY),
    ("mcc", sk.matthews_corrcoef, BINARY),
    ("mcc", sk.matthews_corrcoef, CLASSES),
    ("roc_auc", sk.roc_auc_score, CHANCES),
    ("roc_auc", partial(sk.roc_auc_score, multi_class="ovr"), SPREAD),
    ("roc_auc_weighted", partial(sk.roc_auc_score, multi_class="ovr", average="weighted"), SPREAD),
    ("average_precision", sk.average_precision_score, CHANCES),
    ("average_precision", sk.average_precision_score, SPREAD),
    ("brier", sk.brier_score_loss, CHANCES),
    ("log_loss", sk.log_loss, CHANCES),
    ("log_loss", sk.log_loss, SPREAD),
    *((name, f, rows) for name, f in RATIOS.items() for rows in (BINARY, BINARY + 1)),
    *(
        (f"{name}_{average}", partial(f, average=average), CLASSES)
        for name, f in RATIOS.items()
        for average in ("macro", "micro", "weighted")
    ),
    *((name, f, rows) for name, f in ERRORS.items() for rows in (NUMBERS, OUTPUTS)),
]
each_case = pytest.mark.parametrize(("name", "peer", "rows"), CASES, ids=[c[0] for c in CASES])


def named(name):
    return resolve_metric(name, costs=COSTS if name == "cost" else None)


def test_every_metric_has_a_case():
    assert set(METRICS) <= {name for name, _, _ in CASES}


@each_case
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_the_value_is_scikit_learns(name, peer, rows, weights):
    scored = score_rows(named(name), *rows, weights=weights)
    assert scored.value == pytest.approx(peer(*rows, sample_weight=weights), rel=1e-12)


# A quantile moves in steps, so the coverage audit tests its influence.
@pytest.mark.parametrize(("name", "peer", "rows"), [c for c in CASES if not named(c[0]).quantile])
def test_influence_is_the_slope_along_a_rows_weight(name, peer, rows):
    influence = score_rows(named(name), *rows, weights=WEIGHTS).linear.influence
    direction = np.random.default_rng(1).normal(size=N)
    up, down = (peer(*rows, sample_weight=WEIGHTS * (1 + h * direction)) for h in (1e-5, -1e-5))
    assert influence @ direction == pytest.approx((up - down) / 2e-5, rel=1e-5)


@pytest.mark.parametrize("average", ["macro", "micro", "weighted"])
@pytest.mark.parametrize("labels", [None, [1, 3], [0, 1, 2, 3, 7]])
@pytest.mark.parametrize("name", RATIOS)
def test_averages_treat_absent_and_chosen_classes_as_scikit_learn_does(name, labels, average):
    rows = np.where(CLASSES[0] == 2, 0, CLASSES[0]), np.where(CLASSES[1] == 3, 0, CLASSES[1])
    metric = resolve_metric(name, average=average, labels=labels)
    expected = RATIOS[name](*rows, average=average, labels=labels, zero_division=0)
    assert score_rows(metric, *rows, classes=range(6)).value == pytest.approx(expected)


def test_multiclass_brier_ranges_to_two():
    scored = score_rows(METRICS["brier"], [0, 1, 2], np.eye(3)[[1, 2, 0]])
    assert (scored.value, scored.metric.loss_range) == (2, (0, 2))


@pytest.mark.parametrize(
    "scoring",
    [
        *("f1", "roc_auc", "neg_log_loss", "neg_brier_score", "average_precision"),
        *("adjusted_rand_score", "rand_score", "roc_auc_ovo"),
        sk.get_scorer("neg_log_loss"),
        sk.make_scorer(sk.f1_score, average="macro"),
        sk.make_scorer(sk.mean_squared_error),
        sk.make_scorer(sk.fbeta_score, beta=2),
        sk.make_scorer(sk.hinge_loss, greater_is_better=False, response_method="decision_function"),
        lambda model, X, y: np.mean(model.predict(X) == y),
    ],
)
def test_scorers_give_scikit_learns_value_with_the_sign_undone(scoring):
    X, y = make_classification(random_state=0, flip_y=0.3)
    model, metric = LogisticRegression().fit(X, y), resolve_metric(scoring)
    scored = score_rows(metric, y, predict_for(model, X, metric), classes=model.classes_)
    signed = scored.value if scored.metric.higher_is_better else -scored.value
    assert signed == pytest.approx(sk.get_scorer(scoring)(model, X, y))


@pytest.mark.parametrize("pos_label", [0, 1])
def test_a_decision_function_serves_either_positive_class(pos_label):
    X, y = make_classification(random_state=0, flip_y=0.3)
    model, metric = LinearSVC().fit(X, y), resolve_metric("average_precision", pos_label=pos_label)
    scores = model.decision_function(X) * (2 * pos_label - 1)
    scored = score_rows(metric, y, predict_for(model, X, metric), classes=model.classes_)
    assert scored.value == pytest.approx(sk.average_precision_score(y, scores, pos_label=pos_label))


def test_recall_of_the_negative_class_is_specificity():
    assert (
        score_rows(resolve_metric(sk.recall_score, pos_label=0), *BINARY).metric.name
        == "specificity"
    )


@pytest.mark.parametrize(
    ("function", "higher"),
    [
        (lambda y, p: np.max(np.abs(y - p)), False),
        (lambda y, p: np.corrcoef(y, p)[0, 1], True),
        (lambda y, p: np.abs(y - p), False),
        (sk.median_absolute_error, False),
    ],
)
def test_a_functions_direction_is_found_from_perfect_predictions(function, higher):
    assert score_rows(resolve_metric(function), *NUMBERS).metric.higher_is_better == higher


@pytest.mark.parametrize(
    "model",
    [
        Ridge(),
        LogisticRegression(),
        make_pipeline(StandardScaler(), PoissonRegressor()),
        GridSearchCV(LogisticRegression(), {"tol": [1e-4]}, scoring="f1"),
    ],
    ids=describe,
)
def test_the_default_metric_is_what_score_gives(model):
    X, y = make_classification(random_state=0, flip_y=0.3)
    metric = default_metric(model.fit(X, y))
    assert score_rows(metric, y, predict_for(model, X, metric)).value == pytest.approx(
        model.score(X, y)
    )


def test_a_long_pipeline_keeps_its_last_steps():
    name = describe(make_pipeline(*(StandardScaler() for _ in range(9)), Ridge(alpha=0.1 + 0.2)))
    assert name == "… → " + "StandardScaler → " * 3 + "Ridge(alpha=0.3)"


@each_case
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_the_baseline_is_one_prediction_that_any_rows_can_be_scored_on(name, peer, rows, weights):
    metric, y = named(name), rows[0]
    found = baseline_predictions(metric, y, weights)
    constant = score_constant(score_rows(metric, *rows, weights=weights))
    if found is None:
        assert constant is None
        assert metric.base in (
            "recall",
            "specificity",
            "interval_coverage",
            "sensitivity_at_specificity",
        )
        return
    label, predictions = found
    assert (predictions == predictions[0]).all()
    whole = score_rows(metric, y, predictions, weights=weights, classes=np.unique(y))
    assert (label, whole.value) == (constant[0], pytest.approx(constant[1].value))
    part = score_rows(metric, y[:30], predictions[:30], classes=np.unique(y))
    two_columns = y.ndim == 1 and predictions.shape[1:] == (2,)
    with warnings.catch_warnings(action="ignore"):
        expected = peer(y[:30], predictions[:30, 1] if two_columns else predictions[:30])
    assert part.value == pytest.approx(expected)


@each_case
def test_the_value_lies_in_its_interval_and_that_in_the_range(name, peer, rows):
    scored = score_rows(named(name), *rows)
    interval, (least, most) = score_limits(scored).interval(0.05), scored.metric.limits
    assert least <= interval.low < scored.value < interval.high <= most


@pytest.mark.parametrize("metric", METRICS.values(), ids=METRICS)
def test_an_incomplete_entry_cannot_be_built(metric):
    for part in ("baseline", "loss" if metric.family == "mean" else "statistic"):
        with pytest.raises(TypeError, match=part):
            replace(metric, **{part: None})


@each_case
def test_a_symmetric_metric_is_the_same_with_its_arguments_swapped(name, peer, rows):
    metric = named(name)
    assert not metric.symmetric or peer(*rows) == pytest.approx(peer(*rows[::-1]))


@each_case
def test_a_metric_can_be_sent_to_a_worker(name, peer, rows):
    sent = pickle.loads(pickle.dumps(named(name)))
    assert sent == named(name)
    assert score_rows(sent, *rows).value == pytest.approx(peer(*rows))


def test_counts_alone_give_the_interval_of_the_rows():
    y, p = BINARY
    for metric in METRICS["accuracy"], METRICS["error_rate"]:
        counted = count_limits(int(np.sum(y != p)), N, metric).interval(0.05)
        assert counted == score_limits(score_rows(metric, y, p)).interval(0.05)


def test_a_new_entry_on_any_scores_needs_no_other_change():
    def hinge(rows):
        return (1 - rows.codes.guess[np.arange(rows.n), rows.codes.truth]).clip(0)

    entry = replace(METRICS["log_loss"], name="hinge", needs="scores", loss=hinge, miss=None)
    y, margins = [0, 1, 1, 0, 1], [-2.0, 0.3, 4.0, 0.5, -1.0]
    assert score_rows(entry, y, margins).value == pytest.approx(sk.hinge_loss(y, margins))
