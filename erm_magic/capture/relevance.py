"""Whether a cell could touch a model. On Python 3.11, other cells run without the profiler."""

import inspect
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from types import CodeType
from typing import Any

from erm_magic.capture.calls import FUNCTIONS, METHODS, is_home_made, is_users

# Any string has a split, and a splitter matters only beside a fit or a metric.
_FUNCTIONS = frozenset(FUNCTIONS) - {"split"}
_METHOD = re.compile(rf"\.\s*({'|'.join(METHODS)})\b|%run\b|\b(exec|eval|getattr)\(")
_IMPORT = re.compile(r"^\s*(?:from|import)\s+(\w+)", re.MULTILINE)
_NO_MODELS = sys.stdlib_module_names | {"numpy", "pandas", "polars", "matplotlib", "seaborn"}
_MOST_ITEMS = 20


def may_use_models(source: str, namespace: Mapping[str, Any]) -> bool:
    """Whether the source, or a function that it names, could make a watched call."""
    if _METHOD.search(source) or not _NO_MODELS.issuperset(_IMPORT.findall(source)):
        return True
    return _any_leads_to_models(re.findall(r"\w+", source), namespace, set())


def _any_leads_to_models(names: Iterable[str], scope: Mapping[str, Any], seen: set[int]) -> bool:
    return any(name in _FUNCTIONS or _leads_to_models(scope.get(name), seen) for name in set(names))


def _leads_to_models(value: Any, seen: set[int]) -> bool:
    if id(value) in seen:
        return False
    seen.add(id(value))
    if type(value) in (dict, list, tuple):
        items = islice(value.values() if type(value) is dict else value, _MOST_ITEMS)
        return any(callable(item) and _leads_to_models(item, seen) for item in items)
    if inspect.ismodule(value):
        return is_users(vars(value).get("__file__") or "<frozen>")
    if inspect.isfunction(value) and is_home_made(value) and not value.__closure__:
        names = set(_names(value.__code__))
        return not names.isdisjoint(METHODS) or _any_leads_to_models(names, value.__globals__, seen)
    if callable(value):
        home = str(getattr(value, "__module__", None)).partition(".")[0]
        return home not in _NO_MODELS or inspect.ismethod(value) or home == "functools"
    return is_home_made(value)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
