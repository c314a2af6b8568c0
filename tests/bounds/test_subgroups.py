"""``by=``: a row for each subgroup, with intervals that hold together."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as sk
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

import erm_magic as erm

rng = np.random.default_rng(0)
REGION = np.repeat(["north", "south", "east", "isles"], [400, 300, 292, 8])
Y = rng.integers(2, size=1000)
WRONG = rng.random(1000) < np.where(REGION == "south", 0.35, 0.1)
WRONG[-8:] = np.arange(8) < 3
GUESS = Y ^ WRONG
SCORES = Y + rng.normal(size=1000)


def slices(report):
    return {e.slice.partition(" = ")[2]: e for e in report.evaluations if e.slice}


def test_each_interval_is_scipys_at_its_share_of_delta():
    report = erm.bound_predictions(Y, GUESS, by={"region": REGION}, n_models=3)
    assert report.evaluations[0] == erm.bound_predictions(Y, GUESS, n_models=3).evaluations[0]
    assert len(slices(report)) == 4
    for name, e in slices(report).items():
        right = ~WRONG[name == REGION]
        exact = stats.binomtest(right.sum(), len(right)).proportion_ci(1 - 0.05 / 12)
        assert (e.interval.low, e.interval.high) == pytest.approx(tuple(exact))
        assert (e.slice, e.n, e.interval.guarantee) == (f"region = {name}", len(right), "proved")


def test_the_card_tells_a_worse_group_from_one_that_is_only_small():
    report = erm.bound_predictions(Y, GUESS, by=REGION)
    found, text = slices(report), " ".join(str(report).split())
    assert found["isles"].value < found["south"].value + 0.02
    assert (found["south"].verdict, found["isles"].verdict) == ("worse", "small")
    assert "Really worse than the rest: south" in text
    assert "isles looks worse, but has too few rows" in text
    assert str(erm.load_report(json.loads(json.dumps(report.to_dict())))) == str(report)
    assert report.plot().get_yticklabels()[0].get_text() == "group = south"


@pytest.mark.parametrize(
    ("metric", "guess", "peer"),
    [
        ("f1", GUESS, sk.f1_score),
        ("roc_auc", SCORES, sk.roc_auc_score),
        ("rmse", SCORES, sk.root_mean_squared_error),
        ("kappa", GUESS, sk.cohen_kappa_score),
        (sk.explained_variance_score, SCORES, sk.explained_variance_score),
    ],
)
def test_each_value_is_scikit_learns_on_those_rows(metric, guess, peer):
    weights = 1.0 + np.arange(1000) % 3
    report = erm.bound_predictions(Y, guess, metric=metric, by=REGION, weights=weights)
    for name, e in slices(report).items():
        rows = name == REGION
        assert e.value == pytest.approx(peer(Y[rows], guess[rows], sample_weight=weights[rows]))


def columns():
    names = ["a", "b", None, "a"] * 250
    yield names
    yield pd.Series(names)
    yield pd.Series(names, dtype="string")
    yield pd.Categorical(names, ["unused", "b", "a"])
    yield np.array(["a", "b", np.nan, "a", "a", "b", None, "a"] * 125, object)
    yield pd.Series([1, 2, None, 1] * 250, dtype="Int64")
    yield np.array([1.5, 2, np.nan, 1.5] * 250)
    yield pd.to_datetime(["2024-01-01", "2024-02-01", None, "2024-01-01"] * 250)
    yield pd.cut([1, 7, np.nan, 2] * 250, [0, 5, 10])
    yield np.ma.array([1, 2, 3, 1] * 250, mask=[0, 0, 1, 0] * 250)


@pytest.mark.parametrize("column", list(columns()))
def test_missing_values_are_one_more_group_in_any_container(column):
    found = slices(erm.bound_predictions(Y, GUESS, by=column))
    assert sorted(e.n for e in found.values()) == [250, 250, 500]
    assert found["(missing)"].value == pytest.approx(1 - WRONG[2::4].mean())


def test_polars_columns_keep_their_names():
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame({"region": REGION, "new": [True, None] * 500})
    report = erm.bound_predictions(pl.Series(Y), pl.Series(GUESS), by=frame)
    assert len(slices(report)) == 8
    assert slices(report)["isles, (missing)"].slice == "region, new = isles, (missing)"


def test_a_column_of_x_is_named_and_the_best_candidate_is_the_one_divided():
    X = pd.DataFrame({"x": SCORES, "old": np.arange(1000) % 2})
    models = {"guess": DummyClassifier().fit(X[:500], Y[:500])}
    models["linear"] = LogisticRegression().fit(X[:500], Y[:500])
    found = slices(erm.bound(models, X[500:], Y[500:], by="old"))
    assert found["1"].value == pytest.approx(models["linear"].score(X[501::2], Y[501::2]))
    assert (found["1"].label, found["1"].candidates) == ("linear", 2)
    leaky = erm.bound(models["linear"], X, Y, by="old", train=(X[:500], Y[:500]))
    assert not any(e.interval for e in leaky.evaluations)


def test_answers_and_losses_are_divided_too():
    expected = WRONG[REGION == "east"].mean()
    assert slices(erm.bound(~WRONG, by=REGION))["east"].value == pytest.approx(1 - expected)
    assert slices(erm.bound_losses(2.0 * WRONG, by=REGION))["east"].value == pytest.approx(
        2 * expected
    )


@pytest.mark.parametrize(("metric", "guess"), [("recall", GUESS), ("roc_auc", SCORES)])
def test_a_group_without_positives_has_no_value(metric, guess):
    by = np.where((Y == 0) & (np.arange(1000) < 200), "healthy", "mixed")
    report = erm.bound_predictions(Y, guess, metric=metric, by=by)
    assert np.isnan(slices(report)["healthy"].value)
    assert "undefined on these rows" in str(report)
    json.dumps(report.to_dict(), allow_nan=False)


def test_the_copies_of_a_row_do_not_narrow_a_groups_interval():
    once = slices(erm.bound_predictions(Y, GUESS, by=REGION))["south"].interval
    y, guess, by, groups = (np.repeat(a, 5) for a in (Y, GUESS, REGION, np.arange(1000)))
    copied = slices(erm.bound_predictions(y, guess, by=by, groups=groups))["south"].interval
    assert (copied.low, copied.high) == pytest.approx((once.low, once.high))


def test_hundreds_of_groups_give_a_short_card_that_leads_with_the_bad_one():
    by = np.r_[np.full(300, 777), np.arange(19_700) % 400]
    wrong = np.random.default_rng(1).random(20_000) < np.where(by == 777, 0.4, 0.1)
    report = erm.bound(~wrong, by=by)
    assert [name for name, e in slices(report).items() if e.verdict == "worse"] == ["777"]
    assert len(slices(report)) == 401
    assert len(report._repr_mimebundle_()[0]["text/html"]) < 30_000


def test_names_that_read_like_accounts_are_not_saved():
    report = erm.bound_predictions(Y, GUESS, by=["ann@example.com", "bob@example.com"] * 500)
    assert len(slices(report)) == 2
    assert "example" not in json.dumps(report.to_dict())


@pytest.mark.parametrize(
    ("by", "words"),
    [
        (REGION[:10], "one value per row"),
        ("region", "not a column"),
        (3, "has one int"),
        ({}, "no columns"),
        ([{}] * 1000, "plain value"),
        ([[1], [1, 2]] * 500, "plain value"),
        (np.ones((1000, 2)), "has shape"),
        (pd.Series(REGION)[::-1], "another order"),
    ],
)
def test_a_bad_column_is_refused(by, words):
    with pytest.raises(erm.InputError, match=words):
        erm.bound_predictions(pd.Series(Y), GUESS, by=by)


def test_a_measurement_must_be_binned_first():
    with pytest.raises(erm.InputError, match="qcut"):
        erm.bound([True] * 2000, by=np.arange(2000) / 7)


@pytest.mark.filterwarnings("error")
@given(
    st.lists(
        st.tuples(*[st.integers(0, 1)] * 2, *[st.integers(0, 3)] * 2), min_size=1, max_size=20
    ),
    st.sampled_from(["accuracy", "precision", "f1_macro", "mcc", "r2", "mae", "medae", "brier"]),
    st.sampled_from(["groups", "weights", "ordered"]),
)
def test_any_small_sample_gets_a_sound_table(rows, metric, option):
    y, guess, by, extra = np.array(rows).T
    options = {option: {"groups": extra, "weights": extra + (by == by[0]), "ordered": True}[option]}
    report = erm.bound_predictions(y, guess, metric=metric, by=by, baseline=1, **options)
    assert sum(e.n for e in slices(report).values()) == len(y)
    assert " by group" in str(report)
