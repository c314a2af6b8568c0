"""What the user's source and variables say about one call of a network."""

import re
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice, takewhile
from operator import attrgetter
from typing import Any

import numpy as np

from erm_magic.capture.arrays import rows_in
from erm_magic.capture.expressions import LEAVES
from erm_magic.capture.lookups import look_up, scope_of
from erm_magic.capture.networks.passes import VALIDATION, Pass, PassSite
from erm_magic.capture.networks.tensors import is_label_name, is_plain, labels_in, may_be_labels
from erm_magic.capture.source import Source, Statement, Uses
from erm_magic.capture.surroundings import Surroundings
from erm_magic.core.records.learners import Learner, learner_of
from erm_magic.core.records.scores import CallSite

_MOST_TEXTS, _MOST_STATEMENTS, _MOST_KEYS = 3, 12, 8
_DOTTED = re.compile(r"[A-Za-z_]\w*(\.\w+)*")


def line_at(model: Any, loader: Any, first: Any, site: CallSite, around: Surroundings) -> PassSite:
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
    if loader is None:
        names |= set(_loaders_behind(names, around))
    names |= {name for name in _names_of(rows, around) if name not in scopes[-1]}
    names |= set(_library_names(around))
    learner, label = network_learner(model), around.label_of(model)
    stops = any(_leads_out(source, at, scope_of(frame)) for frame, source, at, _ in around.places)
    line = PassSite(site, learner, label, around.clues, tuple(sorted(names)), stops)
    if loader is not None:
        return line
    texts = _label_texts(around, first)
    return replace(line, label_texts=texts, whole_texts=_whole_texts(around, len(first)))


def _loaders_behind(names: set[str], around: Surroundings) -> Iterator[str]:
    """Yield the name of a loader whose one batch was taken, as by ``next(iter(loader))``."""
    for _, source, at, token in around.places[:1]:
        given = names.union(source.arguments.get(token, "").split())
        earlier = reversed(source.statements[: source.statements.index(at)])
        reads = next((step.reads for step in earlier if step.binds & given), Uses())
        yield from (name for name in reads if "next" in reads and name.isidentifier())


def _library_names(around: Surroundings) -> Iterator[str]:
    """Yield the names of rows that a running library was given to validate on."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if (name := frame.f_code.co_name) == VALIDATION:
            yield name
        elif name == "evaluate" and "eval_dataset" in (given := frame.f_locals):  # Transformers.
            data = given["eval_dataset"]
            own = getattr(given.get("self"), "__dict__", {}).get("eval_dataset")
            yield from [VALIDATION] * (data is own is not None)
            yield from _names_of(data, around)


def _names_of(data: Any, around: Surroundings) -> list[str]:
    """Return the notebook's variables that hold an object, and its keys in their dicts."""
    held = around.frames[-1].f_globals if around.frames and data is not None else {}
    dicts = (v for name, v in held.items() if isinstance(v, dict) and not name.startswith("_"))
    items = (item for one in dicts for item in islice(dict.items(one), _MOST_KEYS))
    return [k for k, value in (*held.items(), *items) if value is data and isinstance(k, str)]


def _leads_out(source: Source, at: Statement, scope: Mapping[str, Any]) -> bool:
    """Whether a loop is left on what follows from a statement, or from a stopper that it feeds.

    Equal calls have one mark among the uses, so the score is followed from variable to variable.
    """
    tied, conditions = set[str](), list[Uses]()
    for step in takewhile(attrgetter("looped"), source.statements[source.statements.index(at) :]):
        if not (step is at or tied & step.reads or any(uses <= step.uses for uses in conditions)):
            tied -= step.binds
        elif LEAVES in step.reads:
            return step is not at
        else:
            kinds = {name: f"{name} {type(scope.get(name)).__name__}" for name in step.reads}
            tied |= step.binds | {name for name, kind in kinds.items() if "stop" in kind.lower()}
            conditions += [] if step.binds else [step.uses]
    return False


def network_learner(model: Any) -> Learner:
    """Return the learner that a network is. The shapes of its weights stand for its settings."""
    inner = vars(model).get("_modules", {}).get("_orig_mod", model)  # What torch.compile wraps.
    shapes = tuple(tuple(w.shape) for w in sys.modules["torch"].nn.Module.parameters(inner))
    return replace(learner_of(inner), settings=(("shapes", hash(shapes)),))


