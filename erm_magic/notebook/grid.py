"""The values that ``--sweep NAME=VALUES`` runs over."""

import ast
import math
from collections.abc import Iterable, Sequence
from inspect import isabstract
from itertools import islice
from numbers import Integral, Real
from typing import Any

import numpy as np
from IPython.core.error import UsageError
from sklearn.base import BaseEstimator

from erm_magic.core.naming import describe_value
from erm_magic.core.results.sweep import Setting
from erm_magic.notebook.arguments import evaluate, one_line, quote

MOST_NAMES = 2
MOST_RUNS = 10_000
_LONGEST_SETTING = 40

# Each value beside the form in which it is shown and saved.
Axis = list[tuple[Any, Setting]]


def read_grid(words: Sequence[str], namespace: dict[str, Any], *, repeat: int) -> dict[str, Axis]:
    """Return each swept name's values, or refuse a grid that is too large."""
    grid: dict[str, Axis] = {}
    for word in words:
        name, _, expression = word.partition("=")
        if not (name.isidentifier() and expression):
            raise UsageError(
                f"--sweep takes NAME=VALUES without spaces; got {quote(word)}. "
                "Write, for example, --sweep degree=1,3,9."
            )
        if name in grid:
            raise UsageError(f"--sweep names {name} twice. List all its values once.")
        given = evaluate(expression, namespace)
        if not (values := [given] if _is_alone(given) else list(islice(given, MOST_RUNS + 1))):
            raise UsageError(f"{quote(word)} has no values. Give at least one.")
        typed = ast.parse(expression, mode="eval").body
        grid[name] = [*zip(values, _settings(name, values, typed, given, namespace), strict=True)]
    if len(grid) > MOST_NAMES:
        raise UsageError(f"--sweep takes one or two names; got {len(grid)}. Fix the others.")
    if math.prod(map(len, grid.values())) * repeat > MOST_RUNS:
        raise UsageError(
            f"This asks for more than {MOST_RUNS:,} runs, which is the limit. "
            "Sweep fewer values, or lower --repeat."
        )
    return grid


def _is_alone(given: Any) -> bool:
    whole = (
        isinstance(given, str | bytes) or hasattr(given, "fit") or getattr(given, "ndim", 1) == 0
    )
    return whole or not isinstance(given, Iterable)


def _settings(
    name: str, values: Sequence[Any], typed: ast.expr, given: Any, namespace: dict[str, Any]
) -> list[Setting]:
    """Return what stands for each value in the report, which must hold none of the user's data."""
    sources, estimators = _sources(typed, given, len(values)), _library_estimators(namespace)
    constants = [node.value for node in ast.walk(typed) if isinstance(node, ast.Constant)]

    def is_public(text: str) -> bool:
        """Whether the text is in the magic's line, or an option of a parameter of this name."""
        in_line = any(isinstance(constant, str) and text in constant for constant in constants)
        return in_line or any(describe_value(text, owner, name) == text for owner in estimators)

    settings = [
        one_line(value, _LONGEST_SETTING)
        if type(value) in (str, np.str_) and is_public(str(value))
        else _setting(value, source)
        for value, source in zip(values, sources, strict=True)
    ]
    if len(set(settings)) == len(settings):
        return settings
    # Values that look alike can differ, as max_features=1 and 1.0 do.
    return [f"{setting} (#{place})" for place, setting in enumerate(settings, 1)]


def _sources(typed: ast.expr, given: Any, count: int) -> list[str | None]:
    """Return the code that names each value, where the magic's line has any."""
    if _is_alone(given):
        return [ast.unparse(typed)]
    if isinstance(typed, ast.Tuple | ast.List):
        if not any(isinstance(item, ast.Starred) for item in typed.elts):
            return [ast.unparse(item) for item in typed.elts]
    elif isinstance(typed, ast.Name) and isinstance(given, list | tuple | np.ndarray):
        return [f"{typed.id}[{place}]" for place in range(count)]
    return [None] * count


def _library_estimators(namespace: dict[str, Any]) -> list[Any]:
    """Return a blank instance of each of scikit-learn's classes that the user has imported."""
    kinds = {
        v for v in namespace.values() if issubclass(type(v), type) and issubclass(v, BaseEstimator)
    }
    return [
        object.__new__(k)
        for k in kinds
        if k.__module__.startswith("sklearn.") and not isabstract(k)
    ]


def _setting(value: Any, source: str | None) -> Setting:
    if isinstance(value, Integral) and not isinstance(value, bool) and abs(int(value)) < 2**53:
        return int(value)
    if isinstance(value, Real) and not isinstance(value, Integral) and math.isfinite(value):
        return float(value)
    described = describe_value(value)
    # A type alone says less than the code does.
    return one_line(source, _LONGEST_SETTING) if source and described.startswith("<") else described
