"""What each statement of the user's source is made from.

That suggests which arrays a number or a prediction may come from. It never names a metric.
A statement ``uses`` the text of each expression that only looks data up, a token for each call
that predicts, a mark for any other call, the signs of what it does, and all that its variables
use in turn.
"""

import ast
import functools
import linecache
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from types import CodeType, FrameType

from erm_magic.capture.expressions import (
    FILLS,
    LEAVES,
    PREDICTS,
    ROUNDS,
    called,
    is_lookup,
    mark_of,
    reads_of,
    shown_parts,
    walk,
)

Uses = frozenset[str]

# Prefixes: a variable from outside the source, one that a function fills, and a prediction.
OUTER, FILLED, PREDICTED = "^", "+", "_predicted_"

_TEST_LABELS = re.compile(
    r"(?i)(?<![a-z])(y|labels?|targets?)(_?(te|te?st|val\w*|dev|new|true|hold\w*)\b|\[.*:)"
    r"|(?<![a-z])(test|val|valid)\w*[._\[]'?(y|labels?|targets?)\b|truth|actual"
)
_TEST_PART = re.compile(r"(?i)(?<![a-z])(test|val|valid|validation|holdout)(?![a-z])")
_PREDICTION = re.compile(r"(?i)(?<![a-z])(pred|forecast|fcst|y_?hat|naive)")
_MAGIC = re.compile(r"^(\s*)(?:%time\s+|(\w+\s*=\s*)?[%!].*)", re.MULTILINE)
# In a long notebook everything comes from everything. The nearest sources are enough.
_MOST_USES = 400
# A longer source is pasted data, or a module, and takes over 0.1 s to read.
LONGEST_SOURCE = 40_000
_NESTED = (ast.stmt, ast.ExceptHandler, ast.match_case, ast.operator)


@dataclass(frozen=True, eq=False)
class Statement:
    """One simple statement, or the header of a compound one.

    Attributes
    ----------
    reads, parts
        Its own share of ``uses``, and the uses of each thing that it prints or collects.
    alias
        The variable and the expression of an assignment, or of a loop, that only looks data up.
    block, body
        The same number for statements that run in turn, and that number for a loop's own block.
    local, looped
        Whether it stands in a function, and in a loop.
    counters
        The variables of the loops that it stands in, and of its comprehensions.
    """

    lines: range
    binds: Uses
    reads: Uses
    uses: Uses
    parts: tuple[Uses, ...]
    alias: tuple[str, str] | None
    block: int
    body: int | None
    local: bool
    looped: bool
    counters: tuple[str, ...] = ()


@dataclass
class Source:
    """A cell's or a file's statements, what each variable uses, and each call by its token."""

    statements: list[Statement] = field(default_factory=list)
    variables: dict[str, Uses] = field(default_factory=dict)
    tokens: dict[tuple[int | None, int | None], str] = field(default_factory=dict)
    arguments: dict[str | None, str] = field(default_factory=dict)
    calls: dict[str | None, ast.Call] = field(default_factory=dict)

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


def is_forecast_of(name: str, other: str, guess: Uses) -> bool:
    """Whether a name such as ``test`` meets an unobserved call's prediction, or one so named."""
    if not _TEST_PART.search(name) or _PREDICTION.search(name):
        return False
    return bool(_PREDICTION.search(other)) or any(text.startswith(PREDICTED) for text in guess)


@functools.lru_cache(maxsize=64)
def parse_cell(text: str) -> Source:
    """Return the statements of a cell or a file. Magics are left out, and bad syntax gives none."""
    plain = _MAGIC.sub(lambda m: m[1] + ("" if "%time " in m[0] else f"{m[2] or ''}None"), text)
    if len(text) > LONGEST_SOURCE:
        return Source()
    for attempt in (text, re.sub(r"\A(None\n)+", "", plain) if text[:2] == "%%" else plain):
        try:
            reader = _StatementReader()
            reader.read(ast.parse(attempt).body, _Scope({}))
            return reader.source
        except (SyntaxError, RecursionError):
            continue
    return Source()


def locate(frame: FrameType, cell: Source) -> tuple[Source, Statement | None, str | None]:
    """Return a frame's source, its running statement, and the token of its running call."""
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


@dataclass(frozen=True)
class _Scope:
    """What each variable uses so far, and what the conditions use that a block runs under."""

    known: dict[str, Uses]
    control: Uses = frozenset()
    local: bool = False
    looped: bool = False
    counters: tuple[str, ...] = ()

    def closure(self, reads: Uses) -> Uses:
        known = self.known
        uses = reads.union(*(known.get(t, {OUTER + t}) for t in reads if t.isidentifier()))
        # A function reads its outer variables as they are when it is called.
        uses = uses.union(*(known.get(text[1:], ()) for text in uses if text[0] == OUTER))
        return uses | self.control if len(uses) <= _MOST_USES else reads


