"""What the user's own variables and source say about a call."""

import numbers
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice, pairwise
from types import FrameType
from typing import Any

from erm_magic.capture.cell import CellState
from erm_magic.capture.lookups import look_up, scope_of
from erm_magic.capture.passing import passed
from erm_magic.capture.predictions import Origin
from erm_magic.capture.source import Flow, Source, Statement, Uses, locate
from erm_magic.core.naming import is_name
from erm_magic.core.records.learners import last_step

_VALIDATION = re.compile(
    r"(?i)(^|_|^[xy])(val|valid|validation|dev)\d?($|_|loader|data|set)|^[xy]_?va?$"
)
_MOST_ITEMS = 200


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
        inner = self.places[0][2]
        parts = list(inner.parts or [inner.uses])
        for (callee, *_), (_, source, at, token) in pairwise(self.places):
            parts = [part | passed(part, callee.f_code, source, at, token) for part in parts]
        return [self._flow.expand(part) for part in parts]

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

    def name_of(self, guess: Any) -> str | None:
        """Return the key or the variable that holds predictions of no known model."""
        return self.label_of(guess) or next(filter(is_name, self._names_of(guess)), None)

    def names_validation(self, y: Any) -> bool:
        """Whether the labels go by a name such as ``y_val``."""
        return any(map(is_validation_name, self._names_of(y)))

    def names_test(self, y: Any) -> bool:
        """Whether they go by a name such as ``y_test``."""
        return any(re.search(r"(?i)te?st", name) for name in self._names_of(y))

    def _names_of(self, value: Any) -> Iterator[str]:
        for frame in self.frames:
            yield from (n for n in frame.f_code.co_names if frame.f_globals.get(n) is value)


def is_validation_name(text: str) -> bool:
    """Whether a name says that its rows are meant for choosing."""
    return bool(_VALIDATION.search(text))


def numbers_among(uses: Uses, *scopes: Any) -> set[float]:
    """Return the plain numbers that some expressions stand for, as literals or variables."""
    values = (look_up(text, scope) for scope in scopes for text in uses if "(" not in text)
    return {float(value) for value in values if isinstance(value, numbers.Real)}
