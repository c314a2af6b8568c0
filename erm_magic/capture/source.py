"""What each statement of the user's source is made from.

That suggests which arrays a number or a prediction may come from. It never names a metric.
A statement ``uses`` the text of each expression that only looks data up, a token for each call
that predicts, a mark for itself, the signs below, and all that its variables use in turn.
"""

import ast
import builtins
import functools
import linecache
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from types import CodeType, FrameType

Uses = frozenset[str]

ROUNDS = "<rounds>"
MEETS = "<sets two things against each other>"
COMPARES = "<compares two things for equality>"
# Prefixes: a variable from outside the source, and a variable that a function fills.
OUTER, FILLED = "^", "+"
SAME_VALUES = {"values", "iloc", "loc", "ravel", "flatten", "reshape", "squeeze", "view", "T"}
SAME_VALUES |= {"to_numpy", "numpy", "tolist", "array", "asarray", "detach", "cpu", "float", "long"}
PURE = SAME_VALUES | {"argmax", "astype", "clip", "exp", "expm1", "rint", "round", "where"}

_PREDICTS = {"predict", "predict_proba", "decision_function", "cross_val_predict"}
# What these return is new, and owes nothing of interest to their arguments.
_STARTS_AFRESH = {"fit", "fit_transform", "fit_resample", "split", "train_test_split", "score"}
_FILLS = {"append", "extend", "insert", "update", "setdefault", "add"}
_ROUNDING = re.compile(r"[%:][-+ ,#_<>\d]*\.\d*[efg%]?|[%:],?\d*[df]\b")
_TEST_LABELS = re.compile(
    r"(?i)(?<![a-z])(y|labels?|targets?)(_?(te|test|val\w*|dev|new|true|hold\w*)\b|\[.*:)"
    r"|(?<![a-z])(test|val|valid)\w*[._\[]'?(y|labels?|targets?)\b|truth|actual"
)
_MAGIC = re.compile(r"^(\s*)(?:%time\s+|(\w+\s*=\s*)?[%!].*)", re.MULTILINE)
# In a long notebook everything comes from everything. The nearest sources are enough.
_MOST_USES = 400


@dataclass(frozen=True)
class Statement:
    """One simple statement, or the header of a compound one.

    ``reads`` is its own part of ``uses``. ``alias`` holds the variable and the expression of an
    assignment that only looks data up. ``block`` is the same for statements that run in turn.
    """

    lines: range
    mark: str
    binds: Uses
    reads: Uses
    uses: Uses
    alias: tuple[str, str] | None
    block: int
    local: bool
    looped: bool


@dataclass
class Source:
    """The statements of a cell or a file, what each variable uses, and where predictions end."""

    statements: list[Statement] = field(default_factory=list)
    variables: dict[str, Uses] = field(default_factory=dict)
    tokens: dict[tuple[int | None, int | None], str] = field(default_factory=dict)

    @property
    def uses(self) -> Uses:
        """All that the statements use."""
        return Uses().union(*(statement.uses for statement in self.statements))

    def behind(self, text: str) -> Uses:
        """Return all that an expression may use, wherever in the source it stands."""
        names = re.findall(r"[A-Za-z_]\w*", text)
        return Uses(names).union(*(self.variables.get(n, {OUTER + n}) for n in names))

    def following(self, statement: Statement) -> list[Statement]:
        """Return a statement with those after it, to the end of its block."""
        rest = self.statements[self.statements.index(statement) :]
        last = max(s.lines.stop for s in rest if s.block == statement.block)
        return [s for s in rest if s.block == statement.block or s.lines.start < last]


class Flow:
    """What the variables of earlier cells were made from."""

    def __init__(self) -> None:
        self._variables: dict[str, Uses] = {}

    def expand(self, uses: Uses) -> Uses:
        """Return the uses with those of the earlier cells' variables among them."""
        outer = (self._variables.get(text[1:], ()) for text in uses if text[0] == OUTER)
        return uses.union(*outer)

    def remember(self, source: Source) -> None:
        """Take in the variables of a finished cell."""
        for statement in source.statements:
            if not statement.local:
                uses = self.expand(statement.uses)
                kept = uses if len(uses) <= _MOST_USES else statement.reads
                self._variables |= dict.fromkeys(statement.binds, kept)


