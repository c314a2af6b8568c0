"""Where the candidates stand after some splits, and who may yet win."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from erm_magic.core.diagnosis.losses import Losses
from erm_magic.core.diagnosis.readers import loss_reader, row_losses
from erm_magic.core.metrics import Metric
from erm_magic.core.records.columns import Floats
from erm_magic.core.records.learners import last_step
from erm_magic.core.refit import Reader

# An entrant's place, and the place of one of its settings.
Key = tuple[int, int]

# A smaller share of the risk is not worth a change, however sure.
WORTHWHILE = 0.01
# Standard errors by which a candidate may trail and still count as level. One equal in 15 does not.
TRAILING = 1.5
# The learners whose prediction is their likeliest class. An SVM's and a tuned threshold's are not.
_LIKELIEST = (
    "sklearn.ensemble",
    "sklearn.tree",
    "sklearn.neighbors",
    "sklearn.linear_model",
    "sklearn.neural_network",
    "lightgbm",
    "xgboost",
)


class Result(NamedTuple):
    """A candidate's loss on each test row, and its Brier score where that breaks ties."""

    losses: Floats
    brier: float = np.nan


def result_reader(model: Any, metric: Metric) -> Reader:
    """Return a reader of a `Result` for each refit."""
    likeliest = type(last_step(model)).__module__.startswith(_LIKELIEST)
    if metric.zero_one and likeliest and hasattr(model, "predict_proba"):
        return Reader("predict_proba", partial(_with_brier, metric))
    plain = loss_reader(model, metric)
    return Reader(plain.method, partial(_alone, plain))


def _alone(plain: Reader, y: Any, stack: Any, classes: Any) -> list[Result]:
    return [Result(losses) for losses in plain.reduce(y, stack, classes)]


def _with_brier(metric: Metric, y: Any, stack: Any, classes: Any) -> list[Result]:
    truth = y[:, None] == classes
    return [
        Result(row_losses(metric, y, classes[p.argmax(axis=1)], classes), np.mean((p - truth) ** 2))
        for p in stack
    ]


@dataclass(frozen=True, eq=False)
class Leaderboard:
    """The candidates still in, their gains row by row, and the user's risk on the same splits."""

    keys: list[Key]
    keeps_model: NDArray[np.bool_]
    gains: Losses
    briers: Floats
    risk: float

    @cached_property
    def summary(self) -> tuple[Floats, Floats]:
        """Each candidate's mean gain, and its standard error."""
        return self.gains.summary()

    def ranked(self, keeps_model: bool) -> list[int]:
        """Return the places of one side's candidates, best first.

        A few rows decide which of two level error rates is the lower. The Brier score tells such
        candidates apart far better, so the one that it favours goes first.
        """
        side, means = self.keeps_model == keeps_model, self.summary[0]
        order = [k for k in np.argsort(-means, kind="stable").tolist() if side[k]]
        if not order or np.isnan(self.briers[order[0]]):
            return order
        level = side & self._near(order[0], TRAILING)
        first = int(np.nanargmin(np.where(level, self.briers, np.nan)))
        return [first, *(k for k in order if k != first)]

    def contenders(self, keeps_model: bool, margin: float) -> list[Key]:
        """Return those that may yet be the best of all, or the best that keeps the model.

        ``margin`` is the number of standard errors that they are given.
        """
        means, errors = self.summary
        leader = int(np.argmax(np.where(self.keeps_model | (not keeps_model), means, -np.inf)))
        hopeful = (means + margin * errors > WORTHWHILE * self.risk) & self._near(leader, margin)
        return [self.keys[k] for k in self.ranked(keeps_model) if hopeful[k]]

    def _near(self, leader: int, margin: float) -> NDArray[np.bool_]:
        means, contrast = self.summary[0], np.eye(len(self.keys))
        contrast[leader] -= 1
        doubts = np.sqrt(np.diag(self.gains.covariance(contrast)))
        return np.asarray(means + margin * doubts >= means[leader])
