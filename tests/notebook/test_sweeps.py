import json
import random
import re
import signal
import traceback

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from matplotlib.figure import Figure
from sklearn.tree import DecisionTreeClassifier

import erm_magic as erm
from erm_magic.core.api.sweep import RunScore, SweepRun, summarize_runs

TREE = """depth = 5
model = DecisionTreeClassifier(max_depth=depth, random_state=0).fit(X_train, y_train)
print(model.score(X_test, y_test))"""
POLYFIT = """degree = 3
x = np.random.rand(25)
x_new = np.linspace(0, 1, 200)
coef = np.polyfit(x, np.sin(6 * x) + 0.3 * np.random.randn(25), degree)
test_mse = np.mean((np.polyval(coef, x_new) - np.sin(6 * x_new)) ** 2)"""


@pytest.fixture
def sweep(run, data):
    def sweep(options, cell, **expected):
        ran = run(f"%%erm_experiment --out report {options}\n{cell}", **expected)
        assert ran.reports == [data["report"].to_dict()]
        assert erm.load_report(ran.reports[0]).to_dict() == ran.reports[0]
        return data["report"].sweep, ran

    return sweep


def scores(result):
    return {point.settings: point.test_scores for point in result.points}


@pytest.mark.parametrize("watch", ["on", "off"])
def test_a_sweep_gives_the_scores_of_a_plain_loop(run, sweep, data, watch):
    run(f"%erm_watch {watch}")
    result, ran = sweep("--sweep depth=1,3,None", TREE)
    for point, depth in zip(result.points, (1, 3, None), strict=True):
        tree = DecisionTreeClassifier(max_depth=depth, random_state=0)
        train = tree.fit(data["X_train"], data["y_train"]).score(data["X_train"], data["y_train"])
        test = tree.score(data["X_test"], data["y_test"])
        assert (point.train.center, point.test.center) == (train, test)
        assert point.gap.center == pytest.approx(train - test)
        assert point.best == (test == max(p.test.center for p in result.points))
    assert [point.settings for point in result.points] == [(1,), (3,), ("None",)]
    assert "\n" not in ran.stdout
    assert [ran.outputs[0].data["text/html"].count(tag) for tag in ("<table", "image/png")] == [
        1,
        1,
    ]
    assert data["depth"] is data["model"].max_depth is None


def test_swept_models_count_against_the_test_rows(run, sweep):
    sweep("--sweep depth=1,2,3", TREE)
    [report] = run(f"%%erm_experiment\n{TREE}").reports
    assert report["evaluations"][0]["candidates"] == 4


def test_a_leak_in_the_runs_is_on_the_card(sweep, data):
    sweep("--sweep depth=1,2", TREE.replace("fit(X_train, y_train)", "fit(X, y)"))
    assert [finding.code for finding in data["report"].findings] == ["overlap"]


def test_several_models_and_metrics_in_a_run(sweep):
    cell = f"{TREE}\nlinear = LogisticRegression().fit(X_train, y_train)\n"
    cell += "linear.score(X_test, y_test), f1_score(y_test, linear.predict(X_test))"
    result, _ = sweep("--sweep depth=1,4", cell)
    assert result.models == ["DecisionTreeClassifier", "LogisticRegression"]
    assert (result.metric, result.other_metrics, len(result.points)) == ("accuracy", ("f1",), 4)
    assert sweep("--sweep depth=1,4 --metric f1", cell)[0].models == ["LogisticRegression"]


def test_a_model_that_only_some_runs_score_is_not_mixed_with_another(sweep):
    cell = "if depth > 1:\n  DecisionTreeClassifier().fit(X_train, y_train).score(X_test, y_test)\n"
    cell += "LogisticRegression().fit(X_train, y_train).score(X_test, y_test)"
    result, _ = sweep("--sweep depth=1,2", cell)
    assert [(*point.settings, point.model) for point in result.points] == [
        (1, "LogisticRegression"),
        (2, "DecisionTreeClassifier"),
        (2, "LogisticRegression"),
    ]


