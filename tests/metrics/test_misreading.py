"""Input that NumPy would quietly turn into something else, and state that scoring leaves alone."""

import datetime
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

import erm_magic as erm
from erm_magic.core.bounds.heldout import score_limits
from erm_magic.core.metrics import METRICS, factorize, functions, resolve_metric, score_rows

STEPS = np.arange(6)
IDS = 2**62 + STEPS
DAYS = STEPS.astype("M8[D]")


@pytest.mark.parametrize(
    ("y", "p", "metric", "cause"),
    [
        (np.ma.masked_equal(STEPS, 2), STEPS, "mse", "1 masked"),
        (STEPS, np.ma.masked_less(STEPS, 2), "accuracy", "2 masked"),
        (STEPS.astype("m8[h]"), STEPS.astype("m8[m]"), None, "durations"),
        (STEPS, STEPS.astype("m8[s]"), "accuracy", "durations"),
        (pd.Series(pd.to_timedelta(STEPS, "h")), STEPS, sk.median_absolute_error, "durations"),
        ([datetime.timedelta(1)] * 6, STEPS, "mae", "durations"),
        ([b"a", b"b"], ["a", "b"], "accuracy", "bytes .* strings"),
        (pd.Series(["a", "b"]), pd.Series([b"a", b"b"]), "f1", "strings .* bytes"),
        ([b"1", 1], [b"1", b"1"], "accuracy", "unlike"),
        (DAYS, STEPS, "accuracy", "dates .* numbers"),
        (DAYS.astype("M8[ns]"), DAYS.tolist(), "accuracy", "dates .* date objects"),
        (DAYS.tolist(), DAYS.astype(str), "accuracy", "date objects .* strings"),
        (DAYS, DAYS, "mae", "must hold numbers"),
        (IDS, IDS[::-1].astype(float), "accuracy", "floats too large"),
        (IDS, IDS[::-1], "mae", "common offset"),
    ],
)
def test_what_would_be_misread_is_refused(y, p, metric, cause):
    with pytest.raises(erm.InputError, match=cause) as raised:
        erm.bound_predictions(y, p, metric=metric)
    assert "\n" not in str(raised.value)


def test_masked_weights_groups_and_losses_are_refused():
    masked = np.ma.masked_equal(STEPS, 2)
    for option in ("weights", "groups"):
        with pytest.raises(erm.InputError, match="masked"):
            erm.bound_predictions(STEPS, STEPS, **{option: masked})
    with pytest.raises(erm.InputError, match="masked"):
        erm.bound_losses(masked)


@pytest.mark.parametrize(
    ("y", "p"),
    [
        (np.ma.array([1, 2], mask=False), [1, 1]),
        (IDS[:2], IDS[[0, 0]].astype(np.uint64)),
        (pd.Series([b"a", b"b"]), np.array([b"a", b"a"])),
        (DAYS[:2], DAYS[[0, 0]].astype("M8[s]")),
    ],
)
def test_like_labels_in_other_containers_are_compared(y, p):
    assert score_rows(METRICS["accuracy"], y, p).value == 0.5


near_a_limit = st.builds(
    int.__add__, st.sampled_from([0, 2**53, 2**63, -(2**63), 2**64, 2**100]), st.integers(-2, 2)
)


@given(st.lists(st.tuples(near_a_limit, near_a_limit), min_size=1, max_size=6))
def test_integers_of_any_size_are_compared_exactly(pairs):
    scored = score_rows(resolve_metric("accuracy"), *zip(*[*pairs, (5, 5)], strict=True))
    assert scored.value == pytest.approx(np.mean([a == b for a, b in pairs] + [True]))


def test_times_in_nanoseconds_can_be_scored():
    y = 1_700_000_000 * 10**9 + STEPS
    assert score_rows(METRICS["mae"], y, y + 10**12).value == pytest.approx(1e12)


RARE = np.r_[1, 1, np.zeros(18, int)]
GUESS, SCORES = np.roll(RARE, 1), np.random.default_rng(0).random(20)


@pytest.mark.parametrize(
    ("metric", "p"),
    [
        ("f1", GUESS),
        (partial(sk.fbeta_score, beta=2), GUESS),
        (partial(sk.precision_score, average="macro", zero_division=np.nan), GUESS),
        (partial(sk.balanced_accuracy_score, adjusted=True), GUESS),
        (partial(sk.roc_auc_score, max_fpr=0.5), SCORES),
        (sk.cohen_kappa_score, GUESS),
        (sk.d2_log_loss_score, SCORES),
        (partial(sk.top_k_accuracy_score, k=1), SCORES),
        ("positive_likelihood_ratio", GUESS),
        ("neg_negative_likelihood_ratio", GUESS),
    ],
)
def test_known_metrics_neither_warn_nor_swap_global_state(metric, p, monkeypatch):
    monkeypatch.delattr(functions, "warnings")
    monkeypatch.delattr(functions, "kept_random_state")
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert score_limits(score_rows(resolve_metric(metric), RARE, p)).interval(0.05)
    assert not caught


@given(st.lists(st.integers(-1, 9), min_size=1), st.sampled_from([np.int8, np.int64, bool]))
def test_factorize_agrees_with_numpy(values, dtype):
    array = np.array(values).astype(dtype)
    for ours, numpys in zip(factorize(array), np.unique(array, return_inverse=True), strict=True):
        np.testing.assert_array_equal(ours, numpys, strict=True)


def test_a_function_of_unsigned_integers_does_not_wrap_around():
    y = np.arange(10, 110, dtype=np.uint8)
    found = erm.bound_predictions(y, y + 2, metric="median_absolute_error")
    assert found.evaluations[0].value == 2


def test_groups_beyond_64_bits_stay_apart():
    right = np.arange(200) % 3 > 0
    huge, small = ([start + i // 2 for i in range(200)] for start in (2**70, 0))
    found = [erm.bound_losses(right, groups=g).evaluations[0].interval for g in (huge, small)]
    assert (found[0].low, found[0].high) == pytest.approx((found[1].low, found[1].high))


DAY, MOMENT = datetime.date(2020, 1, 1), datetime.datetime(2020, 1, 1)


@pytest.mark.parametrize(
    ("y", "guess", "options", "cause"),
    [
        ([DAY] * 2, [MOMENT] * 2, {}, "date objects and y_pred holds times"),
        ([MOMENT, MOMENT.replace(tzinfo=datetime.UTC)], [MOMENT] * 2, {}, "mixes times"),
        ([2**60, 2**60 + 1], [2.0**60] * 2, {"metric": "cohen_kappa"}, "too large to tell"),
        ([0, 1], [0, 1], {"groups": range(10**10)}, "range of 10,000,000,000"),
        ([1j, 2], [1, 2], {"metric": "mse"}, "complex numbers"),
    ],
)
def test_values_that_cannot_be_compared_are_refused(y, guess, options, cause):
    with pytest.raises(erm.InputError, match=cause):
        erm.bound_predictions(y, guess, **options)


@pytest.mark.parametrize("form", [dict, pd.DataFrame])
def test_the_key_of_a_scoring_names_no_metric_unless_it_is_declared(form):
    results = form({"fit_time": [1, 1, 1], "test_r2": [-0.8, -0.9, -0.7]})
    assert erm.bound_cv(results).evaluations[0].metric == "score"
    assert erm.bound_cv(results, metric="r2").evaluations[0].metric == "r2"
    assert erm.bound_cv(results, metric="mae").evaluations[0].value == pytest.approx(0.8)
