"""The table of checks that decide whether a score can be trusted."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from erm_magic.core.findings import baseline, dependence, leaks, overfit, overlap, usage
from erm_magic.core.findings.heavy_tail import check_heavy_tail
from erm_magic.core.findings.inspection import Inspection
from erm_magic.core.results.evaluation import Finding


@dataclass(frozen=True)
class Check:
    """One kind of finding. Any finding that is ``invalid`` withholds the interval.

    Attributes
    ----------
    reads
        A check of the ``rows`` runs before the interval, and one of the ``result`` after it.
    voids_proof
        Whether a finding of any severity shows that the theorem's conditions fail.
    about_model
        Whether it describes one model, and so matters little once that model has lost.
    """

    code: str
    run: Callable[[Inspection], Iterable[Finding]]
    reads: Literal["rows", "result"] = "rows"
    voids_proof: bool = False
    about_model: bool = False


def _heavy_tail(case: Inspection) -> Iterable[Finding]:
    scored = None if case.folded or not case.holdout else case.holdout.scored
    return filter(None, [check_heavy_tail(scored)] if scored else [])


CHECKS = {
    check.code: check
    for check in (
        Check("own-labels", usage.own_labels, voids_proof=True),
        Check("non-iid-time", dependence.order, voids_proof=True),
        Check("overlap", overlap.overlap),
        Check("preprocessing-leak", leaks.preprocessing, voids_proof=True),
        Check("transform-refit-on-test", leaks.refitted_on_test, voids_proof=True),
        Check("selection-leak", leaks.selection, voids_proof=True),
        Check("non-iid-groups", dependence.groups, voids_proof=True),
        Check("swapped-arguments", usage.swapped_arguments),
        Check("not-converged", usage.not_converged, about_model=True),
        Check("no-better-than-baseline", baseline.not_beaten, "result", about_model=True),
        Check("heavy-tail", _heavy_tail, "result", about_model=True),
        Check("overfit", overfit.overfit, "result", about_model=True),
    )
}


def run_checks(case: Inspection) -> tuple[Finding, ...]:
    """Return the findings on the rows, or on the result if the inspection has one.

    A finding that the caller knows from elsewhere replaces that check's own.
    """
    stage, known = "rows" if case.result is None else "result", case.record.known
    skipped = {finding.code for finding in known}
    checks = (c for c in CHECKS.values() if c.reads == stage and c.code not in skipped)
    found = tuple(finding for check in checks for finding in check.run(case))
    return (*known, *found) if stage == "rows" else found


def is_invalid(findings: Sequence[Finding]) -> bool:
    """Whether a finding rules out any interval."""
    return any(finding.severity == "invalid" for finding in findings)


def voids_proof(findings: Sequence[Finding]) -> bool:
    """Whether a finding shows that no theorem applies."""
    return any(CHECKS[f.code].voids_proof for f in findings if f.code in CHECKS)


def is_about_model(finding: Finding) -> bool:
    """Whether a finding describes one model rather than the rows."""
    return finding.code in CHECKS and CHECKS[finding.code].about_model
