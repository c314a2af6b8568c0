import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from erm_magic.core.findings.overlap import check_overlap
from erm_magic.core.records.fingerprints import hash_rows, locate, set_digest
from erm_magic.core.records.rows import sample_of

tables = arrays(
    float,
    st.tuples(st.integers(1, 12), st.integers(1, 4)),
    elements=st.sampled_from([0.0, -0.0, 1.0, -1.0, 2.0, 0.5]),
)


@given(tables)
def test_hashes_are_equal_exactly_when_rows_are(table):
    hashes = hash_rows(table)
    assert np.array_equal(hashes[:, None] == hashes, (table[:, None] == table).all(axis=2))


@given(tables)
def test_containers_do_not_matter(table):
    forms = [table.tolist(), table.astype("f4"), table.astype(object), np.asfortranarray(table)]
    for form in [*forms, sparse.csr_array(table), sparse.coo_matrix(table)]:
        assert np.array_equal(hash_rows(form), hash_rows(table))


def test_frames_hash_like_their_values():
    pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")
    columns = {"a": [1, 2, 2], "b": ["x", None, "y"], "c": [0.5, np.nan, 1.0]}
    frame = pd.DataFrame(columns)
    for form in (pl.DataFrame(columns), frame.to_numpy(), frame.astype({"b": "category"})):
        assert np.array_equal(hash_rows(form), hash_rows(frame))


@pytest.mark.parametrize("dtype", ["str", "string", "category", object])
@pytest.mark.parametrize("values", [["x", None, "y", ""], ["x", "y"], [3, 1, 2], [3, None, 2]])
def test_a_long_column_hashes_like_its_short_parts(dtype, values):
    pd = pytest.importorskip("pandas")
    column = pd.Series(values * 600).astype(dtype)
    parts = np.concatenate([hash_rows(column[i : i + 100]) for i in range(0, len(column), 100)])
    assert len(set(parts)) == len(values)
    for form in (column, column.to_frame()):
        assert np.array_equal(hash_rows(form), parts)


def test_rows_of_signs_do_not_collide():
    signs = 2.0 * (np.arange(2**16)[:, None] >> np.arange(16) & 1) - 1
    assert len(np.unique(hash_rows(signs))) == 2**16


@given(tables, st.randoms())
def test_a_set_of_rows_has_one_digest_in_any_order(table, rng):
    order = rng.sample(range(len(table)), len(table))
    assert set_digest(hash_rows(table[order])) == set_digest(hash_rows(table))
    assert set_digest(hash_rows(table + 7)) != set_digest(hash_rows(table))


@given(st.lists(st.integers(0, 9)), st.lists(st.integers(0, 9)))
def test_locate_agrees_with_a_plain_search(wanted, among):
    found = locate(np.array(wanted, int), np.array(among, int))
    assert [among[i] if i >= 0 else None for i in found] == [
        value if value in among else None for value in wanted
    ]


@pytest.mark.parametrize(("columns", "levels"), [(2, 3), (4, 5), (6, 4), (12, 2), (3, 50)])
def test_independent_draws_of_few_values_are_no_overlap(columns, levels):
    rng = np.random.default_rng(columns)
    for _ in range(40):
        X = rng.integers(0, levels, (1000, columns))
        y = (X[:, 0] + rng.integers(0, 2, 1000)) > levels / 2
        found = check_overlap(sample_of(X[:750], y[:750]), sample_of(X[750:], y[750:]))
        assert found is None or found.severity == "note"


@pytest.mark.parametrize("copies", [15, 37, 200])
def test_copied_training_rows_are_counted(copies):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(800, 4)), rng.integers(0, 2, 800)
    test = slice(600 - copies, 800 - copies)
    found = check_overlap(sample_of(X[:600], y[:600]), sample_of(X[test], y[test]))
    assert (found.severity, found.count) == ("invalid", copies)


def test_duplicates_in_the_data_matter_only_when_they_score_better():
    rng = np.random.default_rng(0)
    source = rng.permutation(np.r_[np.arange(1000), np.arange(300)])
    X, y = rng.normal(size=(1000, 5))[source], rng.integers(0, 3, 1000)[source]
    train, test = sample_of(X[:1000], y[:1000]), sample_of(X[1000:], y[1000:])
    errors = (rng.random(300) < 0.4).astype(float)
    unseen = ~np.isin(source[1000:], source[:1000])
    for losses, severity in ((errors, "note"), (errors * unseen, "invalid")):
        sides = losses[~unseen], losses[unseen]
        assert check_overlap(train, test, lambda _, sides=sides: sides).severity == severity


COPIED = """A, a = make_classification(500, flip_y=0.5, random_state=0)
again = np.random.default_rng(0).integers(0, 500, 1000)
A, a, forest = A[again], a[again], RandomForestClassifier(20, random_state=0)"""


@pytest.mark.parametrize(
    "score",
    [
        "precision_score(a[700:], forest.predict(A[700:]))",
        "roc_auc_score(a[700:], forest.predict_proba(A[700:])[:, 1])",
        "DecisionTreeRegressor().fit(A[:700], a[:700]).score(A[700:], a[700:])",
        "f1_score(a, cross_val_predict(forest, A, a))",
    ],
)
def test_memorized_copies_spoil_a_metric_that_has_no_loss_per_row(score, watch):
    watch(COPIED + "\nforest.fit(A[:700], a[:700])")
    (report,) = watch(score).reports
    assert ("overlap", "invalid") in {(f["code"], f["severity"]) for f in report["findings"]}
    assert report["evaluations"][0]["interval"] is None


def test_a_cross_validation_on_many_copies_is_not_called_free_of_leaks(watch):
    watch(COPIED)
    (report,) = watch("cross_val_score(forest, A, a)").reports
    (severity,) = [f["severity"] for f in report["findings"] if f["code"] == "overlap"]
    assert severity == ("invalid" if sys.version_info >= (3, 12) else "note")
    assert not report["evaluations"][0]["leak_free"]


@pytest.mark.parametrize(
    "scoring",
    [
        "cross_val_score(model, F, t, cv=20)",
        "[model.fit(F[a], t[a]).score(F[b], t[b]) for a, b in KFold(20).split(F)]",
    ],
)
@pytest.mark.parametrize(("model", "spoiled"), [("ExtraTreeRegressor", True), ("Ridge", False)])
def test_copies_that_one_small_fold_cannot_show_are_judged_over_all(watch, scoring, model, spoiled):
    if scoring.startswith("cross") and sys.version_info < (3, 12):
        pytest.skip("the predictions of a library's folds are seen from Python 3.12 on")
    rows = "np.random.default_rng(0).permutation(np.r_[:200, :80])"
    (report,) = watch(f"F, t = R[rows := {rows}], r[rows]\nmodel = {model}()\n{scoring}").reports
    found = {(f["code"], f["severity"]) for f in report["findings"]}
    assert (("overlap", "invalid") in found) == spoiled
