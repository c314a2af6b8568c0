"""The prediction intervals that a cell may have held its labels against."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np

from erm_magic.capture.expressions import ENCLOSES
from erm_magic.capture.operands import Operand
from erm_magic.capture.predictions import Derivation
from erm_magic.capture.scoring import LabelsAndPredictions
from erm_magic.capture.source import Uses
from erm_magic.core.metrics.arrays import Array

Paired = tuple[Operand, Operand, LabelsAndPredictions]

# The ends that two quantile models give cross on a few rows.
_IN_ORDER = 0.9
_MOST_ENDS, _MOST_WIDTHS = 6, 3


def bands(pairs: Sequence[Paired]) -> Iterator[tuple[LabelsAndPredictions, tuple[Uses, Uses]]]:
    """Yield each pair of ends, and each prediction give or take a number, with its spelling."""
    pairs = [pair for pair in pairs if ENCLOSES in pair[0].uses]
    ends = [p for p in pairs if p[2].guess.ndim == 1 and p[2].guess.dtype.kind in "iuf"][
        :_MOST_ENDS
    ]
    found = False
    for (truth, low, lower), (same, high, upper) in permutations(ends, 2):
        if truth is same and np.mean(lower.guess < upper.guess) >= _IN_ORDER:
            found = True
            yield _band(lower, lower.guess, upper.guess), (low.clues, high.clues)
    for truth, middle, pair in () if found else ends:
        widths = (n for n in middle.origin.numbers() if n > 0)
        # Of the source's numbers, the width is the one that is most like the larger errors.
        usual = (
            np.quantile(np.abs(pair.truth - pair.guess), 0.9)
            if pair.truth.dtype.kind in "iuf"
            else 0
        )
        for width in sorted(widths, key=lambda n: abs(n - usual))[: _MOST_WIDTHS * bool(usual)]:
            yield _band(pair, pair.guess - width, pair.guess + width), (truth.clues, middle.clues)


def _band(pair: LabelsAndPredictions, low: Array, high: Array) -> LabelsAndPredictions:
    made = pair.prediction
    derivation = Derivation(made, None, decision=True) if made else None
    return replace(pair, guess=np.column_stack([low, high]), derivation=derivation)
