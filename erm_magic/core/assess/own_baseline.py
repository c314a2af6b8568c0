"""The model against the user's own baseline, row by row."""

from collections.abc import Sequence
from dataclasses import replace

from erm_magic.core.assess.evaluation import discounted
from erm_magic.core.bounds.heldout import beats, difference_limits
from erm_magic.core.bounds.limits import share
from erm_magic.core.findings import is_invalid, unexplained
from erm_magic.core.records.scores import Holdout
from erm_magic.core.results.evaluation import Baseline, Evaluation, Finding
from erm_magic.core.results.report import Report
from erm_magic.core.results.spelling import figure, metric_name

_CODE = "no-better-than-baseline"


def with_own_baseline(report: Report, record: Holdout, delta: float) -> Report:
    """Return the report with the user's baseline in the place of ours, which goes in a note."""
    (result,), findings = report.evaluations, report.findings
    doubted = result.interval is None or result.interval.guarantee != "proved"
    baseline = against(record, findings, delta, result.candidates, doubted=doubted)
    if baseline is None or result.kind == "train":
        return report
    notes = result.notes
    if ours := result.baseline:
        notes += (f"A simple baseline, {ours.name}, gets {figure(ours.value)}.",)
    result = replace(result, baseline=baseline, notes=notes)
    if not baseline.beaten:
        others = (finding for finding in findings if finding.code != _CODE)
        findings = unexplained([*others, _not_beaten(result, baseline)])
    return replace(report, evaluations=(result,), findings=findings)


def against(
    record: Holdout, findings: Sequence[Finding], delta: float, count: int, *, doubted: bool
) -> Baseline | None:
    """Return the user's baseline, with the model's lead over it as one of ``count`` claims."""
    if record.rival is None or (scored := record.scored) is None or is_invalid(findings):
        return None
    (name, rival), units = record.rival, record.sample.units
    limits = discounted(difference_limits(scored, rival, units), findings, doubted=doubted)
    if (lead := limits.interval(delta, count)) is None:
        return Baseline(
            name, rival.value, beats(scored, rival, share(delta, 2 * count), units), own=True
        )
    if not scored.metric.higher_is_better:
        lead = replace(lead, low=-lead.high, high=-lead.low)
    return Baseline(name, rival.value, lead.low > 0, own=True, lead=lead)


def _not_beaten(result: Evaluation, baseline: Baseline) -> Finding:
    ahead = result.merit > baseline.value * result.sign
    if baseline.lead and baseline.lead.high < 0:
        verdict = f"{baseline.name} is clearly better than the model"
        advice = "Keep the baseline, or give it to the model as a feature."
    else:
        verdict = f"the model is not shown to beat {baseline.name}"
        advice = "The lead may be luck: score more rows." if ahead else "Keep the baseline for now."
    theirs, own = figure(baseline.value), figure(result.value)
    scores = f"{metric_name(result.metric)} {theirs} against the model's {own}"
    return Finding(
        _CODE, "warning", f"On these {result.n:,} rows {verdict} ({scores}). {advice}", result.n
    )
