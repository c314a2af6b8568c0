"""A metric's own setting, and its options as short text, which differs where they do."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

# Room for a handful of labels, with a few options still on one line of a card.
_LONGEST_VALUE = 32
_LONGEST_TEXT = 80


@dataclass(frozen=True)
class Setting:
    """The one option that a metric may have, such as the quantile of a pinball loss.

    Attributes
    ----------
    usual
        The values that people choose most, with the default first.
    wanted, admits
        The valid values in words, and a test of a number. Without one, only the usual are valid.
    quiet
        Whether the default goes without saying.
    """

    name: str
    usual: tuple[Any, ...]
    wanted: str
    admits: Callable[[float], bool] | None = None
    quiet: bool = False

    def takes(self, value: Any) -> bool:
        """Whether the value is valid."""
        if isinstance(value, Real) and self.admits:
            return self.admits(float(value))
        return isinstance(value, Real | str | None) and value in self.usual


def is_share(value: float) -> bool:
    """Whether it lies strictly between 0 and 1."""
    return 0 < value < 1


def is_positive(value: float) -> bool:
    """Whether it is above 0, and far from overflowing when squared."""
    return 0 < value < 1e6


def is_count(value: float) -> bool:
    """Whether it is a whole number from 1."""
    return value >= 1 and value.is_integer()


def is_power(value: float) -> bool:
    """Whether a Tweedie distribution has this power."""
    return abs(value) < 100 and not 0 < value < 1


def spell_options(options: Mapping[str, Any], *, private: bool = False) -> str:
    """Return the options in alphabetical order. ``private`` shows only numbers and booleans.

    A list of text is never shown, since it was most likely read off the data.

    >>> spell_options({"zero_division": 1.0, "labels": np.array([1, 2])})
    'labels=[1, 2], zero_division=1'
    """
    pairs = []
    for key in sorted(options):
        value = _plain(options[key])
        hidden = private and not isinstance(value, int | float | None)
        hidden |= isinstance(value, list) and any(isinstance(v, str | bytes) for v in value)
        pairs.append(f"{key}={_cut(repr(value), 0 if hidden else _LONGEST_VALUE)}")
    return _cut(", ".join(pairs), _LONGEST_TEXT)


def _cut(text: str, room: int) -> str:
    if len(text) <= room:
        return text
    mark = "…#" + hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]
    return text[: max(room - len(mark), 0)] + mark


def _plain(value: Any) -> Any:
    """Return the value in Python's own types, so that its container does not matter."""
    if isinstance(value, Mapping):
        return sorted(([_plain(key), _plain(item)] for key, item in value.items()), key=repr)
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(_plain, value), key=repr)
    if hasattr(type(value), "__array__"):
        return _plain(np.asarray(value).tolist())
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, str | bytes | int | float | None):
        return value
    # Any other object's repr is the user's code, and may hold anything.
    return f"{type(value).__name__} {id(value):x}"
