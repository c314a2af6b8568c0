"""Findings. One that spoils a score leads the card, and one that was shown before shrinks."""

import re
from collections.abc import Iterator, Sequence

from erm_magic.core.results.codes import meaning
from erm_magic.core.results.evaluation import Evaluation, Finding
from erm_magic.core.results.report import Report
from erm_magic.views import phrases as say
from erm_magic.views.card import Block, Fact, Fold, Line, Notice, Wording
from erm_magic.views.numbers import count, nearest

_GRAVITY = ("invalid", "warning", "note")
# The card's own lines already say as much, or the note is about a model that lost.
_ALREADY_SAID = ("overfit", "test-reuse")
_OF_LOSERS = ("no-better-than-baseline", "heavy-tail")
_SENTENCE_END = re.compile(r"(?<=[.?]) (?=[A-Z`\d])")
_ONE_LINE = 98
_MOST_SHOWN, _MOST_SHOWN_BRIEFLY, _MOST_FOLDED = 4, 2, 8


def word(report: Report) -> Wording:
    """Show the gravest findings that are new, name the others, and fold what is left."""
    findings = by_gravity(report.findings)
    folded = [f for f in findings if _is_folded(f, report)]
    shown = [f for f in findings if f not in folded]
    most = _MOST_SHOWN_BRIEFLY if report.brief else _MOST_SHOWN
    # Two leaks are often one mistake seen twice, so a brief card opens one of each kind.
    firsts = {heading(f.code, f.severity): f for f in reversed(shown)}.values()
    opened = [f for f in shown if f in firsts or not report.brief][:most]
    shown, more = opened, [f for f in shown if f not in opened]
    reads = _reads(report) if steps_back(report) else ""
    lead = [
        notice(finding, report, reads * (not place))
        for place, finding in enumerate(f for f in shown if f.spoils)
    ]
    named = [f for f in folded if bool(f.shown_in) == (f.severity != "note")]
    named = [f for f in named if f.spoils or (not reads and (f.shown_in or _few_words(f)))]
    if not lead and (first := next((f for f in named if f.spoils), None)):
        named.remove(first)
        lead = [
            Notice(first.severity, _again(first).capitalize(), reads or "it affects this cell too.")
        ]
    blocks: list[Block] = [notice(f, report) for f in shown if not f.spoils]
    if more:
        rest = tuple(notice(f, report) for f in more[:_MOST_FOLDED])
        blocks.append(Fold(count(len(more), "more finding"), rest))
    facts = [_fact(f) for f in named]
    details: list[Block] = [*(notice(f, report) for f in folded[:_MOST_FOLDED]), codes(findings)]
    return Wording(blocks, details, lead, list(dict.fromkeys(facts))[:_MOST_SHOWN])


def by_gravity(findings: Sequence[Finding]) -> list[Finding]:
    """Return the findings with the gravest first."""
    return sorted(findings, key=lambda f: (_GRAVITY.index(f.severity), not f.spoils))


def steps_back(report: Report) -> bool:
    """Whether findings spoil every score, so that the card gives the cause in their place."""
    causes = {f.code for f in report.findings if f.spoils}
    if not (scores := _scores(report)) or not causes or report.summary:
        return False
    if report.brief:
        return all(e.spoiled_by in causes for e in scores)
    invalid = any(f.severity == "invalid" for f in report.findings)
    return invalid and all(e.interval is None and e.bound is None for e in scores)


def heading(code: str, severity: str) -> str:
    """Return a finding's kind in plain words."""
    name = meaning(code).heading or code.replace("-", " ").capitalize()
    return (
        {"warning": "Possible leak", "note": "Note"}.get(severity, name) if name == "Leak" else name
    )


def notice(finding: Finding, report: Report, reads: str = "") -> Notice:
    """Return a finding in full. One that spoils has a line each for cause, effect and fix."""
    where = "" if finding.cell in (None, report.cell) else f" (cell {finding.cell})"
    title = heading(finding.code, finding.severity) + where
    if not finding.spoils:
        return Notice(finding.severity, title, finding.message)
    cause, *rest = _SENTENCE_END.split(finding.message)
    if finding.honest_value is not None and len(rest) > 1:
        effect = rest.pop(0)
        lines = [effect if ", not " in effect else f"{reads} {effect}", " ".join(rest)]
        lines = [" ".join(lines)] if len(" ".join(lines)) < _ONE_LINE else lines
    else:
        lines = [" ".join([reads, *rest])]
    return Notice(finding.severity, title, cause, tuple(filter(None, map(str.strip, lines))))


def codes(findings: Sequence[Finding]) -> Line:
    """Return the line that gives the findings' codes, which muting needs."""
    names = ", ".join(dict.fromkeys(finding.code for finding in findings))
    return Line(f"To leave a finding off, add its code to %config ErmMagics.mute: {names}.", True)


def _scores(report: Report) -> list[Evaluation]:
    return [e for e in report.evaluations if e.slice is None and e.kind != "train"]


def _reads(report: Report) -> str:
    """Return the user's number as a reading, which claims nothing."""
    scores = _scores(report)
    first = next((e for e in scores if not e.summary_of), scores[0])
    table = [e for e in scores if (e.test_set, e.metric) == (first.test_set, first.metric)]
    best = max(table, key=lambda e: e.merit)
    among = f" for the best of {len(table):,}" * (len(table) > 1)
    return f"{say.metric_of(best)} reads {nearest(best.value)}{among}."


def _is_folded(finding: Finding, report: Report) -> bool:
    if finding.severity == "note" and finding.code in _ALREADY_SAID:
        return True
    if not report.brief:
        return finding.shown_in is not None and finding.severity != "note"
    if not finding.spoils and steps_back(report):  # The cause comes first.
        return True
    minor = finding.severity == "note" and finding.code in _OF_LOSERS
    return minor or finding.shown_in is not None or bool(_few_words(finding))


def _few_words(finding: Finding) -> str | None:
    # A note on a declaration that failed counts no rows, and needs all its words.
    failed = finding.code == "non-iid-time" and finding.count is None
    return None if finding.severity != "note" or failed else meaning(finding.code).few_words


def _again(finding: Finding) -> str:
    return f"{heading(finding.code, finding.severity).lower()}, as in cell {finding.shown_in}"


def _of_model(finding: Finding) -> str | None:
    """Return a few words for a warning that is each model's own, and so refers to no other cell."""
    if finding.code == "no-better-than-baseline":
        verdict = re.search(r"((?:does|may be) (?:no better|worse)) than", finding.message)
        return f"{verdict[1] if verdict else 'may be no better'} than the baseline"
    return "a few rows decide the score" if finding.code == "heavy-tail" else None


def _fact(finding: Finding) -> Fact:
    if finding.severity != "note":
        return Fact(_of_model(finding) or _again(finding), finding.severity)
    return Fact(str(_few_words(finding)))


def open_findings(report: Report) -> Iterator[Block]:
    """Yield what a summary still warns of."""
    grave = [f for f in by_gravity(report.findings) if f.severity != "note"]
    notices = [Notice(f.severity, notice(f, report).heading, f.message) for f in grave]
    yield from notices[:_MOST_FOLDED]
    if rest := notices[_MOST_FOLDED:]:
        yield Fold(count(len(rest), "more finding"), tuple(rest[:_MOST_FOLDED]))
