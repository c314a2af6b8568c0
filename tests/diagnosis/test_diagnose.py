"""The diagnosis, on worlds whose answer is known and on data as people hold it."""

import json
import threading
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, SGDRegressor
from sklearn.model_selection import GroupKFold, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import erm_magic as erm
from erm_magic.core.api.diagnose import diagnose_stages
from erm_magic.core.diagnosis.decomposition import StudyLosses, decompose
from erm_magic.core.diagnosis.learners import longer_training
from erm_magic.core.diagnosis.losses import Losses
from erm_magic.core.refit import Runner
from erm_magic.core.results.diagnosis import TERMS

QUIET = {"n_jobs": 1, "progress": False}


def world(n, d, mean, noise=1.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, mean(X) + noise * rng.normal(size=n)


def diagnosed(*arguments, **options):
    return erm.diagnose(*arguments, **QUIET | options, fixes=False).decomposition


def test_a_line_through_a_parabola_needs_another_model():
    # The best line misses x², whose variance is 2.
    report = erm.diagnose(Ridge(), *world(600, 2, lambda X: X[:, 0] ** 2 + X[:, 1]), **QUIET)
    found = report.decomposition
    assert found.advice == "model"
    for term, true in {"floor": 1, "approximation": 2, "risk": 3}.items():
        assert found.bands[term][0] < true < found.bands[term][1]
        assert getattr(found, term) == pytest.approx(true, rel=0.2)
    assert found.fixes[0].low < 2 < found.fixes[0].high
    assert erm.load_report(json.loads(json.dumps(report.to_dict(), allow_nan=False))) == report
    assert "<img" in report._repr_mimebundle_()[0]["text/html"]


def test_many_features_need_more_data_and_the_forecast_is_the_known_curve():
    found = diagnosed(LinearRegression(), *world(200, 60, lambda X: X.sum(axis=1) / 4))
    assert found.advice == "data"
    for key, rows in (("2n", 400), ("4n", 800)):
        assert found.bands[key][0] < 1 + 61 / (rows - 62) < found.bands[key][1]
    assert found.forecast["4n"] / found.risk == pytest.approx((799 / 738) / (199 / 138), abs=0.08)


@pytest.mark.parametrize(
    ("model", "longer"),
    [
        (SGDRegressor(max_iter=1, eta0=0.002), "max_iter=100"),
        (GradientBoostingRegressor(n_estimators=2, learning_rate=0.2), "n_estimators=20"),
    ],
)
def test_a_short_budget_needs_longer_training(model, longer):
    with warnings.catch_warnings(action="error"):
        found = diagnosed(model, *world(300, 1, lambda X: 2 * X[:, 0], 0.5))
    assert (found.advice, found.longer) == ("train", longer)
    assert found.risk - found.optimization == pytest.approx(0.27, abs=0.1)


def test_the_right_model_gets_no_advice_and_is_not_called_optimal():
    report = erm.diagnose(Ridge(), *world(400, 2, lambda X: X[:, 0]), **QUIET)
    assert report.decomposition.advice == "none"
    assert "optimal" not in str(report).lower()
    assert "no reference learner found" in str(report)


def test_an_interaction_without_main_effects_is_found():
    X, y = world(400, 8, lambda X: np.sign(X[:, :3].prod(axis=1)), 0.3)
    assert diagnosed(LogisticRegression(), X, y > 0, cv=3).advice == "model"


@given(
    seed=st.integers(0, 999),
    slope=st.floats(-2, 0.3),
    gap=st.floats(0, 1.2),
    lift=st.floats(0.3, 2),
    rival=st.floats(0, 2),
)
def test_terms_add_up_at_every_size_and_keep_their_signs(seed, slope, gap, lift, rival):
    rng, sizes = np.random.default_rng(seed), np.array([10.0, 20, 40, 80])
    units, curve = list(np.arange(100).reshape(5, 20)), (sizes / 80) ** slope
    rows, train = rng.exponential(size=(5, 20, 1)) * curve, np.tile(gap * curve, (5, 1))
    own, longer = (Losses(list(rows * scale), units, train * scale) for scale in (1, lift))
    panel = Losses(list(rival * rng.exponential(size=(5, 20, 7))), units)
    found = decompose(StudyLosses(100, sizes, own, longer, panel, False), model="m", metric="mse")
    for stack in (found, *found.path):
        assert sum(getattr(stack, term) for term in TERMS) == pytest.approx(stack.risk, abs=1e-9)
    assert all(
        low <= row["value"] <= high
        for row, (low, high) in zip(found.to_rows(), found.bands.values(), strict=True)
    )
    if abs(lift - 1) > 0.2:
        assert (found.optimization < 0) == (lift > 1)


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_with_categories_and_gaps_reveals_the_interaction_in_it(library):
    rng = np.random.default_rng(0)
    kind, size = rng.choice(["a", "b"], 300), rng.normal(size=300)
    y = np.where((kind == "a") == (size > 0), "yes", "no")
    columns = {"kind": kind.tolist(), "size": np.where(rng.random(300) < 0.05, np.nan, size)}
    frame = library.DataFrame(columns | {"note": [None, "x", "y"] * 100})
    steps = make_column_transformer((OneHotEncoder(), ["kind"]), (SimpleImputer(), ["size"]))
    found = diagnosed(make_pipeline(steps, LogisticRegression()), frame, y, cv=2)
    assert found.advice == "model"
    assert found.floor < 0.12


@pytest.mark.parametrize("as_text", [True, False])
def test_text_and_sparse_rows_reach_the_reference_learners(as_text):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=150)
    texts = [
        " ".join([f"w{w}" for w in rng.integers(300, size=6)] + [f"c{c}x{rng.integers(3)}"])
        for c in y
    ]
    stump = DecisionTreeClassifier(max_depth=1)
    X = texts if as_text else sparse.coo_array(CountVectorizer().fit_transform(texts))
    found = diagnosed(make_pipeline(CountVectorizer(), stump) if as_text else stump, X, y, cv=2)
    assert found.advice == "model"
    assert found.floor < 0.15


