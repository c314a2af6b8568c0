import pickle
import sys
import threading
import time
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris, make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.impute import KNNImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor

import erm_magic as erm
from erm_magic.core.api.lessons.own_model import value_names
from erm_magic.core.diagnosis.capacity import capacity_range
from erm_widgets.advice import setting_code

X, y = make_friedman1(120, n_features=5, noise=1, random_state=0)
QUICK = {"cv": 3, "n_jobs": 1, "fixes": False}
TERMS = ("floor", "approximation", "estimation", "optimization")


class Gated(DecisionTreeRegressor):
    """A tree that counts its fits, and at any depth but 2 waits to be let through."""

    gate, fits = threading.Event(), 0

    def fit(self, X, y):
        Gated.fits += 1
        if self.max_depth != 2:
            assert Gated.gate.wait(60)
        return super().fit(X, y)


@pytest.fixture
def gated(explore):
    """Return an explorer that has its first picture, and is stuck in a refit."""
    Gated.gate.clear()
    explorer = explore(Gated(max_depth=2), X, y, **QUICK)
    while not explorer.report.decomposition:
        explorer.wait(0.05)
    yield explorer
    Gated.gate.set()


@pytest.mark.parametrize(
    ("model", "param"),
    [
        (DecisionTreeRegressor(), "max_depth"),
        (RandomForestClassifier(max_leaf_nodes=9), "max_leaf_nodes"),
        (HistGradientBoostingRegressor(), "max_leaf_nodes"),
        (KNeighborsClassifier(7), "n_neighbors"),
        (MLPRegressor(hidden_layer_sizes=(30, 10)), "hidden_layer_sizes"),
        (SVC(), "C"),
        (SVC(kernel="poly"), "degree"),
        (Ridge(alpha=np.float64(0.3)), "alpha"),
        (make_pipeline(PolynomialFeatures(), Ridge()), "polynomialfeatures__degree"),
        (make_pipeline(SplineTransformer(), Ridge()), "splinetransformer__n_knots"),
        (make_pipeline(KNNImputer(), Ridge()), "ridge__alpha"),
    ],
)
def test_the_capacity_parameter_suits_the_model(model, param):
    found, values = capacity_range(model, columns=5)
    assert found == param
    assert model.get_params()[param] in values
    assert 3 <= len(values) == len(set(values)) <= 8


def test_logistic_regression_varies_its_penalty_under_either_name():
    param, values = capacity_range(LogisticRegression(), columns=5)
    assert param in ("C", "alpha")
    assert values[:4] == [0.001, 0.01, 0.1, 1]


def test_a_parameter_may_be_named_without_its_step():
    model = make_pipeline(StandardScaler(), DecisionTreeRegressor())
    param, values = capacity_range(model, columns=5, param="min_samples_leaf", values=[9, 3])
    assert (param, values) == ("decisiontreeregressor__min_samples_leaf", [1, 3, 9])


def test_the_final_numbers_are_those_of_a_diagnosis(explore):
    explorer = explore(DecisionTreeRegressor(max_depth=4), X, y, values=[2], **QUICK).wait()
    assert (explorer.param, explorer.capacity, explorer.n) == ("max_depth", 4, 120)
    for depth in (4, 2):
        explorer.capacity = depth
        alone = erm.diagnose(DecisionTreeRegressor(max_depth=depth), X, y, **QUICK).decomposition
        for n, risk in ((120, alone.risk), (480, alone.forecast["4n"])):
            explorer.n = n
            values = explorer.report.lesson.values
            assert values["risk"] == pytest.approx(risk)
            assert sum(values[term] for term in TERMS) == pytest.approx(risk, abs=1e-9)
    text = " ".join(str(explorer.report).split())
    assert "With max_depth=2 and 480 rows, MSE is forecast" in text
    assert "At your 120 rows, change the model" in text
    assert "Provisional" not in text
    assert str(erm.load_report(explorer.report.to_dict())) == str(explorer.report)
    assert "yours" in [label.get_text().strip() for label in explorer.figure.axes[0].texts]


def test_sliders_answer_while_a_refit_is_stuck(gated, pictures):
    assert gated.busy
    assert "Provisional" in str(gated.report)
    for name in ("n", "capacity"):
        before = pictures(gated)
        gated.controls[name].index += 1
        assert pictures(gated) != before


