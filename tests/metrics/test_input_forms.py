"""Data as people hold it gives the clean form's result, or one line that says why not."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import Lars, LogisticRegression, RidgeCV
from sklearn.svm import LinearSVC

import erm_magic as erm
from erm_magic.core.naming import describe

rng = np.random.default_rng(0)
Y = rng.integers(2, size=80)
GUESS = Y ^ (rng.random(80) < 0.2)
CHANCE = np.clip(0.3 + 0.3 * Y + 0.2 * rng.normal(size=80), 0.01, 0.99)
X = np.c_[CHANCE, rng.normal(size=80)]
WORDS = np.array(["no", "yes"])
FORMS = {
    "list": list,
    "strings": lambda y: WORDS[y],
    "list of strings": lambda y: WORDS[y].tolist(),
    "plus or minus one": lambda y: 2 * y - 1,
    "booleans": lambda y: y.astype(bool),
    "floats": lambda y: y.astype(np.float32),
    "halves": lambda y: y + 0.5,
    "objects": lambda y: y.astype(object),
    "column": lambda y: y[:, None],
    "sparse column": lambda y: sparse.csr_array(y[:, None]),
    "frame": lambda y: pd.DataFrame({"y": WORDS[y]}),
    "shuffled index": lambda y: pd.Series(y, index=rng.permutation(len(y))),
    "categorical": lambda y: pd.Series(pd.Categorical(WORDS[y], categories=["yes", "no", "other"])),
    "nullable integers": lambda y: pd.Series(y, dtype="Int64"),
    "nullable booleans": lambda y: pd.Series(y == 1, dtype="boolean"),
    "nullable strings": lambda y: pd.Series(WORDS[y], dtype="string"),
    "polars": lambda y: pl.Series(y),
    "polars categorical": lambda y: pl.Series(WORDS[y], dtype=pl.Categorical),
    "polars frame": lambda y: pl.DataFrame({"y": WORDS[y]}),
}


def numbers(report):
    (e,) = report.evaluations
    return pytest.approx([e.value, e.interval.low, e.interval.high, e.bound.value], abs=1e-9)


def same(a, b):
    return numbers(a).expected == numbers(b)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_labels_in_any_form_give_the_same_result(form):
    for metric in ("accuracy", "f1", "mcc", "balanced_accuracy"):
        clean = erm.bound_predictions(Y, GUESS, metric=metric)
        assert same(erm.bound_predictions(form(Y), form(GUESS), metric=metric), clean)
    for metric in ("roc_auc", "log_loss", "average_precision"):
        clean = erm.bound_predictions(Y, CHANCE, metric=metric)
        assert same(erm.bound_predictions(form(Y), CHANCE[:, None], metric=metric), clean)


def test_dates_may_name_groups():
    days = pd.Series(pd.date_range("2020", periods=20, tz="UTC").repeat(4))
    clean = erm.bound_predictions(Y, GUESS, groups=np.arange(80) // 4)
    assert same(erm.bound_predictions(Y, GUESS, groups=days), clean)


def test_booleans_integers_and_whole_floats_are_the_same_labels():
    assert same(erm.bound_predictions(Y == 1, GUESS * 1.0), erm.bound_predictions(Y, GUESS))


@pytest.mark.parametrize(
    "form", [sparse.csr_matrix, sparse.coo_array, pd.DataFrame, pl.DataFrame, list]
)
def test_features_in_any_form_give_the_same_result(form):
    def report(form):
        model = LogisticRegression().fit(form(X[:40]), WORDS[Y[:40]])
        return erm.bound(model, form(X[40:]), WORDS[Y[40:]], train=(form(X[:40]), WORDS[Y[:40]]))

    assert report(form).to_dict() == report(np.asarray).to_dict()


def top_error(y_true, y_pred):
    return np.quantile(np.abs(y_true - y_pred), 0.8)


@given(st.permutations(range(80)), st.sampled_from(["brier", "r2", "roc_auc", "mae", top_error]))
def test_row_order_does_not_matter(order, metric):
    moved = erm.bound_predictions(Y[order], CHANCE[order], metric=metric)
    assert same(moved, erm.bound_predictions(Y, CHANCE, metric=metric))


@given(
    st.permutations("abcd"),
    st.sampled_from(["f1_macro", "mcc", "precision_weighted"]),
    st.integers(0, 99),
)
def test_label_names_do_not_matter(names, metric, seed):
    rows = np.random.default_rng(seed).integers(4, size=(2, 16))
    renamed = erm.bound_predictions(*np.array(names)[rows], metric=metric)
    assert same(renamed, erm.bound_predictions(*rows, metric=metric))


def test_a_cost_matrix_may_be_ordered_by_labels_a_frame_or_a_dict():
    clean = erm.bound_predictions(Y, GUESS, costs=[[0, 1], [5, 0]])
    assert clean.evaluations[0].value == np.mean((Y < GUESS) + 5 * (Y > GUESS))
    rows, flipped, order = (WORDS[Y], WORDS[GUESS]), [[0, 5], [1, 0]], ["yes", "no"]
    assert same(erm.bound_predictions(*rows, costs=flipped, labels=order), clean)
    assert same(erm.bound_predictions(*rows, costs=pd.DataFrame(flipped, order, order)), clean)
    assert same(erm.bound_predictions(*rows, costs={("no", "yes"): 1, ("yes", "no"): 5}), clean)


MODEL = LinearSVC().fit(X, Y)
REFUSALS = {
    "probabilities or scores": lambda: erm.bound_predictions(Y, CHANCE, metric="accuracy"),
    "y_pred holds probabilities": lambda: erm.bound_predictions(Y, CHANCE, metric="f1"),
    "true labels first": lambda: erm.bound_predictions(CHANCE, Y, metric="roc_auc"),
    "y_true holds strings": lambda: erm.bound_predictions(WORDS[Y], GUESS),
    "The model holds numbers|y_pred holds numbers": lambda: erm.bound(MODEL, X, WORDS[Y]),
    "1 NaN": lambda: erm.bound_losses([0.1, np.nan]),
    "missing": lambda: erm.bound_predictions(["a", float("nan")], ["a", "b"]),
    "<NA>": lambda: erm.bound_predictions(pd.Series([True, None], dtype="boolean"), [1, 1]),
    "None": lambda: erm.bound_predictions([1, None], [1, 1]),
    "such as 1.5, lie outside": lambda: erm.bound_losses([0.1, 1.5], loss_range=(0, 1)),
    "such as -1": lambda: erm.bound_losses([-1, 1.5], clip=1),
    "one coding": lambda: erm.bound_predictions(2 * Y - 1, GUESS),
    "each class once": lambda: erm.bound_predictions(Y, GUESS, labels=[0, 0], costs=np.eye(2)),
    "labels must hold": lambda: erm.bound_predictions(Y, GUESS, labels=3),
    "takes sample_weight": lambda: erm.bound(MODEL, X, Y, metric=top_error, weights=CHANCE),
    "must be a pair": lambda: erm.bound(MODEL, train=X),
    "no upper limit": lambda: erm.bound_losses([0.1], loss_range=(0, np.inf)),
    "low < high": lambda: erm.bound_losses([0.1], loss_range=(1, 0)),
    "no rows": lambda: erm.bound_losses([]),
    "80 true values and 79": lambda: erm.bound_predictions(Y, GUESS[1:]),
    "X has 79 rows": lambda: erm.bound(MODEL, X[1:], Y),
    "not fitted": lambda: erm.bound(LinearSVC(), X, Y),
    "is a class": lambda: erm.bound(LinearSVC, X, Y),
    "could not predict": lambda: erm.bound(MODEL, X[:, :1], Y),
    "no predict_proba": lambda: erm.bound(MODEL, X, Y, metric="brier"),
    "has no predict": lambda: erm.bound("model", X, Y),
    "needs probabilities": lambda: erm.bound_predictions(Y, 2 * CHANCE, metric="log_loss"),
    "lacks positive or negative": lambda: erm.bound_predictions([1, 1], [0, 1], metric="auc"),
    "f1_macro": lambda: erm.bound_predictions([0, 1, 2], [0, 1, 2], metric="f1"),
    "pos_label=7": lambda: erm.bound_predictions(Y, GUESS, metric="f1", pos_label=7),
    "Did you mean 'accuracy'": lambda: erm.bound(MODEL, X, Y, metric="acuracy"),
    "delta=0.05": lambda: erm.bound(MODEL, X, Y, delta=95),
    "n_models must": lambda: erm.bound(MODEL, X, Y, n_models=0),
    "train must be a pair": lambda: erm.bound(MODEL, X, Y, train=X),
    "weights must": lambda: erm.bound(MODEL, X, Y, weights=-Y),
    "groups has shape": lambda: erm.bound(MODEL, X, Y, groups=[1, 2]),
    "costs has shape": lambda: erm.bound(MODEL, X, Y, costs=np.eye(3)),
    "method must": lambda: erm.bound(MODEL, X, Y, method="wald"),
    "an unbounded loss": lambda: erm.bound_losses(CHANCE, method="hoeffding"),
    "weighted rows": lambda: erm.bound(MODEL, X, Y, weights=CHANCE, method="kl"),
    "not a mean": lambda: erm.bound(MODEL, X, Y, metric="mcc", method="kl"),
    "losses of 0 or 1": lambda: erm.bound_losses(CHANCE, method="clopper-pearson"),
    "zero on every row": lambda: erm.bound(MODEL, X, Y, method="realizable"),
    "do not apply to r2": lambda: erm.bound_predictions(Y, CHANCE, metric="r2", clip=1),
    "ZeroDivisionError": lambda: erm.bound(MODEL, X, Y, metric=lambda y, p: 1 / 0),
    "needs a count": lambda: erm.bound_class(n=10, risk=0.1, method="clopper-pearson"),
    "vc_dim needs": lambda: erm.bound_class(n=10, risk=0.1, vc_dim=3),
    "zero risk": lambda: erm.bound_class(n=10, risk=0.1, method="realizable"),
    "errors must": lambda: erm.bound_class(n=10, errors=11),
    "Both are error rates": lambda: erm.plan(risk=0.95, target=0.93),
    "over 100,000,000 rows": lambda: erm.plan(risk=0.1, target=0.1000001),
    "from 0.0 to 1.0": lambda: erm.bound_cv([91, 93], metric="accuracy"),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_bad_input_is_refused_in_one_line(message):
    with pytest.raises(erm.InputError, match=message) as refusal:
        REFUSALS[message]()
    assert "\n" not in str(refusal.value)


def test_numpy_values_are_described_like_plain_ones():
    assert describe(Lars()) == "Lars"
    ridge = RidgeCV(alphas=tuple(np.array([1.0, 2.0])))
    assert describe(ridge) == "RidgeCV(alphas=(1.0, 2.0))"
