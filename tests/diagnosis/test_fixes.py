"""Fixes: their code runs, gains what the card says, and suits the models that people have."""

import json
import pickle
import re
import warnings

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_friedman1
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, SGDRegressor
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold, TimeSeriesSplit, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import erm_magic as erm
from erm_magic.core.diagnosis.columns import used_columns
from erm_magic.core.diagnosis.data import read_data
from erm_magic.core.diagnosis.stand_ins import stand_in

QUICK = {"n_jobs": 1, "progress": False, "cv": KFold(3, shuffle=True, random_state=0)}
X, y = make_friedman1(300, 5, noise=1, random_state=0)
FRESH = make_friedman1(3000, 5, noise=1, random_state=1)


def table(n=300, seed=0):
    """Return a frame whose target needs the product of two columns, and a category."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"])
    frame["kind"] = rng.choice(["u", "v", "w"], n)
    return frame, 2 * frame.a * frame.b + frame.a + (frame.kind == "u") + 0.3 * rng.normal(size=n)


def pasted(fix, model):
    scope = {"model": model}
    exec(fix.code, scope)
    return scope["candidate"]


def text(report):
    return " ".join(str(report).split())


def assert_fixes_help(report, model, train, fresh, score):
    """Check that every fix's code gives an estimator that beats ``score`` on fresh rows."""
    assert report.decomposition.fixes
    assert "skipped-fits" not in str(report)
    for fix in report.decomposition.fixes:
        assert 0 < fix.low < fix.gain <= fix.high
        assert clone(pasted(fix, model)).fit(*train).score(*fresh) > score


@pytest.fixture(scope="module")
def tree_report():
    return erm.diagnose(DecisionTreeRegressor(max_depth=1), X, y, **QUICK)


def test_the_card_leads_with_the_best_fix_and_also_keeps_the_model(tree_report):
    model, (best, own) = DecisionTreeRegressor(max_depth=1), tree_report.decomposition.fixes
    assert (best.keeps_model, own.keeps_model) == (False, True)
    assert best.gain > own.gain
    assert type(pasted(own, model)) is DecisionTreeRegressor
    assert_fixes_help(tree_report, model, (X, y), FRESH, clone(model).fit(X, y).score(*FRESH))
    card = text(tree_report)
    order = [best.change, "candidate =", "To keep your model", "More data:", "Why it is not better"]
    assert sorted(order, key=card.index) == order
    assert card.count("# model is the estimator that you passed") == 1
    assert "<pre" in tree_report._repr_mimebundle_()[0]["text/html"]


def test_a_gain_is_that_of_plain_refits_on_the_same_folds_and_is_shown_in_r2(tree_report):
    def mse(model):
        return -cross_val_score(
            model, X, y, cv=QUICK["cv"], scoring="neg_mean_squared_error"
        ).mean()

    model, found = DecisionTreeRegressor(max_depth=1), tree_report.decomposition
    for fix in found.fixes:  # A tree breaks ties by its seed.
        assert fix.gain == pytest.approx(mse(model) - mse(pasted(fix, model)), rel=0.03)
    before = re.search(r"R² (\S+) →", text(tree_report))[1]
    assert float(before) == pytest.approx(1 - mse(model) / y.var(), abs=0.01)
    assert found.metric == "mse"
    assert "MSE" not in str(tree_report)


def test_fixes_are_saved_and_reports_without_them_still_open(tree_report):
    saved = json.loads(json.dumps(tree_report.to_dict(), allow_nan=False))
    assert saved["decomposition"]["fixes"][0].keys() >= {"change", "code", "keeps_model", "low"}
    assert erm.load_report(saved) == tree_report
    for key in ("fixes", "tried", "closest", "units", "variable", "finished"):
        del saved["decomposition"][key]
    assert "Change the model" in str(erm.load_report(saved))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("backend", ["loky", "multiprocessing"])
def test_workers_find_the_same_fixes(tree_report, backend):
    with joblib.parallel_config(backend, n_jobs=2):
        report = erm.diagnose(DecisionTreeRegressor(max_depth=1), X, y, **QUICK | {"n_jobs": None})
    assert str(report) == str(tree_report)


