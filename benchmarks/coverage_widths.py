"""Coverage and width on held-out rows, where a simpler method would be too wide or too narrow.

A case draws the predictions of one model, or of two whose difference is wanted.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import coverage_reporting as reporting
import numpy as np
from coverage_worlds import DELTA, Rows, labels, median_error
from scipy import signal, special

from erm_magic import InputError
from erm_magic.core.bounds.heldout import difference_limits, score_limits
from erm_magic.core.metrics import resolve_metric, score_rows
from erm_magic.core.records.units import find_units

POPULATION = 2_000_000


@dataclass(frozen=True)
class Case:
    name: str
    metric: str | Callable
    draw: Callable
    coverage: float = 0.94

    def scores(self, rng, n):
        drawn, metric = self.draw(rng, n), resolve_metric(self.metric)
        sides = drawn if isinstance(drawn, tuple) else (drawn,)
        scored = [score_rows(metric, s.y_true, s.y_pred, classes=s.classes) for s in sides]
        return scored, find_units(n, None, ordered=sides[0].ordered)

    @functools.cached_property
    def truth(self):
        return value(self.scores(np.random.default_rng(1), POPULATION)[0])

    def measure(self, n, samples):
        """Return the coverage and width of the intervals given, and the share withheld."""
        rng, rows = np.random.default_rng(n), []
        while len(rows) < samples:
            try:
                scored, units = self.scores(rng, n)
            except InputError:
                continue
            limits = (score_limits if len(scored) == 1 else difference_limits)(*scored, units)
            found = limits.interval(DELTA)
            rows.append((value(scored), *((found.low, found.high) if found else (np.nan,) * 2)))
        values, low, high = np.array(rows).T
        if not (given := ~np.isnan(low)).any():
            return np.nan, np.nan, 1.0
        covered = np.mean((low[given] <= self.truth) & (self.truth <= high[given]))
        spread = 3.92 * values.std()
        return covered, np.nanmean(high - low) / spread if spread else np.nan, 1 - given.mean()


def value(scored):
    return scored[0].value - sum(other.value for other in scored[1:])


def two_scores(strong, weak, likeness):
    def draw(rng, n):
        y, (shared, own) = (rng.random(n) < 0.3).astype(int), rng.normal(size=(2, n))
        second = weak * y + likeness * shared + (1 - likeness**2) ** 0.5 * own
        return Rows(y, strong * y + shared), Rows(y, second)

    return draw


def few_changed(rng, n):
    errors, changes = rng.normal(size=(2, n))
    return Rows(np.zeros(n), errors + changes * (rng.random(n) < 0.03)), Rows(np.zeros(n), errors)


def memory(length):
    def draw(rng, n):
        errors = signal.lfilter([1], [1, -length], rng.normal(size=n + 500))[500:]
        return Rows(errors, np.zeros(n), ordered=True)

    return draw


def wandering(rng, n):
    return signal.lfilter([(1 - 0.97**2) ** 0.5], [1, -0.97], rng.normal(size=n + 400))[400:]


def volatile(rng, n):
    return Rows(np.exp(0.45 * wandering(rng, n)) * rng.normal(size=n), np.zeros(n), ordered=True)


def hard_spells(rng, n):
    wrong = rng.random(n) < special.expit(wandering(rng, n) - 1.3)
    return Rows(wrong.astype(int), np.zeros(n, int), ordered=True, classes=np.arange(2))


def counts(rng, n):
    return Rows(rng.poisson(2.65, n).astype(float), np.zeros(n))


def two_churn_models(noise):
    def draw(rng, n):
        first = reporting.churn(rng, n)
        second = special.logit(first.y_pred) + noise * rng.laplace(size=n)
        return first, Rows(first.y_true, special.expit(second), classes=first.classes)

    return draw


def overridden_prices(rng, n):
    """A rule raises one prediction in 25 by up to a third."""
    rows = reporting.prices(rng, n)
    return Rows(rows.y_true, rows.y_pred * (1 + (rng.random(n) < 0.04) * rng.random(n) / 3)), rows


def regimes(rng, n):
    """The errors' size is drawn afresh on 3% of days, which is a memory of 0.97."""
    spells = np.cumsum(rng.random(n) < 0.03)
    sizes = rng.gamma(4, 0.25, spells[-1] + 1)[spells]
    return Rows(sizes * rng.normal(size=n), np.zeros(n), ordered=True)


def drifting_bias(rng, n):
    """A bias with skewed shocks and a memory of 0.97, under a little noise."""
    bias = signal.lfilter([0.25], [1, -0.97], rng.exponential(size=n + 500) - 1)[500:]
    return Rows(bias + 0.3 * rng.normal(size=n), np.zeros(n), ordered=True)


TUNING = [
    Case("5 unequal classes", "balanced_accuracy", labels([0.44, 0.26, 0.15, 0.09, 0.06], 0.2)),
    Case("two models", "roc_auc", two_scores(1.6, 1.2, 0.8)),
    Case("two alike models", "roc_auc", two_scores(1.6, 1.5, 0.97)),
    Case("two models that differ on 3% of rows", "mse", few_changed),
    Case("a memory of 0.8", "mse", memory(0.8)),
    Case("a memory of 0.97", "mse", memory(0.97)),
    # The target for so long a memory is 90%, which these two only just reach or miss.
    Case("a size with a memory of 0.97", "mae", volatile, 0.9),
    Case("an error rate with a memory of 0.97", "accuracy", hard_spells, 0.9),
    Case("whole numbers", median_error, counts),
]
REPORTING = [
    Case("7 topics", "balanced_accuracy", reporting.topics),
    Case("churn", "balanced_accuracy", reporting.churn_labels),
    Case("two churn models", "roc_auc", two_churn_models(0.7)),
    Case("two alike churn models", "roc_auc", two_churn_models(0.2)),
    Case("two price models that differ on 4% of rows", "mse", overridden_prices),
    Case("two price models that differ on 4% of rows", "mae", overridden_prices),
    Case("a week ahead, in time", "mae", reporting.weekly),
    Case("a level with a memory of 0.95", "mse", reporting.slow_level),
    Case("a bias with a memory of 0.97", "mse", drifting_bias),
    Case("regimes with a memory of 0.97", "mae", regimes),
    Case("demand in whole numbers", median_error, reporting.rounded_demand),
]
