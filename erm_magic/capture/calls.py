"""What a watched call is, and how one is read from its frame. Imports nothing heavy."""

import functools
import inspect
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, Literal

from erm_magic.capture.facts import Fact, Training

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_OURS = ("erm_magic.", "erm_widgets")
# A user's function that these call is a part of their work, such as a scorer in a search.
_HOSTS = ("sklearn.", "erm_magic.core", "erm_widgets", "mlxtend.", "shap.")
_TUNERS = ("optuna.", "hyperopt.", "skopt.", "bayes_opt.", "scipy.optimize.", "ray.tune")
# These only pass the user's call on: scorer objects, displays and progress bars.
_PASSING_ON = ("sklearn.metrics.", "sklearn.utils._response", "sklearn.utils._plotting", "tqdm.")
_FORWARDS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
# A wrapper that is deeper than this has work of its own to do with the metric.
_THICKEST_WRAPPER = 2


@dataclass
class Call:
    """A running call.

    Attributes
    ----------
    owner, arguments
        The object whose method this is, and the other arguments by name, in their order.
    callers, steered
        The user's frames, innermost first, and whether a tuning library called those.
    wrapped
        Whether an installed package made the call on the user's arrays, and may alter its result.
    source
        The rows that the call was given, as they were when it began.
    inner, folds
        What was seen inside it: the facts of its own calls, or the log of a splitter's folds.
    """

    name: str
    owner: Any
    arguments: dict[str, Any]
    callers: Sequence[FrameType] = ()
    steered: bool = False
    wrapped: bool = False
    source: Any = None
    inner: list[Fact] = field(default_factory=list)
    folds: Any = None

    def positional(self, position: int) -> Any:
        """Return an argument by its position, or None."""
        values = list(self.arguments.values())
        return values[position] if position < len(values) else None


@dataclass(frozen=True)
class Watched:
    """One entry in the table of watched calls.

    Attributes
    ----------
    name, module, applies
        The function's plain or qualified name, and what it must be defined under. A method that
        any class may have has no ``module``, but a test of the object's class.
    read
        Gives the facts from the call and its result, or each value that a generator yields.
        Without it, the call is only kept from being looked into.
    rows, learns
        The position of the argument that holds rows, and whether a model is fitted to them.
    inside
        What is seen while it runs: nothing, the watched calls that it makes, a splitter's folds, or
        all that would be seen outside it.
    unless
        The name of an argument with which the method is not this call.
    by_anyone, located, even_failed
        Whether it counts when a library makes it, whether it then matters which of the user's
        lines led to it, and whether it is read with no result when it raises.
    wrappable, yields
        Whether a package's thin wrapper around it counts as the user's own call, and whether it
        gives a generator.
    waits
        When a long loop may put off reading it: see `Backlog`. One that waits as a ``score`` is
        counted or read as soon as it ends.
    """

    name: str
    module: str = ""
    read: Callable[[Call, Any], Iterable[Fact]] | None = None
    applies: Callable[[type], bool] | None = None
    rows: int | None = None
    learns: bool = False
    inside: Literal["nothing", "calls", "folds", "all"] = "nothing"
    wrappable: bool = False
    yields: bool = False
    unless: str = ""
    by_anyone: bool = False
    located: bool = True
    even_failed: bool = False
    waits: Literal["never", "always", "if scored", "score"] = "never"

    def matches(self, frame: FrameType) -> bool:
        """Whether the frame, which has this name, runs this call."""
        if self.applies is None:
            return f"{module_of(frame)}.".startswith(f"{self.module}.")
        code = frame.f_code
        is_method = code.co_argcount > 0 and code.co_varnames[0] == "self"
        applies = is_method and self.applies(type(frame.f_locals.get("self")))
        return applies and frame.f_locals.get(self.unless) is None


@dataclass(frozen=True)
class Adapter:
    """All that is known of one library.

    ``training`` reads how a fit went, given one of the library's models and the arguments of its
    ``fit``. ``logs`` gives the scores that the model kept of that fit. ``weights`` gives a hash of
    what a model has learnt, where a fit goes on from that and the user may have replaced it.

    The rest are promises about its own classes. If they are ``stock``, their properties only read.
    If ``pure``, predicting does nothing but compute, so a copy may predict the training rows. If
    they learn ``afresh``, a fit takes all that it learns from the rows that it is given.
    """

    watched: Sequence[Watched] = ()
    training: Callable[[Any, Mapping[str, Any]], Training] | None = None
    logs: Callable[[Any, Mapping[str, Any]], Iterable[Fact]] | None = None
    weights: Callable[[Any], int] | None = None
    stock: bool = False
    pure: bool = False
    afresh: bool = False


