"""Names for models and their settings that are safe to save in a notebook.

A name is built from numbers, booleans, None, short tuples of numbers, the names of classes and
functions, and strings that a library itself offers as options. No object is asked for its text.
"""

import contextlib
import functools
import inspect
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

_LONGEST_TUPLE = 6  # Room for a network's layers; a longer tuple is more likely a row of data.
_LONGEST_INTEGER = 64  # Bits. A longer integer is no setting, and Python may refuse to print it.
_QUIET_PARAMETERS = {"random_state", "n_jobs", "verbose", "verbosity", "missing"}
_DECLARING_LIBRARIES = {"sklearn", "imblearn"}
_DOCUMENTING_LIBRARIES = {"xgboost", "lightgbm", "catboost"}
_EMPTY_STEPS = ("passthrough", "drop")
# A name is made of words and short numbers. A key, a URL, an account or a path is not.
_NAME_PART = re.compile(r"[^\W\d]{0,32}\d{0,6}[^\W\d]{0,2}\d?")
_ADDRESS = re.compile(r"://|\w@\w|^~?/|\\")
_LONGEST_NAME = 80
_WORD = r"[A-Za-z]\w*(?:[:-]\w+)*"


def is_name(text: str) -> bool:
    """Whether the user's key for a model reads as a name, and so may be shown and saved.

    >>> is_name("Random forest (depth=3)"), is_name("sk-4f9Xq2Lm81Zr"), is_name("s3://b/k")
    (True, False, False)
    """
    return not _ADDRESS.search(text) and all(map(_NAME_PART.fullmatch, re.split(r"[\W_]+", text)))


def describe(model: Any) -> str:
    """Return a short one-line name, with the simple parameters that differ from the defaults.

    >>> from sklearn.linear_model import Ridge
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> describe(make_pipeline(StandardScaler(), Ridge(alpha=2)))
    'StandardScaler → Ridge(alpha=2)'
    """
    if isinstance(model, Pipeline):
        names = [describe(step) for _, step in model.steps if not isinstance(step, str | None)]
        while len(" → ".join(names)) > _LONGEST_NAME and len(names) > 1 + (names[0] == "…"):
            names = ["…", *names[1 + (names[0] == "…") :]]
        return " → ".join(names)
    name = str(model.__name__) if has_name(model) else type(model).__name__
    if not isinstance(model, BaseEstimator):
        return name
    if "best_estimator_" in vars(model):
        return f"{name}: {describe(model.best_estimator_)}"
    settings = _settings(model)
    while len(name) + len(", ".join(settings)) > _LONGEST_NAME and len(settings) > 2:
        settings[-2:] = ["…"]
    return f"{name}({', '.join(settings)})" if settings else name


def describe_value(
    value: Any,
    owner: Any = None,
    name: str | None = None,
    *,
    among: Mapping[str, Any] | None = None,
) -> str:
    """Return the text for a value of the parameter ``name`` of the estimator ``owner``.

    ``among`` holds the settings that are made with this one, since a grid can replace the very
    step that ``name`` leads through.

    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.svm import SVC
    >>> [describe_value(v, make_pipeline(SVC()), "svc__kernel") for v in ("poly", "my key", max)]
    ['poly', '<str>', 'max']
    """
    value = _plain(value)
    if type(value) is str:
        *path, last = (name or "").split("__")
        for depth, key in enumerate(path, 1):
            owner = (among or {}).get("__".join(path[:depth]), _part(owner, key))
        if value in _EMPTY_STEPS or value in _options(owner.__class__, last):
            return value
    elif (text := _literal(value)) is not None:
        return text
    elif has_name(value) or hasattr(type(value), "fit"):
        return describe(value)
    return f"<{type(value).__name__}>"


def describe_key(key: Any) -> str:
    """Return the text for a model's key in the user's dict, which names it unless it is an address.

    >>> [describe_key(key) for key in ("my forest", 3, "postgresql://me:pw@host", b"raw")]
    ['my forest', '3', '<str>', '<bytes>']
    """
    if isinstance(key, Enum):
        return key.name
    if type(key) is tuple and len(key) <= _LONGEST_TUPLE:
        return f"({', '.join(map(describe_key, key))})"
    if isinstance(key, str):
        return " ".join(key.split())[:_LONGEST_NAME] if is_name(key) else "<str>"
    return describe_value(key)


def left_at_default(model: Any) -> tuple[str, ...]:
    """Return the simple settings that `describe` leaves out for being the defaults.

    >>> from sklearn.naive_bayes import GaussianNB
    >>> left_at_default(GaussianNB(priors=[0.5, 0.5]))
    ('GaussianNB.var_smoothing=1e-09',)
    """
    if isinstance(model, Pipeline):
        return tuple(text for _, step in model.steps for text in left_at_default(step))
    if not isinstance(model, BaseEstimator):
        return ()
    given = vars(model)
    return tuple(
        text
        for key, default, text in _simple_defaults(model.__class__)
        if type(value := _plain(given.get(key))) is type(default) and value == default
    )


