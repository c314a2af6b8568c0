"""The user's own words for what was scored: a column, an expression, or a loop's values.

They are saved with the report, so anything that may be data or a secret is left out.
"""

import ast
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from erm_magic.capture.calls import packages_of
from erm_magic.capture.lookups import look_up, scope_of
from erm_magic.capture.surroundings import Surroundings
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.naming import is_name

_COLUMN = re.compile(r"\w+[.\[][^()<>]+")
_KEYS = re.compile(r"\['[^][]*']")
# Text that is no key, or a row of values.
_LITERALS = re.compile(r"""['"]|(,.*){3}""")
_SAME_VALUES = re.compile(r"\.(values|to_numpy\(\))$")
_GUESSES: Sequence[str] = ("y_pred", "y_score", "y_proba")
_MOST_WEIGHTS = 6
# A longer text is no name, and a larger whole number is more likely an id than a setting.
_LONGEST_NAME, _LARGEST = 40, 1_000_000


class Cut(NamedTuple):
    """Scores as the source spells them, and the threshold that turns them into classes."""

    text: str
    scores: Array
    threshold: float


def turn_of(around: Surroundings, source: str) -> tuple[tuple[str, str], ...]:
    """Return the variables of the running loops and the arguments of the running functions."""
    found: dict[str, str | None] = {}
    for frame, _, at, _ in reversed(around.places):
        code = frame.f_code
        if names := (*code.co_varnames[: code.co_argcount], *at.counters):
            scope = scope_of(frame)
            found |= {name: _shown(scope[name], source) for name in names if name in scope}
    return tuple((name, text) for name, text in found.items() if text and name != "_")


def _shown(value: Any, source: str) -> str | None:
    """Return a number, a few weights, or a name that the source spells out."""
    if type(value) is str:
        named = len(value) <= _LONGEST_NAME and is_name(value)
        return repr(value) if named and any(f"{q}{value}{q}" in source for q in "'\"") else None
    if type(value) is float or isinstance(value, np.floating):
        return f"{value:.4g}"
    if type(value) is np.ndarray and value.dtype.kind == "f" and value.size <= _MOST_WEIGHTS:
        return f"({', '.join(f'{weight:.3g}' for weight in value.flat)})"
    whole = type(value) in (int, bool) or isinstance(value, np.integer)
    return str(value) if value is None or (whole and -_LARGEST < value < _LARGEST) else None


def words_for(around: Surroundings, given: Any, guess: Array) -> tuple[str | None, Cut | None]:
    """Return the user's name for predictions of no known model, and the cut that made them."""
    name, place, keywords = around.name_of(given), 1, _GUESSES
    for frame, source, at, token in around.places:
        scope, code = scope_of(frame), frame.f_code
        cut = _cut_of(guess, {*at.reads, *filter(str.isidentifier, around.uses)}, scope)
        text = _SAME_VALUES.sub(
            "", cut.text if cut else _argument(source.calls.get(token), place, keywords)
        )
        parameters = [p for p in code.co_varnames[: code.co_argcount] if p != "self"]
        if cut or text not in parameters:
            return name or (name_for(text, look_up(text, scope)) if text else None), cut
        # A helper's own name for its argument says nothing, so ask its caller.
        place, keywords = parameters.index(text), (text,)
    return name, None


def _argument(call: ast.Call | None, place: int, keywords: Sequence[str]) -> str:
    if call is None or any(isinstance(one, ast.Starred) for one in call.args):
        return ""
    named = [one.value for one in call.keywords if one.arg in keywords]
    return "".join(map(ast.unparse, named[:1] or call.args[place : place + 1]))


def name_for(text: str, value: Any) -> str | None:
    """Return what to call an array: the column that an expression looks up, or that expression."""
    column = getattr(value, "name", None) if _is_column(value) else None
    name = column if type(column) is str and _COLUMN.fullmatch(text) else text
    literal = name is text and _LITERALS.search(_KEYS.sub("", text))
    return name if len(name) <= _LONGEST_NAME and is_name(name) and not literal else None


def _is_column(value: Any) -> bool:
    return type(value).__name__ == "Series" and packages_of(type(value))[0] in ("pandas", "polars")


def _cut_of(guess: Array, texts: Iterable[str], scope: Mapping[str, Any]) -> Cut | None:
    """Return the scores and the one threshold, among some expressions, that give the classes."""
    if guess.ndim > 1 or guess.dtype.kind not in "biu":
        return None
    values = {text: look_up(text, scope) for text in sorted(texts) if "(" not in text}
    cuts = {float(value) for value in values.values() if isinstance(value, float)}
    arrays = {
        text: np.asarray(value)
        for text, value in (values.items() if cuts else ())
        if (type(value) is np.ndarray or _is_column(value)) and value.shape == guess.shape
    }
    found = {
        cut: Cut(text, scores, cut)
        for text, scores in arrays.items()
        for cut in (cuts if scores.dtype.kind == "f" else ())
        if _gives(scores[:64], cut, guess[:64]) and _gives(scores, cut, guess)
    }
    return found.popitem()[1] if len(found) == 1 else None


def _gives(scores: Array, cut: float, classes: Array) -> bool:
    return bool((classes == (scores > cut)).all() or (classes == (scores >= cut)).all())
