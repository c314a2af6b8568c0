"""What watched cells know, as the functions behind ``%erm_bound`` ask for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from erm_magic.capture.contexts import Contexts
from erm_magic.capture.session import Session
from erm_magic.capture.witness import recognize, recognize_pass
from erm_magic.core.history import History
from erm_magic.core.records.passes import NetworkPass
from erm_magic.core.records.scores import CrossValidation, Folds, Holdout, Record, Usage


@dataclass(frozen=True)
class WatchedCells:
    """The `Witness` for a magic in the given cell."""

    session: Session
    history: History
    cell: int
    contexts: Contexts

    def recognize(self, record: Holdout, subject: Any, X: Any, y: Any) -> Holdout:
        """Return the record with the fit, the leaks and the groups that were seen."""
        return self.contexts.on_holdout(
            recognize(self.session, record, subject, X, y, cell=self.cell)
        )

    def recognize_pass(self, record: Holdout, network: Any, done: NetworkPass) -> Holdout:
        """Return the record of a network's pass, with the training that was seen."""
        seen = recognize_pass(self.session, record, network, done, cell=self.cell)
        return self.contexts.on_holdout(seen)

    def folds_of(self, search: Any) -> Folds | None:
        """Return the folds that a search ran on, if it was watched."""
        return self.session.searches.get(search)

    def surround(self, record: CrossValidation) -> CrossValidation:
        """Return the record with the frame that its rows came from, and what was declared."""
        return self.contexts.on_folds(record)

    def usages(self, records: Sequence[Record], declared: Usage | None = None) -> list[Usage]:
        """Count the records as looks at their rows, and return what those have been used for."""
        return self.history.usages(records, declared)
