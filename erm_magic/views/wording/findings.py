"""Findings, the gravest first."""

from erm_magic.core.results.evaluation import Finding
from erm_magic.core.results.report import Report
from erm_magic.views.card import Fold, Notice, Wording
from erm_magic.views.numbers import count

_GRAVITY = ("invalid", "warning", "note")
_MOST_SHOWN = 4
_MOST_FOLDED = 12


def word(report: Report) -> Wording:
    """Show the first few findings, and fold the rest."""
    findings = sorted(report.findings, key=lambda finding: _GRAVITY.index(finding.severity))
    notices = [_notice(finding) for finding in findings]
    shown, rest = notices[:_MOST_SHOWN], notices[_MOST_SHOWN:]
    if not rest:
        return Wording(shown)
    return Wording([*shown, Fold(count(len(rest), "more finding"), tuple(rest[:_MOST_FOLDED]))])


def _notice(finding: Finding) -> Notice:
    where = "" if finding.cell is None else f" (cell {finding.cell})"
    return Notice(finding.severity, finding.code + where, finding.message)
