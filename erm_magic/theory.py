"""The ideas of empirical risk minimization, worked out where the truth is known.

Each function returns a Report that shows as a card with a picture. Its numbers are in
``report.lesson.table`` and ``report.lesson.values``.
"""

from erm_magic.core.api.lessons.decomposition import bias_variance, decompose
from erm_magic.core.api.lessons.linear import double_descent, likelihood_and_prior
from erm_magic.core.api.lessons.overfitting import (
    degree_gap,
    learning_curve,
    random_labels,
    ridge_path,
)
from erm_magic.core.api.lessons.selection import best_of, finite_class, no_free_lunch
from erm_magic.core.api.lessons.tables import basic_inequality, empirical_risk

__all__ = [
    "basic_inequality",
    "best_of",
    "bias_variance",
    "decompose",
    "degree_gap",
    "double_descent",
    "empirical_risk",
    "finite_class",
    "learning_curve",
    "likelihood_and_prior",
    "no_free_lunch",
    "random_labels",
    "ridge_path",
]
