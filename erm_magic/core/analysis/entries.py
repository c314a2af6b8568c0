"""Enter a cell's records in the ledger. An entry is evaluated once all candidates are counted."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from erm_magic.core.analysis.evaluation import evaluate
from erm_magic.core.analysis.folds import evaluate_folds
from erm_magic.core.analysis.loops import FoldLoop, gather
from erm_magic.core.analysis.provenance import check_folded, check_score, for_folds
from erm_magic.core.analysis.search import bound_search
from erm_magic.core.analysis.trials import repeated_rows
from erm_magic.core.findings.overfit import check_overfit
from erm_magic.core.findings.usage import train_only
from erm_magic.core.ledger import Account, Ledger, Tuning
from erm_magic.core.metrics import Scored
from erm_magic.core.records.events import Candidate, Fit, Place, Record, Score, Search, Validation
from erm_magic.core.records.fingerprints import digest
from erm_magic.core.records.units import ROWS, Units, find_units
from erm_magic.core.results.evaluation import Evaluation, Finding
from erm_magic.core.results.report import Report

_MANY_SPLITS = 10
_UNSEEN = "fit not seen, so overlap and leaks were not checked"


@dataclass(frozen=True, eq=False)
class Entry:
    """One result of a cell.

    Attributes
    ----------
    plain
        The result without any interval.
    identity
        What is the same when the same result is seen again.
    report
        Gives the full result for an account and a delta; None for a training score.
    scored, units, row_order
        The rows for a paired comparison with other entries of the account.
    closed
        Whether the same model was scored again later, which supersedes these findings.
    """

    plain: Evaluation
    findings: tuple[Finding, ...]
    cell: int
    identity: int
    account: Account | None = None
    report: Callable[[Account, float], Report] | None = None
    scored: Scored | None = None
    units: Units = ROWS
    for_validation: bool = False
    rows_held: int = 0
    row_order: int = 0
    closed: bool = False


def enter(records: Sequence[Record], ledger: Ledger, delta: float) -> list[Entry]:
    """Count the records' models in the ledger, and return the distinct results in order."""
    own_training_scores: dict[tuple[Fit | None, str], Scored | None] = {
        (record.fit, record.metric.name): record.scored
        for record in records
        if isinstance(record, Score) and record.fit and record.on_training_rows
        if len(record.sample) == len(record.fit.sample) and record.unswapped is None
    }
    entries: list[Entry] = []
    for item in gather(records):
        match item:
            case Score(on_training_rows=True):
                entries += _training(item, records, ledger)
            case Score():
                train = item.train or own_training_scores.get((item.fit, item.metric.name))
                comparable = item.unswapped is None and not item.against_itself
                entries += _holdout(item, train if comparable else None, ledger)
            case FoldLoop():
                entries.append(_fold_loop(item, ledger))
            case Validation():
                entries.append(_validation(item, ledger))
            case Search():
                entries.append(_search(item, ledger, delta))
    return list({entry.identity: entry for entry in entries}.values())


def _plain(score: Score, **fields: Any) -> Evaluation:
    metric, name = score.metric, score.learner.name
    plain = Evaluation(name, "holdout", metric.name, score.value, len(score.sample))
    return replace(plain, higher_is_better=metric.higher_is_better, label=score.label, **fields)


def _training(score: Score, records: Sequence[Record], ledger: Ledger) -> Iterator[Entry]:
    if score.scored is None:
        return
    tested = ledger.is_tested(score.candidate) or any(
        not isinstance(other, Score) or not other.on_training_rows for other in records
    )
    findings = () if tested else (train_only(len(score.sample), score.place.cell),)
    identity = hash((score.candidate, score.metric.name, score.value))
    yield Entry(_plain(score, kind="train"), findings, score.place.cell, identity)


def _holdout(score: Score, train: Scored | None, ledger: Ledger) -> Iterator[Entry]:
    account = ledger.count(score.sample, score.candidate, score.place)
    if score.scored is None:
        return
    findings, fit = check_score(score, ledger), score.fit
    in_time = any(finding.code == "non-iid-time" for finding in findings)
    layout: dict[str, Any] = {
        "ordered": score.sample.rows.times if in_time else False,
        "groups": repeated_rows(score.sample) if score.groups is None else score.groups,
    }
    fit_known = fit is not None and fit.complete
    options = {"train": train, "fit_known": fit_known, "findings": findings, **layout}
    # A constant means nothing against swapped arguments, unknown rows, or itself.
    has_baseline = score.rows_known and score.unswapped is None and not score.against_itself
    guesses = score.scored.y_pred
    is_constant = score.sample.inputs is None and bool((guesses == guesses[0]).all())
    report = partial(
        _holdout_report,
        partial(evaluate, score.scored, model=score.learner.name, **options),
        has_baseline and not is_constant and not score.learner.family.startswith("Dummy"),
        (score.train_note,) if score.train_note and train is score.train else (),
        () if fit else (_UNSEEN,),
    )
    yield Entry(
        _plain(score, train_value=train and train.value),
        findings,
        score.place.cell,
        hash((id(account), score.candidate, score.metric.name, round(score.value, 9))),
        account,
        report,
        score.scored if score.rows_known else None,
        find_units(len(score.sample), layout["groups"], ordered=layout["ordered"]),
        score.for_validation,
        len(score.sample) + (train.n if train else 0),
        score.sample.labels.in_order,
    )


