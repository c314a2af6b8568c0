"""We try formulas and lookups that the user never ran. Their warnings are not the user's.

``catch_warnings`` would do for one thread, but it makes warnings that were shown once show again.
"""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

_THREAD = threading.local()


class _ByThread(type):
    def __subclasscheck__(cls, _: type) -> bool:
        return getattr(_THREAD, "quiet", False)


class _Ours(Warning, metaclass=_ByThread):
    """The category of every warning in a thread that is silenced, and of none elsewhere."""


@contextmanager
def unwarned() -> Iterator[None]:
    """Ignore this thread's warnings. The user's filters stay as they are for every other thread."""
    ours, filters = ("ignore", None, _Ours, None, 0), warnings.filters
    before, _THREAD.quiet = getattr(_THREAD, "quiet", False), True
    filters.insert(0, ours)  # type: ignore[attr-defined]
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        _THREAD.quiet = before
        with suppress(ValueError):
            filters.remove(ours)  # type: ignore[attr-defined]
