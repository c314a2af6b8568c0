"""Read folds and fitted searches into records, for watched cells and functions alike."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import model_selection

from erm_magic.core.metrics import Metric, scorer_sign, scoring_metric
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.metrics.table import UNNAMED
from erm_magic.core.naming import describe, describe_value, numbered
from erm_magic.core.records.fingerprints import Hashes
from erm_magic.core.records.learners import Learner, learner_of, setting_hash
from erm_magic.core.records.rows import Positions, Sample
from erm_magic.core.records.scores import CrossValidation, Folds, Search

_FIXED_GRIDS = (model_selection.GridSearchCV, model_selection.RandomizedSearchCV)
_LABEL_BLIND = (model_selection.KFold, model_selection.RepeatedKFold, model_selection.ShuffleSplit)
# Splitters with these words in their names are chosen for rows that are not independent.
_DEPENDENT = ("Group", "Time")
# The positions of more test rows than this, over all folds, are not kept.
_MOST_KEPT_ROWS = 2_000_000


class FoldLog:
    """The folds that a splitter gives, noted one at a time in bounded memory."""

    def __init__(self) -> None:
        self.sizes: list[tuple[int, int]] = []
        self.tests: list[Positions] = []
        self.first: tuple[Positions, Positions] | None = None
        self._room = _MOST_KEPT_ROWS
        self._blind = self._dependent = False
        self.outputs: list[list[Array]] = []
        self.groups: Hashes | None = None
        self.stopped_on: tuple[Sample, ...] = ()

    def add(self, train: Any, test: Any, splitter: Any) -> None:
        """Note a fold's rows, given as positions or as masks."""
        train, test = positions_of(train), positions_of(test)
        self.sizes.append((len(train), len(test)))
        self._room -= len(test)
        self.tests += [test] * (self._room >= 0)
        self.first = self.first or (train, test)
        self._blind = type(splitter) in _LABEL_BLIND
        self._dependent = any(word in type(splitter).__name__ for word in _DEPENDENT)

    def count_covering(self, n: int) -> int:
        """Return how many of the last folds test ``n`` rows between them."""
        tested = np.cumsum([test for _, test in reversed(self.sizes)])
        return min(int(np.searchsorted(tested, n)) + 1, len(self.sizes))

    def folds(self, count: int, sample: Sample | None, y: Array | None, *, n: int = 0) -> Folds:
        """Return the last ``count`` folds. Those that were not seen are taken to be like them."""
        n = n if sample is None else len(sample)
        sizes = np.array(self.sizes[-count:] or [(n - n // count, n // count)])
        ratio = (
            sizes[:, 1].sum() / sizes[:, 0].sum() if sizes[:, 0].any() else 1 / max(count - 1, 1)
        )
        known = n and (self.sizes or count > 1)  # One unseen split can be of any size.
        tests = self.tests[-count:] if count <= len(self.tests) == len(self.sizes) else []
        test_sizes = tuple(np.resize(sizes[:, 1], count).tolist()) if known else ()
        folds = Folds(n, test_sizes, float(ratio), sample, tests, self.first, y, self._blind)
        kept = self.tests[-count:]
        return replace(
            folds,
            stopped_on=self.stopped_on,
            overlapping=bool(kept and np.bincount(np.abs(np.concatenate(kept))).max(initial=0) > 1),
            dependent=self._dependent,
            outputs=self.outputs if len(self.sizes) == count else (),
        )


def positions_of(rows: Any) -> Positions:
    """Return a copy of a fold's rows as positions."""
    rows = np.asarray(rows)
    return np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.intp)


def scorings(model: Any, scoring: Any, keys: Sequence[str]) -> dict[str, tuple[Metric, int]]:
    """Return the metric and the sign behind each of the ``keys`` in scikit-learn's results."""
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    scorers = scoring if isinstance(scoring, dict) else {"score": scoring}
    # A function of the user's may return several scores, whose keys confirm nothing.
    return {
        key: (scoring_metric(model, scorers[key]), scorer_sign(model, scorers[key]))
        if key in scorers
        else (replace(UNNAMED, keywords=key), 1)
        for key in keys
    }


def search_metrics(search: Any) -> dict[str, tuple[Metric, int]]:
    """Return the metric and sign of each of a search's scorings; first the one that it refits."""
    keys = [k.removeprefix("mean_test_") for k in search.cv_results_ if k.startswith("mean_test_")]
    refit = search.refit if isinstance(search.refit, str) else None
    # Without a scoring, the settings may replace the step whose own score counts.
    found = scorings(search if search.scoring is None else search.estimator, search.scoring, keys)
    return dict(sorted(found.items(), key=lambda item: item[0] != refit))


def read_search(search: Any, key: str, folds: Folds) -> Search:
    """Return the record of a fitted search in the scoring ``key``."""
    results, (metric, sign) = search.cv_results_, search_metrics(search)[key]
    params, count = results["params"], search.n_splits_

    def side(name: str) -> Array:
        by_fold = [results[f"split{i}_{name}_{key}"] for i in range(count)]
        return np.asarray(sign * np.transpose(by_fold) + 0.0)

    scores, rounds = side("test"), np.asarray(results.get("iter", np.zeros(len(params))))
    best = int(vars(search).get("best_index_", np.argmin(results[f"rank_test_{key}"])))
    # Of a halving search, only the last round's settings were scored on the same rows.
    rivals = np.flatnonzero(np.isfinite(scores).all(axis=1) & (rounds == rounds.max())).tolist()
    rivals = sorted({*rivals, best})
    if getattr(search, "resource", None) == "n_samples":
        folds = _last_round(folds, int(search.n_resources_[-1]), count)
    heard = folds.outputs if len(folds.outputs) == len(params) * count else ()
    outputs = [heard[i * count : (i + 1) * count] for i in rivals]
    winner = CrossValidation(
        _winner(search, params[best]),
        folds,
        metric,
        scores[best],
        side("train")[best] if f"mean_train_{key}" in results else None,
        outputs=outputs[rivals.index(best)],
    )
    return Search(
        winner,
        describe(search),
        numbered([_label(search.estimator, params[i]) for i in rivals]),
        scores[rivals],
        rivals.index(best),
        _tried(search),
        frozenset(params[best]),
        type(search) in _FIXED_GRIDS,
        outputs,
    )


def _tried(search: Any) -> list[int]:
    """Return a hash of each setting that was scored, in each round of a halving search."""
    results = vars(search).get("all_cv_results_", search.cv_results_)
    rounds = results.get("iter", [0] * len(results["params"]))
    return [hash((setting_hash(p), int(i))) for p, i in zip(results["params"], rounds, strict=True)]


def _last_round(folds: Folds, rows: int, count: int) -> Folds:
    """Return the folds of a halving search's last round, which ran on a sample of the rows."""
    test = max(1, int(rows * folds.ratio / (1 + folds.ratio)))
    return replace(folds, n=rows, test_sizes=(test,) * count, tests=(), blind=False)


def _winner(search: Any, params: dict[str, Any]) -> Learner:
    """Return the winning learner. One that was not refitted is not built, which runs its code."""
    if "best_estimator_" in vars(search):
        return learner_of(search)
    plain, chosen = learner_of(search.estimator), {k: setting_hash(v) for k, v in params.items()}
    return replace(plain, settings=tuple(sorted((dict(plain.settings) | chosen).items())))


def _label(estimator: Any, params: dict[str, Any]) -> str:
    return ", ".join(
        f"{name.split('__')[-1]}={describe_value(value, estimator, name, among=params)}"
        for name, value in params.items()
    )
