"""Read a magic's line: Python expressions and ``--options``, split at spaces."""

import difflib
import keyword
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Number
from typing import Any

from IPython.core.error import UsageError

from erm_magic.core.errors import InputError, got
from erm_magic.core.faults import from_signal

_PIECE = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|.""", re.DOTALL)
_OPTION = re.compile(r"--([A-Za-z][\w-]*)(?:=(.*))?", re.DOTALL)
_WORD = re.compile(r"[^\W\d][\w-]*")
# A metric with its setting, as in f0.5 and pinball(alpha=0.9).
_SET_METRIC = re.compile(
    r"""(\w+)(\.5\w*|\((\w+ ?= ?)?(-?[\d.]+|['"]?(linear|quadratic)['"]?)\))"""
)
_KEYWORD = re.compile(
    r"""\w+\([^()]*\)  # a model's own parameters, which stay as they are
    | ^(?P<subject>\w+)(?=\ (?:must|has|holds|needs)\b)
    | (?P<keyword>\w+)=(?:\((?P<first>\S+),\ (?P<second>\S+)\)|(?=(?P<value>[^\s.,;]|\.\d)))?""",
    re.VERBOSE,
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


@dataclass(frozen=True)
class Option:
    """An option, and the keyword that it fills.

    Attributes
    ----------
    values
        Names for the values that follow it. None make it a flag, and a trailing ``...`` takes
        all that follow, unevaluated. A name in brackets may be left out.
    word_unless
        If set, a bare word stands for itself unless a variable of that name passes this test.
    """

    name: str
    keyword: str
    values: str = "VALUE"
    word_unless: Callable[[object], bool] | None = None

    @property
    def usage(self) -> str:
        """The option as it is typed."""
        return f"--{self.name} {self.values}".strip()


def is_text(value: object) -> bool:
    """Tell whether a variable can stand for a word."""
    return isinstance(value, str)


def is_text_or_function(value: object) -> bool:
    """Tell whether a variable can stand for a metric: one named ``f1`` often holds a score."""
    return isinstance(value, str) or callable(value)


def is_label(value: object) -> bool:
    """Tell whether a variable holds one label."""
    return isinstance(value, str | Number) or getattr(value, "shape", None) == ()


def is_column(value: object) -> bool:
    """Tell whether a variable can stand for a column: a loop may have left one value in it."""
    return isinstance(value, str) or hasattr(value, "__len__")


def always(_: object) -> bool:
    """Take every variable for what it holds."""
    return True


def never(_: object) -> bool:
    """Take every bare word as it stands."""
    return False


DELTA = Option("delta", "delta", "0.05")
METRIC = Option("metric", "metric", "NAME", is_text_or_function)


def split(line: str) -> list[str]:
    """Split at spaces outside brackets and quotes, and drop a comment.

    >>> split('model X[:, :2] df["a b"] --range -1 1  # note')
    ['model', 'X[:, :2]', 'df["a b"]', '--range', '-1', '1']
    """
    words = [""]
    awaited: list[str] = []
    for piece in _PIECE.findall(line):
        if piece == "#":
            break
        if piece.isspace() and not awaited:
            words.append("")
            continue
        words[-1] += piece
        if piece in _CLOSERS:
            awaited.append(_CLOSERS[piece])
        elif piece in ("'", '"'):
            raise UsageError(f"The quote in {quote(words[-1])} is never closed. Add a {piece}.")
        elif piece in _CLOSERS.values() and (not awaited or awaited.pop() != piece):
            raise UsageError(f"The last bracket in {quote(words[-1])} matches none. Remove it.")
    if awaited:
        raise UsageError(f"A bracket in {quote(words[-1])} is never closed. Add {awaited[-1]}.")
    return [word for word in words if word]


def parse(line: str, options: Sequence[Option]) -> tuple[list[str], dict[Option, list[str]]]:
    """Return the positional expressions, and those given to each option. Nothing is evaluated."""
    positional: list[str] = []
    given: dict[Option, list[str]] = {}
    option = None
    for word in split(line):
        if match := _OPTION.fullmatch(word):
            option = _find(match[1], options)
            if option in given and not option.values.endswith("..."):
                raise UsageError(f"--{option.name} is given twice. Keep one.")
            given.setdefault(option, []).extend([match[2]] if match[2] else [])
        elif option and (
            option.values.endswith("...") or len(given[option]) < len(option.values.split())
        ):
            given[option].append(word)
        else:
            positional.append(word)
    for option, words in given.items():
        wanted = len(option.values.split())
        enough = wanted - option.values.count("[") <= len(words) <= wanted
        if not enough and not (words and option.values.endswith("...")):
            raise UsageError(
                f"--{option.name} takes {wanted or 'no'} value{'s' * (wanted != 1)}; "
                f"got {len(words)}. Write {option.usage}."
            )
    return positional, given


def evaluate(expression: str, namespace: dict[str, Any]) -> Any:
    """Return the value of one of the user's expressions."""
    try:
        code = compile(expression, "<argument>", "eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        hint = (
            "Write variables without $."
            if expression.startswith("$")
            else "Put parentheses around one that has spaces, and quotes around text."
        )
        raise UsageError(f"{quote(expression)} is not a Python expression. {hint}") from None
    try:
        return eval(code, namespace)
    except Exception as error:
        if from_signal(error):
            raise
        if isinstance(error, NameError) and error.name:
            hint = suggest(error.name, namespace) or "Run the cell that defines it, or quote text."
            raise UsageError(f"{quote(error.name)} is not defined. {hint}") from None
        raise UsageError(
            f"{quote(expression)} raised {summarize(error)}. Try it in a cell of its own."
        ) from None


def keywords(given: Mapping[Option, Sequence[str]], namespace: dict[str, Any]) -> dict[str, Any]:
    """Evaluate the options: a flag is True, and several values are a tuple."""
    found: dict[str, Any] = {}
    for option, words in given.items():
        if option.values.endswith("..."):
            found[option.keyword] = tuple(words)
            continue
        values = tuple(_value(word, option, namespace) for word in words)
        found[option.keyword] = values[0] if len(values) == 1 else values or True
    return found


@contextmanager
def usage_errors(options: Iterable[Option]) -> Iterator[None]:
    """Turn bad input into a UsageError that names options where the function named keywords."""
    try:
        yield
    except InputError as error:
        raise UsageError(_in_options(str(error), options)) from None


def quote(text: object) -> str:
    """Return the user's words, or a refused value, as shown inside a one-line message."""
    return f"`{one_line(text) if isinstance(text, str) else got(text)}`"


def summarize(error: object) -> str:
    """Return an exception's type, and its message if that is about names and not about data."""
    if not (isinstance(error, AttributeError) and error.name):
        return type(error).__name__
    return one_line(f"{type(error).__name__}: {error}").rstrip(".: ")


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a question that offers the nearest known word, or nothing if none is near."""
    near = difflib.get_close_matches(word, [name for name in known if is_text(name)], 1, 0.7)
    return f"Did you mean {near[0]}?" if near else ""


def one_line(text: str, length: int = 160) -> str:
    """Return text on one line of limited length."""
    text = " ".join(text.split())
    return text if len(text) <= length else text[:length] + "…"


def _in_options(message: str, options: Iterable[Option]) -> str:
    names = {option.keyword: f"--{option.name}" for option in options}

    def rename(match: re.Match[str]) -> str:
        if (name := names.get(match["keyword"] or match["subject"])) is None:
            return match[0]
        pair = f" {match['first']} {match['second']}" if match["first"] else ""
        return name + (pair or " " * bool(match["value"]))

    return _KEYWORD.sub(rename, message)


def _find(name: str, options: Sequence[Option]) -> Option:
    for option in options:
        if name.replace("-", "_") in (option.name.replace("-", "_"), option.keyword):
            return option
    known = [f"--{option.name}" for option in options]
    hint = suggest(f"--{name}", known) or f"The options are {', '.join(known)}."
    raise UsageError(f"There is no option {quote(f'--{name}')}. {hint}")


def _value(word: str, option: Option, namespace: dict[str, Any]) -> Any:
    if option.word_unless and _WORD.fullmatch(word) and not keyword.iskeyword(word):
        known = word in namespace and option.word_unless(namespace[word])
        return namespace[word] if known else word
    if (
        option is METRIC
        and (match := _SET_METRIC.fullmatch(word))
        and not callable(namespace.get(match[1]))
    ):
        return word
    return evaluate(word, namespace)
