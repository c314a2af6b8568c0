"""The checks that refuse a request before it can explode."""

from collections.abc import Collection, Iterable
from itertools import islice
from numbers import Integral, Real
from typing import Any

from erm_magic.core.errors import InputError, got


def whole(name: str, value: Any, low: int, high: int) -> int:
    """Return ``value`` if it is a whole number in the range."""
    if isinstance(value, Integral) and low <= int(value) <= high:
        return int(value)
    raise InputError(f"{name} must be a whole number from {low:,} to {high:,}; got {got(value)}.")


def wholes(name: str, values: Any, low: int, high: int) -> list[int]:
    """Return the distinct whole numbers given, in order; one number stands for itself."""
    return sorted({whole(name, value, low, high) for value in several(name, values)})


def real(name: str, value: Any, low: float, high: float) -> float:
    """Return ``value`` if it is a number in the range."""
    if isinstance(value, Real) and low <= float(value) <= high:
        return float(value)
    raise InputError(f"{name} must be a number from {low:g} to {high:g}; got {got(value)}.")


def several(name: str, values: Any, most: int = 100) -> list[Any]:
    """Return a short list of the values; one value stands for itself."""
    if not isinstance(values, Iterable):
        return [values]
    listed = list(islice(values, most + 1))
    if not 0 < len(listed) <= most:
        raise InputError(f"{name} must hold from 1 to {most:,} values; pass a list of that length.")
    return listed


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    """Return ``value`` if it is among the choices."""
    if isinstance(value, str) and value in choices:
        return value
    raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}; got {got(value)}.")


def affordable(work: int, most: int, *, counted: str) -> None:
    """Refuse more than ``most`` units of work; ``counted`` says what the caller can lower."""
    if work > most:
        raise InputError(f"{counted} must be at most {most:,}; got {work:,}. Ask for fewer.")
