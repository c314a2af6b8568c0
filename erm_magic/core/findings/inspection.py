"""What every check reads: one record, seen the same way whatever its kind."""

from dataclasses import dataclass
from functools import cached_property

from erm_magic.core.records.context import Context
from erm_magic.core.records.fits import Fit
from erm_magic.core.records.rows import Sample
from erm_magic.core.records.scores import CrossValidation, Holdout, Usage
from erm_magic.core.results.evaluation import Evaluation


@dataclass(frozen=True, eq=False)
class Inspection:
    """A record, with its ``result`` once that is known. Of many folds, one stands for all."""

    record: Holdout | CrossValidation
    usage: Usage
    result: Evaluation | None = None

    @property
    def folded(self) -> bool:
        """Whether the record is a cross-validation."""
        return isinstance(self.record, CrossValidation)

    @property
    def holdout(self) -> Holdout | None:
        """The record itself, or the last fold of a loop that the user wrote."""
        if isinstance(self.record, Holdout):
            return self.record
        return self.record.turns[-1] if self.record.turns else None

    @property
    def context(self) -> Context:
        """What is known around the rows."""
        return (self.holdout or self.record).context

    @property
    def fit(self) -> Fit | None:
        """The fit behind ``holdout``, if it was seen."""
        return self.holdout.fit if self.holdout else None

    @property
    def fitted_in(self) -> int | None:
        """The cell of that fit."""
        return self.fit.cell if self.fit else None

    @property
    def whole(self) -> Sample | None:
        """All the rows of a cross-validation whose fits were not seen one by one."""
        if isinstance(self.record, Holdout) or self.record.turns:
            return None
        return self.record.folds.sample

    @property
    def train(self) -> Sample | None:
        """The training rows, if they are known."""
        return self.fit.sample if self.fit else self._fold[0]

    @property
    def test(self) -> Sample | None:
        """The scored rows, if they are known."""
        return self.holdout.sample if self.holdout else self._fold[1]

    def of_fold(self, message: str) -> str:
        """Return a message about ``train`` and ``test`` as it applies to the record."""
        return f"In one fold, {message}" if self.folded else message

    @cached_property
    def _fold(self) -> tuple[Sample | None, Sample | None]:
        first = None if isinstance(self.record, Holdout) else self.record.folds.first
        if self.whole is None or first is None:
            return None, None
        return self.whole.take(first[0]), self.whole.take(first[1])
