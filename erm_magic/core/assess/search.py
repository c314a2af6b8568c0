"""What a fitted parameter search shows, without any refit."""

from dataclasses import replace

import numpy as np

from erm_magic.core.assess.evaluation import with_limits
from erm_magic.core.assess.fold_spread import paired_margins, share_of
from erm_magic.core.assess.folds import assess_folds
from erm_magic.core.assess.one_split import count_margins
from erm_magic.core.bounds.folds import fold_model_limits
from erm_magic.core.bounds.limits import Limits, share
from erm_magic.core.bounds.luck import winners_luck
from erm_magic.core.errors import InputError, got
from erm_magic.core.findings import is_about_model
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.scores import Search, Usage
from erm_magic.core.results.bounds import Candidate, Selection
from erm_magic.core.results.report import Report

_MOST_SAVED = 200


def assess_search(record: Search, usage: Usage, delta: float, method: str | None = None) -> Report:
    """Return the winner's evaluation, with its luck and the settings that tie with it."""
    winner, count = record.winner, max(usage.candidates, len(record.tried))
    metric, gains = winner.metric, record.scores * winner.metric.sign
    measurable = gains.shape[1] > 1 and np.isfinite(gains).all()
    luck = winners_luck(gains, share_of(winner)) if measurable else 0.0
    usage = replace(usage, candidates=count, adaptive=not record.fixed or count > len(record.tried))
    usage = replace(usage, luck=max(luck, usage.luck), compared=max(len(gains), usage.compared))
    report = assess_folds(winner, usage, delta, luck=luck)
    result = replace(report.evaluations[0], model=record.name, kind="search")
    sound = count == len(record.tried) and all(map(is_about_model, report.findings))
    proved = _fold_model_limits(record, sound=sound) if measurable else None
    if method is not None and (method != "kl" or proved is None):
        raise InputError(
            f"method={got(method)} does not apply to this search. Only 'kl' does, for a bounded "
            "loss such as accuracy, on several folds of known size. Leave it out."
        )
    if method and proved and result.interval:
        result = with_limits(replace(result, notes=()), proved, metric, delta, count)
    settings = result.interval and _settings(record, gains, share(delta, count))
    if not settings:
        return replace(report, evaluations=(result,))
    higher = metric.higher_is_better
    worst = metric.limits[not higher]
    bound = proved.bound(delta, count, higher_is_better=higher, worst=worst) if proved else None
    tied = sum(setting.standing == "tied" for setting in settings)
    selection = Selection(settings[0].label, result.metric, count, tied, fold_bound=bound)
    selection = replace(
        selection, inflation=luck if measurable else None, settings=settings[:_MOST_SAVED]
    )
    return replace(report, evaluations=(result,), selection=selection)


def _settings(record: Search, gains: Array, log_delta: float) -> tuple[Candidate, ...]:
    """Return the settings, the winner first; or none, if the one that was picked is no winner."""
    winner, behind = record.winner, (gains[record.best] - gains).mean(axis=1)
    if gains.shape[1] > 1:
        rivals = [
            replace(winner, scores=scores, outputs=outputs)
            for scores, outputs in zip(record.scores, record.outputs, strict=True)
        ]
        margins = paired_margins(winner, rivals, log_delta)
    else:
        tested = sum(winner.folds.test_sizes)
        margins = count_margins(record.scores[:, 0], record.best, tested, log_delta)
    # A scorer that points the wrong way, or a refit function, can pick one that is clearly behind.
    if (behind < -margins).any():
        return ()
    columns = (column.tolist() for column in (record.scores.mean(axis=1), behind, margins))
    settings = [
        Candidate(label, value, gap, margin, "worse" if gap > margin else "tied")
        for label, value, gap, margin in zip(record.rivals, *columns, strict=True)
    ]
    best = replace(settings.pop(record.best), standing="best")
    return best, *sorted(settings, key=lambda setting: setting.behind)


def _fold_model_limits(record: Search, *, sound: bool) -> Limits | None:
    """Return the limits on the fold models: proved for a fixed grid and folds that ignore y."""
    winner, folds, metric = record.winner, record.winner.folds, record.winner.metric
    limits = fold_model_limits(winner.value, metric, min(folds.test_sizes, default=0))
    if limits is None or (not folds.tests and folds.sample and len(folds.sample) != folds.n):
        return None
    rows = folds.sample.rows if folds.sample else None
    plain = rows is None or (rows.weights is None and rows.groups is None)
    # Unseen weights, or the wrong rows, show in an accuracy as fractions of a row. Other losses
    # hide them, and so their search must have been watched.
    errors = winner.scores * folds.test_sizes
    unweighted = (
        np.allclose(errors, errors.round(), 0, 1e-6)
        if metric.needs == "labels"
        else record.site.cell is not None
    )
    proved = sound and plain and unweighted and record.fixed and folds.blind
    return limits if proved else replace(limits, guarantee="approximate")
