"""What a notebook's summary holds beside its evaluations and findings."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RepeatedSweep:
    """The best setting of a sweep that has no one test set, with the centre of its runs."""

    cell: int
    model: str
    setting: str
    metric: str
    value: float
    statistic: str
    runs: int
    spoiled: bool = False


@dataclass(frozen=True)
class Summary:
    """``results`` are the places, among the evaluations, of what each test set has to report."""

    results: tuple[int, ...] = ()
    sweeps: tuple[RepeatedSweep, ...] = ()
