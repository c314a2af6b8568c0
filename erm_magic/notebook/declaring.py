"""What ``%erm_watch on`` declares once: columns, and the user's own metrics."""

from collections.abc import Mapping, Sequence
from typing import Any

from IPython.core.error import UsageError

from erm_magic.notebook.arguments import Option, keywords, never, quote, suggest
from erm_magic.notebook.output import say
from erm_magic.notebook.watcher import Watcher

_METRIC = Option("metric", "metric", "FUNCTION...")
_COLUMNS = ("groups", "time", "by", "baseline")
OPTIONS = (*(Option(name, name, "COLUMN", never) for name in _COLUMNS), _METRIC)


def declare(watcher: Watcher, given: Mapping[Option, Sequence[str]]) -> None:
    """Take in the options. A refused line declares nothing."""
    namespace = watcher.shell.user_ns
    options = keywords(given, namespace)
    names = [word.strip("\"',") for word in options.pop("metric", ())]
    columns, functions = _columns(options), [_checked(n, namespace) for n in names if n != "none"]
    watcher.declared |= columns
    if names:
        with watcher.unrecorded():  # The running cell then goes on with the new names.
            earlier = () if "none" in names else watcher.metrics
            watcher.metrics = tuple(dict.fromkeys((*earlier, *functions)))


def _checked(name: str, namespace: Mapping[str, Any]) -> str:
    """Return a function's name, unless it stands for something that cannot be watched."""
    from erm_magic.capture.own_metrics import function_named

    fix = "Define one with def name(y_true, y_pred), and write --metric name."
    if not all(map(str.isidentifier, name.split("."))):
        raise UsageError(f"--metric takes a function's name; got {quote(name)}. {fix}")
    if (root := name.partition(".")[0]) not in namespace:
        near = suggest(root, (known for known, value in namespace.items() if callable(value)))
        say(f"{name} is not defined yet, and will be watched once it is. {near}".strip())
    elif (function := function_named(name, namespace)) is None or function.__code__.co_argcount < 2:
        raise UsageError(f"{quote(name)} is no Python function of labels and predictions. {fix}")
    return name


def _columns(options: dict[str, Any]) -> dict[str, str]:
    """Return the declared columns' names."""
    for kind, name in options.items():
        if not isinstance(name, str | None):
            raise UsageError(
                f"--{kind} takes a column's name, or none; got a {type(name).__name__}. "
                f'Write --{kind} COLUMN, or --{kind} "a name with spaces".'
            )
    return {kind: "none" if name is None else name for kind, name in options.items()}
