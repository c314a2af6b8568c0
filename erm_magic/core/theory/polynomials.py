"""Bases of polynomials, ordered by degree so that each class is a prefix of the next."""

import math
from functools import lru_cache

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.polynomial.polynomial import polyvander

from erm_magic.core.theory.worlds import Array, quadrature


def count_terms(dimension: int, degree: int) -> int:
    """Return how many coefficients a polynomial of that total degree has."""
    return math.comb(degree + dimension, dimension)


def legendre(x: Array, degree: int) -> Array:
    """Return the basis that is orthonormal under uniform inputs."""
    basis = legvander(x, degree)
    basis *= np.sqrt(2 * np.arange(degree + 1) + 1)
    return _products(basis)


def powers(x: Array, degree: int) -> Array:
    """Return 1, x, x², ..., in the order of scikit-learn's ``PolynomialFeatures``."""
    return _products(np.asarray(polyvander(x, degree)))


@lru_cache(maxsize=4)
def at_nodes(dimension: int, degree: int) -> tuple[Array, Array]:
    """Return the Legendre basis at the quadrature's nodes, and the powers written in it."""
    nodes, weights = quadrature(dimension, False)
    basis = legendre(nodes, degree)
    return basis, np.triu((basis.T * weights) @ powers(nodes, degree))


def arnoldi_fit(x: Array, y: Array, degree: int, at: Array) -> Array:
    """Return the least-squares polynomial's values at ``at``, accurate at any degree below n.

    The basis is made orthogonal on the sample itself, twice over, so nothing ill-conditioned is
    ever solved.
    """
    n, points = len(x), np.concatenate([x, at])
    basis = np.ones((degree + 1, len(points))) / math.sqrt(n)
    for k in range(1, degree + 1):
        column = points * basis[k - 1]
        for _ in range(2):
            column -= (basis[:k, :n] @ column[:n]) @ basis[:k]
        basis[k] = column / np.linalg.norm(column[:n])
    return np.asarray((basis[:, :n] @ y) @ basis[:, n:])


def _products(factors: Array) -> Array:
    if factors.shape[-2] == 1:
        return factors[..., 0, :]
    total, second = np.tril_indices(factors.shape[-1])
    return factors[..., 0, total - second] * factors[..., 1, second]
