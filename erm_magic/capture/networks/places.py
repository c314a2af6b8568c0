"""What the user's source and variables say about one call of a network."""

import sys
from dataclasses import replace
from typing import Any

import numpy as np

from erm_magic.capture.lookups import look_up, scope_of
from erm_magic.capture.networks.passes import Line
from erm_magic.capture.networks.tensors import is_label_name, is_plain, may_be_labels
from erm_magic.capture.surroundings import Surroundings
from erm_magic.core.records.learners import Learner, learner_of
from erm_magic.core.records.scores import CallSite

_MOST_TEXTS, _MOST_STATEMENTS = 3, 12


def line_at(model: Any, loader: Any, first: Any, site: CallSite, around: Surroundings) -> Line:
    """Return the line of a call whose ``first`` input came from a loader, or from none."""
    rows = first if loader is None else loader
    scopes = [scope_of(frame) for frame in around.frames]
    read = {
        name
        for frame in around.frames
        for name in (*frame.f_code.co_names, *frame.f_code.co_varnames)
    }
    names = {name for scope in scopes[-1:] for name in read if scope.get(name) is rows}
    if not names:  # The rows were cut or converted on their way in.
        given = (source.arguments.get(token, "") for _, source, _, token in around.places)
        names = {name for text in given for name in text.split()}
    line = Line(
        site, network_learner(model), around.label_of(model), around.clues, tuple(sorted(names))
    )
    return line if loader is not None else replace(line, label_texts=_label_texts(around, first))


def network_learner(model: Any) -> Learner:
    """Return the learner that a network is. The shapes of its weights stand for its settings."""
    inner = vars(model).get("_modules", {}).get("_orig_mod", model)  # What torch.compile wraps.
    shapes = tuple(tuple(w.shape) for w in sys.modules["torch"].nn.Module.parameters(inner))
    return replace(learner_of(inner), settings=(("shapes", hash(shapes)),))


def _label_texts(around: Surroundings, first: Any) -> tuple[tuple[int, str], ...]:
    """Return the expressions that may be the labels, among those that the coming lines read."""
    found: dict[tuple[int, str], bool] = {}
    for depth, (frame, source, at, _) in enumerate(around.places):
        scope, bound = scope_of(frame), set[str]()
        for statement in source.following(at)[:_MOST_STATEMENTS]:
            for text in sorted(statement.reads - bound, key=len):
                value = _as_labels(look_up(text, scope), len(first))
                if value is not None and value is not first and "(" not in text:
                    found.setdefault((depth, text), is_label_name(text) or value.ndim == 1)
            bound |= statement.binds
    return tuple(sorted(found, key=lambda key: not found[key])[:_MOST_TEXTS])


def labels_near(line: Line, around: Surroundings, n: int) -> list[Any]:
    """Return what a line's expressions for labels hold now."""
    texts = ((text, around.places[depth][0]) for depth, text in line.label_texts)
    found = (_as_labels(look_up(text, scope_of(frame)), n) for text, frame in texts)
    return [labels for labels in found if labels is not None]


def _as_labels(value: Any, n: int) -> Any:
    if getattr(type(value), "__name__", "") in ("ndarray", "Series") and value.shape[:1] == (n,):
        numbers = isinstance(value.dtype, np.dtype) and value.dtype.kind in "bif"
        small = numbers and may_be_labels(value, n)
        return sys.modules["torch"].from_numpy(np.array(value)) if small else None
    return value if is_plain(value) and may_be_labels(value, n) else None
