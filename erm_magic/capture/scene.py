"""What is known while one cell runs, and how a prediction or a score is added to it."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from erm_magic.capture import surroundings
from erm_magic.capture.calls import Call
from erm_magic.capture.fitting import Models
from erm_magic.capture.predictions import Array, Link, Prediction, unchanged
from erm_magic.capture.recorder import Cell, Subject
from erm_magic.capture.scoring import Look, Records, score_record
from erm_magic.capture.training import Allowance, Stopwatch
from erm_magic.core.metrics import Scored
from erm_magic.core.records.events import Place, Score
from erm_magic.core.records.rows import Rows

# Short arrays that no model was seen to make are a demonstration of the metric.
_FEWEST_UNTRACED_ROWS = 20
_SAME_AS = {"rmse": "mse", "error_rate": "accuracy"}


class Scene:
    """One cell's records so far, with all that earlier cells left."""

    def __init__(self, cell: Cell, models: Models) -> None:
        self.cell, self.models, self.lineage = cell, models, models.lineage
        self.records = Records()
        self.subject: Subject | None = None
        self.splitting: tuple[int, int] | None = None
        self.trained: dict[int, Subject] = {}
        self._tested: dict[int, Subject] = {}
        self._scored: set[tuple[int, str]] = set()
        models.allowance = Allowance()

    def place(self, call: Call) -> Place:
        """Return where the call was made."""
        site = tuple((f.f_code.co_filename, f.f_lineno, f.f_lasti) for f in call.callers)
        return Place(self.cell.number, site, self.splitting, call.steered)

    def fresh_predictions(self) -> list[Prediction]:
        """Return the predictions of single fits that this cell made, oldest first."""
        latest = (p for p in self.models.predictions if p.place.cell == self.cell.number)
        return [p for p in latest if p.folded is None][::-1]

    def before_prediction(
        self, call: Call, model: Any, X: Any
    ) -> Callable[[str, Any], Prediction | None]:
        """Read the rows, and return what keeps the result of a method on them."""
        rows, place, watch = self.lineage.read(X).rows, self.place(call), Stopwatch()

        def predicted(method: str, result: Any) -> Prediction | None:
            prediction = self.models.predicted(model, method, rows, result, place, watch.seconds)
            if prediction is None:
                return None
            prediction = replace(prediction, label=surroundings.label_of(model, call.callers))
            self.models.keep(prediction)
            if self.cell.keep_subject:
                data = self.models.training_data(model)
                if subject := self.trained.get(id(model)) or (data and Subject(model, *data)):
                    self._tested[prediction.serial] = replace(subject, X_test=X)
            return prediction

        return predicted

    def look(self, call: Call, y: Any, labels: Rows, link: Link | None, outputs: Array) -> Look:
        """Return the look that a call takes at the labels ``y``."""
        named = surroundings.is_named_validation(y, call.callers)
        return Look(self.place(call), labels, link, outputs, for_validation=named)

    def has(self, look: Look, scored: Scored) -> bool:
        """Whether this cell has recorded that metric of those predictions."""
        return _key(look, scored) in self._scored

    def record(self, look: Look, scores: Iterable[Scored], y: Any, **changes: Any) -> None:
        """Record the scores of one look, with ``changes`` to each."""
        link, labels = look.link, look.labels
        known = link is not None or labels.part is not None or self.splitting is not None
        if not known and len(labels) < _FEWEST_UNTRACED_ROWS:
            return
        training = labels.in_order in self.models.training_labels or (
            link is None and self.lineage.is_training_part(labels)
        )
        look = replace(look, training_labels=training)
        for scored in scores:
            record = score_record(look, scored, self.lineage)
            self._scored.add(_key(look, scored))
            if not isinstance(record, Score):
                self.records.add(record)
                continue
            self.records.add(replace(record, **changes))
            subject = self._tested.get(link.prediction.serial) if link else None
            if subject is not None and not record.on_training_rows:
                # A transformed prediction is scored against labels that the model does not give.
                direct = link is not None and link.carry is unchanged
                self.subject = replace(subject, y_test=y, metric=scored.metric if direct else None)


def _key(look: Look, scored: Scored) -> tuple[int, str]:
    name = scored.metric.name
    return look.link.prediction.serial if look.link else look.labels.in_order, _SAME_AS.get(
        name, name
    )
