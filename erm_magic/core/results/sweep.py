"""Results of re-running a cell."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sweep:
    pass
