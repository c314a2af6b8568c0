"""Decide whether a notebook passes ``--fail-on``. A cell passes only on the kernel's word."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from nbformat import NotebookNode

from erm_magic.cli import sources
from erm_magic.cli.launches import NOTEBOOK
from erm_magic.cli.witness import FINISHED, FOUND
from erm_magic.core.results.report import METADATA_KEY


@dataclass(frozen=True)
class Ran:
    """A cell that was run, with the payloads of the kernel's reply."""

    cell: NotebookNode
    payloads: Sequence[dict[str, Any]]

    @property
    def testimony(self) -> dict[str, Any] | None:
        """What the kernel said as this cell, and not one nested in it, ended."""
        ends = (p for p in reversed(self.payloads) if p.get("source") == FINISHED)
        return next((end for end in ends if end["code"] == self.cell.source), None)


def reports_of(cell: NotebookNode) -> list[dict[str, Any]]:
    """Return the saved report of each card under a cell."""
    metadata = (output.get("metadata") or {} for output in cell.get("outputs") or ())
    return [saved[METADATA_KEY] for saved in metadata if METADATA_KEY in saved]


def findings_of(ran: Ran) -> list[dict[str, Any]]:
    """Return the findings on a cell's cards, and then those that no card shows."""
    shown = [finding for report in reports_of(ran.cell) for finding in report["findings"]]
    known = {(finding["code"], finding["severity"]) for finding in shown}
    found = {(p["code"], p["severity"]): p for p in ran.payloads if p.get("source") == FOUND}
    hint = "{message} (Muted or hidden in the notebook. To accept it, pass --mute {code}.)"
    return shown + [p | {"message": hint.format(**p)} for k, p in found.items() if k not in known]


def unobserved(cells: Sequence[Ran]) -> Iterator[tuple[Ran, str]]:
    """Yield each cell in which some of the user's code went unchecked, with the reason."""
    imports: dict[str, str] = {}
    load = None
    for ran in cells:
        body, said = sources.statements(ran.cell.source), ran.testimony
        reasons = list(sources.escapes(body, imports))
        # A nested cell ends first, and takes what was started in it.
        started = [text for payload in ran.payloads for text in payload.get("launches", ())]
        reasons += [text for text in started if not (reasons and text.startswith(NOTEBOOK))]
        if any(map(sources.is_code, body)):
            if said is None:
                reasons.append("the extension was unloaded, or did not see the cell end")
            else:
                if _ran_unwatched(body, said["watched"]):
                    reasons.append("watching was off")
                if load not in (None, said["load"]):
                    reasons.append("the extension was loaded anew, and forgot the earlier cells")
                load = said["load"]
        reasons += said["troubles"] if said else ()
        if reasons:
            yield ran, "; ".join(reason.rstrip(".") for reason in dict.fromkeys(reasons))


def _ran_unwatched(body: list[ast.stmt], watched: list[bool]) -> bool:
    """Whether code ran with watching off. ``watched`` is the first state, and each one after."""
    switches = [sources.switch(statement) for statement in body]
    if [state for state in switches if state is not None] != watched[1:]:
        return not all(watched)  # It was switched somewhere that the source does not show.
    on = watched[0]
    for statement, state in zip(body, switches, strict=True):
        on = on if state is None else state
        if not on and sources.is_code(statement):
            return True
    return False
