"""The errors that this package raises, and what their messages may quote.

A notebook saves its errors, so a message holds none of the user's data and no other error's text.
"""

from numbers import Number
from typing import Any

_LONGEST_WORD, _MOST_ITEMS = 40, 6


class InputError(ValueError):
    """Input that cannot be used. The message is one line that names the cause and the fix."""


class ImpossibleResultError(RuntimeError):
    """A result that cannot be true, and so must not be shown. It is always a bug of ours."""


def got(option: Any) -> str:
    """Return a refused option as it may be quoted: a word, a few numbers, or else its type.

    >>> got("acuracy"), got((0, 1.5)), got(["Ann Lee", 41])
    ("'acuracy'", '(0, 1.5)', '<list>')
    """
    few = type(option) in (list, tuple) and len(option) <= _MOST_ITEMS
    numbers = all(isinstance(item, Number | None) for item in (option if few else [option]))
    word = type(option) is str and len(option) <= _LONGEST_WORD and not set(option) & set(":/@=")
    if numbers or word or type(option) is range:
        return f"{option!r:.60}"
    return f"<{type(option).__name__}>"