def test_estimators_can_be_swept(sweep):
    options = "--sweep model=LogisticRegression(),DecisionTreeClassifier(max_depth=1)"
    result, _ = sweep(options, "model.fit(X_train, y_train).score(X_test, y_test)")
    assert [*scores(result)] == [
        ("LogisticRegression",),
        ("DecisionTreeClassifier(max_depth=1)",),
    ]


@pytest.mark.parametrize(
    "cell",
    [
        "a = 0\nscore = a * b",
        "a: int = 1 / 0\nscore = a * b",
        "a, c = 0, 1\nb = d = 0\nscore = a * b * c + d",
        "a = -a\nscore = -a * b",
        "a = 0\na = a + 1\nscore = (a - 1) * b",
        "a = 0\nscore = earlier()",
        "%env ERM_TEST=1\nscore = a * b",
    ],
)
def test_two_names_replace_their_first_assignments(run, sweep, cell):
    run("def earlier(): return a * b\na = b = 0")
    result, _ = sweep("--sweep a=range(2, 4) --sweep b=np.array([10, 100]) --test score", cell)
    assert scores(result) == {(2, 10): (20,), (2, 100): (200,), (3, 10): (30,), (3, 100): (300,)}


def test_values_that_look_alike_stay_apart(sweep):
    result, _ = sweep("--sweep a=1,1.0 --test score", "score = isinstance(a, float)")
    assert scores(result) == {("1 (#1)",): (0,), ("1.0 (#2)",): (1,)}


def test_repeats_set_the_seeds_and_restore_them(sweep, data):
    state = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    cell = "import random\nscore = seed + random.random() + np.random.rand()"
    result, _ = sweep("--repeat 3 --test score", cell)
    expected = [s + random.Random(s).random() + np.random.RandomState(s).rand() for s in range(3)]
    assert scores(result) == {(): tuple(expected)}
    assert (random.getstate(), np.random.get_state()[1].tolist()) == state  # noqa: NPY002
    assert "seed" not in data
    data["STATE"] = 42
    result, _ = sweep("--repeat 2 --seed STATE --test score", "STATE = 7\nscore = STATE")
    assert (scores(result), data["STATE"]) == ({(): (0, 1)}, 42)


def test_identical_runs_are_called_so_and_show_no_spread(sweep):
    result, ran = sweep("--sweep depth=1,3 --repeat 3", TREE)
    assert all(
        point.test.low is point.train.low is point.gap.low is None for point in result.points
    )
    assert "identical" in ran.text
    assert "random_state=seed" in ran.text


def test_a_name_that_changes_nothing_is_pointed_out(sweep):
    _, ran = sweep("--sweep a=1,2 b=1,2 --test score", "for a in [5]:\n    score = a + b")
    assert re.findall(r"Changing (\w+) changed no score", ran.text) == ["a"]


def test_heavy_tails_get_medians_and_light_ones_means(sweep):
    heavy, _ = sweep("--sweep degree=3,12 --repeat 40 --test test_mse --metric mse", POLYFIT)
    assert [p.test.center for p in heavy.points] == [np.median(p.test_scores) for p in heavy.points]
    assert [point.best for point in heavy.points] == [True, False]
    light, _ = sweep("--repeat 40 --test score", "score = 5 + np.random.randn()")
    assert light.points[0].test.center == np.mean(light.points[0].test_scores)


@pytest.mark.parametrize("error", ["KeyboardInterrupt", "ValueError"])
def test_finished_runs_outlast_an_interrupt_or_an_error(sweep, data, error):
    cell = f"\nscore = a + seed\nif score == 11:\n    raise {error}"
    result, ran = sweep("--sweep a=0,10 --repeat 5 --test score", cell, fails=True)
    assert scores(result) == {(0,): (0, 1), (10,): (10,)}
    assert "after 3 of 10 runs" in ran.text
    assert type(ran.error).__name__ == error
    assert traceback.extract_tb(ran.error.__traceback__)[-1].lineno == 5
    assert error == "KeyboardInterrupt" or ran.error.__notes__ == ["In the run with a=10, seed=1."]
    assert "seed" not in data


