"""A progress bar and a provisional card that leave nothing behind, even in a saved notebook."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

# Seconds between redraws. Each is a message to the browser.
_REDRAW_SECONDS = 0.5


class _DisplayedLine:
    """A file for tqdm that keeps only the last line written, in one display of a notebook.

    A stream would be saved with every state of the bar. tqdm's last line is blank.
    """

    encoding = "utf-8"

    def __init__(self, display: Callable[..., Any]) -> None:
        self._display, self._shown = display, ""
        self._handle: Any = None

    def write(self, text: str) -> None:
        if (line := text.strip()) == self._shown:
            return
        self._shown = line
        if self._handle is None:
            self._handle = self._display({"text/plain": line}, raw=True, display_id=True)
        else:
            self._handle.update({"text/plain": line}, raw=True)


def progress_bar(label: str, unit: str, **options: Any) -> Any:
    """Return a tqdm bar that is erased when it is closed; ``options`` are tqdm's."""
    display = _kernel_display()
    return tqdm(
        desc=label,
        unit=unit,
        file=_DisplayedLine(display) if display else sys.stderr,
        leave=False,
        mininterval=_REDRAW_SECONDS,
        miniters=1,
        **options,
    )


@contextmanager
def provisional_card(*, wanted: bool) -> Iterator[Callable[[Any], None] | None]:
    """Yield what shows a report in place of the last until the end; None but in a kernel."""
    display, handles = _kernel_display(), list[Any]()

    def show(report: Any) -> None:
        if display and report.parts:
            bundle = report._repr_mimebundle_()[0]
            if handles:
                handles[0].update(bundle, raw=True)
            else:
                handles.append(display(bundle, raw=True, display_id=True))

    try:
        yield show if wanted and display else None
    finally:
        for handle in handles:
            handle.update({"text/plain": ""}, raw=True)


def _kernel_display() -> Callable[..., Any] | None:
    # Looked up and not imported: only a process that has loaded IPython can be a kernel.
    ipython = sys.modules.get("IPython")
    in_kernel = ipython is not None and hasattr(ipython.get_ipython(), "kernel")
    return sys.modules["IPython.display"].display if in_kernel else None
