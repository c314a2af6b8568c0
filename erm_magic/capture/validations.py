"""Turn a finished cross-validation or search into records, with its folds as they ran."""

import weakref
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from erm_magic.capture.arrays import snapshot
from erm_magic.capture.facts import Validated
from erm_magic.capture.predictions import Prediction
from erm_magic.core.records.fingerprints import digest
from erm_magic.core.records.learners import learner_of
from erm_magic.core.records.rows import Sample
from erm_magic.core.records.scores import CallSite, CrossValidation, Folds, ModelIdentity, Search
from erm_magic.core.records.searches import FoldLog, read_search, scorings, search_metrics


def cross_validations(
    fact: Validated, sample: Sample, log: FoldLog, site: CallSite
) -> Iterator[CrossValidation]:
    """Yield a record for each metric of ``cross_val_score`` or ``cross_validate``."""
    results, learner = fact.results or {}, learner_of(fact.model)
    keys = [key.removeprefix("test_") for key in results if key.startswith("test_")]
    for key, (metric, sign) in scorings(fact.model, fact.scoring, keys).items():
        test, train = (results.get(f"{side}_{key}") for side in ("test", "train"))
        scores = sign * np.asarray(test, float) + 0.0
        if np.isfinite(scores).all():
            folds = log.folds(len(scores), sample, snapshot(fact.y))
            method = f"{metric} {folds.first and digest(folds.first[1])}"
            identity = ModelIdentity(
                hash((learner.key, sample.rows.as_set)), method, digest(scores.round(9))
            )
            train = None if train is None else sign * np.asarray(train, float) + 0.0
            record = CrossValidation(learner, folds, metric, scores, train, outputs=folds.outputs)
            yield replace(record, identity=identity, site=site)


def searches(fact: Validated, folds: Folds, site: CallSite) -> Iterator[Search]:
    """Yield a search's record, in the metric that picked its winner or else in the first."""
    record = read_search(fact.model, next(iter(search_metrics(fact.model))), folds)
    if np.isfinite(record.winner.value):
        yield replace(record, winner=replace(record.winner, site=site))


def out_of_fold_predictions(
    fact: Validated, sample: Sample, log: FoldLog, site: CallSite
) -> Prediction | None:
    """Return the result of ``cross_val_predict``, to be scored later."""
    made, y = fact.predicted, snapshot(fact.y)
    if made is None or (outputs := snapshot(made.output)) is None or not log.sizes:
        return None
    return Prediction(
        site,
        learner_of(fact.model),
        made.method,
        sample.rows,
        outputs,
        original=weakref.ref(made.output) if isinstance(made.output, np.ndarray) else None,
        classes=np.unique(y)
        if y is not None and y.ndim == 1 and made.method != "predict"
        else None,
        folds=log.folds(log.count_covering(len(outputs)), None, None, n=len(outputs)),
    )
