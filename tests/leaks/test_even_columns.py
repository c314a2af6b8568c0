"""Columns that are equally strong by nature must not be taken for picked ones."""

import numpy as np
import pytest
from scipy import stats

from erm_magic.core.findings.signatures.picking import _scatter


@pytest.mark.parametrize("shared", [0, 2], ids=["independent", "one factor"])
def test_the_scatter_of_equally_strong_columns_is_a_chi_square(shared):
    rng, chances = np.random.default_rng(0), []
    for _ in range(400):
        y = rng.normal(size=400)
        noise = rng.normal(size=(400, 10)) + shared * rng.normal(size=(400, 1))
        X = (noise / np.hypot(1, shared) + y[:, None] / 5) * rng.choice([-1, 1], 10)
        chances.append(stats.chi2.cdf(*_scatter(X, y)))
    assert stats.kstest(chances, "uniform").pvalue > 0.01
