"""What a signal's handler raises inside one of the functions reaches their caller, at once."""

import signal

import numpy as np
import pytest
from sklearn.dummy import DummyRegressor

import erm_magic as erm

y = np.random.default_rng(0).normal(size=60)
X = y[:, None]


@pytest.fixture(autouse=True)
def _timer():
    def expire(*_):
        raise TimeoutError

    before = signal.signal(signal.SIGTERM, expire)
    yield
    signal.signal(signal.SIGTERM, before)


@pytest.mark.parametrize("turn", [1, 2, 3, 30])
@pytest.mark.parametrize(
    "ask",
    [
        lambda metric: erm.bound_predictions(y, y / 2, metric=metric),
        lambda metric: erm.compare_predictions(y, y / 2, y / 3, metric=metric),
        lambda metric: erm.bound(DummyRegressor().fit(X, y), X, y, metric=metric),
    ],
)
def test_a_timeout_in_a_metric_ends_the_call(ask, turn):
    calls = []

    def distance(a, b):
        calls.append(None)
        if len(calls) == turn:
            signal.raise_signal(signal.SIGTERM)
        return np.abs(a - b).mean()

    with pytest.raises(TimeoutError):
        ask(distance)
    assert len(calls) == turn


def test_a_timeout_in_a_prediction_is_no_bad_input():
    model = DummyRegressor().fit(X, y)
    model.predict = lambda _: signal.raise_signal(signal.SIGTERM)
    with pytest.raises(TimeoutError):
        erm.bound(model, X, y)
