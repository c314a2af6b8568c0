"""What the extension adds to a cell's output: a card, or one quiet line."""

import html
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from IPython.display import publish_display_data

from erm_magic.core.errors import InputError
from erm_magic.core.faults import from_signal

if TYPE_CHECKING:
    from erm_magic.core.results.report import Report


def show(report: "Report") -> None:
    """Display the card. Unlike ``display``, this raises if it cannot be drawn."""
    publish_display_data(*report._repr_mimebundle_())


def show_card(report: "Report", *, beside: object) -> None:
    """Display a cell's card. If ``beside`` is a card already, add only the alarms it lacks."""
    if isinstance(beside, type(report)):
        known = {finding.code for finding in beside.findings}
        alarms = (f for f in report.findings if f.severity != "note" and f.code not in known)
        report = type(report)(findings=tuple(alarms), brief=report.brief, cell=report.cell)
    if report.parts:
        show(report)


def say(text: str) -> None:
    """Display one quiet line, which leaves the user's stdout and stderr as they were."""
    line = f"erm_magic: {text}"
    style = "opacity:.65;font-size:12px"
    markup = f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">{html.escape(line)}</div>'
    publish_display_data({"text/plain": line, "text/html": markup})


@contextmanager
def quietly(troubles: list[str], *, interruptible: bool = False) -> Iterator[None]:
    """Turn a fault of ours into a line of ``troubles``, so that it never fails the user's cell."""
    try:
        yield
    except InputError as error:
        troubles.append(str(error))
    except KeyboardInterrupt:
        if interruptible:
            raise
        troubles.append("interrupted before the card was complete.")
    except Exception as error:
        if interruptible and from_signal(error):
            raise
        # Its text may hold the user's data, and this line is saved with the notebook.
        troubles.append(f"could not annotate this cell ({type(error).__name__}).")
