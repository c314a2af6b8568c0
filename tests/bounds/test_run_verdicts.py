"""Seeded runs whose true curves are known: how often a run's card is right, and how often wrong."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats
from scipy.signal import lfilter

from erm_magic.capture.runs import gather_runs
from erm_magic.core.bounds.looks import path_length, rounds_worth
from erm_magic.core.history import History
from erm_magic.core.metrics import METRICS, score_rows
from erm_magic.core.records.fits import Fit
from erm_magic.core.records.rows import Sample, fingerprint
from erm_magic.core.records.runs import Run
from erm_magic.core.records.scores import (
    UNKNOWN,
    CallSite,
    Counts,
    CrossValidation,
    Folds,
    Holdout,
    Tally,
)

RUNS, EPOCHS, ROWS = 100, 15, 600
TIME = np.linspace(0, 1, EPOCHS)
# How far each epoch's model is from the truth.
CURVES = {
    "flat": np.full(EPOCHS, 0.6),
    "levels off": 0.4 + np.exp(-12 * TIME),
    "falls": 2.4 - 2.2 * TIME,
    "turns": 0.3 + 1.8 * np.abs(TIME - 0.3),
}
SITE = CallSite(1, (("cell", 1, 1),))


def looks(rng, errors, name, *, jitter=0.0):
    """Return each epoch's score and its true value. Epochs err on much the same rows."""
    errors = errors * np.exp(jitter * rng.normal(size=EPOCHS))
    signal, noise, shared = rng.normal(size=(3, ROWS))
    own = 0.9 * shared + np.sqrt(0.19) * rng.normal(size=(EPOCHS, ROWS))
    y, guesses = 2 * signal + noise, 2 * signal + errors[:, None] * own
    truth = 1 + errors**2
    if name == "accuracy":
        y, guesses, truth = y > 0, guesses > 0, 1 - np.arccos(4 / np.sqrt(5 * (3 + truth))) / np.pi
    return [score_rows(METRICS[name], y, guess) for guess in guesses], truth


def card(scores, *, rows=True, train_improves=True):
    sample, metric = Sample(None, fingerprint(scores[-1].y_true)), scores[0].metric
    trained = Sample(None, fingerprint(np.arange(2000)))
    slope = (1 if train_improves else -1) * (1 if metric.higher_is_better else -1)
    records = []
    for epoch, scored in enumerate(scores, 1):
        fit = Fit(trained, run=1, epoch=epoch)
        outcome = scored if rows else Counts(metric, round(scored.value * ROWS), ROWS)
        records.append(Holdout(UNKNOWN, sample, outcome, fit, site=SITE))
        train = Tally(metric, 0.7 + slope * epoch / 100)
        records.append(Holdout(UNKNOWN, trained, train, fit, site=SITE, on_training_rows=True))
    return History().annotate(gather_runs(records))


KNOWN = [("mse", True), ("accuracy", True), ("accuracy", False)]


@pytest.mark.parametrize(("metric", "rows"), KNOWN)
@pytest.mark.parametrize(("curve", "jitter"), [("flat", 0), ("flat", 0.4), ("levels off", 0.1)])
def test_a_run_that_has_settled_gets_no_verdict_and_a_covering_interval(
    metric, rows, curve, jitter
):
    rng, wrong = np.random.default_rng(0), Counter()
    for _ in range(RUNS):
        scores, truth = looks(rng, CURVES[curve], metric, jitter=jitter)
        run = card(scores, rows=rows).run
        best = 1 + (truth.argmax() if run.higher_is_better else truth.argmin())
        wrong["verdict"] += run.trend != "unclear"
        wrong["interval"] += (
            not run.interval.low <= truth[int(run.best.step) - 1] <= run.interval.high
        )
        wrong["ties"] += jitter > 0 and not run.tied_span[0] <= best <= run.tied_span[1]
    assert max(wrong.values()) <= 0.05 * RUNS, wrong


@pytest.mark.parametrize(
    ("curve", "verdict", "metric", "rows", "least"),
    [
        ("turns", "overfitting", "mse", True, 0.9),
        ("turns", "overfitting", "accuracy", True, 0.6),
        ("turns", "overfitting", "accuracy", False, 0.4),
        ("falls", "improving", "mse", True, 0.9),
        ("falls", "improving", "accuracy", True, 0.2),
    ],
)
def test_a_clear_trend_is_told_and_never_its_opposite(curve, verdict, metric, rows, least):
    rng = np.random.default_rng(1)
    runs = (card(looks(rng, CURVES[curve], metric)[0], rows=rows).run for _ in range(50))
    found = Counter(run.trend for run in runs)
    assert found.keys() <= {verdict, "unclear"}
    assert found[verdict] >= least * 50, found