def names_test_labels(text: str) -> bool:
    """Whether an expression is named as people name held-out labels."""
    return bool(_TEST_LABELS.search(text))


@functools.lru_cache(maxsize=64)
def parse_cell(text: str) -> Source:
    """Return the statements of a cell or a file. Magics are left out, and bad syntax gives none."""
    plain = _MAGIC.sub(lambda m: m[1] + ("" if "%time " in m[0] else f"{m[2] or ''}None"), text)
    for attempt in (text, re.sub(r"\A(None\n)+", "", plain) if text[:2] == "%%" else plain):
        try:
            reader = _Reader()
            reader.read(ast.parse(attempt).body, {}, Uses(), local=False, looped=False)
            return reader.source
        except (SyntaxError, RecursionError):
            continue
    return Source()


def locate(frame: FrameType, cell: Source) -> tuple[Source, Statement | None, str | None]:
    """Return a frame's source, its running statement, and the token of its running prediction."""
    source, statement, token = _located(frame.f_code, frame.f_code.co_filename, frame.f_lasti)
    # A magic such as %%time compiles the cell under a name that has no lines.
    return (source, statement, token) if source else _find(cell, frame.f_code, frame.f_lasti)


@functools.lru_cache(maxsize=1024)
def _located(
    code: CodeType, filename: str, at: int
) -> tuple[Source | None, Statement | None, str | None]:
    lines = linecache.getlines(filename)
    return _find(parse_cell("".join(lines)), code, at) if lines else (None, None, None)


