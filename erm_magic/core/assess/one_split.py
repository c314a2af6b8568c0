"""A cross-validation of one split: a held-out set, of which only the score is known."""

import math
from dataclasses import replace

import numpy as np
from scipy import stats

from erm_magic.core.assess.evaluation import IN_ADVANCE, SAMPLING, UNSEEN, counted
from erm_magic.core.bounds.exact import count_limits
from erm_magic.core.bounds.limits import Limits, no_limits
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.scores import CrossValidation
from erm_magic.core.results.evaluation import Evaluation

# Weights, or a wrong number of rows, show in an accuracy as larger fractions of a row than this.
_ROUNDING = 1e-6
_FIX = "Score the test rows with the metric's function, or use more folds."


def split_limits(record: CrossValidation) -> Limits:
    """Return exact limits on an accuracy, from its count of errors. Other scores get none."""
    metric, folds = record.metric, record.folds
    if not metric.zero_one:
        return no_limits(f"one split gives one number, and not how its rows vary. {_FIX}")
    if not (n := sum(folds.test_sizes)):
        return no_limits("the number of test rows is not known. Pass the rows, or n and test_size.")
    if folds.first is not None:
        train, test = folds.first
        if np.isin(test, train).any() or len(np.unique(test)) < len(test):
            return no_limits("the split tests rows that it trains on, or tests a row twice.")
    tested = folds.sample.take(folds.first[1]) if folds.sample and folds.first else folds.sample
    if tested is not None and tested.units.codes is not None:
        return no_limits(f"the rows are not independent, and the wrong ones are not known. {_FIX}")
    errors = metric.transform.to_loss(record.value) * n
    weighted = tested is not None and tested.rows.weights is not None
    if weighted or not math.isclose(errors, round(errors), abs_tol=_ROUNDING):
        return no_limits(f"the score is no plain count of the {n:,} test rows. {_FIX}")
    limits = count_limits(round(errors), n, metric)
    lone = tested is not None and tested.units.lone
    return replace(limits, guarantee="approximate") if lone else limits


def as_held_out(result: Evaluation, record: CrossValidation, candidates: int) -> Evaluation:
    """Return the evaluation with a held-out set's assumptions, and what it shows of a baseline."""
    baseline, sign = result.baseline, result.sign
    if baseline is not None and result.bound is not None:
        baseline = replace(baseline, beaten=sign * (result.bound.value - baseline.value) > 0)
    assumed = ("independent rows", SAMPLING, UNSEEN, counted(candidates), IN_ADVANCE)
    return replace(
        result, baseline=baseline, fit_known=record.folds.first is not None, assumptions=assumed
    )


def count_margins(scores: Array, best: int, n: int, log_delta: float) -> Array:
    """Return by how much each accuracy on ``n`` rows may trail the best one by chance.

    Which rows each got wrong is not known, so this is an exact McNemar test for the worst case,
    in which two settings disagree on as many rows as their counts allow.
    """
    together = scores + scores[best]
    disputed = np.rint(n * np.minimum(together, 2 - together))
    return np.asarray((disputed - 2 * stats.binom.ppf(math.exp(log_delta), disputed, 0.5) + 1) / n)
