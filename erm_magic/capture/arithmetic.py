"""Read from the user's source which metrics its arithmetic spells, and on which arrays."""

import ast
import functools
import inspect
import linecache
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from types import FrameType
from typing import Any

from erm_magic.capture.calls import is_home_made
from erm_magic.capture.metric_calls import ROOT

COUNTING = {"accuracy", "error_rate"}
INLINE = ".predict"
_REDUCTION = re.compile(r"\b(mean|sum|average|count_nonzero|norm)\s*\(|\+=\s*1\b")
_MSE = re.compile(r"mse|squared.error", re.IGNORECASE)
_MAGIC_LINE = re.compile(r"^(\s*)[%!].*", re.MULTILINE)
_SAME_VALUES = {"values", "ravel", "flatten", "reshape", "squeeze", "to_numpy", "numpy", "tolist"}
_LOOKUP = (ast.Name, ast.Attribute, ast.Subscript, ast.Slice, ast.Tuple, ast.Constant, ast.Load)
_OPERATOR = (ast.Compare, ast.Gt, ast.GtE, ast.UnaryOp, ast.USub)
_PURE = _SAME_VALUES | {"argmax", "astype", "exp", "expm1", "rint", "round", "where"}
_SHOWS = re.compile(r"(print|display|plt\.\w+|sns\.\w+|.*\.append)\(")


@dataclass(frozen=True)
class Arithmetic:
    """The metrics that a cell spells out, and the pairs of names that it compares.

    ``derived`` holds those that are expressions, such as ``scores.argmax(1)``.
    """

    metrics: frozenset[str]
    pairs: frozenset[frozenset[str | None]]
    derived: frozenset[str]


@dataclass(frozen=True)
class Comparison:
    """Source that sets a prediction against ``other``, an expression that only looks data up."""

    other: str
    source: str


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
    metrics = signs & COUNTING
    if {"difference", "square"} <= signs:
        if "share left" not in signs or _MSE.search(text):
            metrics.add("rmse" if ROOT.search(text) else "mse")
        if "share left" in signs:
            metrics.add("r2")
    if {"difference", "absolute"} <= signs:
        metrics.add("mape" if any(map(_is_relative, nodes)) else "mae")
    # A function's own variables are not the notebook's, whatever their names.
    local = {n for f in nodes if isinstance(f, ast.FunctionDef | ast.Lambda) for n in ast.walk(f)}
    sides = [_sides(node, helpers) for node in nodes if node not in local]
    derived = {ast.unparse(side) for pair in sides for side in pair if _is_derived(side)}
    pairs = (frozenset(map(_name_of, pair)) for pair in sides)
    return Arithmetic(frozenset(metrics), frozenset(pairs), frozenset(derived))


def _is_pure(node: ast.expr) -> bool:
    """Whether an expression only looks arrays up and reshapes, rounds or thresholds them."""
    return all(
        isinstance(part.func, ast.Attribute) and part.func.attr in _PURE
        if isinstance(part, ast.Call)
        else isinstance(part, _LOOKUP + _OPERATOR) or getattr(part, "arg", "") in ("axis", "dim")
        for part in ast.walk(node)
    )


def _is_derived(node: ast.expr) -> bool:
    return isinstance(node, ast.Call | ast.Compare) and _operand(node) is None and _is_pure(node)


def _name_of(node: ast.expr) -> str | None:
    return ast.unparse(node) if _is_derived(node) else _operand(node)


def _sign(node: ast.AST) -> str:
    match node:
        case ast.Compare(comparators=[ast.Constant()]):
            return ""
        case ast.Compare(ops=[ast.Eq()]):
            return "accuracy"
        case ast.Compare(ops=[ast.NotEq()]):
            return "error_rate"
        case ast.BinOp(ast.Constant(1), ast.Sub(), ast.BinOp(op=ast.Div())):
            return "share left"
        case ast.BinOp(op=ast.Sub()):
            return "difference"
        case ast.BinOp(op=ast.Pow(), right=ast.Constant(2)) | ast.Attribute(attr="square"):
            return "square"
        case ast.Attribute(attr="abs" | "absolute") | ast.Name("abs"):
            return "absolute"
    return ""


