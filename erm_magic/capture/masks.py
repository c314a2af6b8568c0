"""One reading of a confusion table that was counted from masks such as ``y == 0`` and ``p < 0.5``.

Any mask of the labels pairs with any mask of the predictions. Set against its opposite, a mask
makes a false-positive rate pass for a recall, and the labels look misaligned.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from erm_magic.capture.matching import Suspect
from erm_magic.core.metrics.arrays import Array


def upright(suspects: Sequence[Suspect]) -> list[Suspect]:
    """Leave out the lines whose masks give a table that another line gives the right way up.

    Of those that stay, mark the ones that are upside down, such as ``1 - pred`` against ``y``.
    """
    lines = defaultdict[Hashable, list[Suspect]](list)
    for suspect in suspects:
        lines[suspect.line].append(suspect)
    tables = defaultdict[Hashable, dict[Hashable, tuple[bool, ...]]](dict)
    for line, turns in lines.items():
        middle = turns[len(turns) // 2]
        truth, guess = _upper_class(middle.pair.truth), _upper_class(middle.pair.guess)
        if truth is not None and guess is not None:
            table = len(turns), (truth ^ truth[0]).tobytes(), (guess ^ guess[0]).tobytes()
            agrees = bool(guess[truth].mean() >= guess[~truth].mean())
            for turn in turns:
                turn.is_opposed = not agrees and not turn.observed
            # The labels themselves go first, and then the mask of the rarer class.
            tables[table][line] = agrees, middle.pair.truth.dtype != bool, bool(truth.mean() <= 0.5)
    for ranks in tables.values():
        best = max(ranks, key=ranks.__getitem__)
        for line in (line for line in ranks if ranks[line] < ranks[best]):
            if _has_mask(lines[line][0]) and not lines[line][0].observed:
                for kept, dropped in zip(lines[best], lines.pop(line), strict=True):
                    kept.spellings += dropped.spellings
    return [suspect for suspect in suspects if suspect.line in lines]


def _has_mask(suspect: Suspect) -> bool:
    return "b" in (suspect.pair.truth.dtype.kind, suspect.pair.guess.dtype.kind)


def _upper_class(values: Array) -> Array | None:
    """Return where an array of two numbers has the higher one."""
    if values.ndim > 1 or values.dtype.kind not in "biuf":
        return None
    upper = values == values.max()
    return np.asarray(upper) if np.array_equal(~upper, values == values.min()) else None