_parameters = functools.lru_cache(maxsize=512)(inspect.getargs)


def read_call(frame: FrameType) -> Call:
    """Return the call that a frame runs, with no callers yet."""
    (names, rest, keywords), values = _parameters(frame.f_code), frame.f_locals
    owner = values.get(names[0]) if names and names[0] in ("self", "cls") else None
    count = frame.f_code.co_argcount
    arguments = {name: values.get(name) for name in names[owner is not None : count]}
    arguments |= {str(i): value for i, value in enumerate(values[rest] if rest else ())}
    arguments |= {name: values.get(name) for name in names[count:]}
    return Call(frame.f_code.co_name, owner, arguments | (values[keywords] if keywords else {}))


def users_call(frame: FrameType, watched: Watched) -> Call | None:
    """Return the call, unless a library made it for its own ends."""
    if watched.by_anyone:
        call = read_call(frame)
        call.callers = users_frames(frame) if watched.located else ()
        return call
    callers: list[FrameType] = []
    wrappers: list[FrameType] = []
    steered = False
    for caller in _stack(frame):
        module = module_of(caller)
        if is_users(caller.f_code.co_filename) and not module.startswith(_OURS):
            callers.append(caller)
        elif callers:
            if module.startswith(_HOSTS) and not module.startswith(_PASSING_ON):
                return None
            steered |= module.startswith(_TUNERS)
        elif caller.f_code.co_flags & _FORWARDS != _FORWARDS and not module.startswith(_PASSING_ON):
            wrappers.append(caller)
            if not watched.wrappable or len(wrappers) > _THICKEST_WRAPPER or _has_own_ends(caller):
                return None
    if not callers:
        return None
    call = read_call(frame)
    call.callers, call.steered, call.wrapped = callers, steered, bool(wrappers)
    return call


def users_frames(frame: FrameType) -> list[FrameType]:
    """Return the user's frames that lead to this one, innermost first."""
    frames = (caller for caller in _stack(frame) if is_users(caller.f_code.co_filename))
    return [caller for caller in frames if not module_of(caller).startswith(_OURS)]


def _stack(frame: FrameType) -> Iterator[FrameType]:
    caller = frame.f_back
    while caller is not None and module_of(caller) != "IPython.core.interactiveshell":
        yield caller
        caller = caller.f_back


def _has_own_ends(frame: FrameType) -> bool:
    """Whether a library's function is more than a wrapper, which takes two arrays and no model."""
    call = read_call(frame)
    kinds = [type(value) for value in (call.owner, *call.arguments.values())]
    with_model = any(hasattr(kind, "fit") or hasattr(kind, "predict") for kind in kinds)
    arrays = sum(hasattr(kind, "__array__") or kind is list for kind in kinds)
    return with_model or arrays < 2 or module_of(frame).startswith(("sklearn.", *_OURS))


@functools.lru_cache(maxsize=4096)
def is_users(filename: str) -> bool:
    """Whether a file holds the user's own code: a cell, or a module that is not installed."""
    installed = "site-packages" in filename or "dist-packages" in filename
    return not (installed or filename.startswith((_STANDARD_LIBRARY, "<frozen")))


def is_home_made(thing: Any) -> bool:
    """Whether a function, or an object's class, is the user's own code."""
    named = thing if inspect.isfunction(thing) else type(thing)
    name = getattr(named, "__module__", None) or "__main__"
    filename = getattr(sys.modules.get(name), "__file__", None)
    return name == "__main__" or (filename is not None and is_users(filename))


@functools.lru_cache(maxsize=1024)
def _packages(kind: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(str(base.__module__).partition(".")[0] for base in kind.__mro__))


def packages_of(kind: type) -> tuple[str, ...]:
    """Return the packages that a class and its bases come from, nearest first."""
    return _packages(kind)


def module_of(frame: FrameType) -> str:
    """Return the name of the module whose code a frame runs."""
    return str(frame.f_globals.get("__name__", ""))
