"""The trials of a tuning library's study: each is a model of its own, in one table."""

import math
import numbers
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from erm_magic.capture.log_facts import Suggested
from erm_magic.capture.scoring import try_score
from erm_magic.capture.shown import Shown
from erm_magic.core.metrics import METRICS, Scored
from erm_magic.core.records.scores import CrossValidation, Holdout, Record, Search, Tally, Trial

_LONGEST_LABEL = 60
_MSE, _RMSE = METRICS["mse"], METRICS["rmse"]
# Another number may round to the best trial's RMSE this seldom.
_BY_CHANCE = 0.01


def next_trial(trial: Trial | None, fact: Suggested) -> Trial:
    """Return the running trial, with one more of its settings. Only numbers are shown."""
    if trial is None or (trial.study, trial.number) != (fact.study, fact.number):
        trial = Trial(fact.study, fact.number)
    if not isinstance(fact.value, numbers.Real):
        return trial
    value = f"{fact.value:.3g}" if isinstance(fact.value, float) else fact.value
    settings = f"{trial.settings}, {fact.name}={value}".removeprefix(", ")
    return replace(trial, settings=settings) if len(settings) <= _LONGEST_LABEL else trial


def by_trial(records: Sequence[Record], shown: Sequence[Shown]) -> list[Record]:
    """Return the records named by their trials, in the metric of the study's best value."""
    scores = (r for r in records if isinstance(r, Holdout | CrossValidation) and r.site.trial)
    squared = [r for r in scores if r.metric == _MSE and not r.run]
    squared = [r for r in squared if isinstance(r, Holdout) or r.predictions]
    roots: dict[Record, Record] = {}
    if _shows_best_root(squared, shown):
        roots = {record: _root_of(record) for record in squared}
    return [_named(roots.get(record, record)) for record in records]


def _named(record: Record) -> Record:
    """A model that shows no settings, as a native booster, is told from others by its trial."""
    if isinstance(record, Search) or (trial := record.site.trial) is None:
        return record
    label = f"trial {trial.number}" + f" ({trial.settings})" * bool(trial.settings)
    settings = record.learner.settings or (("trial", hash(trial)),)
    return replace(record, label=label, learner=replace(record.learner, settings=settings))


def _shows_best_root(squared: Sequence[Holdout | CrossValidation], shown: Sequence[Shown]) -> bool:
    """Whether the cell leaves the best trial's RMSE. No source ties that to the trial's rows."""
    roots: dict[Trial | None, list[float]] = defaultdict(list)
    for record in squared:
        if isinstance(record, CrossValidation):
            roots[record.site.trial].append(math.sqrt(record.value))
        elif record.scored and not record.on_training_rows:
            roots[record.site.trial].append(math.sqrt(record.outcome.value))
    best = min(map(statistics.fmean, roots.values()), default=math.nan)
    return any(n.unit_for(best) == 1 and n.resolution * n.among <= _BY_CHANCE for n in shown)


def _root_of(record: Holdout | CrossValidation) -> Record:
    def again(rows: Scored | None) -> Scored | None:
        return rows and try_score(_RMSE, rows.y_true, rows.y_pred, rows.weights, None)

    if isinstance(record, CrossValidation):
        rows, scores, pooled = again(record.predictions), record.scores**0.5, record.value**0.5
        record = replace(record, metric=_RMSE, scores=scores, pooled=pooled, predictions=rows)
        return replace(record, evidence="recomputed")
    outcome = again(record.scored) or Tally(_RMSE, math.sqrt(record.outcome.value))
    return replace(record, outcome=outcome, train=again(record.train), evidence="recomputed")
