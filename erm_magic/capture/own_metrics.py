"""The functions that the user has declared as metrics. They are followed by name."""

import functools
import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import FrameType, FunctionType, ModuleType
from typing import Any

from erm_magic.capture.calls import Call, Watched
from erm_magic.capture.facts import Fact

_CHANGED = (
    "{name}() fails or gives another number when it is called again on copies of its two arrays, "
    "so it has no card."
)


def function_named(name: str, namespace: Mapping[str, Any]) -> FunctionType | None:
    """Return the Python function behind a name, inside any partials and decorators."""
    first, *rest = name.split(".")
    found = namespace.get(first)
    for part in rest:
        found = vars(found).get(part) if isinstance(found, ModuleType | type) else None
    while isinstance(found, functools.partial | staticmethod):
        found = found.func if isinstance(found, functools.partial) else found.__func__
    found = inspect.unwrap(found) if inspect.isfunction(found) else None
    return found if inspect.isfunction(found) else None


@dataclass(frozen=True)
class _OwnMetricCall(Watched):
    """A call of whichever function has the name by now."""

    current: Callable[[], FunctionType | None] = field(default=lambda: None, compare=False)

    def matches(self, frame: FrameType) -> bool:
        """Whether the frame runs that function on two arrays."""
        code = frame.f_code
        if (function := self.current()) is None or function.__code__ is not code:
            return False
        from erm_magic.capture.arrays import rows_in

        rows = [rows_in(frame.f_locals.get(name)) for name in code.co_varnames[: code.co_argcount]]
        return len(rows) > 1 and rows[0] == rows[1] > 0


def declared_calls(
    names: Sequence[str], namespace: Mapping[str, Any], note: Callable[[str], None]
) -> Iterator[Watched]:
    """Yield the entries that watch the functions. ``note`` hears why one gets no card."""
    for name in names:
        current = functools.partial(function_named, name, namespace)
        read = functools.partial(_read, name, namespace, note, set())
        known = [function.__code__.co_name] if (function := current()) else []
        for spelling in {re.sub(r".*\.", "", name), *known}:
            yield _OwnMetricCall(spelling, read=read, waits="score", current=current)


def _read(
    name: str,
    namespace: Mapping[str, Any],
    note: Callable[[str], None],
    tried: set[str],
    call: Call,
    result: Any,
) -> Iterator[Fact]:
    from erm_magic.capture.recalling import measured, reproduces

    function = function_named(name, namespace)
    if function is None or (found := measured(name, function, call, result)) is None:
        return
    # The user may not get this very number, if it is a mean of ours or a decorator's input.
    call.wrapped |= found[1] or hasattr(namespace.get(name), "__wrapped__")
    if name not in tried and not reproduces(found[0]):
        note(_CHANGED.format(name=name))
    tried.add(name)
    yield found[0]
