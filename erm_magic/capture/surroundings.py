"""What the user's own variables and source say about a call."""

import ast
import numbers
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from erm_magic.capture.attribution import Origin
from erm_magic.capture.calls import packages_of
from erm_magic.capture.cell import CellState
from erm_magic.capture.lookups import look_up, scope_of
from erm_magic.capture.source import Flow, Source, Statement, Uses, locate
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.naming import is_name
from erm_magic.core.records.learners import last_step

_VALIDATION = re.compile(r"(?i)(^|_|^[xy])(val|valid|validation|dev)\d?($|_|loader|data|set)")
_COLUMN = re.compile(r"\w+[.\[][^()<>]+")
_SAME_VALUES = re.compile(r"\.(values|to_numpy\(\))$")
_MOST_ITEMS, _MOST_WEIGHTS = 200, 6
# A longer text is no name, and a larger whole number is more likely an id than a setting.
_LONGEST_NAME, _LARGEST = 40, 1_000_000


class Cut(NamedTuple):
    """Scores as the source spells them, and the threshold that turns them into classes."""

    text: str
    scores: Array
    threshold: float


class Surroundings:
    """The user's running statements, innermost first. It must not outlive the call."""

    def __init__(self, frames: Sequence[FrameType], cell: CellState, flow: Flow) -> None:
        self.frames, self._cell, self._flow = frames, cell, flow

    @cached_property
    def places(self) -> list[tuple[FrameType, Source, Statement, str | None]]:
        """Each frame with its source, its statement, and the token of its running call."""
        found = ((frame, *locate(frame, self._cell.parsed)) for frame in self.frames)
        return [(frame, source, at, token) for frame, source, at, token in found if at]

    @cached_property
    def uses(self) -> Uses:
        """All that the statements use."""
        return self._flow.expand(Uses().union(*(at.uses for _, _, at, _ in self.places)))

    @property
    def parts(self) -> list[Uses]:
        """All that each thing uses that the innermost statement prints."""
        (_, _, inner, _), *outer = self.places
        passed = Uses().union(*(at.uses for _, _, at, _ in outer))
        return [self._flow.expand(part | passed) for part in inner.parts or [inner.uses]]

    @property
    def clues(self) -> Uses:
        """What stands for this call among the uses of whatever is made from it."""
        return Uses(token for *_, token in self.places if token)

    @property
    def marks(self) -> Uses:
        """What stands for the calls of the innermost statement among the uses of its results."""
        return Uses(text for _, _, at, _ in self.places[:1] for text in at.reads if text[0] == "@")

    @property
    def given(self) -> Uses:
        """All that the arguments of the running calls may be made from."""
        given = (
            source.behind(source.arguments.get(token, "")) for _, source, _, token in self.places
        )
        return self._flow.expand(Uses().union(*given))

    @property
    def origin(self) -> Origin:
        """What an array that the statements pass on was made from."""
        return Origin(
            lambda: self.uses, lambda: numbers_among(self.uses, *map(scope_of, self.frames))
        )

    def label_of(self, model: Any) -> str | None:
        """Return the model's name in a dict, or in a list of pairs, that the calling code uses."""
        ours = {id(model), id(last_step(model))}
        for frame in self.frames:
            for name in frame.f_code.co_names:
                held = frame.f_globals.get(name)
                items = held.items() if type(held) is dict else held if type(held) is list else ()
                for item in islice(items, _MOST_ITEMS):
                    if type(item) is tuple and any(id(part) in ours for part in item[:2]):
                        key = next((part for part in item[:2] if isinstance(part, str)), None)
                        if key and key not in ("model", "estimator", "clf") and is_name(key):
                            return " ".join(key.split())[:60]
        return None

    @property
    def turn(self) -> tuple[tuple[str, str], ...]:
        """The variables of the running loops and the arguments of the running functions."""
        found: dict[str, str | None] = {}
        for frame, _, at, _ in reversed(self.places):
            code = frame.f_code
            if names := (*code.co_varnames[: code.co_argcount], *at.counters):
                scope = scope_of(frame)
                found |= {name: self._shown(scope.get(name)) for name in names if name in scope}
        return tuple((name, text) for name, text in found.items() if text and name != "_")

    def _shown(self, value: Any) -> str | None:
        """Return a number, a few weights, or a name that the cell spells out. Else it is data."""
        if type(value) is str:
            typed = any(f"{quote}{value}{quote}" in self._cell.source for quote in "'\"")
            return repr(value) if typed and len(value) <= _LONGEST_NAME and is_name(value) else None
        if type(value) is float or isinstance(value, np.floating):
            return f"{value:.4g}"
        if type(value) is np.ndarray and value.dtype.kind == "f" and value.size <= _MOST_WEIGHTS:
            return f"({', '.join(f'{weight:.3g}' for weight in value.flat)})"
        whole = type(value) in (int, bool) or isinstance(value, np.integer)
        return str(value) if value is None or (whole and -_LARGEST < value < _LARGEST) else None

    def words_for(self, given: Any, guess: Array) -> tuple[str | None, Cut | None]:
        """Return the user's name for predictions of no known model, and the cut that made them."""
        name = self.label_of(given) or next(filter(is_name, self._names_of(given)), None)
        if not self.places:
            return name, None
        frame, source, at, token = self.places[0]
        scope = scope_of(frame)
        cut = _cut_of(guess, {*at.reads, *filter(str.isidentifier, self.uses)}, scope)
        if name is None and (node := source.guesses.get(token)):
            text = _SAME_VALUES.sub("", cut.text if cut else ast.unparse(node))
            name = name_for(text, look_up(text, scope))
        return name, cut

    def names_validation(self, y: Any) -> bool:
        """Whether the labels go by a name such as ``y_val``."""
        return any(map(is_validation_name, self._names_of(y)))

    def names_test(self, y: Any) -> bool:
        """Whether they go by a name such as ``y_test``."""
        return any("test" in name.lower() for name in self._names_of(y))

    def _names_of(self, value: Any) -> Iterator[str]:
        for frame in self.frames:
            yield from (n for n in frame.f_code.co_names if frame.f_globals.get(n) is value)


def name_for(text: str, value: Any) -> str | None:
    """Return what to call an array: the column that an expression looks up, or that expression."""
    column = getattr(value, "name", None) if _is_series(value) else None
    name = column if type(column) is str and _COLUMN.fullmatch(text) else text
    return name if len(name) <= _LONGEST_NAME and is_name(name) else None


def _is_series(value: Any) -> bool:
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
        if (type(value) is np.ndarray or _is_series(value)) and value.shape == guess.shape
    }
    found = {
        cut: Cut(text, scores, cut)
        for text, scores in arrays.items()
        for cut in (cuts if scores.dtype.kind == "f" else ())
        if (guess == (scores > cut)).all() or (guess == (scores >= cut)).all()
    }
    return found.popitem()[1] if len(found) == 1 else None


def is_validation_name(text: str) -> bool:
    """Whether a name says that its rows are meant for choosing."""
    return bool(_VALIDATION.search(text))


def numbers_among(uses: Uses, *scopes: Any) -> set[float]:
    """Return the plain numbers that some expressions stand for, as literals or variables."""
    values = (look_up(text, scope) for scope in scopes for text in uses if "(" not in text)
    return {float(value) for value in values if isinstance(value, numbers.Real)}