def test_a_sound_model_gets_no_fix_and_is_left_as_it_was():
    rng = np.random.default_rng(0)
    target = X.sum(axis=1) * 3 + rng.normal(size=300)
    model = make_pipeline(StandardScaler(), Ridge()).fit(X, target)

    def state():
        return pickle.dumps((model, X, np.random.get_state()))  # noqa: NPY002

    before = state()
    with warnings.catch_warnings(action="error"):
        report = erm.diagnose(model, X, target, **QUICK)
    assert state() == before
    assert report.decomposition.fixes == ()
    assert f"Nothing found to fix None of the {report.decomposition.tried} changes" in text(report)


@pytest.mark.parametrize(
    ("model", "scales", "cure"),
    [
        (KNeighborsRegressor(), [1, 1, 1, 1, 1000], "Scaler"),
        (SGDRegressor(max_iter=1, eta0=1e-4), 1, "max_iter=100"),
    ],
)
def test_scaling_and_a_longer_budget_are_tried(model, scales, cure):
    assert cure in erm.diagnose(model, X * scales, y, **QUICK).decomposition.fixes[-1].change


def test_rare_categories_dropped_columns_and_a_step_name_with_a_space():
    (frame, target), fresh = table(), table(1000, 1)
    frame.loc[:5, "kind"] = list("abcdef")
    columns = make_column_transformer((OneHotEncoder(), ["kind"]), ("passthrough", ["a", "b"]))
    model = Pipeline([("prepare", columns), ("my tree", DecisionTreeRegressor(max_depth=1))])
    report = erm.diagnose(model, frame.assign(answer=target), target, **QUICK)
    assert not report.findings
    assert report.decomposition.floor > 0.05  # The dropped answer would bring it to zero.
    assert_fixes_help(report, model, (frame, target), fresh, 0.4)


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, np.array])
def test_only_the_columns_that_reach_the_learner_are_seen(container):
    rows = np.c_[np.tile(X, (3, 1)), np.arange(900) == 7]
    data = container(rows)
    steps = [
        make_column_transformer(("drop", [1]), (OrdinalEncoder(), [5]), remainder="passthrough"),
        FunctionTransformer(lambda table: table[:, :-1]),
    ]
    model = stand_in(make_pipeline(*steps, Ridge())).model
    seen = used_columns(model, read_data(model, data, rows[:, 0]))
    np.testing.assert_array_equal(np.asarray(seen), rows[:, [0, 2, 3, 5]])


def test_sparse_columns_gaps_and_a_search_around_the_pipeline():
    (frame, target), fresh = table(), table(1000, 1)
    frame.loc[::20, "b"] = np.nan
    parts = (OneHotEncoder(), ["kind"]), ("passthrough", ["a", "b"])
    columns = make_column_transformer(*parts, sparse_threshold=1.0)
    steps = columns, FunctionTransformer(lambda Z: Z.toarray() if hasattr(Z, "toarray") else Z)
    pipeline = make_pipeline(*steps, DecisionTreeRegressor())
    model = GridSearchCV(pipeline, {"decisiontreeregressor__max_depth": [1]}, cv=2)
    assert_fixes_help(
        erm.diagnose(model, frame, target, **QUICK), model, (frame, target), fresh, 0.4
    )


def test_text_keeps_its_vectorizer():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=400)
    texts = [f"w{rng.integers(5000)} c{label}x{rng.integers(8)}" for label in labels]
    model = make_pipeline(TfidfVectorizer(), DecisionTreeClassifier(max_depth=1))
    train, fresh = (texts[:200], labels[:200]), (texts[200:], labels[200:])
    assert_fixes_help(erm.diagnose(model, *train, **QUICK), model, train, fresh, 0.8)


def test_a_sampler_stays_in_the_pipeline():
    pipelines = pytest.importorskip("imblearn.pipeline", exc_type=ImportError)
    sampler = pytest.importorskip("imblearn.over_sampling").RandomOverSampler(random_state=0)
    model = pipelines.make_pipeline(sampler, DecisionTreeClassifier(max_depth=1))
    report = erm.diagnose(model, X, y > 17, metric="roc_auc", **QUICK)
    assert type(pasted(report.decomposition.fixes[0], model)[0]) is type(sampler)


