"""The refits behind a diagnosis, made split by split so that any beginning of them is usable."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from erm_magic.core.diagnosis.curves import usable
from erm_magic.core.diagnosis.data import Data
from erm_magic.core.diagnosis.decomposition import StudyLosses
from erm_magic.core.diagnosis.encoding import encode
from erm_magic.core.diagnosis.learners import has_fixed_class, longer_training
from erm_magic.core.diagnosis.losses import Losses
from erm_magic.core.diagnosis.panel import ReferencePanel, blend
from erm_magic.core.diagnosis.readers import loss_reader, outputs, row_losses
from erm_magic.core.diagnosis.splits import splits_testing, thinned
from erm_magic.core.metrics import Metric
from erm_magic.core.records.columns import Floats
from erm_magic.core.records.rows import Positions
from erm_magic.core.refit import Overrides, Reader, RefitJob, Runner, SeededSplit, refit
from erm_magic.core.refit.job import configured
from erm_magic.core.results.evaluation import Finding

FEWEST_SIZES = 3
# On so many test rows, sampling error is far below the doubt about the floor itself.
_PANEL_TESTS = 5000
_SIZES = 6
_SMALLEST_SHARE = 1 / 8
# Neighbours in time err together, so a test fold counts as this many stretches.
_STRETCHES = 8


class Study:
    """Refits of one model at several settings, and of one reference panel, on shared splits.

    The panel and the longer-trained model, which cost most, use only the ``first`` splits,
    and the panel no more of them than test a few thousand rows.
    ``own`` and ``longer`` hold outcomes by split, size and setting. ``findings`` are about the
    splits: on ones that leak, only the model's own curve is measured. The panel learns from
    ``seen``, the columns that the model uses.
    """

    def __init__(
        self,
        model: Any,
        data: Data,
        metric: Metric,
        settings: Sequence[Overrides],
        splits: Sequence[SeededSplit],
        first: int,
        findings: tuple[Finding, ...],
        seen: Any,
    ) -> None:
        assert data.y is not None
        self.data, self.metric, self.findings, self._y = data, metric, findings, data.y
        self.leaks = any(f.severity == "invalid" or f.code == "misaligned" for f in findings)
        self.models = [configured(model, setting) for setting in settings]
        reader = loss_reader(model, metric)
        self._job = RefitJob(model, data.X, data.y, reader, settings=settings, on_train=True)
        classes, y = (0, data.y) if data.classes is None else (len(data.classes), data.strata)
        panel = ReferencePanel(classes)
        self._panel_job = RefitJob(panel, encode(seen), y, Reader("predict", outputs))
        self._begin(splits, first)

    def _begin(self, splits: Sequence[SeededSplit], first: int) -> None:
        self.splits, self.first, self._forward = splits, first, _goes_forward(splits)
        most = min(len(split.train) for split in splits)
        shares = np.geomspace(_SMALLEST_SHARE, 1, _SIZES)
        self.sizes = np.unique(np.maximum(most * shares, 2).round()).astype(int).tolist()
        self._job = replace(self._job, sizes=self.sizes)
        self.own = np.full((len(splits), len(self.sizes), len(self.models)), None, object)
        self.longer = self.own[:first].copy()
        self._panel = np.full(splits_testing(splits[:first], _PANEL_TESTS), None, object)
        self._panel_losses: dict[tuple[int, ...], Losses] = {}

    def glimpse(self, rows: int) -> Self:
        """Return a study of one split, cut to so many rows, that shares this one's preparation."""
        other = copy(self)
        other._begin([thinned(self.splits[0], rows, rows)], 1)
        return other

    def stages(self) -> list[int]:
        """Return how many splits have been used after each stage: one, the first, all."""
        return sorted({1, self.first, len(self.splits)})

    def measure(self, start: int, end: int, runner: Runner) -> None:
        """Make the refits of these splits, or as many as the runner allows."""
        if self.leaks:
            runner.total = max(runner.total, self.own.size)
            self.own[start:end] = refit(self._job, self.splits[start:end], runner)
            return
        runner.total = max(runner.total, self.own.size + len(self._panel) - 1)
        costly = slice(start, min(end, len(self._panel)))
        # The panel's first split takes a bounded time, and nothing can be said without it.
        panel_runner = runner if start else Runner(n_jobs=1)
        # The reference learners tune themselves by leaving one row out, which a copy would defeat.
        distinct = [s._replace(train=self.data.distinct(s.train)) for s in self.splits[costly]]
        self._panel[costly] = refit(self._panel_job, distinct, panel_runner).ravel()
        self.own[start:end] = refit(self._job, self.splits[start:end], runner)
        lifted = [j for j in range(len(self.models)) if self.lift(j)]
        settings = [{**self._job.settings[j], **self.lift(j)} for j in lifted]
        due = np.flatnonzero(~self.longer[:end, :, lifted].astype(bool).all(axis=(1, 2))).tolist()
        found = refit(replace(self._job, settings=settings), [self.splits[i] for i in due], runner)
        self.longer[
            np.ix_(np.array(due, int), np.arange(len(self.sizes)), np.array(lifted, int))
        ] = found

    def lift(self, j: int) -> dict[str, int]:
        """Return what lifts the training budget at a setting."""
        exhausted = any(o.exhausted or o.warned for o in self.own[: self.first, :, j].flat if o)
        return longer_training(self.models[j], exhausted=exhausted)

    def evidence(self, j: int) -> StudyLosses | None:
        """Return what is known of a setting, or None if that is too little to decompose."""
        splits, sizes, _ = usable(self.own[..., j], self.sizes)
        done = [i for i, outcome in enumerate(self._panel) if outcome and not outcome.error]
        paired = [i for i in splits if i in done]
        if self.lift(j) and sizes:
            lifted, kept, _ = usable(self.longer[:, sizes, j], sizes)
            sizes, paired = [sizes[k] for k in kept], [i for i in paired if i in lifted]
        if len(sizes) < FEWEST_SIZES or not paired:
            return None
        # Paired splits come first, so that differences line up.
        splits = paired + [i for i in splits if i not in paired]
        return StudyLosses(
            self.data.n,
            np.array(self.sizes, float)[sizes],
            self._losses(self.own[..., j], splits, sizes),
            self._losses(self.longer[..., j], paired, sizes) if self.lift(j) else None,
            self._references(tuple(paired)),
            has_fixed_class(self.models[j]),
            1 - self.metric.limits[0] if self.metric.higher_is_better else self.metric.limits[1],
            self.negligible,
        )

    def trouble(self, j: int) -> str:
        """Return the last error that a setting's refits, or the panel's, have met."""
        outcomes = (*self.own[..., j].flat, *self.longer[..., j].flat, *self._panel)
        return next(
            (f"A refit failed: {o.error}." for o in reversed(outcomes) if o and o.error),
            "Pass more rows.",
        )

    @property
    def negligible(self) -> float:
        """The greatest risk that is mere rounding error."""
        degree = self.metric.degree
        return (1e-10 * float(np.mean(np.abs(self._y)))) ** degree if degree else 0.0

    def units(self, i: int, test: Positions, losses: Floats) -> Positions:
        """Return what varies independently among the test rows of split i.

        Those are rows, groups, stretches of time, or folds for a metric of whole folds.
        """
        if self.metric.function is not None and not np.ptp(losses, axis=0).any():
            return np.full(len(test), i % self.first)
        if self._forward and self.data.groups is None:
            return i * _STRETCHES + np.arange(len(test)) * _STRETCHES // len(test)
        return test if self.data.units is None else self.data.units[test]

    def _losses(
        self, outcomes: NDArray[Any], splits: Sequence[int], sizes: Sequence[int]
    ) -> Losses:
        table = outcomes[np.ix_(splits, sizes)]
        rows = [np.column_stack([o.test for o in row]) for row in table]
        train = np.array([[o.train.mean() for o in row] for row in table])
        return Losses(rows, self._units(splits, rows), train)

    def _units(self, splits: Sequence[int], rows: Sequence[Floats]) -> list[Positions]:
        pairs = zip(splits, rows, strict=True)
        return [self.units(i, self.splits[i].test, losses) for i, losses in pairs]

    def _references(self, splits: tuple[int, ...]) -> Losses:
        if splits not in self._panel_losses:
            tests = [self.splits[i].test for i in splits]
            members = np.concatenate([self._panel[i].test for i in splits])
            tested, classes = np.concatenate(tests), self.data.classes
            Y = self._y[tested].reshape(len(tested), -1)
            parts = tested if self.data.units is None else self.data.units[tested]
            blended = blend(
                members,
                Y if classes is None else classes == Y,
                np.unique(parts, return_inverse=True)[1] % 5,
            )
            every = np.concatenate([members, blended[:, None]], axis=1)
            by_split = np.split(every, np.cumsum([len(test) for test in tests])[:-1])
            rows = [
                np.column_stack([self._score(self._y[test], one) for one in part.swapaxes(0, 1)])
                for test, part in zip(tests, by_split, strict=True)
            ]
            self._panel_losses[splits] = Losses(rows, self._units(splits, rows))
        return self._panel_losses[splits]

    def _score(self, y: NDArray[Any], predicted: Floats) -> Floats:
        """Return the losses of a reference's predictions, in the form that the metric needs."""
        classes = self.data.classes
        if classes is None:
            # Strictly inside the targets' range, where a deviance is defined.
            low, high = self._y.min(axis=0) * 1.0, self._y.max(axis=0) * 1.0
            if self.metric.function is not None:
                predicted = np.clip(predicted, low + 1e-3 * (high - low), high)
            return row_losses(self.metric, y, predicted.reshape(y.shape), None)
        if self.metric.needs in ("labels", "numbers"):
            return row_losses(self.metric, y, classes[predicted.argmax(axis=1)], classes)
        predicted = np.maximum(predicted, 0) + 1 / self.data.size / len(classes)
        return row_losses(self.metric, y, predicted / predicted.sum(axis=1, keepdims=True), classes)


def _goes_forward(splits: Sequence[SeededSplit]) -> bool:
    """Whether no split trains on what a later one tests, as in a time series."""
    pairs = list(pairwise(splits))
    return bool(pairs) and not any(np.isin(later.test, one.train).any() for one, later in pairs)
