"""Follow a value that a function uses back through the call that gave it its arguments."""

import ast
import functools
from types import CodeType

from erm_magic.capture.expressions import called, reads_of
from erm_magic.capture.source import Source, Statement, Uses


def passed(uses: Uses, code: CodeType, source: Source, at: Statement, token: str | None) -> Uses:
    """Return what the statement ``at`` put into a value that the function ``code`` has made.

    A setting that a function prints owes nothing to the labels that it was also given.
    """
    call = source.calls.get(token)
    if call is None or (arguments := _arguments(call, code)) is None:
        return at.uses
    given = (reads | source.behind(text) for name, text, reads in arguments if name in uses)
    return at.uses & Uses([str(token)]).union(*given)


@functools.lru_cache(maxsize=256)
def _arguments(call: ast.Call, code: CodeType) -> list[tuple[str, str, Uses]] | None:
    """Return each parameter with its argument's text and reads, if the call plainly binds them."""
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    values = list(call.args)
    if isinstance(call.func, ast.Attribute) and names[:1] in (("self",), ("cls",)):
        values.insert(0, call.func.value)
    bound = dict(zip(names, values, strict=False)) | {str(k.arg): k.value for k in call.keywords}
    spread = len(values) > code.co_argcount or any(isinstance(v, ast.Starred) for v in values)
    if spread or called(call) != code.co_name or not bound.keys() <= set(names):
        return None
    return [(name, ast.unparse(value), Uses(reads_of(value))) for name, value in bound.items()]