@pytest.mark.parametrize("cv", [3, GroupKFold(3)])
def test_groups_keep_copies_from_lowering_the_floor(cv):
    X, y = (np.repeat(part, 4, axis=0) for part in world(60, 3, lambda X: 0 * X[:, 0]))
    found = diagnosed(KNeighborsRegressor(1), X, y, cv=cv, groups=np.repeat(np.arange(60), 4))
    assert found.floor > 0.6


@pytest.mark.parametrize(
    ("model", "metric", "name"),
    [
        (LinearSVC(), "roc_auc", "1 − roc_auc"),
        (LogisticRegression(), "log_loss", "log_loss"),
        (LogisticRegression(), lambda y, p: np.mean(y == p), "1 − custom metric"),
    ],
)
def test_other_metrics_are_decomposed_as_losses(model, metric, name):
    X, y = world(200, 2, lambda X: X[:, 0] * X[:, 1], 0.1)
    found = diagnosed(model, X, y > 0, metric=metric, cv=3)
    assert (found.metric, found.advice) == (name, "model")


def test_several_outputs_and_a_time_series_split():
    X, y = world(200, 2, lambda X: X[:, 0] ** 2, 0.3)
    frame = pd.DataFrame(X, index=pd.date_range("2020", periods=200))
    report = erm.diagnose(Ridge(), frame, np.c_[y, -y], cv=TimeSeriesSplit(4), **QUIET)
    assert report.decomposition.advice == "model"
    assert "non-iid-time" not in str(report)
    assert "non-iid-time" in str(erm.diagnose(Ridge(), frame, y, cv=2, **QUIET))


