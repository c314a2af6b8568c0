"""The rows needed for a target: test rows for one model, or training rows for a class."""

import math

import numpy as np

from erm_magic.core.bounds import growth, planning
from erm_magic.core.bounds.limits import check_count, check_delta, check_share, share
from erm_magic.core.bounds.tails import log_binomial_cdf
from erm_magic.core.errors import InputError
from erm_magic.core.results.bounds import Plan
from erm_magic.core.results.report import Report

_POINTS = 120


def plan(
    *,
    risk: float,
    target: float,
    delta: float = 0.05,
    power: float = 0.8,
    n_models: int = 1,
    vc_dim: int | None = None,
) -> Report:
    """Return how many independent rows it takes to prove an error rate of at most ``target``.

    With ``n_models`` or ``vc_dim`` this is a class's sample complexity: if its best member has
    the error rate ``risk``, the model with the fewest errors is certified on the same rows.

    Parameters
    ----------
    risk, target : float
        The true error rate that you expect, and the one that you want to prove.
    delta : float
        The chance of proving a target that is false.
    power : float
        The chance that the proof succeeds, at the size returned and at every larger one.
    n_models, vc_dim : int, optional
        The number of candidates, or the VC dimension of a class of binary classifiers.

    Examples
    --------
    >>> plan(risk=0.05, target=0.07).plan.n
    961
    """
    risk, target, power = map(check_share, (risk, target, power), ("risk", "target", "power"))
    delta, n_models = check_delta(delta), check_count(n_models, "n_models")
    if not risk < target < 1:
        raise InputError(
            f"target must lie between the risk ({risk:g}) and 1; got {target:g}. "
            "Both are error rates: for an accuracy of 0.95, use risk=0.05."
        )
    if not 0.5 <= power < 1:
        raise InputError(f"power must be at least 0.5 and below 1; got {power:g}. Use power=0.8.")
    log_delta = share(delta, n_models)
    vc_dim = None if vc_dim is None else check_count(vc_dim, "vc_dim", most=planning.MOST_ROWS)

    def proves(k: int, n: int) -> bool:
        if vc_dim is None:
            return log_binomial_cdf(k, n, target) <= log_delta
        return growth.certifies(k, n, growth.vc_growth(vc_dim), log_delta, target)

    n = planning.stable_size(proves, risk, power)
    sizes = sorted(
        {n, *np.linspace(1, min(2 * n, planning.MOST_ROWS), _POINTS, dtype=int).tolist()}
    )
    powers = tuple(planning.chance(planning.most_errors(proves, m), m, risk) for m in sizes)
    textbook = _textbook(risk, target, log_delta, vc_dim)
    allowed = planning.most_errors(proves, n)
    fields = (n, risk, target, delta, power, allowed, n_models, vc_dim)
    return Report(plan=Plan(*fields, *textbook, tuple(sizes), powers))


def _textbook(risk: float, target: float, log_delta: float, vc_dim: int | None) -> tuple[str, int]:
    """Return the textbook's formula, and the size at which its slack fits below the target."""
    if vc_dim is not None:
        n, sauer = 1, growth.vc_growth(vc_dim)
        while (slack := growth.vc_deviation(n, sauer, log_delta)) > target - risk:
            n = max(n + 1, math.ceil(n * (slack / (target - risk)) ** 2))
        return "Vapnik and Chervonenkis's bound", n
    if risk == 0:
        return "The realizable bound ln(M/δ)/n", math.ceil(-log_delta / target)
    return "Hoeffding's bound", math.ceil(-log_delta / (2 * (target - risk) ** 2))
