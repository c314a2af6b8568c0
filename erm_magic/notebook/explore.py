"""The arguments of ``%erm_explore``."""

from typing import Any

from IPython.core.error import UsageError

from erm_magic.notebook.arguments import METRIC, Option, evaluate, keywords, never, parse, quote

OPTIONS = (Option("param", "param", "NAME", never), METRIC)


def read_line(line: str, namespace: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """Return the positional and keyword arguments for ``explore``."""
    words, given = parse(line, OPTIONS)
    if len(words) not in (0, 3):
        raise UsageError(
            f"%erm_explore takes a model with its rows, or nothing; got {quote(' '.join(words))}. "
            "Write %erm_explore model X y."
        )
    return [evaluate(word, namespace) for word in words], keywords(given, namespace)
