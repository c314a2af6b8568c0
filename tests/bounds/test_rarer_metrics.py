"""The metrics that people report to others: their intervals, baselines, names and refusals."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import erm_magic as erm
from erm_magic.core.metrics import METRICS

RARER = [name for name, metric in METRICS.items() if metric.words]
OF_AMOUNTS = [name for name in RARER if METRICS[name].needs == "numbers" and "cover" not in name]
rng = np.random.default_rng(0)
RATE = rng.gamma(6, 20, 400)
AMOUNT = RATE * rng.gamma(50, 1 / 50, 400)


def only(report):
    (evaluation,) = report.evaluations
    return evaluation


def ends(report):
    interval = only(report).interval
    return pytest.approx((interval.low, interval.high))


def messages(report):
    return {finding.code: finding.message for finding in report.findings}


@pytest.mark.parametrize("n", [6, 31, 400])
def test_the_median_gets_scipys_interval_from_ranks(n):
    report = erm.bound_predictions(AMOUNT[:n], RATE[:n], metric="median_absolute_error")
    assert tuple(stats.quantile_test(abs(AMOUNT - RATE)[:n]).confidence_interval()) == ends(report)
    assert only(report).interval.guarantee == "proved"


def test_five_rows_cannot_bound_a_median():
    assert only(erm.bound_predictions(AMOUNT[:5], RATE[:5], metric="medae")).interval is None


def test_shares_of_rows_get_the_exact_interval():
    rows = np.repeat([[1, 1, 0, 0], [1, 0, 1, 0]], [30, 10, 5, 55], axis=1)
    inside = int(np.sum(abs(AMOUNT - RATE) <= 20))
    classes = np.repeat([0, 1, 2, 3], [50, 30, 15, 5])
    for arrays, metric, trials in (
        (rows, "npv", (55, 65)),
        ((AMOUNT, np.c_[RATE - 20, RATE + 20]), "interval_coverage", (inside, 400)),
        ((classes, np.tile([0.4, 0.3, 0.2, 0.1], (100, 1))), "top_3_accuracy", (95, 100)),
    ):
        report = erm.bound_predictions(*arrays, metric=metric)
        assert tuple(stats.binomtest(*trials).proportion_ci()) == ends(report)
        assert only(report).interval.method == "clopper-pearson"


def test_too_few_negatives_cannot_show_a_specificity():
    y = np.arange(100) < 50
    report = erm.bound_predictions(
        y, y + np.arange(100) / 1e3, metric="sensitivity_at_specificity(0.99)"
    )
    assert only(report).value == 1
    assert ends(report) == (0, 1)


def test_random_scores_are_not_set_against_a_sensitivity_of_zero():
    rng = np.random.default_rng(0)
    y, scores = rng.random(4000) < 0.5, rng.random(4000)
    found = only(erm.bound_predictions(y, scores, metric="sensitivity_at_specificity"))
    assert found.interval.low < 0.1 < found.interval.high
    assert found.baseline is None


@pytest.mark.parametrize("metric", OF_AMOUNTS)
def test_a_constant_is_flagged_and_a_good_forecast_is_not(metric):
    assert not messages(erm.bound_predictions(AMOUNT, RATE, metric=metric))
    flat = erm.bound_predictions(AMOUNT, np.full(400, 150.5), metric=metric)
    assert "no-better-than-baseline" in messages(flat)


@pytest.mark.parametrize(
    "metric", sorted({*OF_AMOUNTS, "npv", "f2", "qwk"} - {"median_absolute_error"})
)
def test_a_perfect_sample_still_gets_a_width(metric):
    y = np.arange(40) % 2 + 1
    interval = only(erm.bound_predictions(y, y, metric=metric)).interval
    assert interval.high - interval.low > 0.003


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("metric", [*RARER, "f2_macro", "qwk"])
@given(
    rows=st.lists(st.tuples(*[st.integers(0, 2)] * 2, st.integers(0, 3)), min_size=1, max_size=12),
    option=st.sampled_from(["weights", "groups", "ordered", "n_models", None]),
)
def test_any_small_sample_gets_a_sound_report_or_a_refusal(metric, rows, option):
    y, guess, extra = np.array(rows).T
    if metric in OF_AMOUNTS and "deviance" in metric:
        y, guess = y + 1, guess + 1
    elif metric not in OF_AMOUNTS:
        y, guess = y % 2, np.c_[guess - 1, guess] if "cover" in metric else guess % 2
    options = {"weights": extra, "groups": extra, "ordered": True, "n_models": 10**400}
    try:
        report = erm.bound_predictions(
            y, guess, metric=metric, **{k: v for k, v in options.items() if k == option}
        )
    except erm.InputError as error:
        assert "is undefined" in str(error) or not extra.any()  # noqa: PT017
        return
    json.dumps(report.to_dict(), allow_nan=False)
    if interval := only(report).interval:
        assert interval.low - 1e-12 <= only(report).value <= interval.high + 1e-12


@pytest.mark.parametrize(
    ("metric", "rows", "words"),
    [
        ("pinball(90)", (AMOUNT, RATE), "alpha of pinball must be between 0 and 1"),
        ("pinball(beta=0.9)", (AMOUNT, RATE), r"Write pinball\(alpha=0.5\)"),
        ("mae(2)", (AMOUNT, RATE), "no setting"),
        ("kappa(cubic)", ([0, 1], [0, 1]), "linear or quadratic"),
        ("top_k(2.5)", ([0, 1], [0, 1]), "whole number"),
        ("tweedie_deviance(0.5)", (AMOUNT, RATE), "0 or less, or 1 or more"),
        ("rmsle", (AMOUNT, -RATE), "above −1, which fails on 400"),
        ("poisson_deviance", ([0, 1], [0, 1]), "predictions above 0"),
        ("wape", ([0, 0], [1, 2]), "every true value is 0"),
        ("coverage", (AMOUNT, RATE), r"np.c_\[lower, upper\]"),
        ("coverage", (AMOUNT, np.c_[RATE + 1, RATE]), "upper ends first"),
        ("npv", ([0, 1, 2], [0, 1, 2]), "Name a class with pos_label"),
        ("sensitivity_at_specificity", ([0, 1, 2], np.eye(3)), "for two classes"),
    ],
)
def test_bad_input_is_refused_with_its_fix(metric, rows, words):
    with pytest.raises(erm.InputError, match=words):
        erm.bound_predictions(*rows, metric=metric)


@pytest.mark.parametrize(
    ("metric", "name", "score"),
    [
        ("mae", "MAE", lambda y, p: np.mean(abs(y - p))),
        ("rmse", "RMSE", lambda y, p: np.mean((y - p) ** 2) ** 0.5),
        ("r2", "R²", lambda y, p: 1 - np.mean((y - p) ** 2) / y.var()),
        ("wape", "WAPE", lambda y, p: abs(y - p).sum() / y.sum()),
        ("pinball", "pinball loss", lambda y, p: np.mean(abs(y - p)) / 2),
    ],
)
def test_a_heavy_tail_is_told_in_the_cards_own_metric(metric, name, score):
    y = AMOUNT + np.r_[5000, 900, 800, 700, np.zeros(396)]
    message = messages(erm.bound_predictions(y, RATE, metric=metric))["heavy-tail"]
    assert f"on {name}: without them, it is {score(y[4:], RATE[4:]):.3g}, not" in message
    assert "squared" not in message


def test_a_tail_that_only_squares_feel_is_not_held_against_other_metrics():
    y = AMOUNT + np.r_[250, np.zeros(399)]
    fired = [
        m for m in ("mse", "mae", "medae") if messages(erm.bound_predictions(y, RATE, metric=m))
    ]
    assert fired == ["mse"]


def test_the_deviance_of_rare_counts_is_lopsided_and_no_tail():
    rng, rate = np.random.default_rng(0), np.full(2000, 0.02)
    report = erm.bound_predictions(rng.poisson(rate), rate, metric="poisson_deviance")
    assert "heavy-tail" not in messages(report)
