"""What is to be refitted, and what comes back."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import clone

from erm_magic.core.errors import InputError, got
from erm_magic.core.inputs import take_rows
from erm_magic.core.records.rows import Positions
from erm_magic.core.refit.scratch import Scratch

MOST_VALUES = 2000

Overrides = Mapping[str, Any]
# A refit's split, size and setting.
GridIndex = tuple[int, int, int]
# The settings that a shortcut has answered, and per scored part their outputs, stacked.
Answers = tuple[Sequence[int], Sequence[NDArray[Any]]]


class SeededSplit(NamedTuple):
    """Rows to train and to test on. A smaller size takes the first of the training rows.

    ``seed`` is given to whatever the user left unseeded, so no result depends on the worker.
    """

    train: Positions
    test: Positions
    seed: int


class TrainingSet(NamedTuple):
    """One training set, and the parts of X to predict: the test rows, then the training rows."""

    X: Any
    y: Any
    scored: Sequence[Any]

    def copy(self) -> "TrainingSet":
        """Return the same rows for an estimator that may work in place."""
        return deepcopy(self)


class RefitOutcome(NamedTuple):
    """What was read from one refit, or the ``error`` that it raised.

    ``exhausted`` says that the optimizer used up its budget, and ``warned`` that it complained of
    not converging.
    """

    test: Any = None
    train: Any = None
    exhausted: bool = False
    warned: bool = False
    error: str | None = None


@dataclass(frozen=True)
class Reader:
    """How a refit is read.

    ``reduce(y, outputs, classes)`` turns the outputs of ``method``, stacked over several refits,
    into one result for each. Without a method, ``reduce(fitted, X, y)`` is the result, and no
    shortcut applies. ``from_squares`` gives the same result, where it can, from the sum of squared
    errors, the targets' sum of squared deviations and the number of rows.
    """

    method: str | None
    reduce: Callable[[Any, Any, Any], Any]
    from_squares: Callable[[float, float, float], float] | None = None


@dataclass(frozen=True, eq=False)
class RefitJob:
    """A model, its data, and what to vary. ``params`` go to ``fit``; size None is every row."""

    model: Any
    X: Any
    y: NDArray[Any] | None
    reader: Reader
    sizes: Sequence[int | None] = (None,)
    settings: Sequence[Overrides] = ({},)
    on_train: bool = False
    params: Mapping[str, Any] = field(default_factory=dict)
    scratch: Scratch = field(default_factory=Scratch, repr=False)
    # Settings that have been fitted once, so that their parameters need no second check.
    vetted: set[int] = field(default_factory=set, init=False, repr=False)

    @property
    def shortens(self) -> bool:
        """Whether outputs are all that is needed, so that shortcuts may stand in for fits."""
        return self.reader.method is not None and not self.params

    def scored(self, split: SeededSplit, size: int | None) -> list[Positions]:
        """Return the rows that a refit predicts."""
        return [split.test, split.train[:size]] if self.on_train else [split.test]


def configured(model: Any, setting: Overrides) -> Any:
    """Return an unfitted copy with the setting applied. Estimators among its values are copied."""
    try:
        copy = clone(model)
    except (TypeError, RuntimeError, AttributeError) as error:
        raise InputError(
            f"{type(model).__name__} cannot be cloned, so it cannot be refitted. Pass an estimator "
            "whose get_params returns its constructor's arguments, which must be copyable."
        ) from error
    return copy.set_params(**clone(dict(setting), safe=False)) if setting else copy


def settings_for(model: Any, name: str, values: Any) -> list[Overrides]:
    """Return a setting for each value of one of the model's parameters."""
    known = list(model.get_params())
    if type(model).__module__.startswith("catboost"):  # It lists only those that were given.
        known += inspect.signature(type(model)).parameters
    if name not in known:
        close = [k for k in known if k.endswith(f"__{name}")] or get_close_matches(str(name), known)
        fix = f"Did you mean {close[0]!r}?" if close else "See its get_params()."
        raise InputError(f"{type(model).__name__} has no parameter {got(name)}. {fix}")
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise InputError(f"The values of {name} must be a list; got {type(values).__name__}.")
    settings: list[Overrides] = [{name: value} for value in islice(values, MOST_VALUES + 1)]
    if not 0 < len(settings) <= MOST_VALUES:
        raise InputError(f"Pass from 1 to {MOST_VALUES:,} values of {name}.")
    return settings


def params_for(params: Mapping[str, Any], rows: Positions, n: int) -> dict[str, Any]:
    """Return fit parameters for some of n rows: a value with an entry per row follows them."""

    def per_row(value: Any) -> bool:
        return (
            len(value) == n if isinstance(value, list) else getattr(value, "shape", ())[:1] == (n,)
        )

    return {name: take_rows(v, rows) if per_row(v) else v for name, v in params.items()}


def as_matrix(data: Any) -> NDArray[np.float64] | None:
    """Return dense, finite data that scikit-learn would hold in double precision, or None."""
    if sparse.issparse(data):
        return None
    values = np.asarray(data)
    exact = values.dtype == np.float64 or values.dtype.kind in "iu"
    return values.astype(float, copy=False) if exact and np.isfinite(values).all() else None