STOPPED_NETWORK = """import signal, warnings
from sklearn.neural_network import MLPClassifier
warnings.simplefilter("ignore")
class Network(MLPClassifier):
    def _update_no_improvement_count(self, *arguments):
        if self.max_iter == 7:
            signal.raise_signal(signal.SIGINT)
Network(max_iter=epochs).fit(X_train, y_train).score(X_test, y_test)"""


def test_stop_ends_a_sweep_whose_network_catches_it_and_drops_that_run(sweep):
    result, ran = sweep("--sweep epochs=2,3,7,4", STOPPED_NETWORK, fails=True)
    assert [*scores(result)] == [(2,), (3,)]
    assert isinstance(ran.error, KeyboardInterrupt)


def test_a_handlers_exception_is_the_cells_to_catch_and_never_ours(run, sweep, timer):
    cell = "try:\n    ring()\nexcept TimeoutError:\n    score = a"
    assert sweep("--sweep a=1,2 --test score", cell)[0].runs == 2
    ran = run("%%erm_experiment --sweep a=1,2 --test ring()\nscore = a", fails=True)
    assert isinstance(ran.error, TimeoutError)


@pytest.fixture
def timer(data):
    def handler(*_):
        raise TimeoutError

    data["ring"] = lambda: signal.raise_signal(signal.SIGTERM)
    before = signal.signal(signal.SIGTERM, handler)
    yield
    assert signal.signal(signal.SIGTERM, before) is handler


def test_stop_during_one_refit_option_does_not_start_the_next(run, data):
    run("""fits = []
class Tree(DecisionTreeClassifier):
    def fit(self, X, y):
        fits.append(len(X))
        if len(fits) == 10:
            raise KeyboardInterrupt
        return super().fit(X, y)""")
    header = "%%erm_experiment --diagnose --curve --random-labels --n-jobs 1"
    ran = run(f"{header}\nTree().fit(X_train, y_train).score(X_test, y_test)")
    assert len(data["fits"]) == 10
    assert "Stopped by the interrupt" in ran.text


def test_a_saved_notebook_holds_no_progress_bar(execute):
    notebook = execute(
        """%load_ext erm_magic
import time, erm_magic as erm
from sklearn.dummy import DummyRegressor
from erm_magic.core.refit import runner
from erm_magic.notebook import sweeps
runner._QUIET_SECONDS = sweeps._QUIET_SECONDS = 0""",
        "%%erm_experiment --sweep a=1,2 --test a\nprint(a)",
        "_ = erm.learning_curve(DummyRegressor(), [[0]] * 20, range(20), n_jobs=1)",
    )
    (swept_bar, card), (refit_bar,) = (cell.outputs for cell in notebook.cells[1:])
    assert swept_bar.data == refit_bar.data == {"text/plain": ""}
    assert "erm_magic" in card.metadata


def test_runs_leave_no_figures_and_their_warnings_are_told_once(sweep):
    cell = (
        "import warnings, matplotlib.pyplot as plt\nplt.figure()\nwarnings.warn('odd')\nscore = a"
    )
    before = pyplot.get_fignums()
    _, ran = sweep("--sweep a=1,2,3 --test score", cell)
    assert pyplot.get_fignums() == before
    assert ran.text.count("UserWarning on line 4") == 1
    assert "odd" not in ran.text + str(ran.reports)


def test_values_stay_text_and_rows_stay_out_of_the_report(sweep):
    _, ran = sweep(r"--sweep a=r'<b>$\x$',X_test --test score", "score = len(a)")
    assert "<b>$" not in ran.outputs[0].data["text/html"]
    assert "X_test" in ran.text


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        ("key,rows", ["key", "rows"]),
        ("key", ["key"]),
        ("[rows[0], 'typed', None, len]", ["rows[0]", "typed", "None", "len"]),
        ("rows", ["rows[0]", "rows[1]"]),
        ("(*rows,)", ["<list> (#1)", "<list> (#2)"]),
        ("key.split()", ["<str> (#1)", "<str> (#2)"]),
        ("'one two'.split()", ["one", "two"]),
        ("solvers", ["lbfgs", "solvers[1]"]),
        ("{key:1},{'a':1}", ["{key: 1}", "{'a': 1}"]),
        ("(4,),(4,2)", ["(4,)", "(4, 2)"]),
        ("LogisticRegression(solver=key)", ["LogisticRegression(solver=<str>)"]),
    ],
)
def test_swept_values_go_by_what_was_typed_unless_they_are_public(run, sweep, values, shown):
    run("key = 'PRIVATE KEY'\nrows, solvers = [[key, 71], [key, 33]], ['lbfgs', key]")
    result, ran = sweep(f"--sweep solver={values} --test score", "score = 1\nsolver")
    assert [point.settings[0] for point in result.points] == shown
    assert "PRIVATE" not in str(ran.reports) + ran.outputs[-1].data["text/html"]


