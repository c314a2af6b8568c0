"""Run the checks on where scored rows came from, for a holdout or a cross-validation."""

from dataclasses import replace

from erm_magic.core.findings import leaks, usage
from erm_magic.core.findings.dependence import check_groups, check_order
from erm_magic.core.findings.overlap import check_overlap
from erm_magic.core.ledger import Ledger
from erm_magic.core.records.events import Folded, Learner, Score
from erm_magic.core.results.evaluation import Finding


def check_score(score: Score, ledger: Ledger) -> tuple[Finding, ...]:
    """Return what is wrong with a held-out score."""
    fit, test, cell = score.fit, score.sample, score.place.cell
    if score.against_itself:
        return (usage.own_labels(len(test), cell),)
    found = [check_order(fit.sample if fit else None, test)]
    if fit is not None:
        train, losses = fit.sample, score.scored.losses if score.scored else None
        overlap = check_overlap(train, test, losses=losses if score.rows_known else None)
        found += [
            overlap and replace(overlap, cell=fit.cell),
            *leaks.check_preprocessing(train.rows, test.rows),
            leaks.check_tuning(ledger.tunings(fit.learner), train.rows, test.rows),
            leaks.check_early_stopping(fit, test.rows),
            check_groups(score.training_groups, score.groups),
            usage.not_converged(fit.stopped_at, fit.cell) if fit.stopped_at else None,
        ]
    if score.tuned_threshold:
        found.append(leaks.tuned_threshold(len(test)))
    if score.unswapped is not None:
        name, n = score.metric.name, len(test)
        found.append(usage.swapped_arguments(name, score.value, score.unswapped, n, cell))
    return _dated(found, cell)


def check_folded(
    rows: Folded, learner: Learner | None, ledger: Ledger, cell: int
) -> tuple[Finding, ...]:
    """Return what is wrong with cross-validating on these rows. One fold stands for all."""
    sample = rows.sample
    found: list[Finding | None] = [*leaks.check_preprocessing(None, sample.rows)]
    if learner is not None:
        found.append(leaks.check_tuning(ledger.tunings(learner), None, sample.rows))
    if rows.fold is not None:
        train, test = map(sample.take, rows.fold)
        overlap = check_overlap(train, test)
        # A resampler's copies are reported once, under its own name.
        if overlap and overlap.severity == "invalid" and not any(found):
            found.append(overlap)
        found.append(check_order(train, test))
        if rows.groups is not None:
            found.append(check_groups(*(rows.groups[positions] for positions in rows.fold)))
    return tuple(map(for_folds, _dated(found, cell)))


def for_folds(finding: Finding) -> Finding:
    """Reword a finding about one fold for the whole cross-validation."""
    if finding.code == "non-iid-time" and finding.severity == "note":
        drift = "The rows are ordered in time, and no interval foresees drift. Test on later rows."
        return replace(finding, message=drift)
    if finding.code in ("overlap", "non-iid-groups"):
        return replace(finding, message=f"In one fold, {finding.message}")
    return finding


def _dated(found: list[Finding | None], cell: int) -> tuple[Finding, ...]:
    return tuple(replace(f, cell=cell) if f.cell is None else f for f in filter(None, found))
