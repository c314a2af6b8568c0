"""Results of the worlds where the truth is known."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Lesson:
    pass
