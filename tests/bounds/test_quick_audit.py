"""A seeded part of the coverage audit in benchmarks/."""

from functools import partial
from importlib import import_module
from pathlib import Path

import pytest
from scipy import stats

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    audit = import_module("coverage_audit")
worlds, exact, derived = audit.worlds, audit.exact, audit.derived
tuning, reporting = audit.tuning, audit.reporting


def floor(samples, coverage):
    """The share below which a method with that coverage falls once in a thousand audits."""
    return stats.binom.ppf(0.001, samples, coverage) / samples


def name(world):
    return f"{getattr(world.metric, '__name__', world.metric)}: {world.name}"


@pytest.fixture(autouse=True)
def small_population(monkeypatch):
    monkeypatch.setattr(worlds, "POPULATION", 100_000)


@pytest.mark.parametrize("method", ["clopper-pearson", *exact.METHODS])
def test_proved_methods_cover_every_error_rate(method):
    assert exact.binomial(method, 30) >= 0.95 - 1e-9


@pytest.mark.parametrize("method", exact.METHODS)
def test_proved_methods_cover_three_point_laws(method):
    assert exact.three_point(method, 15, 0.1) >= 0.95


def test_f1_covers_every_law():
    assert exact.f1(30) >= 0.95


@pytest.mark.parametrize("world", worlds.PROVED, ids=name)
def test_proved_intervals_cover(world):
    *coverage, label = world.coverage(30, 60)
    assert label == "proved"
    assert min(coverage) >= floor(60, 0.95)


@pytest.mark.parametrize("world", tuning.APPROXIMATE, ids=name)
def test_approximate_intervals_cover(world):
    *coverage, label = world.coverage(200, 300)
    assert label == "approximate"
    assert min(coverage) >= floor(300, 0.94)


@pytest.mark.parametrize("world", reporting.APPROXIMATE, ids=name)
def test_approximate_intervals_cover_on_worlds_that_they_were_not_tuned_on(world):
    assert min(world.coverage(200, 150)[:2]) >= floor(150, 0.93)


@pytest.mark.parametrize("world", audit.rarer.TUNING + audit.rarer.REPORTING, ids=name)
def test_the_rarer_metrics_cover(world):
    assert min(world.coverage(200, 100)[:2]) >= floor(100, 0.93)


@pytest.mark.parametrize("world", tuning.FUNCTIONS, ids=name)
def test_intervals_on_functions_cover(world):
    assert min(world.coverage(40, 60)[:2]) >= floor(60, 0.94)


@pytest.mark.parametrize(
    "trial", [pytest.param(trial, id=name) for name, trial, _ in audit.SELECTION + audit.DERIVED]
)
def test_claims_hold(trial):
    assert audit.repeat(trial, 100, 25) >= floor(25, 0.95)


@pytest.mark.parametrize("n", [100, 1000])
def test_heavy_tail_tells_t3_from_gaussian_errors(n):
    assert audit.repeat(partial(derived.heavy_tail_fires, errors="Gaussian"), n, 400) <= 0.1
    assert audit.repeat(partial(derived.heavy_tail_fires, errors="t₃"), n, 400) >= 0.8


@pytest.mark.parametrize("metric", ["r2", "mse"])
def test_overfit_is_quiet_on_a_correct_model_and_fires_on_a_starved_one(metric):
    fires = partial(derived.overfit_fires, metric=metric)
    assert audit.repeat(fires, 30, 200) <= 0.05
    assert audit.repeat(partial(fires, trained=20), 300, 50) >= 0.5


@pytest.mark.parametrize("loss", derived.BOUNDED_LOSSES)
def test_bounded_losses_get_far_tighter_bounds_than_the_textbooks(loss):
    ours, hoeffding, bentkus = audit.repeat(partial(derived.widths, loss=loss), 1000, 5)
    assert ours <= min(0.45 * hoeffding, 0.82 * bentkus)


def test_r2_covers_on_few_rows_with_skewed_targets():
    world = worlds.World("skewed targets", "r2", worlds.skewed_targets)
    assert world.coverage(100, 1000)[0] >= 0.915


def named(case):
    return f"{getattr(case.metric, '__name__', case.metric)}: {case.name}"


@pytest.mark.parametrize("case", audit.held_out.TUNING, ids=named)
def test_held_out_intervals_cover_and_are_tight_where_the_rows_allow(case, monkeypatch):
    monkeypatch.setattr(audit.held_out, "POPULATION", 500_000)
    samples = 40 if callable(case.metric) else 300
    covered, width, withheld = case.measure(365, samples)
    assert covered >= floor(samples, case.coverage)
    assert withheld <= 0.2
    assert width <= {"balanced_accuracy": 1.3, "roc_auc": 1.5}.get(case.metric, 3)


@pytest.mark.parametrize("task", audit.folds.TUNING[:9], ids=named)
def test_folds_and_searches_cover_and_are_tight(task):
    covered, width, unstable, wronged = audit.folds.measure(task, 300, 100, seen=True)
    assert covered >= floor(100, 0.94)
    assert width <= 1.75  # The target of 1.5, and two standard errors of so few samples.
    assert max(unstable, wronged) <= 0.05


@pytest.mark.parametrize("seen", [False, True])
@pytest.mark.parametrize("task", audit.folds.TUNING[9:12], ids=named)
def test_the_best_of_equal_settings_is_covered_and_beats_none(task, seen):
    covered, _, _, wronged = audit.folds.measure(task, 150, 50, seen=seen)
    assert covered >= floor(50, 0.94)
    assert wronged <= 0.06


def test_folds_of_an_unstable_learner_mostly_cover_and_say_what_they_assume():
    covered, _, unstable, _ = audit.folds.measure(audit.folds.TUNING[12], 1000, 80, seen=False)
    assert min(covered, unstable) >= floor(80, 0.8)
    report = derived.erm.bound_cv([0.7, 0.72, 0.69, 0.7, 0.71], metric="accuracy", n=1000)
    assert "stable learner" in report.evaluations[0].notes[0]
