"""Find metrics that were written in NumPy, which make no call to observe.

The cell must name both a prediction and its labels. The metric is the one whose value the cell
produced. Where the value was only printed, it is the one that the arithmetic on the two spells.
"""

import ast
import inspect
import math
import numbers
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import narwhals as nw

from erm_magic.capture.calls import is_home_made
from erm_magic.capture.fitting import Models, rows_in, snapshot
from erm_magic.capture.metric_calls import ROOT, Asked, usual_metrics
from erm_magic.capture.predictions import Array, Link, Prediction, made_by, trace, unchanged
from erm_magic.capture.surroundings import thresholds
from erm_magic.core.metrics import Scored
from erm_magic.core.records.rows import Rows

_REDUCTION = re.compile(r"\b(mean|sum|average|count_nonzero|norm)\s*\(|\+=\s*1\b")
_COLUMN = re.compile(r"""(\w+)(?:\.(\w+)|\[["']([^"']+)["']\])""")
_MAGIC_LINE = re.compile(r"^(\s*)[%!].*", re.MULTILINE)
_SAME_VALUES = {"values", "ravel", "flatten", "reshape", "squeeze", "to_numpy", "numpy", "tolist"}
_COUNTING = {"accuracy", "error_rate"}
_INLINE = ".predict"
_FEWEST_ROWS = 5


@dataclass(frozen=True)
class Arithmetic:
    """The metrics that a cell spells out, and the pairs of names that it compares."""

    metrics: frozenset[str]
    pairs: frozenset[frozenset[str | None]]


@dataclass(frozen=True, eq=False)
class Pairing:
    """Labels and predictions; ``compared`` says that the source sets one against the other."""

    truth: Array
    labels: Rows
    outputs: Array
    link: Link | None
    compared: bool


def named_values(source: str, namespace: Mapping[str, Any]) -> dict[str, Any]:
    """Return the variables that the source names, and the columns of frames as ``frame.column``."""
    values = {name: namespace[name] for name in re.findall(r"\w+", source) if name in namespace}
    for name, *spellings in _COLUMN.findall(source):
        frame, column = values.get(name), "".join(spellings)
        if nw.dependencies.is_pandas_dataframe(frame) and column in frame.columns:
            values[f"{name}.{column}"] = frame[column]
    return values


def arithmetic_of(source: str, variables: Mapping[str, Any]) -> Arithmetic | None:
    """Read the cell and the user's functions that it names; None if they sum nothing up."""
    helpers = {}
    for name, value in variables.items():
        if inspect.isfunction(value) and is_home_made(value):
            with suppress(OSError):
                helpers[name] = textwrap.dedent(inspect.getsource(value))
    text = "\n".join([source, *helpers.values()])
    if not _REDUCTION.search(text):
        return None
    try:
        nodes = list(ast.walk(ast.parse(_MAGIC_LINE.sub(r"\1pass", text))))
    except SyntaxError:
        return None
    signs = set(map(_sign, nodes))
    metrics = signs & _COUNTING
    if {"difference", "square"} <= signs:
        metrics.add("rmse" if ROOT.search(text) else "mse")
    if {"difference", "absolute"} <= signs:
        metrics.add("mae")
    pairs = (frozenset(map(_operand, _sides(node, helpers))) for node in nodes)
    return Arithmetic(frozenset(metrics), frozenset(pairs))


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


def _sides(node: ast.AST, helpers: Mapping[str, str]) -> Sequence[ast.expr]:
    match node:
        case ast.Compare(left, [ast.Eq() | ast.NotEq()], [right]):
            return left, right
        case ast.BinOp(left, ast.Sub(), right):
            return left, right
        case ast.Call(ast.Name(name), [left, right]) if name in helpers or name == "zip":
            return left, right
    return ()


def _operand(node: ast.expr) -> str | None:
    """Return the variable whose values an expression has."""
    match node:
        case ast.Name(name):
            return name
        case ast.Call(ast.Attribute(attr="predict")):
            return _INLINE
        case ast.Call(ast.Attribute(attr="array" | "asarray") | ast.Name("list"), [value]):
            return _operand(value)
        case ast.Call(ast.Attribute(value, name)) | ast.Attribute(value, name) if (
            name in _SAME_VALUES
        ):
            return _operand(value)
        case ast.Attribute(ast.Name(frame), column) | ast.Subscript(
            ast.Name(frame), ast.Constant(str(column))
        ):
            return f"{frame}.{column}"
        case ast.Subscript(value, ast.Name("i" | "j" | "idx")):
            return _operand(value)
    return None


def pairings(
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
            name = next((n for n, p in traced.items() if p.place.site == site), _INLINE)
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
    if rows_in(value) < _FEWEST_ROWS or getattr(value, "shape", ())[1:] not in ((), (1,)):
        return None
    array = snapshot(value)
    return array if array is not None and array.ndim == 1 else None


def written_scores(pairing: Pairing, arithmetic: Arithmetic, shown: Iterable[Any]) -> list[Scored]:
    """Return the metrics whose values are among those ``shown``, and those that are spelled."""
    asked = Asked(pairing.truth, pairing.outputs)
    values = [float(v) for v in shown if isinstance(v, numbers.Real) and not float(v).is_integer()]
    scores = [scored for metric in usual_metrics(asked) if (scored := asked.score(metric))]
    if scores and scores[0].metric.name == "accuracy" and arithmetic.metrics & _COUNTING:
        scores = scores[:2]
    # On 0-1 labels several metrics have one value, and the first of them takes it.
    confirmed = {
        value: scored
        for scored in reversed(scores)
        for value in values
        if any(math.isclose(scored.value * unit, value, rel_tol=1e-6) for unit in (1, 100))
    }
    spelled = arithmetic.metrics if pairing.compared else ()
    return [s for s in scores if s in confirmed.values() or s.metric.name in spelled]