def _find(source: Source, code: CodeType, at: int) -> tuple[Source, Statement | None, str | None]:
    line, last, _, column = next(islice(code.co_positions(), at // 2, None))
    holding = [statement for statement in source.statements if line in statement.lines]
    token = source.tokens.get((last, column))
    return (
        source,
        max(holding, key=lambda s: (token in s.reads, s.lines.start), default=None),
        token,
    )


class _Reader(ast.NodeTransformer):
    """Reads statements in order, putting a token in the place of each prediction."""

    def __init__(self) -> None:
        self.source = Source()
        self._blocks = 0

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if _called(node) not in _PREDICTS:
            return self.generic_visit(node)  # type: ignore[return-value]
        token = f"_predicted_{hash(ast.unparse(node)) % 2**48}"
        self.source.tokens[node.end_lineno, node.end_col_offset] = token
        return ast.Name(token, ast.Load())

    def read(
        self,
        body: Sequence[ast.stmt],
        known: dict[str, Uses],
        control: Uses,
        *,
        local: bool,
        looped: bool,
    ) -> None:
        """Add the statements of a block, which runs under conditions that use ``control``."""
        self._blocks = block = self._blocks + 1
        for node in body:
            inner = [getattr(node, name, None) for name in ("body", "orelse", "finalbody")]
            inner += [
                part.body for name in ("handlers", "cases") for part in getattr(node, name, ())
            ]
            blocks = [part for part in inner if part]
            end = blocks[0][0].lineno - 1 if blocks else node.end_lineno or 0
            lines, start = (
                range(node.lineno, max(end, node.lineno) + 1),
                len(self.source.statements),
            )
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                self.read(node.body, dict(known), Uses(), local=True, looped=False)
                inside = self.source.statements[start:]
                own = Uses().union(*(s.uses for s in inside))
                binds, reads, mark = Uses([node.name]), own, ""
            else:
                parts = [
                    self.visit(p) for p in ast.iter_child_nodes(node) if not isinstance(p, _NESTED)
                ]
                mark = f"@{hash(tuple(map(ast.dump, parts)))}"
                binds, filled = _targets(node, parts)
                reads = Uses({mark, *filled, *(FILLED + name for name in filled if local)})
                reads = reads.union(*map(_reads, parts))
                binds |= filled
            uses = _closure(reads, known) | control
            alias = _alias(node, parts) if isinstance(node, ast.Assign) else None
            statement = Statement(lines, mark, binds, reads, uses, alias, block, local, looped)
            self.source.statements.append(statement)
            for name in binds:
                known[name] = uses
                self.source.variables[name] = uses | self.source.variables.get(name, Uses())
            again = looped or isinstance(node, ast.For | ast.While)
            for part in blocks if mark else ():
                self.read(part, known, uses, local=local, looped=again)


_NESTED = (ast.stmt, ast.ExceptHandler, ast.match_case, ast.operator)


def _closure(reads: Uses, known: dict[str, Uses]) -> Uses:
    uses = reads.union(*(known.get(t, {OUTER + t}) for t in reads if t.isidentifier()))
    # A function reads its outer variables as they are when it is called.
    uses = uses.union(*(known.get(text[1:], ()) for text in uses if text[0] == OUTER))
    return uses if len(uses) <= _MOST_USES else reads


def _targets(node: ast.stmt, parts: Sequence[ast.AST]) -> tuple[Uses, Uses]:
    """Return the variables that a statement assigns, and those that it adds to."""
    assigned, filled = set(), []
    for part in (inner for whole in parts for inner in _walk(whole)):
        if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store):
            assigned.add(part.id)
        elif isinstance(getattr(part, "ctx", None), ast.Store) and hasattr(part, "value"):
            filled.append(part.value)
        elif isinstance(part, ast.Call) and _called(part) in _FILLS and hasattr(part.func, "value"):
            filled.append(part.func.value)
    roots = {m[0] for target in filled if (m := re.match(r"[A-Za-z_]\w*", ast.unparse(target)))}
    return Uses(assigned), Uses(roots | assigned if isinstance(node, ast.AugAssign) else roots)


def _alias(node: ast.Assign, parts: Sequence[ast.AST]) -> tuple[str, str] | None:
    simple = len(node.targets) == 1 and isinstance(parts[0], ast.Name) and _is_lookup(parts[1])
    return (ast.unparse(parts[0]), ast.unparse(parts[1])) if simple else None


def _walk(node: ast.AST) -> Iterable[ast.AST]:
    yield node
    if not (isinstance(node, ast.Call) and _called(node) in _STARTS_AFRESH):
        for child in ast.iter_child_nodes(node):
            yield from _walk(child)


def _reads(expression: ast.AST) -> Iterable[str]:
    for node in _walk(expression):
        whole = not (isinstance(node, ast.Slice | ast.Tuple | ast.keyword) or _is_text(node))
        if whole and _is_lookup(node) and not isinstance(getattr(node, "ctx", None), ast.Store):
            yield ast.unparse(node)
        match node:
            case ast.Compare(left, [ast.Eq() | ast.NotEq()], [right]):
                yield MEETS
                yield from [COMPARES] * (not isinstance(right, ast.Constant) and not _is_text(left))
            case ast.BinOp(op=ast.Sub()):
                yield MEETS
            case ast.Call(args=[_, _, *_]) if _may_compare(node):
                yield MEETS
        if _rounds(node):
            yield ROUNDS


def _may_compare(call: ast.Call) -> bool:
    name = _called(call)
    return name == "zip" or not (name in _STARTS_AFRESH or hasattr(builtins, name))


def _rounds(node: ast.AST) -> bool:
    match node:
        case ast.Call():
            return _called(node) in ("round", "around", "int", "format_float_positional")
        case ast.FormattedValue(format_spec=spec):
            return spec is not None
        case ast.Constant(str(text)):
            return bool(_ROUNDING.search(text) or re.fullmatch(r"\.\d+[efg%]", text))
    return False


def _is_text(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and not isinstance(node.value, int | float)


def _is_lookup(node: ast.AST) -> bool:
    """Whether an expression only looks arrays up, and reshapes, rounds or thresholds them."""
    match node:
        case ast.Call(ast.Attribute(base, name), arguments, keywords):
            return name in PURE and all(map(_is_lookup, (base, *arguments, *keywords)))
        case ast.keyword(name, value):
            return name in ("axis", "dim", "decimals") and _is_lookup(value)
        case ast.Compare(left, [ast.Gt() | ast.GtE() | ast.Lt() | ast.LtE()], [right]):
            return _is_lookup(left) and _is_lookup(right)
        case ast.UnaryOp(ast.USub() | ast.Invert(), operand):
            return _is_lookup(operand)
        case ast.Attribute() | ast.Subscript() | ast.Slice() | ast.Tuple():
            return all(_is_lookup(p) for p in ast.iter_child_nodes(node) if isinstance(p, ast.expr))
    return isinstance(node, ast.Name | ast.Constant)


def _called(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", getattr(call.func, "id", "")))
