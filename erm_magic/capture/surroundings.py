"""What the user's own variables and source say about a call."""

import linecache
import numbers
import re
from collections import ChainMap
from collections.abc import Mapping, Sequence
from itertools import islice
from types import FrameType
from typing import Any

from erm_magic.core.records.learners import last_step

_COMPARED = re.compile(r"[<>]=?\s*([\w.]+)|threshold\s*=\s*([\w.]+)")
_VALIDATION = re.compile(r"(?i)(^|_|^[xy])(val|valid|validation|dev)\d?($|_)")
_MOST_ITEMS = 200


def label_of(model: Any, callers: Sequence[FrameType]) -> str | None:
    """Return the model's name in a dict, or in a list of pairs, that the calling code uses."""
    ours = {id(model), id(last_step(model))}
    for frame in callers:
        for name in frame.f_code.co_names:
            held = frame.f_globals.get(name)
            items = held.items() if type(held) is dict else held if type(held) is list else ()
            for item in islice(items, _MOST_ITEMS):
                if type(item) is tuple and any(id(part) in ours for part in item[:2]):
                    key = next((part for part in item[:2] if isinstance(part, str)), None)
                    if key not in (None, "model", "estimator", "clf"):
                        return " ".join(str(key).split())[:60]
    return None


def thresholds(
    sources: Sequence[str], callers: Sequence[FrameType], namespace: Mapping[str, Any]
) -> set[float]:
    """Return the numbers that the code compares something with, as literals or variables."""
    scope: Mapping[str, Any] = namespace
    if callers:
        scope = ChainMap(dict(callers[0].f_locals), callers[0].f_globals)
        sources = [*sources, "".join(linecache.getlines(callers[0].f_code.co_filename))]
    words = {first or second for text in sources for first, second in _COMPARED.findall(text)}
    literals = {float(word) for word in words if re.fullmatch(r"\d+\.?\d*|\.\d+", word)}
    variables = (scope.get(word) for word in words)
    return literals | {float(value) for value in variables if isinstance(value, numbers.Real)}


def is_named_validation(y: Any, callers: Sequence[FrameType]) -> bool:
    """Whether the labels go by a name such as ``y_val``."""
    return any(
        _VALIDATION.search(name) and frame.f_globals.get(name) is y
        for frame in callers
        for name in frame.f_code.co_names
    )
