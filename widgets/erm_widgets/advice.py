"""What to do with the user's own model: the slider's setting as code, and the diagnosis's fixes."""

import ast
from contextlib import suppress
from typing import Any

from erm_magic.core.diagnosis.fixes.source import arguments
from erm_magic.core.results.diagnosis import Decomposition
from erm_magic.views.card import Block, Code, Line, Title
from erm_magic.views.html import render_html
from erm_magic.views.wording import fixes


class _Unquoted(str):
    """Text that stands in code as it is."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def setting_code(variable: str, param: str, value: Any, name: str) -> str:
    """Return the code that binds ``candidate``. A value that its ``name`` hides is left to fill in.

    >>> print(setting_code("tree", "max_depth", 5, "5"))
    from sklearn.base import clone
    candidate = clone(tree).set_params(max_depth=5)
    """
    value = value.item() if hasattr(value, "dtype") and not value.shape else value
    source, notes = "...", [f"# Put your value for {name} in place of the dots."]
    with suppress(ValueError, SyntaxError):
        if isinstance(value, float) or name == str(value):
            ast.literal_eval(repr(value))
            source, notes = repr(value), []
    if not variable:
        notes.append("# model is the estimator that you passed.")
    call = f"clone({variable or 'model'}).set_params({arguments({param: _Unquoted(source)})})"
    return "\n".join(["from sklearn.base import clone", *notes, f"candidate = {call}"])


def appendix(code: str, found: Decomposition | None) -> str:
    """Return the card under the picture; ``found`` diagnoses the model as it was given."""
    blocks: list[Block] = [Title("The setting on the slider"), Code(code)] if code else []
    if found and found.tried:
        context = "for your model as it is" + ", from a search cut short" * (not found.finished)
        blocks.append(Title("Fixes", context))
        blocks += fixes.offered(found) if found.fixes else [Line(fixes.in_vain(found))]
    return render_html(blocks) if blocks else ""