def _holdout_report(
    run: Callable[..., tuple[Evaluation, tuple[Finding, ...]]],
    has_baseline: bool,
    notes: tuple[str, ...],
    unchecked: tuple[str, ...],
    account: Account,
    delta: float,
) -> Report:
    result, findings = run(delta=delta, candidates=account.candidates, adaptive=account.adaptive)
    result = replace(result, notes=result.notes + notes, unchecked=result.unchecked + unchecked)
    if not has_baseline:
        result = replace(result, baseline=None)
        findings = tuple(f for f in findings if f.code != "no-better-than-baseline")
    return Report(evaluations=(result,), findings=findings)


def _fold_loop(loop: FoldLoop, ledger: Ledger) -> Entry:
    first = loop.folds[0]
    trained = [fold.train.value for fold in loop.folds if fold.train]
    findings = tuple(map(for_folds, check_score(first, ledger)))
    run = partial(
        evaluate_folds,
        [fold.value for fold in loop.folds],
        metric=first.metric,
        model=first.learner.family if loop.varies else first.learner.name,
        n=loop.n,
        test_sizes=[len(fold.sample) for fold in loop.folds],
        train_scores=trained if len(trained) == len(loop.folds) else None,
        findings=findings,
    )
    account = ledger.count(first.sample, first.candidate, first.place, folded=True)
    entry = _folds_entry(run, account, first.candidate, first.place, first.label)
    _count_splits(loop, ledger)
    if first.fit is not None and not loop.varies:
        rows = np.concatenate([first.sample.rows.origin, first.fit.sample.rows.origin])
        ledger.add_trial(first.learner, entry.plain, Tuning(rows, 1, entry.cell, by_hand=True))
    return entry


def _count_splits(loop: FoldLoop, ledger: Ledger) -> None:
    """Charge the luckiest of many random splits with them all, in case it is used again."""
    sign = 1 if loop.folds[0].metric.higher_is_better else -1
    best = max(loop.folds, key=lambda fold: sign * fold.value)
    if best.sample.rows.part is not None and len(loop.folds) >= _MANY_SPLITS:
        for fold in loop.folds:
            ledger.count(best.sample, fold.candidate, replace(fold.place, steered=True))


def _validation(record: Validation, ledger: Ledger) -> Entry:
    learner, sample, metric = record.learner, record.rows.sample, record.metric
    scores = np.array(record.scores if len(record.scores) > 1 else [np.nan])
    if record.pooled is not None:  # The folds give the spread, around the number that was shown.
        scores += record.pooled - scores.mean()
    run = partial(
        evaluate_folds,
        scores,
        metric=metric,
        model=learner.name,
        n=len(sample),
        test_sizes=record.rows.test_sizes,
        train_scores=record.train_scores,
        findings=check_folded(record.rows, learner, ledger, record.place.cell),
    )
    method = (
        f"{metric.name} {record.rows.fold and digest(record.rows.fold[1])} {record.pooled is None}"
    )
    identity = Candidate(
        hash((learner.key, sample.rows.as_set)), method, hash(scores.round(9).tobytes())
    )
    account = ledger.count(sample, identity, record.place, folded=True)
    entry = _folds_entry(run, account, identity, record.place, record.label, record.pooled)
    ledger.add_trial(learner, entry.plain, Tuning(sample.rows.origin, 1, entry.cell, by_hand=True))
    return entry


def _folds_entry(
    run: "partial[Evaluation]",
    account: Account,
    candidate: Candidate,
    place: Place,
    label: str | None,
    pooled: float | None = None,
) -> Entry:
    findings = run.keywords["findings"]

    def report(account: Account, delta: float) -> Report:
        result = run(delta=delta, candidates=account.candidates)
        result = result if pooled is None else replace(result, value=pooled)
        overfit = filter(None, [check_overfit(result.gap, result.metric)])
        return Report(evaluations=(result,), findings=(*findings, *overfit))

    plain = replace(report(account, 0.05).evaluations[0], interval=None, bound=None, label=label)
    identity = hash((id(account), candidate, plain.metric))
    return Entry(plain, findings, place.cell, identity, account, report, for_validation=True)


def _search(record: Search, ledger: Ledger, delta: float) -> Entry:
    sample, cell = record.rows.sample, record.place.cell
    findings = check_folded(record.rows, None, ledger, cell)
    learner = hash((record.winner.family, sample.rows.as_set))
    for settings in record.search.cv_results_["params"]:
        candidate = Candidate(hash((learner, repr(settings))), "search", 0)
        account = ledger.count(sample, candidate, record.place, folded=True)
    if record.tried > 1:
        tuning = Tuning(sample.rows.origin, record.tried, cell, by_hand=False)
        ledger.add_search(record.winner, record.tuned, tuning)
    # The labels' hashes stand in for the labels: they give the same folds.
    rows: dict[str, Any] = {
        "y": sample.labels.values,
        "n": len(sample),
        "groups": record.rows.groups,
    }
    found = bound_search(
        record.search, **rows, delta=delta, n_models=account.candidates, findings=findings
    )
    plain = replace(found.evaluations[0], interval=None, bound=None)
    identity = hash((id(account), record.winner.key, plain.value))
    return Entry(plain, findings, cell, identity, account, lambda *_: found)
