import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import cohen_kappa_score, roc_auc_score
from sklearn.tree import DecisionTreeClassifier

import erm_magic as erm
from erm_magic.core.metrics import METRICS
from erm_magic.core.results.evaluation import Finding

X, Y = make_classification(800, flip_y=0.2, weights=[0.6], random_state=0)
TRAIN, TEST = (X[:400], Y[:400]), (X[400:], Y[400:])
LINEAR, TREE = LogisticRegression().fit(*TRAIN), DecisionTreeClassifier(random_state=0).fit(*TRAIN)
# The rarer metrics need other rows, and are in test_rarer_metrics.py.
NAMES = [name for name, metric in METRICS.items() if name != "cost" and not metric.words]


def ends(report):
    interval = report.evaluations[0].interval
    return pytest.approx((interval.low, interval.high), abs=1e-10)


def codes(report):
    return {finding.code for finding in report.findings}


@pytest.mark.parametrize("models", [1, 200])
def test_accuracy_gets_scipys_exact_interval(models):
    right = int(np.sum(LINEAR.predict(TEST[0]) == TEST[1]))
    report = erm.bound(LINEAR, *TEST, n_models=models)
    assert tuple(stats.binomtest(right, 400).proportion_ci(1 - 0.05 / models)) == ends(report)
    one_sided = stats.binomtest(right, 400, alternative="greater").proportion_ci(1 - 0.05 / models)
    assert report.evaluations[0].bound.value == pytest.approx(one_sided.low)


def test_ratios_are_exact_given_their_denominators():
    rows = np.repeat([[1, 1, 0, 0], [1, 0, 1, 0]], [30, 10, 5, 55], axis=1)
    for metric, trials in {
        "precision": (30, 35),
        "recall": (30, 40),
        "specificity": (55, 60),
    }.items():
        exact = stats.binomtest(*trials).proportion_ci()
        assert tuple(exact) == ends(erm.bound_predictions(*rows, metric=metric))
    f1 = tuple(2 * j / (1 + j) for j in stats.binomtest(30, 45).proportion_ci())
    assert f1 == ends(erm.bound_predictions(*rows, metric="f1"))


def test_an_absent_class_counts_as_zero_to_one():
    seen = stats.binomtest(20, 20).proportion_ci(1 - 0.05 / 3).low
    report = erm.bound_predictions(
        [0, 1] * 20, [0, 1] * 20, metric="balanced_accuracy", labels=range(3)
    )
    proved = report.evaluations[0].proved
    assert (proved.low, proved.high) == pytest.approx((2 * seen / 3, 1))
    assert ends(report) != (proved.low, proved.high)
    assert report.evaluations[0].interval.low < 2 / 3 < report.evaluations[0].interval.high


def test_a_zero_denominator_gives_the_whole_range():
    assert ends(erm.bound_predictions([0, 1] * 9, [0] * 18, metric="precision")) == (0, 1)
    assert ends(erm.bound_predictions([0, 1] * 9, [0] * 18, metric="mcc")) == (-1, 1)


def test_large_samples_agree_with_the_bootstrap():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=3000)
    scores = y + rng.normal(size=3000)
    samples = (rng.integers(3000, size=3000) for _ in range(300))
    spread = np.std([roc_auc_score(y[rows], scores[rows]) for rows in samples])
    for metric in ("roc_auc", lambda y, s: roc_auc_score(y, s)):
        interval = erm.bound_predictions(y, scores, metric=metric).evaluations[0].interval
        assert interval.high - interval.low == pytest.approx(2 * 1.96 * spread, rel=0.2)


def test_a_large_sample_of_squared_errors_gets_halls_bound():
    losses = np.random.default_rng(0).normal(size=20_000) ** 2
    a, t = stats.skew(losses) / (3 * 20_000**0.5), stats.t.isf(0.05, 19_999)
    slack = -stats.sem(losses) * (np.cbrt(1 - 3 * a * (t + a / 2)) - 1) / a
    bound = erm.bound_losses(losses).evaluations[0].bound
    assert bound.value - losses.mean() == pytest.approx(slack, rel=1e-3)


