"""The user's rows, checked and, if there are very many, subsampled."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import is_classifier

from erm_magic.core.diagnosis.copies import find_copies, joined
from erm_magic.core.diagnosis.splits import fold_count, folds, given_pairs, mixed
from erm_magic.core.errors import InputError, got
from erm_magic.core.inputs import count_rows, take_rows
from erm_magic.core.metrics import as_targets, factorize
from erm_magic.core.metrics.arrays import check_comparable
from erm_magic.core.records.rows import Positions
from erm_magic.core.refit import SeededSplit, params_for

# A subsample of fewer whole groups than this is no fair one, and takes rows of all groups instead.
_FEWEST_WHOLE_GROUPS = 30


@dataclass(frozen=True, eq=False)
class Data:
    """Rows to refit on: all of the ``n`` that were given, or those at ``kept``.

    ``strata`` and ``groups`` are codes from 0; ``classes`` holds the labels that strata stand for.
    Rows with one code in ``copies`` are copies of each other. ``units`` are what a fold must not
    divide: groups, sets of copies, or both.
    """

    X: Any
    y: NDArray[Any] | None
    n: int
    classes: NDArray[Any] | None = None
    strata: Positions | None = None
    groups: Positions | None = None
    kept: Positions | None = None
    copies: Positions | None = None
    units: Positions | None = None

    @property
    def size(self) -> int:
        """The number of rows in use."""
        return self.n if self.kept is None else len(self.kept)

    def at_most(self, max_rows: int | None, rng: np.random.Generator) -> "Data":
        """Return a fair sample of the rows, in their own order, if there are too many."""
        if max_rows is not None and not (isinstance(max_rows, Integral) and max_rows > 1):
            raise InputError(
                f"max_rows must be a whole number above 1, or None; got {got(max_rows)}."
            )
        if max_rows is None or self.n <= max_rows:
            return self
        kept = mixed(self.n, self.strata, self.units, rng)[:max_rows]
        if self.units is not None and len(np.unique(self.units[kept])) < _FEWEST_WHOLE_GROUPS:
            kept = mixed(self.n, self.strata, None, rng)[:max_rows]
        kept = np.sort(kept)
        columns = {
            name: getattr(self, name) for name in ("y", "strata", "groups", "copies", "units")
        }
        taken = {name: column[kept] for name, column in columns.items() if column is not None}
        return replace(self, X=take_rows(self.X, kept), kept=kept, **taken)

    def with_copies(self) -> "Data":
        """Return the data with its copies found, so that folds and samples keep them together."""
        copies = find_copies(self.X, self.y, self.strata)
        return replace(self, copies=copies, units=joined(self.groups, copies))

    def distinct(self, rows: Positions) -> Positions:
        """Return the rows in their order, with one of each set of copies."""
        if self.copies is None:
            return rows
        return rows[np.sort(np.unique(self.copies[rows], return_index=True)[1])]

    def folds(self, cv: Any, rng: np.random.Generator, *, mix: bool = True) -> list[SeededSplit]:
        """Return shuffled folds, for a ``cv`` that is their number or None.

        A copy is no new observation, so a fold tests each row once and trains on all its copies.
        """
        k = fold_count(cv) or 0
        if cv is None and self.units is not None:
            k = max(2, min(k, len(np.unique(self.units))))
        splits = folds(self.size, k, self.strata, self.units, rng, mix=mix)
        return [split._replace(test=self.distinct(split.test)) for split in splits]

    def follow(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Return fit parameters for the rows in use."""
        return dict(params) if self.kept is None else params_for(params, self.kept, self.n)

    def pairs(self, cv: Any, whole: "Data", groups: Any) -> list[tuple[Positions, Positions]]:
        """Return the splits that ``cv`` makes of the whole data, reduced to the rows in use."""
        pairs = given_pairs(cv, whole.X, whole.y, groups, classifier=self.strata is not None)
        if not all(
            len(rows) and 0 <= rows.min() <= rows.max() < self.n for p in pairs for rows in p
        ):
            raise InputError(
                f"cv gave a split that is empty or lies outside the {self.n:,} rows. Try cv=5."
            )
        if self.kept is None:
            return pairs
        place = np.full(self.n, -1)
        place[self.kept] = np.arange(self.size)
        return [(place[a][place[a] >= 0], place[b][place[b] >= 0]) for a, b in pairs]


def read_data(model: Any, X: Any, y: Any, groups: Any = None, *, part: str = "") -> Data:
    """Check that the model can be refitted on these rows; ``part`` completes the names X and y."""
    if isinstance(model, type) or not (hasattr(model, "fit") and hasattr(model, "get_params")):
        given = f"the class {model.__name__}" if isinstance(model, type) else type(model).__name__
        raise InputError(
            f"Refitting needs an estimator object with fit and get_params; got {given}. "
            "Pass one such as Ridge()."
        )
    n = count_rows(X, f"X{part}")
    y, groups = _column(y, f"y{part}", n), _column(groups, f"groups{part}", n)
    if groups is not None and groups.ndim > 1:
        raise InputError(f"groups{part} has shape {groups.shape}. Pass one group per row.")
    codes = None if groups is None else factorize(groups)[1]
    data = Data(X, y, n, groups=codes, units=codes)
    if y is None or y.ndim > 1 or not classifies(model):
        return data
    classes, strata = factorize(y)
    return replace(data, classes=classes, strata=strata)


def classifies(model: Any) -> bool:
    """Say whether the model is a classifier, even one without scikit-learn's tags."""
    tagged = hasattr(model, "__sklearn_tags__") and is_classifier(model)
    return (
        tagged
        or getattr(model, "_estimator_type", None) == "classifier"
        or (hasattr(model, "predict_proba") and not hasattr(model, "score_samples"))
    )


def _column(values: Any, name: str, n: int) -> NDArray[Any] | None:
    if values is None:
        return None
    # A range can be far too long to make an array of.
    clean: Any = (
        values if isinstance(values, range) and len(values) != n else as_targets(values, name)
    )
    if len(clean) != n:
        raise InputError(f"{name} has {len(clean):,} rows and X has {n:,}. Pass the same rows.")
    return np.asarray(clean)


def stack_targets(train: Data, test: Data) -> NDArray[Any]:
    """Return the training targets and then the test targets."""
    if train.y is None or test.y is None or train.y.shape[1:] != test.y.shape[1:]:
        raise InputError("y_train and y_test must hold the same targets. Pass both, alike.")
    check_comparable({"y_train": train.y, "y_test": test.y})
    # NumPy joins signed and unsigned 64-bit integers as floats.
    mixed_signs = {train.y.dtype.kind, test.y.dtype.kind} == {"i", "u"}
    return np.concatenate([y.astype(np.int64) if mixed_signs else y for y in (train.y, test.y)])


def stack_rows(train: Any, test: Any) -> Any:
    """Return the training rows and then the test rows, in the container that they came in."""
    frames = [nw.from_native(part, allow_series=True, pass_through=True) for part in (train, test)]
    try:
        if sparse.issparse(train):
            return sparse.vstack([train, test], format="csr")
        if isinstance(frames[0], nw.DataFrame) and isinstance(frames[1], nw.DataFrame):
            return nw.concat([frames[0], frames[1]]).to_native()
        return [*train, *test] if isinstance(train, list | tuple) else np.concatenate([train, test])
    except Exception as error:
        raise InputError(
            f"X_test does not match X_train ({type(error).__name__}). "
            "Pass the same columns, in the same order."
        ) from error
