"""Find metrics that were written in NumPy, which make no call to observe.

Once a cell has ended, its variables show the labels, the prediction and often the value. Those of
a function, or that were assigned again, are gone by then: so the source is also read ahead from
each ``predict``.
"""

import math
import numbers
import re
import warnings
from collections import ChainMap, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import narwhals as nw
import numpy as np

from erm_magic.capture.arithmetic import (
    COUNTING,
    INLINE,
    Arithmetic,
    arithmetic_of,
    comparisons_ahead,
)
from erm_magic.capture.calls import Call, is_home_made
from erm_magic.capture.fitting import Models, rows_in, snapshot
from erm_magic.capture.metric_calls import Asked, usual_metrics
from erm_magic.capture.predictions import Array, Link, Prediction, made_by, trace, unchanged
from erm_magic.capture.scene import Scene
from erm_magic.capture.scoring import Look
from erm_magic.capture.surroundings import thresholds
from erm_magic.core.metrics import METRICS, Scored
from erm_magic.core.records.events import Place
from erm_magic.core.records.fingerprints import digest
from erm_magic.core.records.rows import Rows

_COLUMN = re.compile(r"""(\w+)(?:\.(\w+)|\[["']([^"']+)["']\])""")
_VARIABLE = re.compile(r"""(?<![.\w'"])\w+""")
_FROM_COUNTS = ("precision", "recall", "specificity", "f1")
_FEWEST_ROWS = 5


@dataclass(frozen=True, eq=False)
class Pairing:
    """Labels and predictions; ``compared`` says that the source sets one against the other."""

    truth: Array
    labels: Rows
    outputs: Array
    link: Link | None
    compared: bool


def read_ahead(scene: Scene, call: Call, prediction: Prediction, result: Any) -> None:
    """Record the metrics that the calling code is about to compute on a prediction."""
    frame, outputs = call.callers[0], prediction.outputs
    for comparison in comparisons_ahead(frame) if outputs.ndim == 1 else ():
        arithmetic = arithmetic_of(
            comparison.source, named_values(comparison.source, frame.f_globals)
        )
        if arithmetic is None or not arithmetic.metrics:
            continue
        y = _look_up(comparison.other, ChainMap(frame.f_locals, frame.f_globals))
        truth = snapshot(y)
        # NumPy would broadcast a column against a row, and give the user another number.
        if truth is None or np.shape(y) != np.shape(result) or made_by(y, scene.models.predictions):
            continue
        look = scene.look(call, y, scene.lineage.labels(y), Link(prediction, unchanged), outputs)
        pairing = Pairing(truth, look.labels, outputs, look.link, compared=True)
        scene.record(look, _written_scores(pairing, arithmetic, ()), y)


def _look_up(expression: str, scope: Mapping[str, Any]) -> Any:
    """Return the value of an expression such as ``y.iloc[test]`` on plain data, or None."""
    values = {name: scope[name] for name in _VARIABLE.findall(expression) if name in scope}
    if all(map(_is_plain, values.values())):
        # The user's own code meets the same errors and warnings.
        with warnings.catch_warnings(action="ignore"), suppress(Exception):
            return eval(expression, {"__builtins__": {"int": int, "float": float}}, values)
    return None


def _is_plain(value: Any) -> bool:
    plain = value is np or isinstance(value, str | numbers.Real) or rows_in(value) > 0
    return plain and not is_home_made(value)


def read_variables(scene: Scene, last_value: Any) -> None:
    """Record the metrics that the finished cell computed without scikit-learn."""
    source = scene.cell.source
    variables = named_values(source, scene.cell.namespace)
    arithmetic = arithmetic_of(source, variables)
    # A fold loop's variables hold only its last fold.
    if arithmetic is None or scene.splitting:
        return
    variables |= {text: _look_up(text, scene.cell.namespace) for text in arithmetic.derived}
    fresh = [p for p in scene.fresh_predictions() if p.method == "predict"]
    rows_at: dict[Hashable, set[int]] = defaultdict(set)
    for prediction in fresh:
        rows_at[prediction.place.site].add(digest(prediction.rows.origin))
    shown = [*variables.values(), *(last_value if type(last_value) is tuple else [last_value])]
    found = []
    for pair in _pairings(source, variables, arithmetic, scene.models, fresh):
        if pair.link is None or len(rows_at[pair.link.prediction.place.site]) <= 1:
            look = Look(Place(scene.cell.number), pair.labels, pair.link, pair.outputs)
            scores = _written_scores(pair, arithmetic, shown)
            found.append((look, [s for s in scores if not scene.has(look, s)], pair.truth))
    for look, scores, truth in found:
        scene.record(look, scores, truth)


