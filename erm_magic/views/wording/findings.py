"""Findings, the gravest first."""

from erm_magic.core.results.evaluation import Finding
from erm_magic.core.results.report import Report
from erm_magic.views.card import Block, Fold, Notice, Wording
from erm_magic.views.numbers import count

_GRAVITY = ("invalid", "warning", "note")
# The card's own lines already say as much, so these notes are folded away.
_ALREADY_SAID = ("overfit", "test-reuse")
_MOST_SHOWN = 4
_MOST_FOLDED = 8


def word(report: Report) -> Wording:
    """Show the first few findings, and fold the rest."""
    findings = sorted(report.findings, key=lambda finding: _GRAVITY.index(finding.severity))
    said = [f for f in findings if f.severity == "note" and f.code in _ALREADY_SAID]
    notices = [_notice(finding) for finding in findings if finding not in said]
    blocks: list[Block] = [*notices[:_MOST_SHOWN]]
    if rest := notices[_MOST_SHOWN:]:
        blocks.append(Fold(count(len(rest), "more finding"), tuple(rest[:_MOST_FOLDED])))
    return Wording(blocks, [_notice(finding) for finding in said[:_MOST_SHOWN]])


def _notice(finding: Finding) -> Notice:
    where = "" if finding.cell is None else f" (cell {finding.cell})"
    return Notice(finding.severity, finding.code + where, finding.message)
