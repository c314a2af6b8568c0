"""A Report as a card (HTML and text) and as a plot. Nothing is computed here."""

from importlib import import_module
from typing import Any

from erm_magic.core.errors import InputError
from erm_magic.core.results.report import Report
from erm_magic.views.brevity import abridged
from erm_magic.views.card import Block, Wording
from erm_magic.views.html import render_html
from erm_magic.views.layout import laid_out
from erm_magic.views.text import render_text
from erm_magic.views.wording.findings import steps_back

# A report with several parts is plotted by the first of these that it has.
_PLOTTED = (
    "lesson",
    "decomposition",
    "sweep",
    "curve",
    "bias_variance",
    "plan",
    "theory",
    "comparison",
    "selection",
    "run",
    "evaluations",
)
# What goes in the fold when a finding has spoiled every score.
_SCORES = ("evaluations", "comparison", "selection")


def word(report: Report) -> list[Block]:
    """Word the report once, for both renderings."""
    spoiled, parts = steps_back(report), []
    for name in ["summary"] if report.summary else report.parts:
        part: Wording = import_module(f"{__name__}.wording.{name}").word(report)
        if spoiled and name in _SCORES:
            part = Wording((), [*part.blocks, *part.details])
        parts.append(part)
    return abridged(laid_out(parts), summary=report.summary is not None)


def as_text(report: Report) -> str:
    """Return the card as plain text."""
    return render_text(word(report))


def as_bundle(report: Report) -> dict[str, str]:
    """Return the card as HTML and as plain text, by MIME type."""
    blocks = word(report)
    return {"text/html": render_html(blocks), "text/plain": render_text(blocks)}


def plot(report: Report, ax: Any = None) -> Any:
    """Draw the report's main picture, and return its axes."""
    name = next((name for name in _PLOTTED if name in report.parts), None)
    if name is None:
        raise InputError("This report has nothing to plot. Print it instead.")
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=(6.4, 3.2), layout="constrained")
    import_module(f"{__name__}.plots.{name}").draw(report, ax)
    return ax
