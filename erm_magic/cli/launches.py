"""Threads, processes and programs that the user's own code starts, seen by Python's audit hook.

A cell's source shows the plain spellings. Others, and imported code, are only known as they run.
"""

import os
import shlex
import sys
import threading
import traceback
from pathlib import PurePath
from typing import Any

from erm_magic.capture.calls import is_users
from erm_magic.cli.sources import is_chore

NOTEBOOK = "the notebook"
_WORKER, _PROGRAM = "code in another thread or process", "a program outside the kernel"
_EVENTS = {
    "_thread.start_new_thread": _WORKER,
    "_thread.start_joinable_thread": _WORKER,
    "os.fork": _WORKER,
    "open": _WORKER,  # Spawning a process has no event but that of the pipe to it.
    "os.system": _PROGRAM,
    "subprocess.Popen": _PROGRAM,
}
_OURS = ("erm_magic.", "erm_widgets.")
# These start things on behalf of their caller. Any other library starts them for its own work.
_AGENTS = (
    *("threading.", "concurrent.", "multiprocessing.", "asyncio.", "subprocess.", "os."),
    *("joblib.", "sklearn.utils.parallel.", "contextlib.", "ipykernel.ipkernel.", __name__),
)


class Launches:
    """Notes each of the user's files that starts something whose calls cannot be watched."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        self._reasons: dict[str, None] = {}

    def listen(self) -> None:
        """Note launches from now on, for as long as the process lives."""
        sys.addaudithook(self._note)
        if sys.version_info < (3, 12):  # Python 3.11 may give no audit event for a new thread.
            start = threading.Thread.start

            def audited(thread: threading.Thread) -> None:
                self._note("_thread.start_new_thread", ())
                start(thread)

            setattr(threading.Thread, "start", audited)  # noqa: B010 (a method cannot be assigned)

    def _note(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _EVENTS or (caller := sys._getframe().f_back) is None:
            return
        if event == "open" and not _module(caller).startswith("multiprocessing.popen_"):
            return
        if _EVENTS[event] is _PROGRAM and is_chore(_command(event, arguments)):
            return
        stack = (frame for frame, _ in traceback.walk_stack(caller))
        asker = next((frame for frame in stack if not _module(frame).startswith(_AGENTS)), None)
        if asker and is_users(asker.f_code.co_filename) and not _module(asker).startswith(_OURS):
            own = asker.f_globals is self._namespace
            name = NOTEBOOK if own else PurePath(asker.f_code.co_filename).name
            self._reasons[f"{name} runs {_EVENTS[event]}"] = None

    def taken(self) -> list[str]:
        """Return what was started since the last call."""
        reasons, self._reasons = self._reasons, {}
        return list(reasons)


def _module(frame: Any) -> str:
    return f"{frame.f_globals.get('__name__')}."


def _command(event: str, arguments: tuple[Any, ...]) -> str:
    """Return what is run, as a line for the shell."""
    given = arguments[0 if event == "os.system" else 1]
    if isinstance(given, str | bytes | os.PathLike):
        return os.fsdecode(given)
    words = [os.fsdecode(word) for word in given if isinstance(word, str | bytes | os.PathLike)]
    return words[2] if words[:2] == ["/bin/sh", "-c"] and words[2:] else shlex.join(words)
