"""What else is known of scored predictions, by which a slip in scoring them can be told."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.fingerprints import Hashes, locate, set_digest
from erm_magic.core.records.rows import Positions, Rows

BACK_TRANSFORMS: dict[str, Callable[..., Any]] = {
    "exp": np.exp,
    "expm1": np.expm1,
    "10 ** x": partial(np.power, 10.0),
    "2 ** x": np.exp2,
    "squaring": np.square,
}


@dataclass(frozen=True, eq=False)
class Hindsight:
    """Facts about one pair of labels and predictions. None stands for not known.

    Attributes
    ----------
    matched, surely_matched
        The pair with each label beside its own row's prediction, where it was not so; and whether
        nothing but a slip explains that.
    named
        The predictions as rows, where they have an index of their own.
    hard, scores
        Whether the predictions are decided classes, and the scores that they were decided from.
    column
        The class whose probabilities they are. ``scores`` are then the other class's.
    trained
        The training labels, in the units of the predictions.
    undo
        The name and the function that take the training labels exactly to the scored ones' units.
        The name is empty if they are in those already.
    drawn_from
        The labels of the side of a split that the scored rows were picked from.
    unbroadcast
        The right value, when every label was set against every prediction.
    """

    matched: tuple[Array, Array] | None = None
    surely_matched: bool = False
    named: Rows | None = None
    hard: bool | None = None
    scores: Array | None = None
    column: Any = None
    trained: Array | None = None
    undo: tuple[str, Callable[..., Any]] | None = None
    drawn_from: Hashes | None = None
    unbroadcast: float | None = None


def reordering(rows: Rows, labels: Rows) -> Positions | None:
    """Return where each row's label lies, if their indexes hold the same names in two orders."""
    own, other = rows.index, labels.index
    if own is None or other is None or len(own) != len(other) or np.array_equal(own, other):
        return None
    if set_digest(own) != set_digest(other) or len(np.unique(own)) < len(own):
        return None
    return locate(own, other)
