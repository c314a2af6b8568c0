"""The values of expressions that only look data up. None of the user's code can run here."""

import ast
import functools
import math
import operator
from collections import ChainMap
from collections.abc import Mapping
from types import FrameType
from typing import Any

import numpy as np

from erm_magic.capture.arrays import rows_in
from erm_magic.capture.calls import packages_of
from erm_magic.capture.expressions import PURE, RANGES, SAME_VALUES
from erm_magic.core.faults import contained

_OPERATORS: dict[type, Any] = {
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
}
_TYPES = {"int": int, "float": float, "bool": bool, "str": str}
_DATA_PACKAGES = ("numpy", "pandas", "polars", "torch")
# Of a larger table only a named column is read, since anything else may copy it.
_MOST_CELLS = 2_000_000


class _NotPlainError(Exception):
    """The expression needs more than plain data."""


def scope_of(frame: FrameType) -> Mapping[str, Any]:
    """Return the variables that a frame sees."""
    own = frame.f_locals
    return own if own is frame.f_globals else ChainMap(dict(own), frame.f_globals)


def look_up(text: str, scope: Mapping[str, Any]) -> Any:
    """Return the value of an expression such as ``y.iloc[test]``, or None."""
    if text.isidentifier():
        return scope.get(text)
    if (node := _parsed(text)) is not None:
        with contained():
            return _value(node, scope)
    return None


@functools.lru_cache(maxsize=4096)
def _parsed(text: str) -> ast.expr | None:
    return None if text[0] in "<@^+" else ast.parse(text, mode="eval").body


def _value(node: ast.expr | None, scope: Mapping[str, Any]) -> Any:
    match node:
        case None | ast.Constant():
            return node and node.value
        case ast.Name(name):
            return _plain(scope[name] if name in scope else _TYPES[name])
        case ast.Tuple(items):
            return tuple(_value(item, scope) for item in items)
        case ast.List(items):
            return [_value(item, scope) for item in items]
        case ast.Slice(low, high, step):
            return slice(*(_value(part, scope) for part in (low, high, step)))
        case ast.Subscript(base, index):
            held, key = _value(base, scope), _value(index, scope)
            return _plain((held if isinstance(key, str) else _small(held))[key])
        case ast.Attribute(base, name):
            held = _value(base, scope)
            if name in getattr(held, "columns", ()):
                return _plain(held[name])
            if name in SAME_VALUES:
                return _plain(getattr(_small(held), name))
        case ast.Call(ast.Attribute(base, name), arguments, keywords) if name in PURE:
            held, given = _small(_value(base, scope)), [_small(_value(a, scope)) for a in arguments]
            if name in RANGES and (len(given) != 3 or _length(name, *given) > _MOST_CELLS):
                raise _NotPlainError
            # A further argument would be the array that NumPy writes its result into.
            if sum(map(bool, map(rows_in, given))) <= (held is np) * (3 if name == "where" else 1):
                options = {str(k.arg): _value(k.value, scope) for k in keywords}
                return _plain(getattr(held, name)(*given, **options))
        case ast.Compare(left, [sign], [right]):
            return _OPERATORS[type(sign)](*(_small(_value(side, scope)) for side in (left, right)))
        case ast.BinOp(left, sign, right):
            ends = _value(left, scope), _value(right, scope)
            if all(isinstance(end, int | np.integer) for end in ends):
                return _OPERATORS[type(sign)](*ends)
        case ast.UnaryOp(sign, operand):
            return _OPERATORS[type(sign)](_small(_value(operand, scope)))
    raise _NotPlainError


def _length(function: str, start: float, stop: float, third: float) -> float:
    return third if function == "linspace" else (stop - start) / third


def _plain(value: Any) -> Any:
    kind = type(value)
    simple = kind in (dict, list, tuple, str, slice, range, bool, int, float)
    if (
        simple
        or value is np
        or isinstance(value, np.generic)
        or (kind is type and value in _TYPES.values())
    ):
        return value
    if packages_of(kind)[0] in _DATA_PACKAGES and (
        rows_in(value) or kind.__name__.endswith("Indexer")
    ):
        return value
    raise _NotPlainError


def _small(value: Any) -> Any:
    shape = getattr(
        getattr(value, "obj", value) if type(value).__name__.endswith("Indexer") else value,
        "shape",
        (),
    )
    if isinstance(shape, tuple) and len(shape) > 1 and math.prod(shape) > _MOST_CELLS:
        raise _NotPlainError
    return value
