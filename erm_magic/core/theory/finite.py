"""Worlds small enough to enumerate, or simple enough to have closed forms."""

import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from erm_magic.core.theory.worlds import Array

Bits = NDArray[np.int64]
# Sums of the same losses in another order differ in their last digits, and must still tie.
_TIE = 1e-12


def bit_strings(length: int) -> Bits:
    """Return every row of that many zeros and ones, in counting order."""
    return (np.arange(2**length)[:, None] >> np.arange(length)[::-1]) & 1


def unseen_scores(learner: Callable[[Bits, Bits, Bits], Any], bits: int, n: int) -> Bits:
    """Count the labelings of all inputs on which a learner gets 0, 1, 2... unseen inputs right.

    It trains on the first ``n`` inputs, once for each way of labelling those.
    """
    inputs = bit_strings(bits)
    truths = bit_strings(len(inputs) - n)
    counts = np.zeros(truths.shape[1] + 1, dtype=np.int64)
    for labels in bit_strings(n):
        right = truths == learner(inputs[:n].copy(), labels, inputs[n:].copy())
        counts += np.bincount(right.sum(axis=1), minlength=len(counts))
    return counts


def best_score_chances(n_models: int, n: int, accuracy: float) -> Array:
    """Return the chance that the best of independent models gets 0, 1, ..., n rows right."""
    with np.errstate(divide="ignore"):
        at_most = np.exp(n_models * np.log1p(-stats.binom.sf(np.arange(n + 1), n, accuracy)))
    return np.asarray(np.diff(at_most, prepend=0.0))


def worst_rules(n_models: int, n: int, draws: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return, per sample, the largest risk - empirical risk and the worst flawless rule's risk.

    The rules err independently, and their risks are spread evenly from 0 to a half.
    """
    risks = np.linspace(0, 0.5, n_models)
    errors = rng.binomial(n, risks[:, None], (n_models, draws)).T
    return (risks - errors / n).max(axis=1), np.where(errors == 0, risks, 0).max(axis=1)


def all_samples(n: int, outcomes: int) -> Bits:
    """Return how often each outcome occurs, in every sample of size n."""
    dividers = np.array(list(itertools.combinations(range(n + outcomes - 1), outcomes - 1)), int)
    return np.diff(dividers, prepend=-1, append=n + outcomes - 1) - 1


def sample_chances(counts: Bits, probabilities: Array) -> Array:
    """Return the chance of each row of counts, in any order."""
    log_chances = special.xlogy(counts, probabilities) - special.gammaln(counts + 1)
    return np.asarray(np.exp(special.gammaln(counts.sum(axis=1) + 1) + log_chances.sum(axis=1)))


def inequality_terms(
    losses: Array, probabilities: Array, counts: Bits, comparator: int
) -> dict[str, NDArray[Any]]:
    """Return each side of the basic inequality, per sample. Ties go to the first predictor."""
    risks, empirical = losses @ probabilities, counts @ losses.T / counts.sum(axis=1, keepdims=True)
    lowest = empirical.min(axis=1, keepdims=True) + _TIE * np.abs(losses).max()
    chosen, rows = (empirical <= lowest).argmax(axis=1), np.arange(len(counts))
    deviations = risks - empirical
    return {
        "minimizer": chosen,
        "excess_risk": risks[chosen] - risks[comparator],
        "empirical_excess": empirical[rows, chosen] - empirical[:, comparator],
        "discrepancy": deviations[rows, chosen] - deviations[:, comparator],
        "pairwise_supremum": np.ptp(deviations, axis=1),
        "two_delta": 2 * np.abs(deviations).max(axis=1),
    }


def as_printed(terms: Mapping[str, float]) -> dict[str, float]:
    """Round the inequality's terms alike, so that the identity holds for the printed digits."""
    places = 4 - math.floor(math.log10(terms["two_delta"])) if terms["two_delta"] > 1e-12 else 12
    shown = {name: round(value, places) + 0.0 for name, value in terms.items()}
    discrepancy = round(shown["excess_risk"] - shown["empirical_excess"], places)
    return shown | {"discrepancy": discrepancy + 0.0}
