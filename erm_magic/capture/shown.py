"""The numbers that a cell leaves: printed, returned, assigned, or added to a list."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from erm_magic.capture.arrays import cost_of, rows_in
from erm_magic.capture.calls import packages_of
from erm_magic.capture.expressions import ROUNDS
from erm_magic.capture.scoring import PRECISION
from erm_magic.capture.source import Uses

_NUMBER = re.compile(
    r"(?<![\w.])(-?(?:\d{1,3}(?:,\d{3})+|\d+))(\.\d*)?(e[-+]?\d+)?(?![\w.]\d)( ?%)?"
)
# A number of this resolution, with three or four digits, is seldom two metrics' rounding.
SHARP = 1e-3
_MOST_IN_TEXT, _MOST_IN_VALUE, _DEEPEST = 200, 2000, 3
# NumPy, pandas and PyTorch round to at least this many digits when they print.
_LIBRARY_DIGITS = 4
# A whole number with fewer digits is far more often a count than a rounded score.
_FEWEST_WHOLE_DIGITS = 3
# A shorter list that is as long as the predictions is more likely one of scores, by coincidence.
_FEWEST_ROWS = 20


@dataclass(frozen=True, eq=False)
class Shown:
    """A number of the user's, which is within ``tolerance`` of what they computed.

    Attributes
    ----------
    uses
        What the source says it was made from.
    among
        How many numbers came with it. The more there are, the likelier one matches by chance.
    displayed, looped
        Whether it was printed or returned, and whether a loop put it in a list.
    at
        How many calls of networks came before it, if it was shown while the cell ran.
    """

    value: float
    tolerance: float
    uses: Uses
    among: int = 1
    displayed: bool = False
    looped: bool = False
    at: int | None = None

    def unit_for(self, value: float) -> int:
        """Return 1 if this is the value, 100 if it is the value as a percentage, and else 0."""
        for unit in (1, 100):
            if abs(value * unit - self.value) <= self.reach:
                return unit
        return 0

    @property
    def reach(self) -> float:
        """How far it may be from our own computation of it."""
        return self.tolerance + PRECISION * abs(self.value)

    @property
    def resolution(self) -> float:
        """The chance that another number of its size would round to it."""
        return (
            max(PRECISION, 2 * self.tolerance / abs(self.value))
            if self.value
            else 2 * self.tolerance
        )


def nearest(numbers: Sequence[Shown], values: Sequence[float]) -> dict[Shown, float]:
    """Return the numbers that are one of the values, or its percentage, each with that value."""
    if not (numbers and values):
        return {}
    ordered, found = np.sort(values), {}
    given, reach = np.array([(number.value, number.reach) for number in numbers]).T
    for unit in (100, 1):
        at = np.searchsorted(unit * ordered, given - reach).clip(max=len(ordered) - 1)
        for i in np.flatnonzero(np.abs(unit * ordered[at] - given) <= reach).tolist():
            found[numbers[i]] = float(ordered[at[i]])
    return found


def in_text(text: str, uses: Uses, exact: Mapping[str, float]) -> Iterator[Shown]:
    """Yield the numbers in printed text. One that rounds an ``exact`` variable stands for that."""
    found = list(islice(_NUMBER.finditer(text), _MOST_IN_TEXT))
    for match in found:
        whole, decimals, exponent, percent = (part or "" for part in match.groups())
        value, digits = (
            float(whole.replace(",", "") + decimals + exponent),
            _digits(whole + decimals),
        )
        if not (decimals or percent or (ROUNDS in uses and digits >= _FEWEST_WHOLE_DIGITS)):
            continue
        step = 10.0 ** (int(exponent[1:] or 0) - len(decimals[1:]))
        rounded = ROUNDS in uses or digits >= _LIBRARY_DIGITS
        number = Shown(value, step / 2 * rounded, uses, len(found), displayed=True)
        names = [name for name, variable in exact.items() if number.unit_for(variable)]
        # Another part of the text may have printed it.
        behind = in_value([exact[name] for name in names if name in uses], uses, (), displayed=True)
        finest = (replace(n, tolerance=min(n.tolerance, number.tolerance)) for n in behind)
        yield from finest if names else [number]


def in_value(value: Any, uses: Uses, lengths: Collection[int], **traits: bool) -> Iterator[Shown]:
    """Yield the numbers in a variable."""
    floats, rounds = floats_in(value, lengths), ROUNDS in uses
    for number in floats:
        yield Shown(number, _rounding(number) if rounds else 0.0, uses, len(floats), **traits)


def floats_in(value: Any, lengths: Collection[int]) -> list[float]:
    """Return a variable's floats. Arrays of the given ``lengths`` hold rows, not scores."""
    return list(islice(_floats(value, lengths, 0), _MOST_IN_VALUE))


def _rounding(number: float) -> float:
    """Return how far a rounded number may be from what was rounded, by the digits that it has."""
    text = f"{number:.12g}"
    decimals = len(text.partition(".")[2])
    return 10.0**-decimals / 2 * ("e" not in text and (decimals > 0 or abs(number) >= 10))


def _floats(value: Any, lengths: Collection[int], depth: int) -> Iterable[float]:
    if isinstance(value, float | np.floating):
        return [float(value)] if math.isfinite(value) else []
    if depth >= _DEEPEST:
        return []
    if isinstance(value, dict):
        value = list(islice(dict.values(value), _MOST_IN_VALUE))
    elif packages_of(type(value))[0] in ("torch", "numpy") and getattr(value, "ndim", 1) == 0:
        return _floats(value.item(), lengths, depth + 1)
    if not (n := rows_in(value)) or n > _MOST_IN_VALUE:
        return []
    if n in lengths and (n >= _FEWEST_ROWS or not isinstance(value, list | tuple)):
        return []
    if not isinstance(value, list | tuple):
        if math.prod(value.shape) > _MOST_IN_VALUE or cost_of(value) > 100 * _MOST_IN_VALUE:
            return []
        array = np.asarray(value.detach() if hasattr(value, "detach") else value).ravel()
        if array.dtype != object:
            return array[np.isfinite(array)].tolist() if array.dtype.kind == "f" else []
        value = array.tolist()
    return (number for item in value for number in _floats(item, lengths, depth + 1))


def _digits(text: str) -> int:
    return len(re.sub(r"\D", "", text).lstrip("0"))
