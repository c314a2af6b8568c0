"""Split a model's risk into variance and the rest, which is noise plus bias."""

import math
from functools import partial
from numbers import Integral
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from erm_magic.core.diagnosis.curves import copies_note, nothing_fitted, run_findings
from erm_magic.core.diagnosis.data import Data, read_data, stack_rows, stack_targets
from erm_magic.core.diagnosis.readers import class_columns, loss_metric, method_for, outputs
from erm_magic.core.diagnosis.splits import as_splits, generators
from erm_magic.core.diagnosis.stand_ins import stand_in
from erm_magic.core.diagnosis.straddling import shared_groups, shared_rows
from erm_magic.core.diagnosis.variance import FORMS
from erm_magic.core.errors import InputError, got
from erm_magic.core.metrics import Metric, as_numbers, factorize
from erm_magic.core.refit import Progress, Reader, RefitJob, Runner, refit
from erm_magic.core.results.diagnosis import BiasVariance, Skipped
from erm_magic.core.results.report import Report
from erm_magic.core.signals import heeding_signals

_MOST_ROUNDS = 5000
_MOST_CELLS = 200_000_000


@heeding_signals(Exception)
def bias_variance(
    model: Any,
    X_train: Any,
    y_train: Any,
    X_test: Any,
    y_test: Any,
    *,
    groups_train: Any = None,
    groups_test: Any = None,
    metric: Any = None,
    rounds: int = 100,
    scheme: Literal["halves", "bootstrap"] = "halves",
    random_state: Any = 0,
    n_jobs: int | None = None,
    time_budget: float | None = None,
    max_rows: int | None = 250_000,
    progress: Progress = True,
) -> Report:
    """Return ``risk = variance + rest``, from refits on resampled training rows.

    The rest is noise plus bias. One label per row cannot tell those apart, so neither is given.

    Parameters
    ----------
    groups_train, groups_test : array-like, optional
        Each row's group. Resamples take whole groups, the standard errors count groups, and a
        group on both sides is a finding.
    metric : {"mse", "brier", "log_loss", "error_rate"}, optional
        By default the error rate for a classifier, and the MSE otherwise.
    rounds : int
        The number of refits.
    scheme : {"halves", "bootstrap"}
        Disjoint halves are independent samples, so their variance is unbiased, but for half the
        rows. The bootstrap keeps the size and repeats rows, which misleads nearest neighbours and
        fits with many features.
    n_jobs, time_budget, max_rows, progress
        As in `learning_curve`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> tree = DecisionTreeRegressor()
    >>> found = bias_variance(tree, X[:300], y[:300], X[300:], y[300:], rounds=20).bias_variance
    >>> 0.4 < found.variance / found.risk < 0.6
    True
    """
    runner = Runner(n_jobs=n_jobs, time_budget=time_budget, progress=progress)
    rng, subject = generators(random_state)[1], stand_in(model, may_stop=False)
    model = subject.model
    train = read_data(model, X_train, y_train, groups_train, part="_train")
    train = train.with_copies().at_most(max_rows, rng)
    test = read_data(model, X_test, y_test, groups_test, part="_test").at_most(max_rows, rng)
    shared = shared_groups(groups_train, groups_test)
    loss = loss_metric(model, metric)
    if loss.name not in FORMS:
        raise InputError(f"metric must be one of {', '.join(FORMS)}; got {loss.name}.")
    y = stack_targets(train, test)
    truth, classes = _truth(y, train, loss)
    _check_rounds(
        rounds,
        scheme,
        train.size,
        truth.size * (len(classes) if loss.needs == "probabilities" else 1),
    )
    read = partial(class_columns, classes) if loss.needs == "probabilities" else outputs
    job = RefitJob(model, stack_rows(train.X, test.X), y, Reader(method_for(model, loss), read))
    shared = shared or shared_rows(job.X, y, train.size, classes=train.strata is not None)
    samples, tested = _resamples(train, rounds, scheme, rng), np.arange(train.size, len(y))
    with runner:
        outcomes = refit(job, as_splits([(rows, tested) for rows in samples], rng), runner).ravel()
    fits = _comparable(outcomes, scheme, model)
    risk, variance = FORMS[loss.name](fits, truth, classes)
    terms = {"risk": risk, "variance": variance, "rest": risk - variance}
    found = BiasVariance(
        subject.name,
        loss.name,
        float(risk.mean()),
        float(variance.mean()),
        float(risk.mean() - variance.mean()),
        errors={name: _standard_error(rows, test.groups) for name, rows in terms.items()},
        scheme=scheme,
        rounds=fits.shape[0] * fits.shape[1],
        size=round(float(np.mean([len(rows) for rows in samples]))),
        n_test=test.size,
    )
    findings = run_findings(test if train.kept is None else train, runner, outcomes)
    copies = copies_note(train, "The halves keep them together.") if scheme == "halves" else ()
    return Report(bias_variance=found, findings=shared + copies + findings)