def named_values(source: str, namespace: Mapping[str, Any]) -> dict[str, Any]:
    """Return the variables that the source names, and the columns of frames as ``frame.column``."""
    values = {name: namespace[name] for name in re.findall(r"\w+", source) if name in namespace}
    for name, *spellings in _COLUMN.findall(source):
        frame, column = values.get(name), "".join(spellings)
        if nw.dependencies.is_pandas_dataframe(frame) and column in frame.columns:
            values[f"{name}.{column}"] = frame[column]
    return values


def _pairings(
    source: str,
    variables: Mapping[str, Any],
    arithmetic: Arithmetic,
    models: Models,
    fresh: Iterable[Prediction],
) -> Iterator[Pairing]:
    """Yield what the cell may have scored. Its ``fresh`` predictions need not have a name."""
    predictions, cuts = list(models.predictions), partial(thresholds, [source], (), variables)
    arrays = {name: a for name, value in variables.items() if (a := _vector(value)) is not None}
    rows = {name: models.lineage.labels(variables[name]) for name in arrays}
    guesses = [
        (name, array, trace(array, variables[name], predictions, thresholds=cuts))
        for name, array in arrays.items()
        if rows[name].part is None or made_by(variables[name], predictions)
    ]
    traced = {name: link.prediction for name, _, link in guesses if link}
    for prediction in fresh:
        if prediction not in traced.values() and prediction.outputs.ndim == 1:
            # A loop's earlier turns had the name that its last prediction still has.
            site = prediction.place.site
            name = next((n for n, p in traced.items() if p.place.site == site), INLINE)
            guesses.append((name, prediction.outputs, Link(prediction, unchanged)))
    for guess, outputs, link in guesses:
        part = link and link.prediction.rows.part
        for name, truth in arrays.items():
            compared, side = frozenset((guess, name)) in arithmetic.pairs, rows[name].part
            if name in traced or name == guess or len(truth) != len(outputs):
                continue
            if part and side and part is not side:
                continue
            if link or (compared and side):
                yield Pairing(truth, rows[name], outputs, link, compared)


def _vector(value: Any) -> Array | None:
    """Return a copy of a variable that could hold labels. The cell may name anything at all."""
    with suppress(Exception):
        if _is_plain(value) and rows_in(value) >= _FEWEST_ROWS:
            array = snapshot(value) if getattr(value, "shape", ())[1:] in ((), (1,)) else None
            return array if array is not None and array.ndim == 1 else None
    return None


def _written_scores(pairing: Pairing, arithmetic: Arithmetic, shown: Iterable[Any]) -> list[Scored]:
    """Return the metrics whose values are among those ``shown``, and those that are spelled."""
    asked = Asked(pairing.truth, pairing.outputs)
    values = [float(v) for v in shown if isinstance(v, numbers.Real) and not float(v).is_integer()]
    scores = [scored for metric in usual_metrics(asked) if (scored := asked.score(metric))]
    if scores and scores[0].metric.name == "accuracy":
        names = _FROM_COUNTS if values and pairing.labels.part else ()
        counted = filter(None, (asked.score(METRICS[name]) for name in names))
        scores = [*scores[:2], *counted, *(() if arithmetic.metrics & COUNTING else scores[2:])]
    # On 0-1 labels several metrics have one value, and the first of them takes it.
    confirmed = {
        value: scored
        for scored in reversed(scores)
        for value in values
        if any(math.isclose(scored.value * unit, value, rel_tol=1e-6) for unit in (1, 100))
    }
    spelled = arithmetic.metrics if pairing.compared else ()
    return [s for s in scores if s in confirmed.values() or s.metric.name in spelled]