@pytest.mark.parametrize("declared", [True, False], ids=["groups", "copies"])
def test_memorizing_repeated_rows_is_no_fix(declared):
    rng = np.random.default_rng(0)
    rows, noise = (np.repeat(rng.normal(size=shape), 4, axis=0) for shape in ((70, 3), 70))
    groups = np.arange(280) // 4 if declared else None
    rows += 1e-3 * rng.normal(size=rows.shape) * declared
    report = erm.diagnose(Ridge(), rows, noise, groups=groups, **QUICK | {"cv": 3})
    assert report.decomposition.tried
    assert not report.decomposition.fixes


def test_interpolating_a_random_walk_is_no_fix_in_time_order():
    days = np.arange(300.0)[:, None]
    walk = days[:, 0] + np.random.default_rng(0).normal(size=300).cumsum()
    assert not erm.diagnose(Ridge(), days, walk, **QUICK).decomposition.fixes[0].keeps_model
    forward = QUICK | {"cv": TimeSeriesSplit(5)}
    fixes = erm.diagnose(Ridge(), days, walk, **forward).decomposition.fixes
    assert all(fix.keeps_model for fix in fixes)


@pytest.mark.parametrize("calls", [8, 20, 26])
def test_an_unfinished_run_advises_only_what_it_measured(calls):
    def interrupt(*_, seen=[]):  # noqa: B006
        seen.append(1)
        if len(seen) == calls:
            raise KeyboardInterrupt

    rng = np.random.default_rng(0)
    rows = rng.normal(size=(150, 50))
    data = rows, rows.sum(axis=1) / 7 + rng.normal(size=150)
    model = SGDRegressor(max_iter=5, tol=None, random_state=0)
    report = erm.diagnose(model, *data, **QUICK | {"progress": interrupt})
    assert "stopped-early" in str(report)
    assert not re.search("Train longer|more data|Nothing found", str(report), re.IGNORECASE)


@pytest.mark.parametrize("metric", ["mse", "rmse", "r2"])
def test_the_plot_holds_the_whole_measured_curve_and_the_table_adds_up(metric):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(200, 28))
    data = rows, rows[:, 0] + rng.normal(size=200)
    report = erm.diagnose(LinearRegression(), *data, metric=metric, fixes=False, **QUICK)
    assert max(report.curve.test.mean) > 5 * report.decomposition.risk
    ax = report.plot(Figure().add_subplot())
    low, high = ax.get_ylim()
    assert all(low <= score <= high for score in ax.lines[0].get_ydata())
    lines = str(report).partition("rough range\n")[2].splitlines()[:5]
    *terms, total = (float(line.split()[1]) for line in lines)
    assert sum(terms) == pytest.approx(total, abs=0.02)


def test_the_magic_keeps_the_cells_metric_and_variable_and_shows_the_curve(shell, run):
    frame, target = table()
    rows, labels = frame[["a", "b"]], target > 0
    shell.user_ns.update(X=rows, y=labels, auc=roc_auc_score, Logistic=LogisticRegression)
    ran = run(
        "%%erm_experiment --diagnose --curve --n-jobs 1\n"
        "clf = Logistic().fit(X[:200], y[:200])\n"
        "auc(y[200:], clf.predict_proba(X[200:])[:, 1])"
    )
    found = ran.reports[0]["decomposition"]
    assert (found["metric"], found["n"]) == ("1 − roc_auc", 200)
    assert re.search(r"ROC AUC 0\.\d+ → 0\.9", ran.text)
    assert "clone(clf)" in ran.text
    assert "clone(model)" in found["fixes"][-1]["code"]
    assert ran.text.count("[Plot:") == 2


def test_a_provisional_card_is_shown_and_then_erased(execute):
    cells = execute(
        "import erm_magic as erm\nfrom sklearn import datasets, linear_model\n"
        "seen, publisher = [], get_ipython().display_pub\npublish = publisher.publish\n"
        "publisher.publish = lambda data, **k: (seen.append(data), publish(data, **k))",
        "X, y = datasets.make_friedman1(6000, 5, noise=1, random_state=0)\n"
        "report = erm.diagnose(linear_model.Ridge(), X, y, cv=2, fixes=False, n_jobs=1)",
        "print(seen[0]['text/plain'])",
    ).cells
    assert not any(output.data["text/plain"] for output in cells[1].outputs)
    assert "provisional" in cells[2].outputs[0].text
    assert "6,000 rows" in cells[2].outputs[0].text