def test_to_frame_lists_every_run(sweep, data):
    pytest.importorskip("pandas")
    sweep("--sweep test=1,2 --repeat 2 --test score --train test", "score = 10 * test + seed")
    frame = data["report"].to_frame()
    assert frame[["test", "seed", "test_"]].to_numpy().tolist() == [
        [1, 0, 10],
        [1, 1, 11],
        [2, 0, 20],
        [2, 1, 21],
    ]


@pytest.mark.parametrize(
    ("options", "cell", "message"),
    [
        ("--sweep depth = 1", TREE, "NAME=VALUES without spaces"),
        ("--sweep dept=1,2", TREE, "no variable dept to sweep. Did you mean depth?"),
        ("--sweep depth=deep,shallow", TREE, "`deep` is not defined"),
        ("--sweep depth=[]", TREE, "has no values"),
        ("--sweep a=1 b=1 c=1", "a + b + c", "one or two names"),
        ("--sweep depth=range(10**12)", TREE, "10,000 runs"),
        ("--sweep depth=1,2 --repeat 10**9", TREE, "10,000 runs"),
        ("--repeat 10**400", TREE, "10,000 runs"),
        ("--sweep seed=1,2 --repeat 2", "seed", "--seed NAME"),
        ("--sweep depth=1,2 --metric f1", TREE, "use --metric accuracy"),
        ("--repeat 2", POLYFIT, "--test test_mse"),
        ("--repeat 2 --test coef", POLYFIT, "`coef` must be one number"),
        ("--repeat 2", "await f()", "await"),
    ],
)
def test_mistakes_and_explosions_are_refused(refusal, data, options, cell, message):
    assert message in refusal(f"%%erm_experiment {options}\n{cell}")


ODD = st.floats(-1e6, 1e6) | st.sampled_from([np.nan, np.inf, 0.0])


@pytest.mark.filterwarnings("error")
@given(st.lists(st.tuples(st.sampled_from([1, 0.001, "$"]), ODD, ODD | st.none()), min_size=1))
def test_any_scores_can_be_summed_up_saved_and_shown(rows):
    runs = [
        SweepRun((a,), i, (RunScore("m", "mse", *pair, False),))
        for i, (a, *pair) in enumerate(rows)
    ]
    report = summarize_runs(runs, names=["a"], planned=len(runs))
    json.dumps(report.to_dict(), allow_nan=False)
    assert f"{len(runs)} run" in str(report)
    report.plot(Figure().add_subplot())
    for point in report.sweep.points:
        kept = [score for score in point.test_scores if not np.isnan(score)]
        if point.test.low is not None:
            assert np.mean([point.test.low <= score <= point.test.high for score in kept]) >= 0.8


def test_the_same_rows_are_checked_once_and_other_rows_anew(run, data, monkeypatch):
    from erm_magic.core.findings import signatures

    tables, look = [], signatures._look
    monkeypatch.setattr(signatures, "_look", lambda table: tables.append(table) or look(table))
    ran = run("""%%erm_experiment --sweep leak=0,1 --repeat 3
A, B = np.c_[X_train, leak * y_train], np.c_[X_test, leak * y_test]
DecisionTreeClassifier(random_state=seed).fit(A, y_train).score(B, y_test)""")
    assert len(tables) == 2
    assert "target-leak" in [finding["code"] for finding in ran.reports[0]["findings"]]
