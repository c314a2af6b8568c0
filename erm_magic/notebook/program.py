"""Run a cell's code where IPython cannot run it for us: in a sweep, or under another magic."""

import ast
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from inspect import CO_COROUTINE
from types import CodeType
from typing import Any

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell


@dataclass(frozen=True)
class _Compiled:
    code: CodeType | None
    pins: frozenset[str]


class Program:
    """A cell, compiled once, in which the first top-level assignment to each pinned name is ours.

    It runs in the real namespace: in a copy, functions from earlier cells would read old values.
    """

    def __init__(
        self, shell: InteractiveShell, source: str, *, number: int, pinned: Collection[str] = ()
    ) -> None:
        self._shell = shell
        # The header was line 1, and IPython drops the blank lines after it.
        skipped = 1 + source.removesuffix(source.lstrip()).count("\n")
        text = "\n" * skipped + shell.transform_cell(source)
        self.filename = filename = shell.compile.cache(text, number)
        tree = shell.transform_ast(shell.compile.ast_parse(text, filename=filename))
        self.reads, self.assigns = _names(tree, ast.Load), _names(tree, ast.Store)

        def build(node: ast.Module | ast.Expression, mode: str) -> CodeType:
            code: CodeType = compile(node, filename, mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, True)
            if code.co_flags & CO_COROUTINE:
                raise UsageError(
                    "Top-level await works only when %%erm_experiment is the cell's first line, "
                    "without --sweep or --repeat. Await the data in an earlier cell."
                )
            return code

        self._statements = []
        waiting = set(pinned)
        for node in tree.body:
            stored = _assigned(node)
            pins = frozenset(stored & waiting - _names(node, ast.Load))
            waiting -= stored
            code: CodeType | None
            if node is tree.body[-1] and isinstance(node, ast.Expr):
                code = build(ast.Expression(node.value), "eval")
            else:
                code = None if pins and pins == stored else build(ast.Module([node], []), "exec")
            self._statements.append(_Compiled(code, pins))

    def run(self, values: Mapping[str, Any]) -> Any:
        """Run the cell with the pinned names set to ``values``, and return its last value."""
        __tracebackhide__ = True
        namespace = self._shell.user_ns
        namespace.update(values)
        value = None
        for statement in self._statements:
            value = statement.code and eval(statement.code, self._shell.user_global_ns, namespace)
            namespace.update({name: values[name] for name in statement.pins})
        return value


def _names(node: ast.AST, context: type[ast.expr_context]) -> set[str]:
    return {n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, context)}


def _assigned(node: ast.stmt) -> set[str]:
    """Return the targets of an assignment: names, and the text of any other target."""
    match node:
        case ast.Assign(targets):
            pass
        case ast.AnnAssign(target, value=ast.expr()):
            targets = [target]
        case _:
            return set()
    return {name for t in targets for name in (_names(t, ast.Store) or {ast.unparse(t)})}
