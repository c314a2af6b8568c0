"""One adapter per library, in a module of its name. Each is imported once its library has been.

Importing an adapter imports nothing heavy, since its library may be halfway through its own import.
"""

import functools
import pkgutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from importlib import import_module
from types import CodeType, FrameType
from typing import Any

from erm_magic.capture.calls import Adapter, Watched, packages_of
from erm_magic.capture.facts import Training
from erm_magic.capture.log_facts import Logged

_ANY_LIBRARY = "models"
LIBRARIES = frozenset(m.name for m in pkgutil.iter_modules(__path__)) - {_ANY_LIBRARY}


@functools.cache
def adapter_of(library: str) -> Adapter:
    """Return a library's adapter. That of an unknown one watches and promises nothing."""
    if library not in LIBRARIES and library != _ANY_LIBRARY:
        return Adapter()
    adapter: Adapter = import_module(f"{__name__}.{library}").ADAPTER
    return adapter


def is_stock(model: Any) -> bool:
    """Whether a model's class is a known library's own, so that its properties only read."""
    return adapter_of(packages_of(type(model))[0]).stock


def learns_afresh(model: Any) -> bool:
    """Whether a model's fit takes all that it learns from the rows that it is given."""
    return any(adapter_of(name).afresh for name in packages_of(type(model)))


def weights_of(model: Any) -> int | None:
    """Return a hash of what a model has learnt, if its library can tell."""
    readers = (adapter_of(name).weights for name in packages_of(type(model)))
    return next((read(model) for read in readers if read), None)


def training_of(model: Any, arguments: Mapping[str, Any]) -> Training:
    """Return how a fit goes. A wrapper passes its arguments on to the models inside it."""
    from erm_magic.core.records.learners import last_step, parameters

    arguments = {name.rpartition("__")[2]: value for name, value in arguments.items()}
    training = _by_its_library(model := last_step(model), arguments)
    if training.stopped_on or arguments.get("eval_set") is None:
        return training
    parts = (part for part in parameters(model).values() if hasattr(type(part), "fit"))
    inside = [rows for part in parts for rows in _by_its_library(part, arguments).stopped_on]
    return replace(training, stopped_on=inside)


def logs_of_last_step(pipeline: Any, arguments: Mapping[str, Any]) -> Iterator[Logged]:
    """Yield what the last step of a pipeline logged, as the pipeline's own log."""
    name, step = pipeline.steps[-1]
    own = {
        k.removeprefix(f"{name}__"): v for k, v in arguments.items() if k.startswith(f"{name}__")
    }
    libraries = (adapter_of(name) for name in packages_of(type(step)))
    logs = next((adapter.logs for adapter in libraries if adapter.logs), None)
    for fact in logs(step, own) if logs else ():
        if isinstance(fact, Logged):
            yield replace(fact, model=pipeline)


def _by_its_library(model: Any, arguments: Mapping[str, Any]) -> Training:
    rules = (adapter_of(name).training for name in packages_of(type(model)))
    # What an unknown model keeps from one fit to the next is not known, and so is not claimed.
    return next((rule(model, arguments) for rule in rules if rule), Training())


class CallTable:
    """The watched calls of the libraries that have been imported so far."""

    def __init__(self) -> None:
        # The start of a module's code is where a library is seen to be imported.
        self.names = {"<module>"}
        self.metrics: set[str] = set()
        self._entries: dict[str, list[Watched]] = {}
        self._general: set[Watched] = set()
        self._own: list[Watched] = []
        self._found: dict[CodeType, Watched] = {}  # The calls that their code alone tells.
        self._waiting = set(LIBRARIES)
        self._add(_ANY_LIBRARY)

    def refresh(self) -> None:
        """Add the libraries that have been imported since."""
        for library in sorted(name for name in self._waiting if name in sys.modules):
            self._waiting.remove(library)
            self._add(library)

    def declare(self, own: Iterable[Watched]) -> None:
        """Watch these functions of the user's, in the place of any earlier ones."""
        self._own = list(own)
        self.names.intersection_update({"<module>", *self._entries})
        self.names.update(watched.name for watched in self._own)

    def find(self, frame: FrameType) -> Watched | None:
        """Return the entry for a frame. A library's own goes before that for any model."""
        if (found := self._found.get(code := frame.f_code)) is not None:
            return found
        named = (*self._entries.get(code.co_qualname, ()), *self._entries.get(code.co_name, ()))
        found = next((watched for watched in (*named, *self._own) if watched.matches(frame)), None)
        if named and found is named[0] and found.applies is None:
            self._found[code] = found
        return found

    def _add(self, library: str) -> None:
        self._found.clear()
        for watched in reversed(adapter_of(library).watched):
            entries = self._entries.setdefault(watched.name, [])
            if library in (_ANY_LIBRARY, "sklearn"):
                self._general.add(watched)
            # Other libraries' models build on scikit-learn's, whichever was imported first.
            entries[:] = sorted([watched, *entries], key=self._general.__contains__)
            self.names.add(watched.name)
            if watched.wrappable and watched.waits == "score":
                self.metrics.add(watched.name)
