"""Find metrics that were written in NumPy, which make no call to observe.

The cell must name both a prediction and its labels. The metric is then the one whose value the
cell produced or, where the value was only printed, the one that its arithmetic spells out.
"""

import ast
import inspect
import math
import numbers
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from erm_magic.capture.calls import is_home_made
from erm_magic.capture.fitting import Models, rows_in, snapshot
from erm_magic.capture.metric_calls import ROOT, Asked, usual_metrics
from erm_magic.capture.predictions import Array, Link, Prediction, made_by, trace, unchanged
from erm_magic.capture.surroundings import thresholds
from erm_magic.core.metrics import Scored
from erm_magic.core.records.rows import Rows

_REDUCTION = re.compile(r"\b(mean|sum|average|count_nonzero|norm)\s*\(|\+=\s*1\b")
_OPERANDS = re.compile(r"\b(\w+)\s*(?:[=!]=|-)\s*(\w+)\b(?![\[.(])")
_MAGIC_LINE = re.compile(r"^(\s*)[%!].*", re.MULTILINE)


def named_values(source: str, namespace: Mapping[str, Any]) -> dict[str, Any]:
    """Return the variables that the source names, in their order."""
    return {name: namespace[name] for name in re.findall(r"\w+", source) if name in namespace}


def spelled_metrics(source: str, variables: Mapping[str, Any]) -> set[str] | None:
    """Return the metrics that the arithmetic spells out, or None if nothing is summed up."""
    sources = [source]
    for value in variables.values():
        if inspect.isfunction(value) and is_home_made(value):
            with suppress(OSError):
                sources.append(textwrap.dedent(inspect.getsource(value)))
    summing = "\n".join(filter(_REDUCTION.search, sources))
    try:
        signs = set(map(_sign, ast.walk(ast.parse(_MAGIC_LINE.sub(r"\1pass", summing)))))
    except SyntaxError:
        return None
    spelled = signs & {"accuracy", "error_rate"}
    if {"difference", "square"} <= signs:
        spelled.add("rmse" if ROOT.search(summing) else "mse")
    if {"difference", "absolute"} <= signs:
        spelled.add("mae")
    return spelled if summing else None


def _sign(node: ast.AST) -> str:
    match node:
        case ast.Compare(comparators=[ast.Constant()]):
            return ""
        case ast.Compare(ops=[ast.Eq()]):
            return "accuracy"
        case ast.Compare(ops=[ast.NotEq()]):
            return "error_rate"
        case ast.BinOp(op=ast.Sub()):
            return "difference"
        case ast.BinOp(op=ast.Pow(), right=ast.Constant(2)) | ast.Attribute(attr="square"):
            return "square"
        case ast.Attribute(attr="abs" | "absolute") | ast.Name("abs"):
            return "absolute"
    return ""


def pairings(
    source: str, variables: Mapping[str, Any], models: Models, fresh: Iterable[Prediction]
) -> Iterator[tuple[Array, Rows, Array, Link | None]]:
    """Yield labels and their fingerprints, each with predictions that the cell compares them to.

    ``fresh`` are the cell's own predictions, which need not have a name.
    """
    predictions = list(models.predictions)
    arrays = {name: a for name, v in variables.items() if (a := _vector(v)) is not None}
    rows = {name: models.lineage.labels(variables[name]) for name in arrays}
    cuts = partial(thresholds, [source], (), variables)
    links = {
        name: trace(array, variables[name], predictions, thresholds=cuts)
        for name, array in arrays.items()
        if rows[name].part is None or made_by(variables[name], predictions)
    }
    guesses = [(arrays[name], link) for name, link in links.items() if link]
    named = {link.prediction for _, link in guesses}
    guesses += [(p.outputs, Link(p, unchanged)) for p in fresh if p not in named]
    truths = [name for name in arrays if not links.get(name)]
    for outputs, link in guesses:
        part = link.prediction.rows.part
        fitting = [name for name in truths if len(arrays[name]) == len(outputs)]
        chosen = [name for name in fitting if part is not None and rows[name].part is part]
        chosen = [name for name in chosen if rows[name].in_order != link.prediction.rows.in_order]
        chosen = chosen or [name for name in fitting if _is_operand(name, source)]
        if len({rows[name].in_order for name in chosen}) == 1 and outputs.ndim == 1:
            yield arrays[chosen[0]], rows[chosen[0]], outputs, link
    for names in _OPERANDS.findall(source):
        for truth, guess in (names, names[::-1]):
            untraced = guess in links and links[guess] is None
            if untraced and truth in truths and rows[truth].part is not None:
                yield arrays[truth], rows[truth], arrays[guess], None


def _vector(value: Any) -> Array | None:
    is_column = getattr(value, "shape", (0,))[1:] in ((), (1,)) if rows_in(value) > 4 else False
    array = snapshot(value) if is_column else None
    return array if array is not None and array.ndim == 1 else None


def _is_operand(name: str, source: str) -> bool:
    return re.search(rf"\b{name}[\w.()]*\s*([=!]=|-)|([=!]=|-)\s*{name}\b", source) is not None


def written_scores(asked: Asked, shown: Sequence[Any], spelled: set[str]) -> list[Scored]:
    """Return the metrics whose values are among those ``shown``, or else the ``spelled`` ones."""
    values = [float(value) for value in shown if isinstance(value, numbers.Real)]
    scores = [scored for metric in usual_metrics(asked) if (scored := asked.score(metric))]
    if scores and scores[0].metric.name == "accuracy" and spelled & {"accuracy", "error_rate"}:
        scores = scores[:2]
    confirmed = {
        value: scored
        for scored in reversed(scores)
        for value in values
        if not value.is_integer()
        and any(math.isclose(scored.value * unit, value, rel_tol=1e-6) for unit in (1, 100))
    }
    return [s for s in scores if s in confirmed.values() or s.metric.name in spelled]