def test_cancelling_keeps_the_picture_and_resuming_finishes_it(gated, pictures, buttons, words):
    before = pictures(gated)
    buttons(gated)["Cancel"].click()
    fits = Gated.fits
    Gated.gate.set()
    assert not gated.wait().busy
    assert Gated.fits <= fits + len(gated.values)
    assert pictures(gated) == before
    assert "Cancelled" in words(gated)
    buttons(gated)["Resume"].click()
    assert not gated.wait().stopped
    assert "Provisional" not in words(gated)
    assert buttons(gated).keys().isdisjoint({"Cancel", "Resume"})


def test_running_out_of_time_says_so_and_can_be_resumed(explore, words):
    explorer = explore(Ridge(), X, y, values=[9], time_budget=1e-6, **QUICK).wait()
    assert "time budget ran out" in words(explorer)
    assert explorer.resume().wait().report.decomposition.finished
    assert "time budget" not in words(explorer)


def test_one_data_set_has_one_floor(explore):
    rng = np.random.default_rng(0)
    rows = rng.uniform(size=(300, 2))
    # Steps, which a deep tree finds and the smooth reference learners blur.
    target = np.floor(4 * rows[:, 0]) * np.floor(3 * rows[:, 1]) + 0.01 * rng.normal(size=300)
    alone = erm.diagnose(DecisionTreeRegressor(max_depth=1), rows, target, **QUICK).decomposition
    explorer = explore(DecisionTreeRegressor(), rows, target, values=[1, 3], **QUICK).wait()
    table = explorer.report.lesson.table
    [floor] = set(table["floor"])
    assert floor <= min(table["risk"])
    assert floor < alone.floor
    explorer.capacity = 1
    found = explorer.report.decomposition
    assert (found.floor, found.risk) == pytest.approx((floor, alone.risk))
    assert sum(getattr(found, term) for term in TERMS) == pytest.approx(found.risk)


def test_it_shows_the_fixes_of_a_diagnosis_and_the_sliders_code(explore, words, monkeypatch):
    tree, options = DecisionTreeRegressor(max_depth=1), QUICK | {"fixes": True}
    monkeypatch.setattr(sys.modules["__main__"], "stump", tree, raising=False)
    explorer = explore(tree, X, y, values=[3], **options).wait()
    fixes = explorer.report.decomposition.fixes
    assert fixes == erm.diagnose(tree, X, y, **options).decomposition.fixes != ()
    assert f"Try this: {fixes[0].change}" in words(explorer)
    explorer.capacity = 3
    assert "candidate = clone(stump).set_params(max_depth=3)" in words(explorer)
    assert fixes[0].code.splitlines()[0] in words(explorer)


def test_the_search_for_fixes_can_be_cancelled(explore, monkeypatch):
    searching, cancelled, after = threading.Event(), threading.Event(), []

    def diagnose(*args, progress, **options):
        searching.set()
        assert cancelled.wait(60)
        found = erm.diagnose(*args, progress=progress, **options)
        after.append(found.decomposition)
        return found

    monkeypatch.setattr("erm_widgets.models.diagnose", diagnose)
    explorer = explore(Ridge(), X, y, values=[9], **QUICK | {"fixes": True})
    assert searching.wait(60)
    explorer.cancel()
    cancelled.set()
    assert "Cancelled" in explorer.wait().stopped
    assert not any(found and found.tried for found in after)


@pytest.mark.parametrize("value", [None, 3, 0.123456789, np.float64(0.1), (8, 4), "distance"])
def test_the_code_of_a_setting_sets_it(value):
    model = make_pipeline(KNeighborsRegressor())
    param = "kneighborsregressor__weights"
    [name], scope = value_names(model, param, [value]), {"pipe": model}
    exec(setting_code("pipe", param, value, name), scope)
    assert scope["candidate"].get_params()[param] == value


def test_refits_rest_while_a_cell_runs_and_leave_no_hooks(shell, run, gated):
    def fits_during_a_cell():
        fits = Gated.fits
        Gated.gate.set()
        time.sleep(1)
        return Gated.fits - fits

    hooks = len(shell.events.callbacks["pre_run_cell"])
    shell.user_ns["count"] = fits_during_a_cell
    assert run("count()").value <= len(gated.values)
    assert gated.busy
    assert "Provisional" not in str(gated.wait().report)
    assert len(shell.events.callbacks["pre_run_cell"]) == hooks - 1


