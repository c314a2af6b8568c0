"""Keep a refit's warnings from the user, also when it runs on a thread beside their cells.

``catch_warnings`` swaps global state. If two threads leave it out of turn, the user's own warnings
can be lost for good. So a background thread uses a filter that matches in that thread alone.
"""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any


class QuietThread(threading.Thread):
    """A thread whose warnings are ignored. ``caught`` keeps their categories."""

    caught: list[warnings.WarningMessage]

    def start(self) -> None:
        self.caught = []
        _add_filter()
        super().start()

    def run(self) -> None:
        try:
            super().run()
        finally:
            if not any(isinstance(t, QuietThread) and t is not self for t in threading.enumerate()):
                with suppress(ValueError):
                    warnings.filters.remove(_FILTER)  # type: ignore[attr-defined]


class _MatchedByThread(type):
    def __subclasscheck__(cls, category: Any) -> bool:
        thread = threading.current_thread()
        if isinstance(thread, QuietThread):
            thread.caught.append(warnings.WarningMessage("", category, "", 0))
        return isinstance(thread, QuietThread)


class _InQuietThread(Warning, metaclass=_MatchedByThread):
    """The category of every warning in a quiet thread, and of none elsewhere."""


_FILTER = ("ignore", None, _InQuietThread, None, 0)


def _add_filter() -> None:
    warnings.simplefilter("ignore", _InQuietThread)


@contextmanager
def caught_warnings() -> Iterator[list[warnings.WarningMessage]]:
    """Collect warnings instead of showing them."""
    if isinstance(thread := threading.current_thread(), QuietThread):
        _add_filter()  # The user may have put other filters ahead of it.
        thread.caught.clear()
        yield thread.caught
    else:
        with warnings.catch_warnings(record=True, action="always") as caught:
            yield caught
