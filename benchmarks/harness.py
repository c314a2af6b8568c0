"""Time a piece of work against its peer, in the same run."""

import gc
import os
import statistics
import subprocess
import sysconfig
import time
import tracemalloc
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config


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


def command(folder, program, *arguments):
    line = [Path(sysconfig.get_path("scripts"), program), *arguments]
    environment = os.environ | {"IPYTHONDIR": folder}
    return lambda: subprocess.run(line, check=True, capture_output=True, env=environment)


def cell(shell, source):
    return lambda: seconds_of(shell, source)


def seconds_of(shell, source):
    with capture_output():
        start = time.perf_counter()
        shell.run_cell(source).raise_error()
        return time.perf_counter() - start


@contextmanager
def notebook_shell():
    """Yield a shell with the extension, which draws its cards as a notebook's kernel does."""
    shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    shell.display_formatter.active_types = shell.display_formatter.format_types
    shell.extension_manager.load_extension("erm_magic")
    try:
        yield shell
    finally:
        shell.extension_manager.unload_extension("erm_magic")
        InteractiveShell.clear_instance()
