"""A number per output, and sparse labels."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.datasets import make_regression
from sklearn.linear_model import Ridge

import erm_magic as erm

X, Y = make_regression(300, 5, n_targets=3, noise=30, random_state=0)
MODEL = Ridge().fit(X[:200], Y[:200])
FUNCTIONS = [metrics.r2_score, metrics.root_mean_squared_error, metrics.median_absolute_error]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_raw_values_give_each_column_the_evaluation_that_it_gets_alone(function):
    raw, y, guess = partial(function, multioutput="raw_values"), Y[200:], MODEL.predict(X[200:])
    found = erm.bound(MODEL, X[200:], y, train=(X[:200], Y[:200]), metric=raw).evaluations
    assert [e.value for e in found] == pytest.approx(raw(y, guess))
    assert [e.train_value for e in found] == pytest.approx(raw(Y[:200], MODEL.predict(X[:200])))
    for j, e in enumerate(erm.bound_predictions(y, guess, metric=raw).evaluations):
        (alone,) = erm.bound_predictions(y[:, j], guess[:, j], metric=function).evaluations
        assert (e.options, e.interval, e.baseline) == (
            f"output {j}",
            alone.interval,
            alone.baseline,
        )


@pytest.mark.parametrize("function", FUNCTIONS)
def test_watched_raw_values_get_a_row_each(run, shell, function):
    shell.user_ns.update(X=X, Y=Y, model=Ridge(), metric=function)
    run("%erm_watch on")
    guess = "model.fit(X[:200], Y[:200]).predict(X[200:])"
    ran = run(f"metric(Y[200:], {guess}, multioutput='raw_values')")
    found = ran.reports[0]["evaluations"]
    assert [e["value"] for e in found] == pytest.approx(ran.value)
    assert all(e["interval"] and e["candidates"] == 1 for e in found)
    assert "output 2" in ran.text


def marks(rows, columns, seed):
    places = np.random.default_rng(seed).integers(columns // 100, size=rows) * 100
    return sparse.csr_array((np.ones(rows, int), (np.arange(rows), places)), (rows, columns))


@pytest.mark.parametrize("name", ["accuracy", "hamming_loss", "f1_macro", "jaccard_samples"])
def test_sparse_labels_take_less_memory_than_one_array_of_them(name):
    y, guess = marks(4000, 5000, 0), marks(4000, 5000, 1)
    tracemalloc.start()
    try:
        erm.bound_predictions(y, guess, metric=name)
        assert tracemalloc.get_traced_memory()[1] < 4000 * 5000 * 8
    finally:
        tracemalloc.stop()


def test_sparse_labels_that_cannot_be_held_are_refused():
    y = marks(100_000, 100_000, 0)
    with pytest.raises(erm.InputError, match="sample of at most 1,000 rows"):
        erm.bound_predictions(y, y, metric="f1_micro")
