"""What a fitted parameter search shows, without any refit."""

from dataclasses import replace

import numpy as np

from erm_magic.core.assess.folds import assess_folds
from erm_magic.core.assess.one_split import count_margins
from erm_magic.core.bounds.folds import fold_margin, fold_model_limits, winners_luck
from erm_magic.core.bounds.limits import share
from erm_magic.core.findings import is_about_model
from erm_magic.core.records.scores import Search, Usage
from erm_magic.core.results.bounds import Candidate, Selection
from erm_magic.core.results.evaluation import Bound
from erm_magic.core.results.report import Report

_MOST_SAVED = 200
# Settings whose means differ by less than this share of the score print alike, and so are tied.
_PRINTS_ALIKE = 1e-5


def assess_search(record: Search, usage: Usage, delta: float) -> Report:
    """Return the winner's evaluation, with its luck and the settings that tie with it."""
    winner, count = record.winner, max(usage.candidates, len(record.tried))
    gains = record.scores if winner.metric.higher_is_better else -record.scores
    measurable = gains.shape[1] > 1 and np.isfinite(gains).all()
    luck = winners_luck(gains, winner.folds.ratio) if measurable else 0.0
    usage = replace(usage, candidates=count, adaptive=not record.fixed or count > len(record.tried))
    report = assess_folds(winner, usage, delta, luck=luck)
    result = replace(report.evaluations[0], model=record.name, kind="search")
    if result.interval is None:
        return replace(report, evaluations=(result,))
    deficits = gains[record.best] - gains
    if measurable:
        margins = fold_margin(deficits, winner.folds.ratio, share(delta, count))
    else:
        margins = count_margins(record.scores[:, 0], record.best, result.n, share(delta, count))
    margins = np.maximum(margins, _PRINTS_ALIKE * abs(result.value))
    # A scorer that points the wrong way, or a refit function, can pick one that is clearly behind.
    if (deficits.mean(axis=1) < -margins).any():
        return replace(report, evaluations=(result,))
    settings = [
        Candidate(label, value, behind, margin, "worse" if behind > margin else "tied")
        for label, value, behind, margin in zip(
            record.rivals,
            *(column.tolist() for column in (record.scores.mean(1), deficits.mean(1), margins)),
            strict=True,
        )
    ]
    best = replace(settings.pop(record.best), standing="best")
    sound = count == len(record.tried) and all(map(is_about_model, report.findings))
    selection = Selection(
        best.label,
        result.metric,
        count,
        sum(setting.standing == "tied" for setting in settings),
        inflation=luck if measurable else None,
        fold_bound=_fold_bound(record, delta, count, sound=sound) if measurable else None,
        settings=(best, *sorted(settings, key=lambda setting: setting.behind))[:_MOST_SAVED],
    )
    return replace(report, evaluations=(result,), selection=selection)


def _fold_bound(record: Search, delta: float, count: int, *, sound: bool) -> Bound | None:
    """Return the bound on the fold models: proved for a fixed grid and folds that ignore y."""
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
    if not (sound and plain and unweighted and record.fixed and folds.blind):
        limits = replace(limits, guarantee="approximate")
    higher = metric.higher_is_better
    return limits.bound(delta, count, higher_is_better=higher, worst=metric.limits[not higher])
