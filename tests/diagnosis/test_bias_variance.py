"""Variance against closed forms and enumeration; and the shuffled-label check."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.datasets import make_classification
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier

import erm_magic as erm
from erm_magic.core.diagnosis.variance import FORMS

QUIET = {"n_jobs": 1, "progress": False}
X, y = make_classification(240, 6, n_informative=4, n_classes=3, random_state=0)
ROWS = X[:160], y[:160], X[160:], y[160:]


def plane(seed, n, d):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n + 500, d))
    y = X[:, 0] + rng.normal(size=n + 500)
    return X[:n], y[:n], X[n:], y[n:]


@pytest.mark.parametrize(("scheme", "d", "size"), [("halves", 40, 150), ("bootstrap", 5, 300)])
def test_least_squares_has_its_known_variance_and_no_bias(scheme, d, size):
    model = LinearRegression(fit_intercept=False)
    runs = [
        erm.bias_variance(model, *plane(s, 300, d), scheme=scheme).bias_variance for s in range(12)
    ]
    assert runs[0].size == size
    assert np.mean([run.variance for run in runs]) == pytest.approx(d / (size - d - 1), rel=0.1)
    assert np.mean([run.rest for run in runs]) == pytest.approx(1, abs=0.06)


def test_one_neighbour_has_the_noise_as_its_variance():
    found = erm.bias_variance(KNeighborsRegressor(1), *plane(0, 2000, 1), rounds=6, **QUIET)
    assert found.bias_variance.variance == pytest.approx(1, abs=0.12)
    assert "noise + bias²" in str(found)


@given(seed=st.integers(0, 999), count=st.integers(2, 6), classes=st.integers(2, 4))
def test_each_form_is_its_definition(seed, count, classes):
    rng, labels = np.random.default_rng(seed), np.arange(classes)
    fits, truth = rng.dirichlet([30] * classes, size=(count, 7)), rng.integers(classes, size=7)
    pairs, half = list(combinations(fits, 2)), 2 if classes == 2 else 1
    risk, variance = FORMS["brier"](fits[None], truth, labels)
    np.testing.assert_allclose(risk, ((fits - np.eye(classes)[truth]) ** 2).sum(-1).mean(0) / half)
    np.testing.assert_allclose(
        variance, np.mean([((a - b) ** 2).sum(-1) for a, b in pairs], 0) / 2 / half
    )
    risk, variance = FORMS["error_rate"](fits.argmax(-1)[None], truth, labels)
    np.testing.assert_allclose(risk, (fits.argmax(-1) != truth).mean(0))
    np.testing.assert_allclose(
        variance, np.mean([a.argmax(-1) != b.argmax(-1) for a, b in pairs], 0) / 2
    )
    risk, variance = FORMS["log_loss"](fits[None], truth, labels)
    assert risk.mean() == pytest.approx(np.mean([log_loss(truth, p, labels=labels) for p in fits]))
    divergence = np.mean([stats.entropy(stats.gmean(fits), p, axis=-1) for p in fits], axis=0)
    np.testing.assert_allclose(variance, divergence * count / (count - 1), atol=1e-12)


@pytest.mark.parametrize("scheme", ["halves", "bootstrap"])
@pytest.mark.parametrize("metric", [None, "brier", "log_loss"])
def test_terms_add_up_whatever_the_labels_are_called(metric, scheme):
    options = {"metric": metric, "scheme": scheme, "rounds": 6} | QUIET
    report = erm.bias_variance(DecisionTreeClassifier(), *ROWS, **options)
    found, frame, names = report.bias_variance, pd.DataFrame(X), pd.Series(list("abc"))[y]
    assert 0 < found.variance < found.risk == pytest.approx(found.variance + found.rest)
    rows = frame[:160], names[:160], frame[160:], names[160:]
    assert erm.bias_variance(DecisionTreeClassifier(), *rows, **options) == report
    assert erm.load_report(report.to_dict()) == report
    assert "<img" in report._repr_mimebundle_()[0]["text/html"]


def test_halves_that_hold_one_class_are_skipped():
    rare = (np.arange(160) < 2).astype(int)
    report = erm.bias_variance(
        LogisticRegression(), X[:160], rare, X[160:], y[160:] % 2, rounds=20, **QUIET
    )
    assert 0 < report.bias_variance.rounds < 20
    assert [finding.code for finding in report.findings] == ["skipped-fits"]


@pytest.mark.parametrize(
    "options", [{"metric": "f1"}, {"rounds": 1}, {"rounds": 10**9}, {"scheme": "x"}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(erm.InputError, match=f"{next(iter(options))} must"):
        erm.bias_variance(DecisionTreeClassifier(), *ROWS, **options)


def test_a_tree_memorizes_shuffled_labels_and_a_linear_model_cannot():
    real, shuffled = erm.random_labels(DecisionTreeClassifier(), *ROWS, **QUIET).evaluations
    assert real.train_value == shuffled.train_value == 1
    assert shuffled.interval.low < 1 / 3 < shuffled.interval.high
    assert real.interval.low > 0.4
    real, shuffled = erm.random_labels(LogisticRegression(), *ROWS, **QUIET).evaluations
    assert real.value == LogisticRegression().fit(*ROWS[:2]).score(*ROWS[2:])
    assert shuffled.train_value < 0.55


def test_shuffled_labels_spell_large_scores_out():
    X, y = np.zeros((40, 1)), np.tile([-50_000.0, 50_000.0], 20)
    report = erm.random_labels(LinearRegression(), X, y, X + 1, y, metric="rmse", **QUIET)
    assert "RMSE of 50,000 on labels" in report.findings[0].message
    assert "50,000 on the real ones" in report.findings[0].message