def test_a_run_whose_training_score_worsens_too_is_not_called_overfitting():
    report = card(looks(np.random.default_rng(0), CURVES["turns"], "mse")[0], train_improves=False)
    assert report.run.trend == "worsening"
    assert "lower learning rate" in " ".join(repr(report).split())


@pytest.mark.parametrize("name", ["mse", "log_loss", "roc_auc"])
def test_margins_borrowed_from_the_last_look_cover_the_best_one(name):
    """As for a network, which keeps only its last weights, and grows too sure of itself."""

    def scores(rng, n):
        signal, shared = rng.normal(size=(2, n))
        y = rng.random(n) < special.expit(2 * signal)
        logits = (1 + TIME[:, None]) * (2 * signal + CURVES["turns"][:, None] * shared)
        return [score_rows(METRICS[name], y * 1, special.expit(row)) for row in logits]

    rng, missed = np.random.default_rng(0), 0
    truth = [scored.value for scored in scores(rng, 100_000)]
    for _ in range(RUNS):
        *earlier, last = scores(rng, 300)
        run = card([*(Tally(s.metric, s.value) for s in earlier), last]).run
        missed += not run.interval.low <= truth[int(run.best.step) - 1] <= run.interval.high
    assert missed <= 0.05 * RUNS


def test_the_best_round_of_a_cross_validation_is_covered():
    """The learner is gradient descent on least squares, whose rounds and risk have closed forms."""
    rng, rounds, n, width = np.random.default_rng(0), np.arange(1, 301), 100, 30
    weights, found, risks = np.full(width, 0.2), [], []
    for _ in range(2 * RUNS):
        X = rng.normal(size=(n, width))
        y, scores = X @ weights + rng.normal(size=n), []
        for test in np.split(np.arange(n), 5):
            A, a = np.delete(X, test, 0), np.delete(y, test)
            sizes, axes = np.linalg.eigh(A.T @ A / len(a))
            shrunk = (1 - (1 - 0.05 * sizes) ** rounds[:, None]) / sizes
            path = shrunk * (axes.T @ A.T @ a / len(a)) @ axes.T
            scores.append(((path @ X[test].T - y[test]) ** 2).mean(axis=1))
            risks.append(1 + ((path - weights) ** 2).sum(axis=1))
        table = np.transpose(scores)
        best = int(table.mean(axis=1).argmin())
        run = Run(1, 1, "round", rounds, table.mean(axis=1), rounds * np.nan, best, folds=table)
        record = CrossValidation(UNKNOWN, Folds(n, (20,) * 5, 0.25), METRICS["mse"], table[best])
        (result,) = History().annotate([replace(record, run=run)]).evaluations
        assert result.candidates == len(rounds)
        found.append((best, result.interval))
    truth = np.mean(risks, axis=0)
    assert np.mean([not i.low <= truth[best] <= i.high for best, i in found]) <= 0.05


@pytest.mark.parametrize("folds", [3, 5, 10])
@pytest.mark.parametrize("likeness", [0, 0.9, 0.999])
@pytest.mark.parametrize("known", [True, False])
def test_the_best_of_equally_good_rounds_is_too_good_at_the_stated_rate(folds, likeness, known):
    """The worst case: no round is truly better, so the best is picked by its luck alone."""
    rng, count, tail, runs = np.random.default_rng(0), 100, 0.025, 4000
    noise = rng.normal(size=(runs, count, folds))
    noise[:, 1:] *= np.sqrt(1 - likeness**2)
    scores = lfilter([1], [1, -likeness], noise, axis=1)
    best = scores[np.arange(runs), scores.mean(axis=2).argmax(axis=1)]
    t = best.mean(axis=1) / stats.sem(best, axis=1)
    length = np.mean([path_length(run) for run in scores[:200]])
    assert length == pytest.approx((count - 1) * np.arccos(likeness), rel=0.1)
    worth = rounds_worth(count, folds, length if known else np.inf, tail)
    missed = np.mean(t > stats.t.isf(tail / worth, folds - 1))
    assert missed <= tail + 2 * np.sqrt(tail / runs)
    assert missed >= tail / 4 or not known
