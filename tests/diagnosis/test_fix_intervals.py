"""The interval of the best gain, on seeded worlds whose true gains are known."""

import numpy as np
import pytest
from scipy import stats
from sklearn.base import BaseEstimator, RegressorMixin

from erm_magic.core.diagnosis.data import read_data
from erm_magic.core.diagnosis.fixes.gains import gain_limits, luck_of_the_best
from erm_magic.core.diagnosis.fixes.leaderboard import Result
from erm_magic.core.diagnosis.fixes.race import Entrant, Race
from erm_magic.core.diagnosis.losses import Losses
from erm_magic.core.refit import Reader, RefitJob, Runner
from erm_magic.core.refit.rivals import Rival

RUNS, ROWS, COLUMNS = 150, 200, 13
SQUARES = Reader("predict", lambda y, stack, _: [Result((p - y) ** 2) for p in stack])


class OneColumn(RegressorMixin, BaseEstimator):
    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y):
        x = X[:, self.column]
        self.slope_ = x @ y / (x @ x)
        return self

    def predict(self, X):
        return self.slope_ * X[:, self.column]


def best_gain(slopes, rng, group_size):
    """Race every column against the first. Return the winner's limits, and its true gain."""
    groups = np.arange(ROWS) // group_size
    X = rng.normal(size=(ROWS, COLUMNS))[groups]
    y = X @ slopes + (rng.normal(size=ROWS)[groups] + 0.3 * rng.normal(size=ROWS))
    splits = read_data(OneColumn(), X, y, groups).folds(5, rng)
    entrants = [Entrant(Rival(None, OneColumn(j), [{}], SQUARES)) for j in range(COLUMNS)]
    race = Race(
        RefitJob(None, X, y, SQUARES), entrants, splits, 5, lambda _, test, __: groups[test]
    )
    standing = race.run([(j, 0) for j in range(1, COLUMNS)], Runner(n_jobs=1))
    if standing is None:
        return None
    gains, low, high = gain_limits(standing.gains, race.luck)
    best = gains.argmax()

    def risk(j):
        """Return the part of the true risk that differs, for a refit on all the rows."""
        return (OneColumn(j).fit(X, y).slope_ - slopes[j]) ** 2 - slopes[j] ** 2

    return low[best], high[best], risk(0) - risk(standing.keys[best][0])


@pytest.mark.parametrize(("lead", "group_size"), [(0.0, 1), (1.0, 1), (0.0, 4)])
def test_the_winners_interval_covers_and_luck_is_seldom_a_fix(lead, group_size):
    rng, slopes = np.random.default_rng(0), np.full(COLUMNS, 0.5)
    slopes[1:4] += lead
    found = [best_gain(slopes, rng, group_size) for _ in range(RUNS)]
    low, high, true = np.array([limits for limits in found if limits]).T
    allowed = stats.binom.ppf(0.99, RUNS, 0.05)
    assert np.sum((true < low) | (true > high)) <= allowed
    assert np.sum(low > 0) > RUNS / 2 if lead else np.sum(low > 0) <= allowed


@pytest.mark.parametrize(("copies", "distinct"), [(1, 1), (30, 1), (1, 30), (3, 10)])
def test_luck_is_that_of_the_distinct_candidates(copies, distinct):
    rows = np.tile(np.random.default_rng(0).normal(size=(5000, distinct)), copies)
    luck = luck_of_the_best(Losses([rows], [np.arange(5000)]))
    assert luck == pytest.approx(stats.norm.ppf(0.955 ** (1 / distinct)), abs=0.07)
