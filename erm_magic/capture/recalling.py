"""Make a metric of one call of the user's function, so that it can be made again on other rows."""

import inspect
import math
import re
import sys
from contextlib import suppress
from dataclasses import dataclass, field, replace
from numbers import Real
from types import FunctionType
from typing import Any

import numpy as np

from erm_magic.capture.arrays import rows_in, snapshot
from erm_magic.capture.calls import Call, packages_of
from erm_magic.capture.facts import Measured
from erm_magic.capture.scoring import PRECISION, try_score
from erm_magic.core.errors import InputError
from erm_magic.core.metrics import Metric
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.metrics.options import spell_options
from erm_magic.core.metrics.scorers import own_metric
from erm_magic.core.metrics.variants import tabled
from erm_magic.core.records.fingerprints import digest, hash_rows

_TRUTH = re.compile("(?i)true|truth|actual|obs|target|label|^y$")
_GUESS = re.compile("(?i)pred|guess|forecast|fcst|hat|output|score|prob|logit")
_WEIGHTS = ("sample_weight", "sample_weights", "weights", "weight")


@dataclass(frozen=True)
class Recalled:
    """The function with its other arguments, taking (y_true, y_pred) as NumPy arrays.

    ``forms`` holds the package of each array that it was given. ``weighted`` names the argument
    that takes weights.
    """

    code: Any
    flipped: bool
    function: FunctionType = field(compare=False)
    arguments: dict[str, Any] = field(compare=False)
    forms: tuple[str, ...] = field(compare=False)
    weighted: str | None = field(compare=False)

    def __call__(self, y_true: Array, y_pred: Array, sample_weight: Array | None = None) -> Any:
        """Return its value, without what it prints."""
        arrays = (y_pred, y_true) if self.flipped else (y_true, y_pred)
        given = dict(zip(self.arguments, map(_as, self.forms, arrays), strict=False))
        if self.weighted:
            weights = np.ones(len(y_true)) if sample_weight is None else sample_weight
            given[self.weighted] = _as(self.forms[0], weights)
        items = list((self.arguments | given).items())
        count = self.code.co_argcount + sum(name.isdigit() for name in self.arguments)
        # A copy of its globals also keeps what it assigns there out of the user's namespace.
        scope = self.function.__globals__ | {"print": _nothing, "display": _nothing}
        quiet = FunctionType(self.code, scope, closure=self.function.__closure__)
        return _plain(quiet(*(value for _, value in items[:count]), **dict(items[count:])))


def measured(
    name: str, function: FunctionType, call: Call, result: Any
) -> tuple[Measured, bool] | None:
    """Return the call as a fact, and whether its value is our mean of the losses that it gave."""
    (first, one), (second, other), *rest = call.arguments.items()
    n, result = rows_in(one), _plain(result)
    per_row = snapshot(result) if rows_in(result) == n else None
    if per_row is not None and per_row.dtype.kind in "biuf":
        result = per_row.mean()
    if not isinstance(result, Real):
        return None
    weighted = next((key for key, value in rest if key in _WEIGHTS and rows_in(value) == n), None)
    flipped = bool(_GUESS.search(first) and not _GUESS.search(second))
    forms = packages_of(type(one))[0], packages_of(type(other))[0]
    arguments = call.arguments | dict.fromkeys(filter(None, [first, second, weighted]))
    again = Recalled(function.__code__, flipped, function, arguments, forms, weighted)
    metric = replace(own_metric(again, {}, name), keywords=_settings(function, arguments))
    weights = call.arguments[weighted] if weighted else None
    arrays = (other, one) if flipped else (one, other)
    fact = Measured(*arrays, [*_namesake(name), metric], [float(result)], weights)
    if not (flipped or _TRUTH.search(first)):  # Only the arrays can then show which is which.
        fact = replace(fact, reversed=[replace(metric, function=replace(again, flipped=True))])
    return fact, per_row is not None


def reproduces(fact: Measured) -> bool:
    """Whether one of the fact's metrics gives its value again. Unreadable arrays pass."""
    truth, guess, (value,) = snapshot(fact.truth), snapshot(fact.guess), fact.values or [0]
    if truth is None or guess is None or not math.isfinite(value):
        return True
    scores = (try_score(m, truth, guess, snapshot(fact.weights), None) for m in fact.metrics)
    return any(s and math.isclose(s.value, value, rel_tol=PRECISION, abs_tol=1e-9) for s in scores)


def _namesake(name: str) -> list[Metric]:
    """Return the table's entry of that name, which saves resampling if it gives the number."""
    with suppress(InputError):
        return [entry] if (entry := tabled(name)) and not entry.takes_costs else []
    return []


def _settings(function: FunctionType, arguments: dict[str, Any]) -> str:
    defaults = {k: p.default for k, p in inspect.signature(function).parameters.items()}
    given = {k: v for k, v in arguments.items() if v is not None and v is not defaults.get(k)}
    arrays = {k: snapshot(v) for k, v in given.items() if rows_in(v)}
    hashes = {k: str(digest(hash_rows(v))) for k, v in arrays.items() if v is not None}
    return spell_options(given | hashes, private=True)


def _as(package: str, values: Array) -> Any:
    """Return an array in the form that the user passed."""
    library = sys.modules.get(package)
    if package in ("pandas", "polars") and library:
        return (library.Series if values.ndim == 1 else library.DataFrame)(values)
    if package == "torch" and library:
        return library.from_numpy(values)
    return values.tolist() if package == "builtins" else values


def _plain(result: Any) -> Any:
    if packages_of(type(result))[0] == "torch":
        result = result.detach().cpu().numpy()
    return result.item() if isinstance(result, np.ndarray) and not result.ndim else result


def _nothing(*_: Any, **__: Any) -> None:
    """Stand in for ``print``."""
