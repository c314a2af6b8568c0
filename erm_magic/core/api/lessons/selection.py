"""What averaging, choosing among models and assuming nothing each do to a score."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from erm_magic.core.api.lessons import lesson_report
from erm_magic.core.bounds.limits import share
from erm_magic.core.bounds.tails import hoeffding, realizable
from erm_magic.core.errors import InputError
from erm_magic.core.inputs import kept_random_state
from erm_magic.core.results.report import Report
from erm_magic.core.signals import heeding_signals
from erm_magic.core.theory.finite import Bits, best_score_chances, unseen_scores, worst_rules
from erm_magic.core.theory.limits import affordable, real, whole, wholes
from erm_magic.core.theory.worlds import generator

_SIMPLE_LEARNERS = {
    "majority": lambda X, y, unseen: np.full(len(unseen), y.mean() > 0.5),
    "always 0": lambda X, y, unseen: np.zeros(len(unseen)),
    "parity": lambda X, y, unseen: unseen.sum(axis=1) % 2,
}


@heeding_signals(Exception)
def no_free_lunch(learners: Any = None, *, bits: int = 3, n: int = 4) -> Report:
    """Score learners on the inputs they did not see, over every way to label all the inputs.

    Parameters
    ----------
    learners : learner, list or dict of learners, optional
        Classifiers, which are cloned, or functions of ``(X_train, y_train, X_unseen)`` that
        return zeros and ones. A classifier shown a single class predicts that class.
    bits : int
        The inputs are all strings of this many bits, at most 4.
    n : int
        How many of them are trained on, at most 10. Each learner is fitted 2^n times.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> table = no_free_lunch(DecisionTreeClassifier()).lesson.table
    >>> table["correct"], table["predictions"]
    ((512,), (1024,))
    """
    bits = whole("bits", bits, 1, 4)
    n = whole("n", n, 1, min(2**bits - 1, 10))
    learners = _SIMPLE_LEARNERS if learners is None else learners
    if not isinstance(learners, Mapping):
        listed = learners if isinstance(learners, list | tuple) else [learners]
        names = [getattr(learner, "__name__", type(learner).__name__) for learner in listed]
        repeated = len(set(names)) < len(names)
        names = [f"{name} {i}" for i, name in enumerate(names, 1)] if repeated else names
        learners = dict(zip(names, listed, strict=True))
    whole("The number of learners", len(learners), 1, 12)
    rows, counts = [], []
    for name, learner in learners.items():
        with kept_random_state():
            counts.append(unseen_scores(_checked(str(name), learner), bits, n))
        correct, total = counts[-1] @ np.arange(2**bits - n + 1), (2**bits - n) * 2**2**bits
        rows.append(
            {"learner": str(name), "correct": correct, "predictions": total}
            | {"accuracy": correct / total}
        )
    return lesson_report("no_free_lunch", {"bits": bits, "n": n}, rows, curves={"counts": counts})


def _checked(name: str, learner: Any) -> Callable[[Bits, Bits, Bits], Any]:
    from sklearn.base import clone

    def predict(X: Bits, y: Bits, unseen: Bits) -> Any:
        try:
            if not hasattr(learner, "fit"):
                labels = np.ravel(learner(X, y, unseen))
            elif y.min() == y.max():
                labels = np.full(len(unseen), y[0])
            else:
                labels = np.ravel(clone(learner).fit(X, y).predict(unseen))
        except Exception as error:
            raise InputError(
                f"{name} failed on {len(y)} rows ({type(error).__name__}). "
                "Pass a classifier, or a function of (X_train, y_train, X_unseen)."
            ) from error
        if len(labels) != len(unseen) or not np.isin(labels, (0, 1)).all():
            raise InputError(
                f"{name} must return a 0 or a 1 for each of {len(unseen)} unseen rows."
            )
        return labels

    return predict


def best_of(
    n_models: Iterable[int] = (1, 10, 100, 1000),
    *,
    n: int = 200,
    accuracy: float = 0.5,
    draws: int = 2000,
    seed: int = 2,
) -> Report:
    """Find the best validation score among equally good models that err independently.

    Parameters
    ----------
    n_models : iterable of int
        The numbers of models to compare.
    n, accuracy
        The validation rows, and every model's true accuracy.
    draws, seed : int
        The simulated contests that stand beside the exact mean, and their stream.

    Examples
    --------
    >>> table = best_of().lesson.table
    >>> round(table["exact"][-1], 3), round(table["simulated"][-1], 4)
    (0.614, 0.6143)
    """
    rng, n, draws = generator(seed), whole("n", n, 1, 100_000), whole("draws", draws, 1, 100_000)
    counts, accuracy = wholes("n_models", n_models, 1, 10**7), real("accuracy", accuracy, 0, 1)
    affordable(sum(counts) * draws, 20_000_000, counted="The sum of n_models × draws")
    rows = []
    for m in counts:
        chances = best_score_chances(m, n, accuracy)
        low, high = np.searchsorted(chances.cumsum(), [0.05, 0.95]) / n
        simulated = rng.binomial(n, accuracy, (draws, m)).max(axis=1).mean() / n
        exact = chances @ np.arange(n + 1) / n
        rows.append(
            {"n_models": m, "exact": exact, "simulated": simulated, "low": low, "high": high}
        )
    settings = {"n": n, "accuracy": accuracy, "draws": draws, "seed": int(seed)}
    return lesson_report("best_of", settings, rows)


def finite_class(
    sizes: Iterable[int] = (10, 20, 40, 70, 100, 200, 400, 700, 1000),
    *,
    n_models: int = 1000,
    epsilon: float = 0.1,
    delta: float = 0.05,
    draws: int = 200,
    seed: int = 0,
) -> Report:
    """Set the two bounds for a finite class beside the share of samples that mislead.

    The M rules err independently, with risks spread evenly from 0 to a half. A sample misleads
    in the *uniform* sense if some rule's risk exceeds its empirical risk by more than ε, which
    has chance at most M exp(-2nε²). It misleads in the *realizable* sense if a rule with risk
    above ε makes no error on it, which has chance at most M exp(-nε).

    Parameters
    ----------
    sizes : iterable of int
        The sample sizes.
    n_models, epsilon
        M and ε.
    delta : float
        The ``_slack`` columns give the ε at which each bound equals this chance, and the
        ``_seen`` columns the ε that this share of the simulated samples exceeded.
    draws, seed : int
        The samples per size, and their stream.

    Examples
    --------
    >>> round(finite_class([1000]).lesson.table["uniform_slack"][0], 4)
    0.0704
    """
    rng, draws = generator(seed), whole("draws", draws, 1, 100_000)
    m, sizes = whole("n_models", n_models, 1, 10**6), wholes("size", sizes, 1, 10**7)
    epsilon, delta = real("epsilon", epsilon, 1e-3, 1), real("delta", delta, 1e-12, 0.5)
    affordable(m * draws * len(sizes), 20_000_000, counted="n_models × draws × sizes")
    log_delta, rows = share(delta, m), []
    for n in sizes:
        row: dict[str, Any] = {"n": n}
        gaps, flawless = worst_rules(m, n, draws, rng)
        for kind, worst, exponent, slack in (
            ("uniform", gaps, 2 * n * epsilon**2, hoeffding(0, n, log_delta)),
            ("realizable", flawless, n * epsilon, realizable(0, n, log_delta)),
        ):
            row[f"{kind}_bound"] = min(1.0, m * np.exp(-exponent))
            row[f"{kind}_share"] = np.mean(worst > epsilon + 1e-12)
            row[f"{kind}_slack"], row[f"{kind}_seen"] = slack, np.quantile(worst, 1 - delta)
        rows.append(row)
    needed = {"uniform_n": -log_delta / (2 * epsilon**2), "realizable_n": -log_delta / epsilon}
    settings = {
        "n_models": m,
        "epsilon": epsilon,
        "delta": delta,
        "draws": draws,
        "seed": int(seed),
    }
    return lesson_report(
        "finite_class", settings, rows, values={k: np.ceil(v) for k, v in needed.items()}
    )