def numbered(labels: Sequence[str]) -> list[str]:
    """Tell apart the labels that read alike, by their places."""
    counts = Counter(labels)
    return [f"{text} (#{i})" if counts[text] > 1 else text for i, text in enumerate(labels, 1)]


def has_name(value: Any) -> bool:
    """Whether it is a class or a function, whose ``__name__`` stands for it."""
    return isinstance(value, type | np.ufunc) or inspect.isroutine(value)


def _settings(model: Any) -> list[str]:
    settings, given = [], vars(model)
    for key, default in _defaults(model.__class__).items():
        if (value := given.get(key, default)) is default:
            continue
        value, default = _plain(value), _plain(default)
        if type(value) is str:
            if type(default) is not str or value != default:
                known = value in _options(model.__class__, key)
                settings.append(f"{key}={value!r}" if known else f"{key}=<str>")
        elif (text := _literal(value)) and (
            _literal(default) is None or f"{value}" != f"{default}"
        ):
            settings.append(f"{key}={text}")
    return settings


def _plain(value: Any) -> Any:
    if type(value) is tuple and len(value) <= _LONGEST_TUPLE:
        return tuple(map(_plain, value))
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value


def _literal(value: Any) -> str | None:
    """Return the text of a number, a boolean, None or a short tuple of these."""
    if type(value) is float:
        return repr(float(f"{value:.6g}"))  # As a share of the features, 1.0 is not 1.
    if type(value) is tuple and len(value) <= _LONGEST_TUPLE:
        if not all(type(item) is not tuple and _literal(item) for item in value):
            return None
        return repr(tuple(float(f"{v:.6g}") if type(v) is float else v for v in value))
    # Exact types, because a subclass chooses its own text.
    whole = type(value) in (int, bool) and value.bit_length() <= _LONGEST_INTEGER
    return repr(value) if whole or value is None else None


def _part(owner: Any, key: str) -> Any:
    """Return the estimator that ``key`` names inside another, as an attribute or a named step."""
    held = vars(owner) if isinstance(owner, BaseEstimator) else {}
    for steps in ("steps", "transformers", "transformer_list", "estimators"):
        for step in held[steps] if isinstance(held.get(steps), list | tuple) else ():
            if type(step) is tuple and step[0] == key:
                return step[1]
    return held.get(key)


@functools.lru_cache(maxsize=128)
def _defaults(kind: type) -> dict[str, Any]:
    defaults: dict[str, Any] = {}
    # XGBoost's classes pass most parameters on to a base class as **kwargs.
    for base in kind.__mro__:
        parameters = inspect.signature(base.__init__).parameters.values()  # type: ignore[misc]
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty} | defaults
        if not any(p.kind is p.VAR_KEYWORD for p in parameters):
            break
    return {key: defaults[key] for key in sorted(defaults.keys() - _QUIET_PARAMETERS)}


@functools.lru_cache(maxsize=128)
def _simple_defaults(kind: type) -> list[tuple[str, Any, str]]:
    texts = (
        (key, value, repr(value) if type(value) is str and is_name(value) else _literal(value))
        for key, value in _defaults(kind).items()
        if type(value) is not tuple
    )
    return [(key, value, f"{kind.__name__}.{key}={text}") for key, value, text in texts if text]


@functools.lru_cache(maxsize=512)
def _options(kind: type, parameter: str) -> frozenset[str]:
    """Return the strings that the library classes among ``kind``'s bases offer for a parameter."""
    options: set[str] = set()
    for base in kind.__mro__:
        library = str(base.__module__).partition(".")[0]
        if library in _DECLARING_LIBRARIES:
            # A private name: scikit-learn has no public list of a parameter's options. If it
            # moves, options are shown as <str>, and tests/test_naming.py fails.
            rules = vars(base).get("_parameter_constraints", {}).get(parameter, ())
            options.update(*(getattr(rule, "options", ()) for rule in rules))
        elif library in _DOCUMENTING_LIBRARIES:
            options |= _documented(base, parameter)
    return frozenset(options)


def _documented(kind: type, parameter: str) -> set[str]:
    """Return the words of a parameter's documentation, and those that its module quotes.

    The boosters check their options in compiled code, so this public text is the nearest list.
    """
    text = f"{kind.__doc__}\n{getattr(vars(kind).get('__init__'), '__doc__', '')}"
    entry = re.search(rf"^( *){re.escape(parameter)} ?:(.*\n(?:\1 .*\n|\n)*)", text, re.MULTILINE)
    return {*re.findall(_WORD, entry[2]), *_quoted(inspect.getmodule(kind))} if entry else set()


@functools.cache
def _quoted(module: Any) -> frozenset[str]:
    with contextlib.suppress(OSError, TypeError):  # An installation need not hold its source.
        return frozenset(re.findall(rf"""['"`]({_WORD})['"`]""", inspect.getsource(module)))
    return frozenset()
