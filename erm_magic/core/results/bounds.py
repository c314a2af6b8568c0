"""Results of comparison, selection, planning and bounds from theory."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Comparison:
    pass


@dataclass(frozen=True)
class Selection:
    pass


@dataclass(frozen=True)
class Plan:
    pass


@dataclass(frozen=True)
class Theory:
    pass
