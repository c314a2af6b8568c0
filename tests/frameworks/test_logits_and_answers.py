"""Logits and lists of right and wrong answers, with no library but NumPy."""

import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax
from scipy.stats import binomtest
from sklearn import metrics

import erm_magic as erm

rng = np.random.default_rng(0)
Y = rng.integers(3, size=90)
LOGITS = 2 * np.eye(3)[Y] + rng.normal(size=(90, 3))
TWO = (Y == 1).astype(int)
MARGIN = 3 * (TWO - 0.5) + 2 * rng.normal(size=90)
RIGHT, OTHER = rng.random(90) < 0.7, rng.random(90) < 0.6


def one(report):
    (evaluation,) = report.evaluations
    return evaluation


def value(*arrays, **options):
    return pytest.approx(one(erm.bound_predictions(*arrays, **options)).value)


@pytest.mark.parametrize("outputs", [LOGITS, softmax(LOGITS, axis=1), np.float16(LOGITS)])
def test_a_column_per_class_is_an_accuracy_and_the_card_says_how(outputs):
    found = one(erm.bound_predictions(Y, outputs))
    assert (found.metric, found.value) == (
        "accuracy",
        pytest.approx(np.mean(outputs.argmax(1) == Y)),
    )
    assert "largest output" in " ".join(found.notes)


@pytest.mark.parametrize("outputs", [LOGITS, np.log(softmax(LOGITS, axis=1))])
def test_logits_and_log_probabilities_go_through_a_softmax(outputs):
    chances = softmax(LOGITS, axis=1)
    assert value(Y, outputs, metric="log_loss") == metrics.log_loss(Y, chances)
    assert value(Y, outputs, metric="brier") == ((chances - np.eye(3)[Y]) ** 2).sum(1).mean()
    assert value(np.eye(3)[Y], outputs, metric="log_loss") == metrics.log_loss(Y, chances)


def test_columns_stand_for_sorted_classes_or_for_those_named():
    words, right = np.array(["a", "b", "c"]), np.mean(LOGITS.argmax(1) == Y)
    assert value(words[Y], LOGITS) == right
    assert value(Y + 1, LOGITS) == right
    assert value(words[Y], LOGITS[:, ::-1], labels=["c", "b", "a"]) == right
    loss = metrics.log_loss(Y, softmax(LOGITS, axis=1))
    assert value(words[Y], LOGITS[:, ::-1], labels=["c", "b", "a"], metric="log_loss") == loss
    assert value(Y[Y < 2], LOGITS[Y < 2]) == np.mean((LOGITS.argmax(1) == Y)[Y < 2])


def test_a_column_whose_class_never_occurs_is_left_out_of_an_average():
    expected = metrics.f1_score(Y, LOGITS.argmax(1), average="macro")
    assert value(Y, np.c_[LOGITS, np.full(90, -9)], metric="f1_macro") == expected


def test_one_column_of_clear_logits_goes_through_a_sigmoid():
    assert value(TWO, MARGIN, metric="log_loss") == metrics.log_loss(TWO, expit(MARGIN))
    assert value(TWO, MARGIN, metric="f1") == metrics.f1_score(TWO, MARGIN > 0)


def test_arrays_that_a_metric_takes_as_they_are_stay_so():
    assert one(erm.bound_predictions(TWO, expit(MARGIN))).metric == "rmse"
    assert one(erm.bound_predictions(np.eye(3)[Y], LOGITS)).metric == "rmse"
    assert value(TWO, LOGITS[:, :2], metric="auc") == metrics.roc_auc_score(TWO, LOGITS[:, 1])
    assert value(Y, LOGITS, metric=lambda y, p: p[:, 0] ** 2) == np.mean(LOGITS[:, 0] ** 2)


@given(st.integers(1, 89).filter(lambda size: 90 % size))
def test_a_list_of_batches_is_their_rows(size):
    def cut(array):
        return [array[i : i + size] for i in range(0, 90, size)]

    assert one(erm.bound_predictions(cut(Y), cut(LOGITS))) == one(erm.bound_predictions(Y, LOGITS))


class Device:
    """Stands in for a CuPy array, which NumPy cannot read."""

    __module__ = "cupy"

    def __init__(self, values):
        self._values, self.shape = values, values.shape

    def get(self):
        return self._values

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")


def test_an_array_on_a_device_is_fetched():
    assert value(Device(Y), Device(LOGITS)) == np.mean(LOGITS.argmax(1) == Y)
    assert one(erm.bound(Device(RIGHT))).value == pytest.approx(RIGHT.mean())
    assert "cupy" not in sys.modules


@pytest.mark.parametrize("form", [list, np.array, lambda a: a.tolist(), lambda a: a * 1.0])
def test_right_and_wrong_answers_get_scipys_interval(form):
    found = one(erm.bound(form(RIGHT)))
    exact = binomtest(int(RIGHT.sum()), 90).proportion_ci()
    assert (found.metric, found.n, found.value) == ("accuracy", 90, pytest.approx(RIGHT.mean()))
    assert (found.interval.low, found.interval.high) == pytest.approx(exact, abs=1e-9)
    assert one(erm.bound(form(RIGHT), metric="error_rate")).value == pytest.approx(1 - RIGHT.mean())


def test_a_row_of_answers_is_one_question():
    samples, question = RIGHT[:30].repeat(3), np.arange(90) // 3
    grouped = one(erm.bound(samples, groups=question)).interval
    assert grouped.low < one(erm.bound(samples)).interval.low
    assert one(erm.bound(samples.reshape(30, 3))).interval == grouped
    assert one(erm.bound(samples.reshape(30, 3).tolist())).interval == grouped
    assert one(erm.bound([[True], [True, False, False]])).value == 0.5


@pytest.mark.parametrize("groups", [None, np.arange(90) // 3])
def test_two_lists_compare_as_the_predictions_behind_them(groups):
    found = erm.compare(RIGHT.tolist(), OTHER.tolist(), groups=groups).comparison
    behind = erm.compare_predictions(Y, Y + ~RIGHT, Y + ~OTHER, groups=groups).comparison
    assert found == behind


REFUSALS = {
    "which of the 2 true classes": lambda: erm.bound_predictions(Y[Y > 0], LOGITS[Y > 0]),
    "marks rows to ignore": lambda: erm.bound_predictions(np.where(Y == 2, -100, Y), LOGITS),
    "needs probabilities": lambda: erm.bound_predictions(
        Y, 100 * softmax(LOGITS, axis=1), metric="log_loss"
    ),
    "not clearly logits": lambda: erm.bound_predictions(Device(TWO), Device(np.tanh(MARGIN))),
    "90 true values and 89": lambda: erm.bound_predictions(Y, LOGITS[1:]),
    "true labels first": lambda: erm.bound_predictions(LOGITS, Y),
    "only True and False": lambda: erm.bound([1, 0.5, 0]),
    "holds None": lambda: erm.bound([None, True]),
    "90 answers and another 89": lambda: erm.compare(RIGHT, OTHER[1:]),
    "group their answers differently": lambda: erm.compare(RIGHT, OTHER.reshape(30, 3)),
    "each row of answers is one": lambda: erm.bound(RIGHT.reshape(30, 3), groups=range(30)),
    "two lists": lambda: erm.compare(RIGHT, "b"),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_what_is_unclear_is_refused(message):
    with pytest.raises(erm.InputError, match=message):
        REFUSALS[message]()
