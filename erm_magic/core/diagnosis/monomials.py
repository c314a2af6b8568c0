"""Search all low-degree polynomial terms for the few that explain a residual."""

import math
from collections import Counter
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray

from erm_magic.core.records.columns import Floats

# A term lists the columns that it multiplies: (0, 0, 2) is of degree two in column 0, one in 2.
Term = tuple[int, ...]

_HIGHEST_DEGREE = 8
_MOST_TERMS = 20_000
_MOST_CELLS = 10_000_000
_SHORTLIST = 200
_MOST_PER_SEARCH = 40


class Monomials:
    """Products of each column's orthonormal polynomials, to the highest degree that fits a budget.

    On independent columns these are uncorrelated, so a term can be judged alone. That finds
    interactions whose columns show no effect by themselves, which greedy trees miss.
    """

    def __init__(self, X: Floats) -> None:
        n, width = X.shape
        budget = min(_MOST_TERMS, _MOST_CELLS // n)
        degree = max(
            p for p in range(1, _HIGHEST_DEGREE + 1) if p == 1 or math.comb(width + p, p) <= budget
        )
        self._range = X.min(axis=0), X.max(axis=0)
        self._degree = degree
        triangles = np.linalg.qr(_powers(X, degree).transpose(0, 2, 1) / math.sqrt(n), mode="r")
        # A column with few distinct values has no polynomials of higher degree.
        exists = np.abs(np.diagonal(triangles, axis1=1, axis2=2)) > 1e-6
        self._bases = np.linalg.pinv(triangles * exists[:, None, :]) * exists[:, None, :]
        self.terms: list[Term] = [
            term
            for p in range(1, degree + 1)
            for term in combinations_with_replacement(range(width), p)
        ]
        self._degrees = np.array([len(term) for term in self.terms])
        self._table = self._tabulate(X)
        self._norms = np.einsum("ij,ij->i", self._table, self._table) + 1e-6

    def values(self, X: Floats, chosen: list[int]) -> Floats:
        """Return the chosen terms at the rows of ``X``, held flat outside the training range."""
        basis = self._basis(X)
        columns = [
            math.prod(basis[column, power] for column, power in Counter(self.terms[i]).items())
            for i in chosen
        ]
        return np.column_stack([np.zeros(len(X)), *columns])

    def extend(
        self, chosen: list[int], residual: Floats, *, degree: int | None = None
    ) -> list[int]:
        """Add terms, best first, while each explains more of the residual than chance would."""
        fits = ((self._table @ residual.astype(np.float32)) ** 2).sum(axis=1) / self._norms
        fits = np.where(self._degrees <= (degree or _HIGHEST_DEGREE), fits, -np.inf)
        merit = len(residual) * fits / ((residual**2).sum() + 1e-300) - self._prices(chosen)
        pool = np.argsort(-merit)[: min(_SHORTLIST, np.isfinite(merit).sum())]
        known = np.linalg.qr(np.vstack([np.ones(len(residual)), self._table[chosen]]).T)[0]
        columns = self._table[pool].astype(float)
        columns -= columns @ known @ known.T
        residual = residual - known @ (known.T @ residual)
        chosen = list(chosen)
        for _ in range(min(_MOST_PER_SEARCH, len(residual) // 3 - len(chosen))):
            norms = np.einsum("ij,ij->i", columns, columns) + 1e-6 * self._norms[pool]
            share = ((columns @ residual) ** 2).sum(axis=1) / norms / ((residual**2).sum() + 1e-300)
            merit = (len(residual) - len(chosen)) * share - self._prices(chosen)[pool]
            best = int(np.argmax(merit))
            if merit[best] <= 0:
                break
            chosen.append(int(pool[best]))
            direction = columns[best] / math.sqrt(norms[best])
            residual = residual - np.outer(direction, direction @ residual)
            columns -= np.outer(columns @ direction, direction)
        return chosen

    def _prices(self, chosen: list[int]) -> Floats:
        """Return what a term must earn: about the best of its degree's remaining rivals by luck."""
        rivals = np.bincount(self._degrees)
        taken = np.bincount(self._degrees[chosen], minlength=len(rivals))
        prices = 2 * np.log(np.maximum(rivals / (taken + 1), 1)) + 1 + np.arange(len(rivals))
        return np.asarray(prices[self._degrees])

    def _basis(self, X: Floats) -> Floats:
        """Return polynomials by column, degree and row."""
        powers = _powers(np.clip(X, *self._range), self._degree)
        return np.asarray(self._bases.transpose(0, 2, 1) @ powers)

    def _tabulate(self, X: Floats) -> NDArray[np.float32]:
        basis = self._basis(X).astype(np.float32)
        table = np.ones((len(self.terms) + 1, len(X)), np.float32)
        place = {(): -1} | {term: i for i, term in enumerate(self.terms)}
        for i, term in enumerate(self.terms):
            power = term.count(term[-1])
            np.multiply(table[place[term[:-power]]], basis[term[-1], power], out=table[i])
        return table[:-1]


def _powers(X: Floats, degree: int) -> Floats:
    """Return powers by column, degree and row. Multiplying is many times faster than ``**``."""
    powers = np.ones((X.shape[1], degree + 1, len(X)))
    for power in range(1, degree + 1):
        np.multiply(powers[:, power - 1], X.T, out=powers[:, power])
    return powers
