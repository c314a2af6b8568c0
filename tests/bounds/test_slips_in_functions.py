import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.datasets import load_diabetes, make_classification
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB

import erm_magic as erm
from erm_magic.capture.broadcasting import crossed
from erm_magic.core.metrics import METRICS, score_rows

X, Y = make_classification(1200, 5, weights=[0.8], random_state=0)
MODEL = GaussianNB().fit(X[:600], Y[:600])
D, SIZE = load_diabetes(return_X_y=True)


def slips(report):
    codes = ("misaligned", "metric-misuse", "shift")
    return {f.code: f.honest_value for f in report.findings if f.code in codes}


def test_indexes_show_labels_in_another_order():
    rows, truth = pd.DataFrame(X)[600:], pd.Series(Y)[600:]
    guess, right = pd.Series(MODEL.predict(X[600:]), rows.index), MODEL.score(X[600:], Y[600:])
    expected = {"misaligned": pytest.approx(right)}
    assert slips(erm.bound(MODEL, rows, truth[::-1])) == expected
    assert slips(erm.bound_predictions(truth, guess.sort_values())) == expected
    assert not slips(erm.bound_predictions(truth[::-1], guess[::-1]))


def test_an_index_that_was_reset_names_no_row():
    truth = pd.Series(Y).sample(frac=1, random_state=0)
    assert not slips(erm.bound_predictions(truth, pd.Series(MODEL.predict(X[truth.index]))))


def test_classes_and_backward_probabilities_are_told_from_the_arrays_alone():
    chances = MODEL.predict_proba(X)
    assert slips(erm.bound_predictions(Y, MODEL.predict(X), metric="auc")) == {
        "metric-misuse": None
    }
    backwards = erm.bound_predictions(Y, chances[:, 0], metric="brier")
    right = metrics.brier_score_loss(Y, chances[:, 1])
    assert slips(backwards) == {"metric-misuse": pytest.approx(right)}
    assert backwards.evaluations[0].interval.guarantee == "approximate"


@pytest.mark.parametrize("with_training_rows", [True, False])
def test_a_forgotten_square_is_told_from_the_distributions(with_training_rows):
    train = D[:300], np.sqrt(SIZE[:300])
    model = Ridge(0.1).fit(*train)
    report = erm.bound(model, D[300:], SIZE[300:], train=train if with_training_rows else None)
    right = metrics.r2_score(SIZE[300:], model.predict(D[300:]) ** 2)
    assert slips(report) == {"metric-misuse": pytest.approx(right)}


def test_no_value_is_saved_when_two_back_transforms_fit_and_disagree():
    size = SIZE / 8
    guess = Ridge(0.1).fit(D[:300], np.log1p(size[:300])).predict(D[300:])
    assert slips(erm.bound_predictions(size[300:], guess, metric="r2")) == {"metric-misuse": None}


def test_balanced_rows_are_reweighted_to_the_training_shares():
    at = 600 + np.r_[np.flatnonzero(Y[600:])[:90], np.flatnonzero(Y[600:] == 0)[:90]]
    weights = np.bincount(Y[:600])[Y[at]]
    right = MODEL.score(X[at], Y[at], sample_weight=weights)
    options = {"train": (X[:600], Y[:600])}
    assert slips(erm.bound(MODEL, X[at], Y[at], **options)) == {"shift": pytest.approx(right)}
    assert not slips(erm.bound(MODEL, X[at], Y[at], metric="recall", **options))
    assert not slips(erm.bound(MODEL, X[at], Y[at], weights=weights, **options))


def test_zeros_that_are_hit_do_not_spoil_mape():
    truth = np.arange(40.0)
    assert not slips(erm.bound_predictions(truth, truth * 1.1, metric="mape"))
    assert slips(erm.bound_predictions(truth, truth + 0.1, metric="mape")) == {
        "metric-misuse": None
    }


@given(st.lists(st.tuples(st.integers(1, 6), st.integers(1, 6)), min_size=2, max_size=30))
def test_broadcast_formulas_are_reproduced_without_forming_all_pairs(rows):
    truth, guess = np.array(rows).T
    errors = np.abs(truth[:, None] - guess)
    formulas = {
        "accuracy": np.mean(errors == 0),
        "error_rate": np.mean(errors != 0),
        "mse": np.mean(errors**2),
        "rmse": np.sqrt(np.mean(errors**2)),
        "mae": errors.mean(),
        "mape": np.mean(errors / truth[:, None]),
    }
    for name, value in formulas.items():
        assert crossed(score_rows(METRICS[name], truth, guess)) == pytest.approx(value, abs=1e-9)