class _StatementReader(ast.NodeTransformer):
    """Reads statements in order, putting a token in the place of each prediction."""

    def __init__(self) -> None:
        self.source = Source()
        self._blocks = 0

    def visit_Call(self, node: ast.Call) -> ast.AST:
        end = node.end_lineno, node.end_col_offset
        given, predicts = (*node.args, *node.keywords), called(node) in PREDICTS
        names = (n.id for part in given for n in ast.walk(part) if isinstance(n, ast.Name))
        arguments = " ".join(names)
        if predicts:
            token = f"{PREDICTED}{hash(ast.unparse(node)) % 2**48}"
        else:
            self.generic_visit(node)
            token = mark_of(node)
            self.source.calls[token] = node
        self.source.tokens[end], self.source.arguments[token] = token, arguments
        return ast.Name(token, ast.Load()) if predicts else node

    def read(self, body: Sequence[ast.stmt], scope: _Scope) -> None:
        """Add the statements of a block."""
        self._blocks = block = self._blocks + 1
        for node in body:
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                start = len(self.source.statements)
                self.read(node.body, _Scope(dict(scope.known), local=True))
                uses = Uses().union(*(inner.uses for inner in self.source.statements[start:]))
                traits = (), None, block, None, scope.local, False
                self._add(Statement(range(0), Uses([node.name]), uses, uses, *traits), scope)
                continue
            inner = [getattr(node, name, None) for name in ("body", "orelse", "finalbody")]
            inner += [p.body for name in ("handlers", "cases") for p in getattr(node, name, ())]
            blocks = [part for part in inner if part]
            last = blocks[0][0].lineno - 1 if blocks else node.end_lineno or 0
            statement = self._statement(
                node, range(node.lineno, max(last, node.lineno) + 1), block, scope
            )
            self._add(statement, scope)
            looped = scope.looped or isinstance(node, ast.For | ast.While)
            within = _Scope(scope.known, statement.uses, scope.local, looped, statement.counters)
            for part in blocks:
                self.read(part, within)

    def _statement(self, node: ast.stmt, lines: range, block: int, scope: _Scope) -> Statement:
        own = [self.visit(p) for p in ast.iter_child_nodes(node) if not isinstance(p, _NESTED)]
        assigned, filled = _targets(node, own)
        reads = filled.union((FILLED + name for name in filled if scope.local), *map(reads_of, own))
        reads |= {LEAVES} if scope.looped and isinstance(node, ast.Break | ast.Return) else set()
        # A format that rounds stands apart from the numbers that go into it.
        shared = (
            reads & {ROUNDS}
            if re.search(r"%|\.format\(", "".join(map(ast.unparse, own)))
            else Uses()
        )
        parts = tuple(
            scope.closure(shared.union(reads_of(p))) for e in own[-1:] for p in shown_parts(e)
        )
        simple = isinstance(node, ast.Assign | ast.For) and len(own) == 2
        simple = simple and isinstance(own[0], ast.Name) and is_lookup(own[1])
        alias = (ast.unparse(own[0]), ast.unparse(own[1])) if simple else None
        body = self._blocks + 1 if isinstance(node, ast.For) else None
        uses = scope.closure(reads)
        return Statement(
            lines,
            assigned | filled,
            reads,
            uses,
            parts,
            alias,
            block,
            body,
            scope.local,
            scope.looped,
            (*scope.counters, *_counters(node, own)),
        )

    def _add(self, statement: Statement, scope: _Scope) -> None:
        self.source.statements.append(statement)
        for name in statement.binds:
            scope.known[name] = statement.uses
            self.source.variables[name] = statement.uses | self.source.variables.get(name, Uses())


def _counters(node: ast.stmt, parts: Sequence[ast.AST]) -> list[str]:
    inner = (n for part in parts for n in ast.walk(part) if isinstance(n, ast.comprehension))
    targets = [node.target] if isinstance(node, ast.For) else []
    targets += (loop.target for loop in inner)
    return [n.id for target in targets for n in ast.walk(target) if isinstance(n, ast.Name)]


def _targets(node: ast.stmt, parts: Sequence[ast.AST]) -> tuple[Uses, Uses]:
    """Return the variables that a statement assigns, and those that it adds to."""
    assigned, filled = set(), []
    for part in (inner for whole in parts for inner in walk(whole)):
        if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store):
            assigned.add(part.id)
        elif isinstance(getattr(part, "ctx", None), ast.Store) and hasattr(part, "value"):
            filled.append(part.value)
        elif isinstance(part, ast.Call) and called(part) in FILLS and hasattr(part.func, "value"):
            filled.append(part.func.value)
    roots = {m[0] for target in filled if (m := re.match(r"[A-Za-z_]\w*", ast.unparse(target)))}
    return Uses(assigned), Uses(roots | assigned if isinstance(node, ast.AugAssign) else roots)
