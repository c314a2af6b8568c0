"""Where the user's source goes through subgroups: by ``groupby``, by ``==``, or by named masks."""

import ast
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from erm_magic.capture.expressions import called, is_lookup
from erm_magic.capture.source import LONGEST_SOURCE

_GROUPING = ("groupby", "group_by")
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_MAY_LOOP = re.compile(r"group_?by|\bfor\b")
_QUERY = re.compile(r"""(\w+) *== *(?:@|\\?['"]?\{)(\w+)""")


@dataclass(frozen=True)
class Loop:
    """Lines that run once for each subgroup.

    Attributes
    ----------
    keys
        The expressions that hold the column, or its name.
    variable, others
        The variable that holds the subgroup's value, and the loop's other variables. A function
        that ``apply`` calls has none, and finds the value on its argument.
    mask
        The variable that must hold a mask, where nothing else shows subgroups.
    """

    lines: range
    keys: tuple[str, ...]
    variable: str | None
    others: tuple[str, ...] = ()
    mask: str | None = None


@dataclass(frozen=True)
class GroupBy:
    """One ``groupby``: the frame if it is a lookup, its keys, and the names that each part gets."""

    frame: str | None
    keys: tuple[str, ...]
    parts: tuple[str, ...]


@functools.lru_cache(maxsize=64)
def read(text: str) -> tuple[list[Loop], list[GroupBy]]:
    """Return a source's loops over subgroups, outermost first, and its calls of ``groupby``."""
    if len(text) > LONGEST_SOURCE or not _MAY_LOOP.search(text):
        return [], []
    try:
        nodes = list(ast.walk(ast.parse(re.sub(r"(?m)^(\s*)[%!].*", r"\1pass", text))))
    except (SyntaxError, RecursionError, ValueError):
        return [], []
    loops = [loop for node in nodes for loop in _loops(node)]
    calls = [node for node in nodes if _groupby(node) is node and isinstance(node, ast.Call)]
    return loops, [_grouping(call, nodes) for call in calls]


def _loops(node: ast.AST) -> Iterator[Loop]:
    lines = range(getattr(node, "lineno", 0), (getattr(node, "end_lineno", 0) or 0) + 1)
    if isinstance(node, ast.Call) and called(node) in ("apply", "agg", "aggregate"):
        if call := _groupby(node.func):
            yield Loop(lines, _keys(call), None)
        return
    heads = node.generators if isinstance(node, _COMPREHENSIONS) else [node]
    for head in (head for head in heads if isinstance(head, ast.For | ast.comprehension)):
        names = tuple(_names(head.target))
        if (call := _groupby(head.iter)) and (pair := _last_pair(head.target)):
            if isinstance(key := pair.elts[0], ast.Name | ast.Tuple):
                yield Loop(lines, _keys(call), ast.unparse(key))
        elif found := next(_compared(node, names), None):
            yield Loop(lines, found[:1], found[1], names)
        elif len(names) == 2 and any(_picks(part, names[1]) for part in ast.walk(node)):
            yield Loop(lines, (), names[0], mask=names[1])


def _compared(loop: ast.AST, names: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Yield each column by which the loop picks rows, and the variable that it must equal."""
    nodes = list(ast.walk(loop))
    for node in nodes:
        match node:
            case ast.Subscript(slice=picker) | ast.Call(ast.Attribute(attr="filter"), [picker]):
                pass
            case ast.Assign([ast.Name(mask)], picker) if any(_picks(n, mask) for n in nodes):
                pass
            case ast.Call(ast.Attribute(attr="query"), [picker]):
                asked = _QUERY.findall(ast.unparse(picker))
                yield from ((repr(column), name) for column, name in asked if name in names)
            case _:
                continue
        for part in ast.walk(picker):
            match part:
                case ast.Compare(column, [ast.Eq()], [ast.Name(name)]) if name in names:
                    yield _key(column), name
                case ast.Compare(ast.Name(name), [ast.Eq()], [column]) if name in names:
                    yield _key(column), name


def _picks(node: ast.AST, name: str) -> bool:
    """Whether the node picks rows by the variable."""
    match node:
        case ast.Subscript(slice=picker) | ast.Call(ast.Attribute(attr="filter"), [picker]):
            return name in _names(picker)
    return False


def _names(node: ast.AST) -> list[str]:
    return [part.id for part in ast.walk(node) if isinstance(part, ast.Name)]


def _last_pair(target: ast.AST) -> ast.Tuple | None:
    """Return the (key, part) of a loop's target, which ``enumerate`` puts second."""
    if not isinstance(target, ast.Tuple) or len(target.elts) != 2:
        return None
    return _last_pair(target.elts[1]) or target


def _groupby(node: ast.AST) -> ast.Call | None:
    """Return the ``groupby`` that an expression selects from, or wraps."""
    match node:
        case ast.Call(ast.Attribute(attr=name)) if name in _GROUPING:
            return node
        case ast.Call(ast.Name("enumerate" | "tqdm" | "list" | "sorted"), [inner, *_]):
            return _groupby(inner)
        case ast.Attribute(inner) | ast.Subscript(inner):
            return _groupby(inner)
    return None


def _keys(call: ast.Call) -> tuple[str, ...]:
    given = [*call.args, *(keyword.value for keyword in call.keywords if keyword.arg == "by")]
    parts = (getattr(one, "elts", [one]) for one in given)
    return tuple(_key(part) for some in parts for part in some)


def _key(node: ast.AST) -> str:
    """Return the lookup of a column or of its name. One that is computed has no name."""
    if isinstance(node, ast.Call) and called(node) == "col" and node.args:
        node = node.args[0]
    return ast.unparse(node) if is_lookup(node) else "None"


def _grouping(call: ast.Call, nodes: list[ast.AST]) -> GroupBy:
    frame, parts = getattr(call.func, "value", call), list[str]()
    while isinstance(frame, ast.Call) and called(frame) in ("assign", "with_columns"):
        frame = getattr(frame.func, "value", call.func)
    for node in nodes:
        match node:
            case ast.For(target, over) | ast.comprehension(target, over) if _groupby(over) is call:
                parts += _names(pair.elts[1]) if (pair := _last_pair(target)) else []
            case ast.Call(method, [ast.Lambda(arguments), *_]) if _groupby(method) is call:
                parts += [argument.arg for argument in arguments.args[:1]]
    return GroupBy(ast.unparse(frame) if is_lookup(frame) else None, _keys(call), tuple(parts))