def test_sizes_that_cannot_be_fitted_are_skipped():
    X, y = world(100, 2, lambda X: X[:, 0])
    report = erm.diagnose(KNeighborsClassifier(20), X, y > 0, **QUIET)
    assert [skip.x for skip in report.curve.skipped] == [10, 15]
    assert report.decomposition.path[0].n == 23
    report = erm.diagnose(KNeighborsClassifier(70), X, y > 0, **QUIET)
    assert report.decomposition is None
    assert "no-diagnosis" in str(report)


@pytest.mark.parametrize("y", [np.full(60, 3.0), np.arange(60.0)])
def test_rounding_error_gets_no_advice(y):
    report = erm.diagnose(LinearRegression(), np.arange(60.0)[:, None], y, cv=2, **QUIET)
    assert (report.decomposition.advice, report.findings) == ("none", ())
    assert "<img" in report._repr_mimebundle_()[0]["text/html"]


def test_an_unstable_mean_is_flagged():
    model = make_pipeline(PolynomialFeatures(9), LinearRegression())
    assert "heavy-tail" in str(erm.diagnose(model, *world(40, 1, lambda X: X[:, 0]), **QUIET))


def test_a_subsample_is_extended_to_all_the_rows():
    report = erm.diagnose(Ridge(), *world(5000, 2, lambda X: X[:, 0]), max_rows=200, cv=2, **QUIET)
    assert (report.decomposition.n, report.curve.x[-1]) == (5000, 100)
    assert "Subsampled 200" in str(report)


def test_an_interrupt_after_one_split_still_gives_a_diagnosis():
    def interrupt(done, total):
        if done == 9:
            raise KeyboardInterrupt

    X, y = world(300, 2, lambda X: X[:, 0] ** 2, 0.3)
    report = erm.diagnose(DecisionTreeRegressor(max_depth=1), X, y, n_jobs=1, progress=interrupt)
    assert report.decomposition.advice == "model"
    assert [finding.code for finding in report.findings][:1] == ["stopped-early"]


def test_stages_share_one_panel_end_at_the_diagnosis_and_can_be_cancelled():
    data, cancel = world(200, 2, lambda X: X[:, 0] ** 2), threading.Event()
    options = {"param": "n_neighbors", "values": [1, 9, 999], "cv": 3}
    stages = list(diagnose_stages(KNeighborsRegressor(), *data, **options, runner=Runner(n_jobs=1)))
    assert [len(stage[0].curve.test_scores[0]) for stage in stages] == [1, 3, 6]
    one, nine, unfit = (report.decomposition for report in stages[-1])
    assert unfit is None
    assert [r.risk for r in one.references] == [r.risk for r in nine.references]
    assert nine.risk == pytest.approx(diagnosed(KNeighborsRegressor(9), *data, cv=3).risk)
    cancelled = diagnose_stages(
        KNeighborsRegressor(), *data, **options, runner=Runner(n_jobs=1, cancel=cancel)
    )
    assert sum(not cancel.set() for _ in cancelled) < 3


def test_only_a_training_budget_is_lifted():
    assert longer_training(RandomForestRegressor(), exhausted=True) == {}
    assert longer_training(LogisticRegression(), exhausted=False) == {}
    nested = make_pipeline(StandardScaler(), make_pipeline(LogisticRegression(max_iter=5)))
    assert longer_training(nested, exhausted=True) == {
        "pipeline__logisticregression__max_iter": 500
    }


@pytest.mark.parametrize(
    ("n", "y", "message"),
    [
        (1, [0], "20 rows"),
        (50, [1] * 50, "from 2 to 200"),
        (10_000, np.arange(10_000), "got 10,000"),
    ],
)
def test_data_that_cannot_be_diagnosed_is_refused(n, y, message):
    with pytest.raises(erm.InputError, match=message):
        erm.diagnose(DummyClassifier(), np.zeros((n, 2)), y)