def _standard_error(values: NDArray[Any], groups: Any) -> float:
    """Return the standard error of the rows' mean, in which a group is one observation."""
    sums = values - values.mean()
    if groups is not None:
        sums = np.bincount(factorize(groups)[1], sums)
    return math.sqrt(sums @ sums * len(sums) / (len(sums) - 1 or math.nan)) / len(values)


def _truth(y: NDArray[Any], train: Data, loss: Metric) -> tuple[Any, Any]:
    """Return the test rows' targets as numbers or as positions among the classes, and those."""
    if loss.needs == "numbers":
        return as_numbers(y[train.size :], "y_test"), ()
    if train.strata is None:
        raise InputError(
            f"{loss.name} needs a classifier with one label per row. Use metric='mse'."
        )
    classes, codes = factorize(y)
    return codes[train.size :], classes


def _check_rounds(rounds: int, scheme: str, n: int, predictions: int) -> None:
    if scheme not in ("halves", "bootstrap"):
        raise InputError(f"scheme must be 'halves' or 'bootstrap'; got {got(scheme)}.")
    if n < 2:
        raise InputError("Resampling needs at least 2 training rows. Pass more.")
    most = min(_MOST_ROUNDS, _MOST_CELLS // (n + predictions))
    if not isinstance(rounds, Integral) or not 2 <= rounds <= most:
        raise InputError(
            f"rounds must be a whole number from 2 to {most:,} for this much data; "
            f"got {got(rounds)}. Use fewer rounds, or fewer rows."
        )


def _resamples(train: Data, rounds: int, scheme: str, rng: np.random.Generator) -> list[Any]:
    n = train.size
    if train.groups is not None and train.units is not None:
        codes = factorize(train.units)[1]
        if not (last := int(codes.max())):
            raise InputError("Resampling needs at least 2 training groups. Pass more.")
        if scheme == "bootstrap":
            draws = (
                np.bincount(rng.integers(last + 1, size=last + 1), None, last + 1)
                for _ in range(rounds)
            )
            return [rng.permutation(np.repeat(np.arange(n), times[codes])) for times in draws]
    if scheme == "bootstrap":
        return list(rng.integers(n, size=(rounds, n), dtype=np.int32))
    if train.units is not None:
        # Halves that shared copies would agree too well.
        codes = factorize(train.units)[1]
        sides = np.tile(np.arange(codes.max() + 1) % 2 == 0, ((rounds + 1) // 2, 1))
        sides = rng.permuted(sides, axis=1)[:, codes]
        return [np.flatnonzero(half) for side in sides for half in (side, ~side)]
    orders = rng.permuted(np.tile(np.arange(n), ((rounds + 1) // 2, 1)), axis=1)
    return [half for order in orders for half in (order[: n // 2], order[-(n // 2) :])]


def _comparable(outcomes: NDArray[Any], scheme: str, model: Any) -> NDArray[Any]:
    """Return predictions by set, refit and test row. Within a set, the refits are independent."""
    good = [o.test if o and not o.error else None for o in outcomes]
    if scheme == "halves":
        sets = [
            [a, b]
            for a, b in zip(good[::2], good[1::2], strict=True)
            if a is not None and b is not None
        ]
    else:
        sets = [[fit for fit in good if fit is not None]]
    if not sets or len(sets[0]) < 2:
        raise nothing_fitted(model, [Skipped(None, o.error) for o in outcomes if o and o.error])
    return np.array(sets)
