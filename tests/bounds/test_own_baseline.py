"""``baseline=``, and probabilities that lose to a constant until they are recalibrated."""

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier

import erm_magic as erm

rng = np.random.default_rng(0)
Y = 50 + 10 * rng.normal(size=400)
ROUGH, FINE = Y + 5 * rng.normal(size=400), Y + 3 * rng.normal(size=400)
CHANCE = rng.beta(0.6, 2.4, 3000).clip(1e-6)
CLASS = (rng.random(3000) < CHANCE).astype(int)


def messages(report):
    return {finding.code: finding.message for finding in report.findings}


@pytest.mark.parametrize("metric", ["mae", "r2", "wape", lambda y, p: np.mean(abs(y - p) ** 1.5)])
def test_the_lead_is_the_paired_difference_with_better_above_zero(metric):
    report = erm.bound_predictions(Y, FINE, metric=metric, baseline={"last week": ROUGH})
    baseline = report.evaluations[0].baseline
    paired = erm.compare_predictions(Y, FINE, ROUGH, metric=metric).comparison.interval
    assert [baseline.lead.low, baseline.lead.high] == pytest.approx(
        sorted([abs(paired.low), abs(paired.high)])
    )
    assert (baseline.name, baseline.beaten, messages(report)) == ("last week", True, {})
    assert "better than last week" in " ".join(str(report).split())


@pytest.mark.parametrize(
    ("baseline", "words"),
    [
        (pd.Series(FINE, name="usual"), "usual is clearly better than the model"),
        (list(ROUGH + 0.1 * rng.normal(size=400)), "not shown to beat your baseline"),
        (ROUGH, "not shown to beat your baseline"),
    ],
)
def test_a_baseline_that_is_not_beaten_gets_a_warning(baseline, words):
    report = erm.bound_predictions(Y, ROUGH, metric="mae", baseline=baseline)
    assert words in messages(report)["no-better-than-baseline"]


def test_beating_a_bad_baseline_does_not_hide_that_a_constant_does_as_well():
    report = erm.bound_predictions(Y, ROUGH[::-1], metric="mae", baseline=0)
    assert report.evaluations[0].baseline.beaten
    assert "always guessing the median" in messages(report)["no-better-than-baseline"]


def test_a_baseline_may_be_a_model_a_column_or_a_label():
    X = pd.DataFrame({"fine": FINE, "last": ROUGH})
    model = Ridge().fit(X[:200], Y[:200])
    found = erm.bound(model, X[200:], Y[200:], baseline="last").evaluations[0].baseline
    assert (found.name, found.value) == ("last", pytest.approx(sk.r2_score(Y[200:], ROUGH[200:])))
    y = np.where(Y > 50, "up", "down")
    new, old = (
        m.fit(X[:200], y[:200]) for m in (LogisticRegression(), DecisionTreeClassifier(max_depth=1))
    )
    found = erm.bound(new, X[200:], y[200:], metric="roc_auc", baseline=old).evaluations[0].baseline
    assert found.value == pytest.approx(sk.roc_auc_score(y[200:], old.predict_proba(X[200:])[:, 1]))
    found = erm.bound(new, X[200:], y[200:], baseline="up").evaluations[0].baseline
    assert (found.name, found.value) == ("always up", pytest.approx(np.mean(y[200:] == "up")))
    assert found.lead.guarantee == "proved"


def test_answers_and_losses_take_a_baseline_of_their_own_kind():
    right = abs(Y - FINE) < 4, abs(Y - ROUGH) < 4
    assert erm.bound(right[0], baseline=right[1]).evaluations[0].baseline.value == pytest.approx(
        right[1].mean()
    )
    for losses in (~right[0], ~right[1]), (abs(Y - FINE), abs(Y - ROUGH)):
        found = erm.bound_losses(losses[0], baseline=losses[1]).evaluations[0].baseline
        assert (found.value, found.beaten) == (pytest.approx(losses[1].mean()), True)


@pytest.mark.parametrize(
    ("baseline", "words"),
    [
        (FINE[:9], "baseline has 9 values for 400 rows"),
        (pd.Series(Y).shift(7), "baseline holds 7 NaN"),
        (pd.Series(FINE)[::-1], "another order"),
        ("usual", "neither a column of X nor a label"),
        (["a"] * 400, "baseline must hold numbers"),
        (Ridge(), "needs predictions"),
        ({"a": FINE, "b": FINE}, "Pass one"),
        (object(), "baseline"),
    ],
)
def test_a_bad_baseline_is_refused(baseline, words):
    with pytest.raises(erm.InputError, match=words):
        erm.bound_predictions(pd.Series(Y), ROUGH, metric="mae", baseline=baseline)


@pytest.mark.parametrize(
    ("metric", "peer"), [("brier", sk.brier_score_loss), ("log_loss", sk.log_loss)]
)
@pytest.mark.parametrize(("shift", "word"), [(2.5, "too high"), (-4, "too low")])
def test_shifted_probabilities_get_a_note_in_place_of_the_warning(metric, peer, shift, word):
    report = erm.bound_predictions(
        CLASS, special.expit(special.logit(CHANCE) + shift), metric=metric
    )
    assert not report.evaluations[0].baseline.beaten
    (finding,) = (f for f in report.findings if f.code != "heavy-tail")
    assert (finding.code, finding.severity) == ("miscalibrated", "note")
    assert word in finding.message
    assert finding.honest_value == pytest.approx(peer(CLASS, CHANCE), rel=0.01)


def test_probabilities_that_rank_at_random_keep_the_warning():
    report = erm.bound_predictions(CLASS, CHANCE[::-1] ** 0.3, metric="brier")
    assert "no-better-than-baseline" in messages(report)


def test_overconfidence_is_named_where_it_loses_to_a_constant():
    logits = np.random.default_rng(1).normal(size=3000)
    y = np.random.default_rng(2).random(3000) < special.expit(logits)
    found = messages(erm.bound_predictions(y, special.expit(5 * logits), metric="log_loss"))
    assert "too sure" in found["miscalibrated"]
    assert "no-better-than-baseline" not in found


def test_one_of_several_classes_can_be_too_likely():
    logits = np.random.default_rng(1).normal(size=(2000, 3))
    y = (logits + np.random.default_rng(2).gumbel(size=(2000, 3))).argmax(axis=1)
    report = erm.bound_predictions(
        y, special.softmax(logits + np.array([0, 1, 0]), axis=1), metric="log_loss"
    )
    assert "column 1 are too high" in messages(report)["miscalibrated"]


@pytest.mark.parametrize("n", [60, 1000])
def test_right_probabilities_get_no_note(n):
    rng = np.random.default_rng(n)
    for _ in range(100):
        chance = rng.beta(0.6, 2.4, n)
        report = erm.bound_predictions(rng.random(n) < chance, chance, metric="log_loss")
        assert "miscalibrated" not in messages(report)


def test_a_constants_one_wild_error_does_not_hide_a_plain_lead():
    weeks = np.r_[np.linspace(950, 1050, 13), 140]
    forecast = weeks * (1 + 0.03 * np.sin(np.arange(14)))
    report = erm.bound_predictions(weeks, forecast, metric="mape")
    (found,) = report.evaluations
    assert found.interval.high < found.baseline.value / 5
    assert "no-better-than-baseline" not in messages(report)