def test_running_its_cell_again_stops_an_explorers_refits(shell):
    Gated.gate.clear()
    shell.user_ns.update(model=Gated(max_depth=2), X=X, y=y)
    shell.run_cell("explorer = %erm_explore model X y --n-jobs 1 --fixes False", cell_id="home")
    explorer = shell.user_ns["explorer"]
    shell.run_cell("pass", cell_id="other")
    assert explorer.busy
    shell.run_cell("pass", cell_id="home")
    assert not explorer.busy
    Gated.gate.set()
    explorer.wait().close()


def test_the_model_the_data_and_global_state_are_untouched(explore):
    frame = pd.DataFrame(X, columns=list("abcde"))
    model = make_pipeline(StandardScaler(copy=False), KNeighborsRegressor()).fit(frame.copy(), y)

    def state():
        return pickle.dumps((model, frame, y, np.random.get_state())), list(warnings.filters)  # noqa: NPY002

    for thread in threading.enumerate():  # Another test's explorer may be ending its last refit.
        if thread.name == "erm-explorer":
            thread.join(60)
    before = state()
    assert explore(model, frame, y, **QUICK).wait().report.decomposition
    assert state() == before


def test_every_slider_position_draws_with_string_labels_and_values_that_cannot_be_fitted(explore):
    iris = load_iris()
    rows, labels = iris.data.tolist(), iris.target_names[iris.target]
    explorer = explore(KNeighborsClassifier(), rows, labels, values=[30, 500], **QUICK).wait()
    for capacity in explorer.values:
        for n in (1, 19, 150, 2400):
            explorer.update(capacity=capacity, n=n)
            measured = bool(explorer.report.lesson.values)
            assert measured == (n >= {5: 19, 30: 150, 500: np.inf}[capacity])
            assert ("Nothing could be measured" in str(explorer.report)) != measured


def test_a_model_without_a_capacity_has_only_the_size_slider(explore):
    explorer = explore(LinearRegression(), X, y, **QUICK).wait()
    assert list(explorer.controls) == ["n"]
    assert explorer.figure.axes[0].get_title("left") == "Risk against rows"


def test_a_fitted_search_stands_for_its_best_model(explore):
    search = GridSearchCV(Ridge(), {"alpha": [0.5, 1e6]}).fit(X, y)
    assert explore(search, X, y, **QUICK).wait().capacity == 0.5


def test_a_model_that_always_fails_says_why(explore):
    explorer = explore(Ridge(solver="guess"), X, y, **QUICK).wait()
    assert "solver" in explorer.children[3].value


@pytest.mark.parametrize(
    ("arguments", "settings", "words"),
    [
        ((Ridge(), X), {}, "together with its X and y"),
        ((Ridge(), X, y[1:]), {}, "119 rows"),
        ((Ridge, X, y), {}, "estimator object"),
        ((Ridge(), X, y), {"param": "alpah"}, "Did you mean 'alpha'"),
        ((Ridge(), X, y), {"param": "solver"}, "Pass values="),
        ((Ridge(), X, y), {"values": range(50)}, "at most 20"),
        ((Ridge(), X, y), {"noise": 1}, "does not apply"),
        ((Ridge(), X, y), {"metric": "nonsense"}, "nonsense"),
        ((), {"param": "alpha"}, "together with its X and y"),
    ],
)
def test_bad_input_is_refused_in_one_line(arguments, settings, words):
    with pytest.raises(erm.InputError, match=words):
        erm.explore(*arguments, **settings)


def test_the_explorer_keeps_copies_together(explore):
    rng = np.random.default_rng(0)
    rows, noise = np.repeat(rng.normal(size=(80, 2)), 3, axis=0), np.repeat(rng.normal(size=80), 3)
    explorer = explore(KNeighborsRegressor(1), rows, noise, values=[1, 9], **QUICK).wait()
    # The nearest other row's noise adds to a row's own.
    assert explorer.report.decomposition.risk == pytest.approx(2 * noise.var(), rel=0.35)


def test_the_users_strings_stay_off_the_slider_and_out_of_the_report(explore, words):
    options = {"param": "weights", "values": ["distance", "private".upper()]}
    explorer = explore(KNeighborsRegressor(), X, y, **options, **QUICK).wait()
    assert explorer.controls["capacity"].options == ("uniform", "distance", "<str>")
    for value in explorer.values:
        explorer.capacity = value
        assert "PRIVATE" not in f"{explorer.report.to_dict()} {explorer!r} {words(explorer)}"
