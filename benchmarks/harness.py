"""Time a piece of work against its peer, in the same run."""

import gc
import statistics
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Case:
    """One comparison. ``target`` is the least speed-up wanted: peer's time over ours.

    With ``self_timed``, both callables time themselves (in a kernel or a browser, say) and
    return seconds.
    """

    name: str
    ours: Callable[[], object]
    peer: Callable[[], object]
    peer_name: str
    target: float | None = None
    self_timed: bool = False


def _seconds(work, self_timed):
    gc.collect()
    start = time.perf_counter()
    result = work()
    return result if self_timed else time.perf_counter() - start


def race(case, *, budget=3.0, most=9):
    """Return the median seconds of ours and of the peer, taken in turns after a warm-up."""
    rounds = []
    start = time.perf_counter()
    while len(rounds) < 2 or (len(rounds) <= most and time.perf_counter() - start < budget):
        rounds.append([_seconds(work, case.self_timed) for work in (case.ours, case.peer)])
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def peak_megabytes(work):
    """Return the peak memory that the work allocates in this process."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()
