"""What a hook reports to."""

from types import FrameType
from typing import Protocol


class Listener(Protocol):
    """Hears of the functions whose plain or qualified name is among ``names``.

    While ``opaque``, only the end of the call in ``top`` matters, and the start of ``metrics``.
    """

    names: set[str]
    metrics: set[str]
    top: FrameType | None
    opaque: bool
    interrupted: bool

    def enter(self, frame: FrameType) -> None:
        """Take note that a function has started."""

    def imported(self) -> None:
        """Take note that libraries have been imported, though their modules were not entered."""

    def overhear(self, frame: FrameType) -> None:
        """Take note that one of the ``metrics`` has started, though the listener is opaque."""

    def yielded(self, frame: FrameType, value: object) -> None:
        """Take note that a generator has given a value."""

    def leave(self, value: object, *, failed: bool) -> None:
        """Take note that the call in ``top`` has ended."""