def _is_relative(node: ast.AST) -> bool:
    """Whether a difference is divided by one of its own terms."""
    if not isinstance(node, ast.BinOp) or not isinstance(node.op, ast.Div):
        return False
    differences = (part for part in ast.walk(node.left) if _sign(part) == "difference")
    terms = {_operand(side) for part in differences for side in _sides(part, {})}
    return _operand(node.right) in terms - {None}


def _sides(node: ast.AST, helpers: Mapping[str, str] | None) -> Sequence[ast.expr]:
    """Return what a node may compare. Without ``helpers``, any function might."""
    match node:
        case ast.Compare(left, [ast.Eq() | ast.NotEq()], [right]):
            return left, right
        case ast.BinOp(left, ast.Sub(), right):
            return left, right
        case ast.Call(ast.Name(name), [left, right]) if helpers is None or name in (
            *helpers,
            "zip",
        ):
            return left, right
    return ()


def _operand(node: ast.expr) -> str | None:
    """Return the variable whose values an expression has."""
    match node:
        case ast.Name(name):
            return name
        case ast.Call(ast.Attribute(attr="predict")):
            return INLINE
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


def comparisons_ahead(frame: FrameType) -> tuple[Comparison, ...]:
    """Return what a frame will compare the result of its running call with."""
    _, line, _, column = next(islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    return _comparisons("".join(linecache.getlines(frame.f_code.co_filename)), (line, column))


@functools.lru_cache(maxsize=64)
def _comparisons(source: str, end: tuple[int | None, int | None]) -> tuple[Comparison, ...]:
    try:
        tree = ast.parse(source)
    except SyntaxError:
        return ()
    blocks = (getattr(node, name, None) for node in ast.walk(tree) for name in ("body", "orelse"))
    for block in (block for block in blocks if isinstance(block, list)):
        for i, statement in enumerate(block):
            inside = () if hasattr(statement, "body") else ast.walk(statement)
            for node in inside:
                if isinstance(node, ast.Call) and (node.end_lineno, node.end_col_offset) == end:
                    return tuple(_following(node, block[i:]))
    return ()


def _following(call: ast.Call, statements: Sequence[ast.stmt]) -> Iterator[Comparison]:
    """Yield the comparisons of a call's result, up to where either side might change."""
    first, name = statements[0], None
    if isinstance(first, ast.Assign) and first.value is call:
        name = first.targets[0].id if isinstance(first.targets[0], ast.Name) else None
    changed: set[str] = set()
    for i, statement in enumerate(statements if name else [first]):
        compound = hasattr(statement, "body")
        for node in () if compound or name in changed else ast.walk(statement):
            sides = _sides(node, None)
            for ours, other in (sides, sides[::-1]) if sides else ():
                is_ours = ours is call or (i and isinstance(ours, ast.Name) and ours.id == name)
                if is_ours and _is_pure(other) and changed.isdisjoint(_names(other)):
                    text = "\n".join(map(ast.unparse, _with_uses(statements[i:])))
                    yield Comparison(ast.unparse(other), text)
        changed |= _changed(statement) - ({name} if i == 0 else set())


def _with_uses(statements: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """Yield the first statement and those that build on it, as a root on a mean on residuals."""
    derived: set[str] = set()
    for i, statement in enumerate(statements):
        read = _names(statement.value if isinstance(statement, ast.Assign) else statement)
        if i == 0 or read & derived:
            yield statement
            derived |= set() if isinstance(statement, ast.Expr) else _changed(statement)
        elif not isinstance(statement, ast.Expr):
            derived -= _changed(statement)


def _names(node: ast.AST) -> frozenset[str]:
    return frozenset(part.id for part in ast.walk(node) if isinstance(part, ast.Name))


def _changed(statement: ast.stmt) -> set[str]:
    """Return the variables that a statement assigns to, or may change in place."""
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        return set() if _SHOWS.match(ast.unparse(statement)) else set(_names(statement))
    stores = (n for n in ast.walk(statement) if isinstance(getattr(n, "ctx", None), ast.Store))
    return {name for store in stores for name in _names(getattr(store, "value", store))}