@pytest.mark.parametrize("metric", [*NAMES, "f1_macro", "f1_weighted", cohen_kappa_score])
def test_a_perfect_sample_still_gets_a_width(metric):
    y = np.arange(40) % 2 + (metric == "mape")
    interval = erm.bound_predictions(y, y, metric=metric).evaluations[0].interval
    assert interval.high - interval.low > 0.01
    assert interval.high <= 1 or metric == "log_loss"


def test_losses_with_no_spread_and_no_range_get_no_interval():
    (evaluation,) = erm.bound_losses(np.zeros(50)).evaluations
    assert evaluation.interval is evaluation.bound is None
    assert "range of the loss is not known" in evaluation.notes[0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("metric", [*NAMES, "f1_macro", "precision_weighted", "specificity_macro"])
@given(
    rows=st.lists(st.tuples(*[st.integers(0, 1)] * 2, st.integers(0, 3)), min_size=1, max_size=12),
    option=st.sampled_from(["weights", "groups", "ordered", "n_models", None]),
)
def test_any_small_sample_gets_a_sound_report_or_a_refusal(metric, rows, option):
    y, guess, extra = np.array(rows).T
    options = {"weights": extra, "groups": extra, "ordered": True, "n_models": 10**400}
    try:
        report = erm.bound_predictions(
            y, guess, metric=metric, **({option: options[option]} if option else {})
        )
    except erm.InputError:
        assert METRICS.get(metric, METRICS["f1"]).needs == "scores" or not extra.any()
        return
    json.dumps(report.to_dict(), allow_nan=False)
    (e,) = report.evaluations
    if e.interval:
        assert e.interval.low - 1e-12 <= e.value <= e.interval.high + 1e-12
        assert e.interval.low < e.interval.high
        assert e.interval.low - 1e-12 <= e.bound.value <= e.interval.high + 1e-12


@pytest.mark.parametrize(
    ("options", "label"),
    [
        ({}, "proved"),
        ({"weights": np.full(400, 3)}, "approximate"),
        ({"groups": np.arange(400) // 4}, "approximate"),
        ({"metric": "mse", "clip": 0.5}, "proved"),
        ({"metric": "f1_micro"}, "proved"),
        ({"metric": "roc_auc", "method": "kl"}, "proved"),
        ({"metric": lambda y, p: 2.0 * (y != p), "loss_range": (0, 2)}, "proved"),
        ({"metric": lambda y, p: 1.0 * (y != p)}, "approximate"),
        ({"weights": 1 + TEST[1]}, "approximate"),
        ({"groups": np.arange(400) // 7}, "approximate"),
        ({"groups": np.arange(400) // 4, "metric": "f1"}, "approximate"),
        ({"groups": np.arange(400) // 4, "ordered": True}, "approximate"),
        ({"ordered": True}, "approximate"),
        ({"n_models": 3, "adaptive": True}, "approximate"),
        *(({"metric": m}, "approximate") for m in ("mse", "log_loss", "r2", "roc_auc", "f1_macro")),
    ],
)
def test_proved_is_said_only_where_a_theorem_applies(options, label):
    (evaluation,) = erm.bound(LINEAR, *TEST, **options).evaluations
    assert evaluation.interval.guarantee == evaluation.bound.guarantee == label


def test_the_range_is_never_read_from_the_losses():
    losses = np.arange(100) % 10 == 0
    assert erm.bound_losses(losses * 1.0).evaluations[0].bound.guarantee == "approximate"
    assert erm.bound_losses(losses).evaluations[0].bound.guarantee == "proved"


def test_a_clipped_loss_is_named_as_such():
    (evaluation,) = erm.bound_predictions([0, 0, 0], [1, 1, 9], metric="mse", clip=4).evaluations
    assert (evaluation.metric, evaluation.value) == ("mse clipped at 4", 2)


def test_copies_within_groups_add_nothing():
    copied = erm.bound(
        LINEAR, np.repeat(TEST[0], 5, 0), np.repeat(TEST[1], 5), groups=np.arange(2000) // 5
    )
    assert ends(copied).expected == ends(erm.bound(LINEAR, *TEST))


def test_a_copied_test_set_counts_once():
    copied = erm.bound(LINEAR, np.tile(TEST[0], (5, 1)), np.tile(TEST[1], 5))
    assert ends(copied).expected == ends(erm.bound(LINEAR, *TEST))


def test_rows_with_dates_are_taken_in_blocks():
    frame = pd.DataFrame(X, index=pd.date_range("2020", periods=800))
    report = erm.bound(LINEAR, frame[400:], Y[400:], train=(frame[:400], Y[:400]))
    assert ends(report).expected == ends(erm.bound(LINEAR, *TEST, ordered=True))
    assert report.evaluations[0].interval.guarantee == "approximate"
    dated = pd.Series(TEST[1], index=frame.index[400:])
    assert ends(report).expected == ends(erm.bound_predictions(dated, LINEAR.predict(TEST[0])))


def test_training_rows_get_no_interval():
    for model in (TREE, [TREE, LINEAR]):
        report = erm.bound(model, *TRAIN, train=TRAIN)
        assert codes(report) == {"overlap"}
        assert not any(e.interval or e.bound for e in report.evaluations)
    assert erm.compare(TREE, LINEAR, *TRAIN, train=TRAIN).comparison.interval is None


def test_a_leak_makes_the_interval_approximate():
    report = erm.bound(LINEAR, *TEST, findings=(Finding("preprocessing-leak", "note", ""),))
    (evaluation,) = report.evaluations
    assert evaluation.interval.guarantee == "approximate"


def test_the_gap_and_its_verdict():
    tree, linear = (erm.bound(model, *TEST, train=TRAIN) for model in (TREE, LINEAR))
    assert tree.evaluations[0].gap.value == pytest.approx(1 - TREE.score(*TEST))
    assert (codes(tree), codes(linear)) == ({"overfit"}, set())


@pytest.mark.parametrize("metric", sorted(set(NAMES) - {"recall", "specificity", "mape"}))
def test_a_constant_is_flagged_and_a_good_model_is_not(metric):
    dummy = DummyClassifier().fit(*TRAIN)
    assert not codes(erm.bound(dummy, *TEST, metric=metric))  # It is meant as the baseline.
    constant = type("Constant", (DummyClassifier,), {})().fit(*TRAIN)
    assert "no-better-than-baseline" in codes(erm.bound(constant, *TEST, metric=metric))
    clear = np.c_[Y + 0.2 * X[:, 0]]
    good = LogisticRegression().fit(clear[:400], Y[:400])
    assert "no-better-than-baseline" not in codes(
        erm.bound(good, clear[400:], Y[400:], metric=metric)
    )


def test_the_baseline_test_is_paired():
    y, guess = np.arange(1000) < 100, np.arange(1000) < 8
    (evaluation,) = erm.bound_predictions(y, guess).evaluations
    assert evaluation.interval.low < evaluation.baseline.value == 0.9
    assert evaluation.baseline.beaten


def test_log_loss_has_a_heavy_tail_only_after_an_absurd_forecast():
    y, chance = np.arange(300) > 2, np.full(300, 0.99)
    assert "heavy-tail" not in codes(erm.bound_predictions(y, chance, metric="log_loss"))
    assert "heavy-tail" in codes(erm.bound_predictions(y, chance.round(), metric="log_loss"))


def test_the_users_data_and_random_state_are_left_alone():
    def careless(y_true, y_pred):
        y_pred -= y_true
        return np.abs(y_pred).mean() + 0 * np.random.random()  # noqa: NPY002

    guess, state = X[:, 0].copy(), np.random.get_state()  # noqa: NPY002
    erm.bound_predictions(X[:, 1], guess, metric=careless)
    erm.bound(DummyClassifier(strategy="uniform").fit(*TRAIN), *TEST)
    np.testing.assert_equal((guess, state), (X[:, 0], np.random.get_state()))  # noqa: NPY002


@given(st.integers(0, 20), st.integers(0, 20))
def test_a_comparison_decides_exactly_when_mcnemars_test_does(only_a, only_b):
    a, b = np.arange(50) < only_a, np.arange(50) >= 50 - only_b
    comparison = erm.compare_predictions(np.zeros(50), a, b).comparison
    rejects = only_a != only_b and stats.binomtest(only_a, only_a + only_b).pvalue <= 0.05
    assert comparison.winner == (None if not rejects else "A" if only_a < only_b else "B")
    assert comparison.lone_errors == (only_a, only_b)


@pytest.mark.parametrize("metric", ["accuracy", "brier", "f1", "roc_auc", "mse", cohen_kappa_score])
def test_swapping_the_models_mirrors_the_comparison(metric):
    one, other = (
        erm.compare(*pair, *TEST, metric=metric).comparison
        for pair in ((LINEAR, TREE), (TREE, LINEAR))
    )
    assert one.interval.low < one.difference < one.interval.high
    assert (one.interval.low, one.interval.high) == pytest.approx(
        (-other.interval.high, -other.interval.low), abs=0.01
    )
    assert (one.winner, other.winner) == ("A", "B")


def test_candidates_are_all_counted_and_ranked():
    models = {"linear": LINEAR, "twin": LINEAR, "constant": DummyClassifier().fit(*TRAIN)}
    report = erm.bound(models, *TEST)
    assert [e.standing for e in report.evaluations] == ["best", "tied", "worse"]
    assert ends(report).expected == ends(erm.bound(LINEAR, *TEST, n_models=3))
    alone = erm.bound(LINEAR, *TEST).evaluations[0].bound.value
    assert report.evaluations[0].bound.value < report.selection.max_t.value < alone
    assert report.selection.max_t.guarantee == "approximate"
    assert not report.findings


def test_max_t_needs_every_candidate():
    assert erm.bound([LINEAR, TREE], *TEST, n_models=50).selection.max_t is None


def test_a_range_read_from_the_losses_is_not_proved():
    losses = np.random.default_rng(0).exponential(size=200)

    def guarantee(losses, high):
        return erm.bound_losses(losses, loss_range=(0, high)).evaluations[0].interval.guarantee

    assert guarantee(losses, losses.max()) == "approximate"
    assert guarantee(np.r_[losses, 20], 20) == guarantee(losses, 10 * np.pi) == "proved"


def test_a_spread_of_rounding_errors_gives_no_interval():
    shifted = erm.bound_predictions(X[:, 0], X[:, 0] + 1, metric="mae")
    assert shifted.evaluations[0].interval is None
    assert erm.bound_cv([0.9, 0.3 * 3, 0.9]).evaluations[0].interval is None


def test_absurdly_many_models_give_a_vacuous_bound_or_none():
    assert erm.bound(LINEAR, *TEST, n_models=10**1000).evaluations[0].bound.vacuous
    report = erm.bound_predictions(X[:, 0], X[:, 0] + X[:, 1], metric="r2", n_models=10**400)
    assert report.evaluations[0].interval is None


def test_findings_spell_metrics_as_cards_do_and_name_a_constant_target():
    (finding,) = erm.bound_predictions([2.5] * 30, X[:30, 0], metric="mae").findings
    assert "MAE 0" in finding.message
    assert "same true value" in finding.message
    (finding, *_) = erm.bound(TREE, *TEST, train=TRAIN, metric="error_rate").findings
    assert "Training error rate" in finding.message


def test_single_precision_losses_may_sit_at_the_end_of_their_range():
    losses = [0.1] * 10 + [0.0] * 40
    single, double = (
        erm.bound_losses(x, loss_range=(0, 0.1)) for x in (np.float32(losses), losses)
    )
    assert single == double
    with pytest.raises(erm.InputError, match="outside the range"):
        erm.bound_losses([0.1000001], loss_range=(0, 0.1))


def test_one_wrong_row_leaves_r2_a_lower_end_in_step_with_that_of_mse():
    truth = np.arange(45) % 3 * 1.0
    guess = truth + (np.arange(45) == 0)
    r2, mse = (erm.bound_predictions(truth, guess, metric=m) for m in ("r2", "mse"))
    left = 1 - r2.evaluations[0].interval.low
    assert 1 < left / (mse.evaluations[0].interval.high / truth.var()) < 10
    assert "R² 0.97 " in str(r2)


@pytest.mark.parametrize(("worst", "severity"), [(1.0, "note"), (4.0, "warning")])
def test_outliers_that_carry_little_of_the_loss_are_only_noted(worst, severity):
    errors = np.r_[np.full(80, 0.05), np.ones(19), worst]
    y = np.linspace(0, 50, 100)
    report = erm.bound_predictions(y, y + np.random.default_rng(0).permutation(errors), metric="r2")
    assert [f.severity for f in report.findings if f.code == "heavy-tail"] == [severity]
