"""Empirical risk and the basic inequality, on losses that the reader writes down."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from erm_magic.core.api.lessons import lesson_report
from erm_magic.core.errors import InputError
from erm_magic.core.results.report import Report
from erm_magic.core.theory.finite import all_samples, inequality_terms, sample_chances
from erm_magic.core.theory.limits import affordable, one_of, several, whole
from erm_magic.core.theory.worlds import Array

_EXAMPLE = {"bold": {"calm": 0, "storm": 4}, "careful": {"calm": 1, "storm": 1}}


def _numbers(name: str, values: Any, *, axes: int) -> Array:
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        array = np.empty(0)
    array = array[:, 0] if axes == 1 and array.shape[1:] == (1,) else array
    if array.ndim != axes or not array.size or not (np.abs(array) < 1e100).all():
        shape = "a list" if axes == 1 else "equally long rows"
        raise InputError(f"{name} must be {shape} of finite numbers. Mend or drop the others.")
    return array


def empirical_risk(losses: Iterable[float]) -> Report:
    """Average one fixed model's losses, row by row, with the standard error of that mean.

    For an interval on the risk, use ``erm_magic.bound_losses``.

    Parameters
    ----------
    losses : array-like
        One loss per independent row.

    Examples
    --------
    >>> empirical_risk([1, 0, 4]).lesson.values["empirical_risk"] == 5 / 3
    True
    """
    values = _numbers("losses", losses, axes=1)
    rows = []
    for n in np.unique(np.geomspace(1, len(values), 60).round().astype(int)):
        spread = values[:n].std(ddof=1) if n > 1 else None
        error = None if spread is None else float(spread / n**0.5)
        rows.append({"n": n, "empirical_risk": values[:n].mean(), "standard_error": error})
    last = {"empirical_risk": values.mean()}
    return lesson_report("empirical_risk", {"n": len(values)}, rows, values=last)


def basic_inequality(
    losses: Any = None,
    *,
    probabilities: Any = None,
    sample: Iterable[Any] | None = None,
    n: int | None = None,
    comparator: Any = None,
) -> Report:
    """Work out the basic inequality on a table of losses, for one sample or for all.

    The minimizer's excess risk over the comparator equals its empirical excess, which is never
    positive, plus their discrepancy. That is at most the largest discrepancy of any pair, which
    is at most 2Δ, twice the largest gap between a risk and its empirical risk.

    Parameters
    ----------
    losses : dict or 2-D array-like, optional
        Per predictor, its loss on each outcome, as a list or as a dict by outcome. In a data
        frame, predictors are rows. Ties for the lowest empirical risk go to the first predictor.
    probabilities : list or dict, optional
        Each outcome's chance; equal by default.
    sample : iterable, optional
        The outcomes observed, by name or else by position.
    n : int, optional
        In place of ``sample``: go through every sample of this size, 4 by default. Samples that
        differ only in order count as one, and there may be at most 20,000.
    comparator : optional
        A predictor's name. The default is the one with the lowest risk.

    Examples
    --------
    >>> terms = basic_inequality({"a": [0, 4], "b": [1, 1]}, sample=[0, 0]).lesson.values
    >>> terms["excess_risk"], terms["empirical_excess"], terms["discrepancy"]
    (1.0, -1.0, 2.0)
    """
    names, outcomes, table = _read_table(_EXAMPLE if losses is None else losses)
    chances = _read_chances(probabilities, outcomes)
    risks = table @ chances
    rival = (
        names[risks.argmin()]
        if comparator is None
        else one_of("comparator", str(comparator), names)
    )
    if sample is None:
        n = whole("n", 4 if n is None else n, 1, 10_000)
        affordable(math.comb(n + len(outcomes) - 1, n), 20_000, counted="The distinct samples")
        counts = all_samples(n, len(outcomes))
    elif n is not None:
        raise InputError("Pass either sample, for one sample, or n, for all samples; not both.")
    else:
        seen = [one_of("An outcome", str(z), outcomes) for z in several("sample", sample, 100_000)]
        counts = np.array([[seen.count(z) for z in outcomes]])
    terms = inequality_terms(table, chances, counts, names.index(rival))
    chosen, likelihood = terms.pop("minimizer"), sample_chances(counts, chances)
    weights = likelihood if sample is None else np.ones(1)
    rows = [
        {"sample": ", ".join(f"{k}×{z}" for z, k in zip(outcomes, counts[i], strict=True) if k)}
        | {"probability": likelihood[i], "minimizer": names[chosen[i]]}
        | {name: term[i] for name, term in terms.items()}
        for i in np.flatnonzero(weights)
    ]
    means = {name: weights @ term for name, term in terms.items()}
    means["chance_worse"] = weights @ (terms["excess_risk"] > 1e-12 * np.abs(table).max())
    settings = {"n": int(counts[0].sum()), "comparator": rival, "all_samples": sample is None}
    return lesson_report(
        "basic_inequality",
        settings,
        rows,
        values=means,
        curves={"losses": [table.min(), table.max()]},
    )


def _read_table(losses: Any) -> tuple[list[str], list[str], Array]:
    if hasattr(losses, "iterrows"):
        losses = {name: row.to_dict() for name, row in losses.iterrows()}
    if not isinstance(losses, Mapping):
        losses = dict(enumerate(_numbers("losses", losses, axes=2)))
    rows = list(losses.values())
    keys = list(rows[0]) if rows and all(isinstance(row, Mapping) for row in rows) else []
    if keys:
        # A missing or an extra outcome leaves a hole, which is refused below.
        rows = [[row.get(z) for z in keys] if len(row) == len(keys) else [] for row in rows]
    table = _numbers("losses", rows, axes=2)
    whole("The number of predictors", len(table), 1, 500)
    whole("The number of outcomes", table.shape[1], 1, 500)
    return list(map(str, losses)), list(map(str, keys or range(table.shape[1]))), table


def _read_chances(probabilities: Any, outcomes: list[str]) -> Array:
    if probabilities is None:
        return np.full(len(outcomes), 1 / len(outcomes))
    if hasattr(probabilities, "items"):
        by_name = {str(z): chance for z, chance in probabilities.items()}
        probabilities = [by_name.get(z) for z in outcomes]
    chances = _numbers("probabilities", probabilities, axes=1)
    if len(chances) != len(outcomes) or chances.min() < 0 or abs(chances.sum() - 1) > 1e-9:
        raise InputError(
            f"probabilities must be {len(outcomes)} non-negative numbers, one per outcome, that "
            f"sum to 1; got {len(chances)} that sum to {chances.sum():g}."
        )
    return chances
