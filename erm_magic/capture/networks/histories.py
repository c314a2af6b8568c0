"""Which training led to a network's weights, also through copies, files and running averages."""

import weakref
from collections import OrderedDict
from dataclasses import replace
from typing import Any

import numpy as np

from erm_magic.capture.memory import PerFit
from erm_magic.capture.networks.learning import Learning
from erm_magic.capture.networks.tensors import Weights, last_weights, weights_version
from erm_magic.core.records.fits import Fit

_MOST_STATES, _MOST_TEACHERS = 2000, 4
# Weights lie on a training's path if their way from its start has this cosine with its own. Fresh
# ones come to 0.71 at most on average, which is when training has shrunk all weights to nothing.
_SAME_WAY = 0.8


class Histories:
    """Each living network's training, and the fit behind each set of weights that was scored."""

    def __init__(self) -> None:
        self.trained: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._earlier: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._living: PerFit[Learning] = PerFit()
        self._states: OrderedDict[Weights, tuple[Fit, int, Learning]] = OrderedDict()

    def of(self, model: Any, cell: int, *, learns_from: Any = None) -> Learning | None:
        """Return the training that led to a network's present weights, if it has any.

        ``learns_from`` is the loader or tensor that it is about to be trained on.
        """
        if (weights := last_weights(model)) is None:
            return None
        own, scoring = self._living.get(model), learns_from is None
        # That weights are an average is inferred, which must not earn a new network a past.
        own = own if own is None or scoring or not own.is_average else None
        same = own is not None and own.weights == weights
        if own is not None and same:
            # An optimizer may have only the first layers.
            if not own.stepped or (version := weights_version(model)) == own.version:
                return own
            own.version = version
        known = None if same else self._states.get(weights)
        known = known if known is None or scoring or not known[2].is_average else None
        if own and own.stepped and not own.per_epoch and known and known[2] is own:
            known = None  # Steps on one whole tensor may go round in a circle.
        if own and own.stepped and known and known[1] == own.seen:
            known = None  # A seeded run that is run again takes the very same steps.
        if own is not None and known is None and _carries_on(own, weights, learns_from):
            own.weights, own.stepped = weights, False
            own.settle()
            return self._noted(own)
        if known is not None:
            learning = known[2].at(weights, *known[:2])
        else:
            learning = (scoring and self._average(model, weights, cell)) or Learning(cell, weights)
        self._living.put(model, learning, changing=True)
        return learning

    def close(self, cell: int) -> None:
        """Note the weights that a cell's training has left."""
        for key, model in list(self.trained.items()):
            self.of(model, cell)
            self._earlier.pop(key, None)
            self._earlier[key] = model
        self.trained.clear()

    def _noted(self, learning: Learning) -> Learning:
        if learning.fit is not None:
            self._states[learning.weights] = learning.fit, learning.seen, learning
            if len(self._states) > _MOST_STATES:
                self._states.popitem(last=False)
        return learning

    def _average(self, model: Any, weights: Weights, cell: int) -> Learning | None:
        """Return the recent training whose weights these follow, as a moving average does."""
        for teacher in [*self._earlier.values(), *self.trained.values()][::-1][:_MOST_TEACHERS]:
            source = self._living.get(teacher)
            if source is not None and source.stepped and teacher is not model:
                source = self.of(teacher, cell)
            if source and source.fit and not source.is_average and _is_on_path(source, weights):
                run = hash((source.run, id(model)))
                found = source.at(weights, replace(source.fit, run=run), source.seen)
                found.run, found.is_average = run, True
                return self._noted(found)
        return None


def _carries_on(learning: Learning, weights: Weights, rows: Any) -> bool:
    """Whether weights came from a step, or were put back after an average stood in for them."""
    resumed = rows is not None and learning.knows(rows)
    return learning.stepped or (resumed and _is_on_path(learning, weights))


def _is_on_path(learning: Learning, weights: Weights) -> bool:
    if not len(weights) == len(learning.weights) == len(learning.start or ()):
        return False
    theirs, ours = np.subtract([learning.weights, weights], learning.start or ())
    with np.errstate(all="ignore"):
        return bool(theirs @ ours > _SAME_WAY * np.linalg.norm(theirs) * np.linalg.norm(ours))
