"""The arguments of ``%erm_explore``."""

from collections.abc import Mapping
from typing import Any

from IPython.core.error import UsageError

from erm_magic.notebook.arguments import (
    METRIC,
    Option,
    evaluate,
    is_text,
    is_text_or_function,
    keywords,
    never,
    parse,
    quote,
)

_WORDS = ("view", "family", "tails", "against", "split")
_NUMBERS = ("degree", "capacity", "n", "noise", "penalty", "steps", "seed")
_OWN_MODEL = ("values", "cv", "groups", "fixes", "n_jobs", "time_budget", "random_state")
OPTIONS = (
    Option("param", "param", "NAME", never),
    METRIC,
    Option("world", "world", "NAME", is_text_or_function),
    *(Option(name, name, "NAME", is_text) for name in _WORDS),
    *(Option(name.replace("_", "-"), name) for name in _NUMBERS + _OWN_MODEL),
)


def read_line(line: str, namespace: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """Return the positional and keyword arguments for ``explore``."""
    words, given = parse(line, OPTIONS)
    _refuse_split_names(words, given)
    if len(words) not in (0, 3):
        raise UsageError(
            f"%erm_explore takes a model with its rows, or nothing; got {quote(' '.join(words))}. "
            "Write %erm_explore model X y."
        )
    return [evaluate(word, namespace) for word in words], keywords(given, namespace)


def _refuse_split_names(words: list[str], given: Mapping[Option, list[str]]) -> None:
    """Catch ``--view double descent``, whose later words would be taken for a model and rows."""
    from erm_magic.core.theory.families import FAMILIES
    from erm_widgets.worlds import VIEWS

    for option, values in given.items():
        for name in {"view": VIEWS, "family": tuple(FAMILIES)}.get(option.name, ()):
            first, *rest = name.split()
            if rest and values == [first] and rest[0] in words:
                raise UsageError(
                    f'A name with spaces needs quotes. Write --{option.name} "{name}".'
                )
