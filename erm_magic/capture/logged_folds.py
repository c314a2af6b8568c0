"""Turn the log of a booster's own cross-validation into records."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from erm_magic.capture.arrays import snapshot
from erm_magic.capture.groups import Groups
from erm_magic.capture.lineage import Lineage
from erm_magic.capture.log_facts import MOST_CURVES, LoggedFolds
from erm_magic.core.metrics import METRICS
from erm_magic.core.records.fingerprints import digest
from erm_magic.core.records.learners import Learner, setting_hash
from erm_magic.core.records.rows import Sample
from erm_magic.core.records.runs import Run, merits
from erm_magic.core.records.scores import CallSite, CrossValidation, ModelIdentity
from erm_magic.core.records.searches import FoldLog

_MOST_SETTINGS = 4
_NO_EFFECT = ("verbos", "silent", "nthread", "n_jobs", "num_thread", "thread_count")


def logged_validations(
    fact: LoggedFolds, lineage: Lineage, groups: Groups, site: CallSite, label: str | None
) -> Iterator[CrossValidation]:
    """Yield a cross-validation for each metric, at its best round."""
    source, log = fact.source, FoldLog()
    if source is None or source.y is None:
        return
    sample = Sample(source.rows, lineage.labels(source.y))
    sample = groups.on(sample)[0].declare(weights=snapshot(fact.weights))
    for train, test in zip(fact.parts[::2], fact.parts[1::2], strict=True):
        log.add(train, test, None)
    settings = tuple(sorted((str(k), setting_hash(v)) for k, v in fact.settings.items()))
    shown = [f"{k}={v:.3g}" for k, v in fact.settings.items() if type(v) in (int, float)]
    shown = [text for text in shown if not text.startswith(_NO_EFFECT)][:_MOST_SETTINGS]
    learner = Learner(fact.name + f"({', '.join(shown)})" * bool(shown), fact.name, settings)
    model = hash((learner.key, sample.rows.as_set))
    for curve in (c for c in fact.curves[:MOST_CURVES] if c.metric):
        metric, scores = METRICS[str(curve.metric)], np.array(curve.values, float)
        values, steps = scores.mean(axis=1), np.array(fact.steps, float)
        best = int(merits(values, metric).argmax())
        train = np.array(curve.train or [math.nan] * len(values), float)
        run = Run(model, model, "round", steps, values, train, best, logged=True)
        run = replace(run, folds=scores if fact.parts else None)
        if np.isfinite(values[best]):
            yield CrossValidation(
                learner,
                log.folds(scores.shape[1], sample, source.y),
                metric,
                scores[best],
                run=run if len(run) > 1 else None,
                label=label,
                identity=ModelIdentity(model, f"logged {metric}", digest(scores[best])),
                site=site,
            )