def _label_texts(around: Surroundings, first: Any) -> tuple[tuple[int, str], ...]:
    """Return the expressions that may be the labels, among those that the coming lines read."""
    found: dict[tuple[int, str], tuple[bool, bool]] = {}
    for depth, (frame, source, at, _) in enumerate(around.places):
        scope, bound = scope_of(frame), set[str]()
        for statement in source.following(at)[:_MOST_STATEMENTS]:
            for text in sorted(statement.reads - bound, key=len):
                value = None if "(" in text else _look_up(text, scope)
                named = is_label_name(text)
                # Of all the plain numbers at hand, only one with such a name is a row's label.
                if value is first or (
                    type(value) in (int, float) and not (named and text in scope)
                ):
                    continue
                if (labels := as_labels(value, len(first))) is not None:
                    found.setdefault((depth, text), (not named, labels.ndim > 1))
            bound |= statement.binds
    return tuple(sorted(found, key=found.__getitem__)[:_MOST_TEXTS])


def _whole_texts(around: Surroundings, n: int) -> tuple[tuple[int, str], ...]:
    """Return the longer arrays that the coming lines may cut the labels of ``n`` rows from."""
    found = []
    for depth, (frame, source, at, _) in enumerate(around.places):
        coming = source.following(at)[:_MOST_STATEMENTS]
        reads = {text for statement in coming for text in statement.reads}
        reads |= {name for text in reads if text.isidentifier() for name in source.behind(text)}
        scope = scope_of(frame)
        for text in sorted(text for text in reads if _DOTTED.fullmatch(text)):
            value = _look_up(text, scope)
            longer = (len(value) if is_plain(value) else rows_in(value)) > n
            flat = longer and (getattr(value, "ndim", 1) == 1 or is_label_name(text))
            found += [(depth, text)] * flat
    return tuple(sorted(found, key=lambda key: not is_label_name(key[1]))[: 2 * _MOST_TEXTS])


def labels_around(running: Pass, n: int, around: Surroundings) -> list[Any]:
    """Return what may be the labels of a call: in its loader's batch, or on the coming lines."""
    if running.feed:
        return labels_in(running.feed.batch or [], n)
    given = values_of(running.line.label_texts, around)
    running.given = running.given or given[:1]
    return [found for value in given if (found := as_labels(value, n)) is not None]


def values_of(texts: Sequence[tuple[int, str]], around: Surroundings) -> list[Any]:
    """Return what some of a line's expressions hold now."""
    return [_look_up(text, scope_of(around.places[depth][0])) for depth, text in texts]


def is_variable(value: Any, around: Surroundings) -> bool:
    """Whether the notebook has a name for this very object."""
    return value is not None and any(value is held for held in around.frames[-1].f_globals.values())


def _look_up(text: str, scope: Mapping[str, Any]) -> Any:
    """Return an expression's value, which may be an attribute that a dataset holds."""
    if "." not in text or not _DOTTED.fullmatch(text):
        return look_up(text, scope)
    name, *attributes = text.split(".")
    value = scope.get(name)
    for attribute in attributes:
        value = getattr(value, "__dict__", {}).get(attribute)
    return look_up(text, scope) if value is None else value


def as_labels(value: Any, n: int) -> Any:
    """Return a tensor with the labels of ``n`` rows, if the value may be those."""
    torch, kind = sys.modules["torch"], type(value)
    if kind is torch.Tensor:
        value = value if value.ndim else value.detach().reshape(1)
        return value if is_plain(value) and may_be_labels(value, n) else None
    if n == 1 and (kind in (int, float) or isinstance(value, np.integer | np.floating)):
        return torch.from_numpy(np.array([value]))
    if kind is list and len(value) == n and all(type(item) in (int, float) for item in value):
        return torch.from_numpy(np.array(value))
    if kind.__name__ in ("ndarray", "Series") and value.shape[:1] == (n,):
        numbers = isinstance(value.dtype, np.dtype) and value.dtype.kind in "bif"
        return torch.from_numpy(np.array(value)) if numbers and may_be_labels(value, n) else None
    return None
