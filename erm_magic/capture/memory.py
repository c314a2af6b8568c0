"""Remember things about objects without attaching anything to them or keeping them alive."""

import weakref
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np

from erm_magic.core.records.learners import last_step

Item = TypeVar("Item")
_State = dict[tuple[int, str], tuple[int, bytes]]


def weakly(thing: Any) -> "weakref.ref[Any] | None":
    """Return a weak reference, or None for what cannot have one, such as a list."""
    return weakref.ref(thing) if type(thing).__weakrefoffset__ else None


class PerFit(Generic[Item]):
    """A fact per estimator, void once the estimator dies or is fitted again unobserved."""

    def __init__(self) -> None:
        self._facts: dict[int, tuple[weakref.ref[Any], _State, Item]] = {}

    def put(self, estimator: Any, fact: Item, *, changing: bool = False) -> None:
        """Remember a fact about the estimator as it is now, or for good if it is ``changing``."""
        if type(estimator).__weakrefoffset__:
            facts, key = self._facts, id(estimator)
            # The callback runs no Python code, in which an interrupt would be lost.
            reference = weakref.ref(estimator, partial(facts.pop, key))
            facts[key] = reference, {} if changing else _state(estimator), fact

    def get(self, estimator: Any) -> Item | None:
        """Return the fact, if it still holds."""
        _, state, fact = self._facts.get(id(estimator), (None, {}, None))
        now = _state(estimator) if state else {}
        # A decorator around fit may remove attributes that only the running fit needed.
        return fact if all(now.get(key, value) == value for key, value in state.items()) else None

    def drop(self, estimator: Any) -> None:
        """Forget the estimator."""
        self._facts.pop(id(estimator), None)


def _state(estimator: Any) -> _State:
    """Return what a fit replaces: the identity of each attribute, and the start of each array."""
    return {
        (id(owner), name): (id(value), _head(value))
        for owner in (estimator, last_step(estimator))
        for name, value in getattr(owner, "__dict__", {}).items()
        if not isinstance(value, str | int | float | None)
        if not (name.startswith("_") and isinstance(value, list | dict))  # Scratch for predict.
    }


def _head(value: Any) -> bytes:
    return value.flat[:16].tobytes() if type(value) is np.ndarray else b""


class Recent(Generic[Item]):
    """The latest items, newest first, within a count and a number of bytes."""

    def __init__(self, *, most: int, most_bytes: int) -> None:
        self._items: deque[tuple[Item, int]] = deque()
        self._most, self._room = most, most_bytes

    def add(self, item: Item, size: int) -> None:
        """Add an item of ``size`` bytes, and drop the oldest ones that no longer fit."""
        self._items.appendleft((item, size))
        self._room -= size
        while len(self._items) > self._most or (self._room < 0 and len(self._items) > 1):
            self._room += self._items.pop()[1]

    def __iter__(self) -> Iterator[Item]:
        return (item for item, _ in self._items)
