"""The table of checks that decide whether a score can be trusted."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from erm_magic.core.findings import (
    baseline,
    calibration,
    choices,
    classes,
    dependence,
    leaks,
    misaligned,
    misuse,
    overfit,
    overlap,
    signatures,
    usage,
)
from erm_magic.core.findings.heavy_tail import check_heavy_tail
from erm_magic.core.findings.inspection import Inspection
from erm_magic.core.results.evaluation import Finding

# The findings that lay a poor score at the model's door.
BLAME = ("overfit", "no-better-than-baseline", "miscalibrated")


@dataclass(frozen=True)
class Check:
    """One way to a finding. Any finding that is ``invalid`` withholds the interval.

    Several checks may share a code. What one of them declares then holds for all its findings.

    Attributes
    ----------
    reads
        A check of the ``rows`` runs before the interval, and one of the ``result`` after it.
    voids_proof
        Whether a finding of any severity shows that the theorem's conditions fail.
    about_model
        Whether it describes one model, and so matters little once that model has lost.
    explains
        The codes of the findings that it accounts for, which are then dropped: often ``BLAME``.
    """

    code: str
    run: Callable[[Inspection], Iterable[Finding]]
    reads: Literal["rows", "result"] = "rows"
    voids_proof: bool = False
    about_model: bool = False
    explains: tuple[str, ...] = ()


def _heavy_tail(case: Inspection) -> Iterable[Finding]:
    scored = None if case.folded or not case.holdout else case.holdout.scored
    return filter(None, [check_heavy_tail(scored)] if scored else [])


CHECKS = (
    Check("own-labels", usage.own_labels, voids_proof=True),
    Check("non-iid-time", dependence.order, voids_proof=True),
    Check("overlap", overlap.overlap),
    Check("preprocessing-leak", leaks.preprocessing, voids_proof=True),
    Check("transform-refit-on-test", leaks.refitted_on_test, voids_proof=True, explains=("shift",)),
    Check("selection-leak", choices.selection, voids_proof=True),
    Check("non-iid-groups", dependence.groups, voids_proof=True),
    Check("non-iid-groups", dependence.unmatched, explains=("overfit",)),
    *(
        Check(code, signatures.check(code))
        for code in ("preprocessing-leak", "non-iid-groups", "non-iid-time", "overlap", "shift")
    ),
    Check("target-leak", signatures.check("target-leak"), voids_proof=True, explains=("overfit",)),
    Check("training-mode", usage.training_mode, voids_proof=True, explains=BLAME),
    Check("swapped-arguments", usage.swapped_arguments),
    Check("misaligned", misaligned.labels_out_of_order, voids_proof=True, explains=BLAME),
    Check("shift", classes.class_shift, voids_proof=True, explains=BLAME),
    Check("metric-misuse", misuse.wrong_number, voids_proof=True, explains=(*BLAME, "heavy-tail")),
    # It runs after the interval, which holds for the number as it is.
    Check("metric-misuse", misuse.hard_labels, "result"),
    Check("not-converged", usage.not_converged, about_model=True),
    Check("no-better-than-baseline", baseline.not_beaten, "result", about_model=True),
    Check("miscalibrated", calibration.miscalibrated, "result", about_model=True),
    Check("heavy-tail", _heavy_tail, "result", about_model=True),
    Check("overfit", overfit.overfit, "result", about_model=True),
)


def run_checks(case: Inspection) -> tuple[Finding, ...]:
    """Return the findings on the rows, or on the result if the inspection has one.

    A finding that the caller knows from elsewhere replaces that check's own.
    """
    stage, known = "rows" if case.result is None else "result", case.record.known
    skipped = {finding.code for finding in known}
    checks = (c for c in CHECKS if c.reads == stage and c.code not in skipped)
    found = tuple(finding for check in checks for finding in check.run(case))
    return (*known, *found) if stage == "rows" else found


def before_refits(case: Inspection) -> tuple[Finding, ...]:
    """Return the warnings that a cross-validation's rows and metric earn before it is run."""
    slips = misaligned.labels_out_of_order, misuse.wrong_number, misuse.hard_labels
    found = (*signatures.read(case).findings, *(f for check in slips for f in check(case)))
    return tuple(finding for finding in found if finding.severity != "note")


def unexplained(findings: Sequence[Finding]) -> tuple[Finding, ...]:
    """Return the findings without those that another one accounts for."""
    found = {finding.code for finding in findings}
    explained = {code for check in CHECKS if check.code in found for code in check.explains}
    return tuple(finding for finding in findings if finding.code not in explained)


def is_invalid(findings: Sequence[Finding]) -> bool:
    """Whether a finding rules out any interval."""
    return any(finding.severity == "invalid" for finding in findings)


def voids_proof(findings: Sequence[Finding]) -> bool:
    """Whether a finding shows that no theorem applies."""
    # Duplicates that the data simply has are a note, and break no condition.
    twins = any(f.code == "overlap" and f.severity == "warning" for f in findings)
    return twins or any(c.voids_proof and c.code == f.code for f in findings for c in CHECKS)


def is_about_model(finding: Finding) -> bool:
    """Whether a finding describes one model rather than the rows."""
    return any(c.about_model and c.code == finding.code for c in CHECKS)
