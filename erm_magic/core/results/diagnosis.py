"""Results of refitting: curves and decompositions."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Curve:
    pass


@dataclass(frozen=True)
class BiasVariance:
    pass


@dataclass(frozen=True)
class Decomposition:
    pass
