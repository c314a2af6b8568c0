"""The model and the data that a cell's refits are about, held only if refits were asked for."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from erm_magic.capture import facts
from erm_magic.capture.cell import CellState, Subject
from erm_magic.capture.groups import Groups
from erm_magic.capture.inputs import Input
from erm_magic.capture.models import Models
from erm_magic.capture.predictions import Prediction, unchanged
from erm_magic.capture.scoring import LabelsAndPredictions
from erm_magic.core.metrics import UNNAMED, Scored
from erm_magic.core.records.fingerprints import hash_rows
from erm_magic.core.records.rows import Sample
from erm_magic.core.records.scores import CrossValidation, Holdout, Record


class Subjects:
    """Follows a cell's last model: the one scored last on other rows, or else fitted last."""

    def __init__(self, models: Models, cell: CellState) -> None:
        self._models, self._wanted = models, cell.keep_subject
        self._last: Subject | None = None
        self._fitted: dict[int, Subject] = {}
        self._tested: dict[Prediction, Subject] = {}
        # By container: itself, so that its id stays its own, and the rows that went into it.
        self._wrapped: dict[int, tuple[Any, Any]] = {}

    def wrapped(self, fact: facts.Wrapped) -> None:
        """Take note of rows in a booster's container, which may not give them back."""
        if self._wanted and fact.source is not None:
            self._wrapped[id(fact.container)] = fact.container, fact.source.data

    def fitted(self, fact: facts.Fitted) -> None:
        """Take note of a fit."""
        if self._wanted and (source := fact.source) and (X := self._rows(source)) is not None:
            y = source.y if fact.y is None else fact.y
            self._last = self._fitted[id(fact.model)] = Subject(fact.model, X, y)

    def _rows(self, source: Input) -> Any:
        if source.data is not None:
            return source.data
        held = self._wrapped.get(id(source.container), (None, None))[1]
        held = source.original() if held is None and source.original else held
        return source.container if held is None else held

    def validated(self, fact: facts.Validated, record: CrossValidation) -> None:
        """Take note of a cross-validation."""
        if self._wanted:
            metric = None if record.metric.name == UNNAMED.name else record.metric
            self._last = Subject(fact.model, fact.source.data, fact.y, fact.groups, metric=metric)

    def predicted(self, fact: facts.Predicted, made: Prediction) -> None:
        """Take note of a prediction, also by a model from an earlier cell."""
        data = self._models.training_data(fact.model) if self._wanted else None
        if subject := self._fitted.get(id(fact.model)) or (data and Subject(fact.model, *data)):
            self._tested[made] = replace(subject, X_test=self._rows(fact.source))

    def scored(self, pair: LabelsAndPredictions, scored: Scored) -> None:
        """Take note of a score."""
        made = pair.prediction
        if made in self._tested and not (
            made.fit and made.fit.is_training_score(Sample(made.rows, pair.labels))
        ):
            # A transformed prediction is scored against labels that the model does not give,
            # unless they are its own classes, as for one column of its probabilities.
            subject = self._tested[made]
            direct = pair.derivation is not None and pair.derivation.replay is unchanged
            direct = direct or (scored.coded is not None and _among(pair.truth, subject.y_train))
            self._last = replace(
                subject, y_test=pair.truth, metric=scored.metric if direct else None
            )

    def last(self, groups: Groups) -> Subject | None:
        """Return the subject, with the groups that its training rows are known to have."""
        if self._last is None or self._last.groups is not None:
            return self._last
        rows = self._models.lineage.read(self._last.X_train)
        return replace(self._last, groups=groups.of_training_rows(rows))


def _among(labels: Any, known: Any) -> bool:
    return set(np.ravel(labels).tolist()) <= set(np.ravel(known).tolist())


def with_test_groups(subject: Subject, records: Sequence[Record]) -> Subject:
    """Return the subject with the groups that the record of its test rows has."""
    if subject.y_test is None:
        return subject
    labels = hash_rows(subject.y_test)
    tests = (r for r in reversed(records) if isinstance(r, Holdout) and not r.on_training_rows)
    own = (r.sample for r in tests if np.array_equal(r.sample.labels.values, labels))
    return replace(subject, groups_test=next((sample.rows.groups for sample in own), None))
