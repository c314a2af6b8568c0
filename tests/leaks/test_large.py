import tracemalloc

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import erm_magic
from erm_magic.core.findings.signatures.stacked import Stacked


@pytest.fixture(scope="module")
def X():
    return np.random.default_rng(0).normal(size=(200_000, 50))


def test_stacked_sides_read_as_the_joined_array_does(X):
    stacked, rows = Stacked([X[:150_000], X[150_000:]]), np.array([199_999, 3, 150_000, 149_999])
    for key in (rows, (rows, 7), (slice(None), 7), (rows, slice(5)), (slice(149_998, 150_002), 0)):
        np.testing.assert_array_equal(stacked[key], X[key])


def test_a_function_checks_large_rows_without_copying_or_changing_them(X):
    y, before = X[:, 0] + np.random.default_rng(1).normal(size=len(X)), X.sum()
    model = Ridge().fit(X[:150_000], y[:150_000])
    tracemalloc.start()
    report = erm_magic.bound(model, X[150_000:], y[150_000:], train=(X[:150_000], y[:150_000]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X[:150_000].nbytes
    assert "near copies" in report.evaluations[0].checked
    assert X.flags.writeable
    assert X.sum() == before
