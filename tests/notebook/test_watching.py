from dataclasses import replace

import pytest

import erm_magic as erm
from erm_magic.capture import Recorder
from erm_magic.core.history import History

FIT = "model = DecisionTreeClassifier(max_depth=3, random_state=0).fit(X_train, y_train)\n"
SCORE = "model.score(X_test, y_test)"
LOOP = """for depth in (1, 2, 4):
    model = DecisionTreeClassifier(max_depth=depth, random_state=0).fit(X_train, y_train)
    model.score(X_test, y_test)
"""

pytestmark = pytest.mark.usefixtures("data")


def test_magic_function_and_captured_cell_give_the_same_report(run, data):
    run(f"%%erm_experiment --out captured\n{FIT}{SCORE}")
    run("magic = %erm_bound model X_test y_test --train X_train y_train")
    run("function = erm.bound(model, X_test, y_test, train=(X_train, y_train))")
    assert data["magic"].findings == data["function"].findings
    (captured,) = data["captured"].evaluations
    assert (replace(captured, cell=None),) == data["magic"].evaluations
    # Only a notebook shows what order the rows had before the split.
    (asked,), (alone,) = data["magic"].evaluations, data["function"].evaluations
    assert set(asked.checked) - set(alone.checked) == {"order"}
    assert replace(asked, checked=alone.checked, skipped=alone.skipped, leak_free=False) == alone
    assert [f.code for f in data["captured"].findings] == [
        f.code for f in data["function"].findings
    ]


def test_a_card_carries_its_report_and_both_renderings(run, data):
    [card] = run(f"%%erm_experiment --out report\n{FIT}{SCORE}").outputs
    assert card.metadata["erm_magic"] == data["report"].to_dict()
    assert card.data["text/plain"] == str(data["report"])
    assert "erm-card" in card.data["text/html"]


def test_watching_starts_and_stops_at_its_own_line(run):
    assert not run(FIT + SCORE).outputs
    assert len(run(f"%erm_watch on  # from here\n{SCORE}").reports) == 1
    assert len(run(SCORE).reports) == 1
    assert "watching is on" in run("%erm_watch").text
    assert not run(f"%erm_watch off\n{SCORE}").outputs
    assert not run(SCORE).outputs


def test_the_cell_that_loads_the_extension_is_watched_too(run):
    run("%unload_ext erm_magic")
    assert len(run(f"%load_ext erm_magic\n%erm_watch on\n{FIT}{SCORE}").reports) == 1
    assert len(run(SCORE).reports) == 1


@pytest.mark.parametrize("watch", ["on", "off"])
@pytest.mark.parametrize(
    "header",
    [
        "%%erm_experiment",
        "%%time\n%%erm_experiment",
        "%%erm_experiment\n%%time",
        "%%erm_experiment --delta level",
    ],
)
def test_an_experiment_gets_one_card_and_keeps_its_value(run, data, watch, header):
    run(f"%erm_watch {watch}\nlevel = 0.1")
    ran = run(f"{header}\n{FIT}{SCORE}")
    [report] = ran.reports
    assert ran.value == report["evaluations"][0]["value"]
    assert ran.value == data["model"].score(data["X_test"], data["y_test"])


def test_capture_takes_the_card_only_when_it_is_outermost(run, data):
    assert not run(f"%%capture inside\n%%erm_experiment\n{FIT}{SCORE}").outputs
    assert any("erm_magic" in output.metadata for output in data["inside"].outputs)
    assert len(run(f"%%erm_experiment\n%%capture\n{SCORE}").reports) == 1


def test_an_indented_cell_is_dedented_as_usual(run):
    assert run("%%erm_experiment\n    x = 1\n    x + 1").value == 2


def test_blank_and_nested_cells_do_not_end_the_recording(run):
    run("%erm_watch on")
    run("  ")
    nested = "get_ipython().run_cell(' ')\nget_ipython().run_cell('x = 1')\n"
    assert len(run(nested + FIT + SCORE).reports) == 1


def test_the_magic_works_when_called_from_outside_any_cell(shell, data):
    value = shell.run_cell_magic("erm_experiment", "--out report", FIT + SCORE)
    assert data["report"].evaluations[0].value == value


def test_findings_name_the_cell_by_its_execution_count(run):
    run("%erm_watch on")
    run("")
    fit = run("model = DecisionTreeClassifier().fit(X, y)")
    [report] = run(SCORE).reports
    assert report["findings"][0]["cell"] == fit.result.execution_count


def test_an_experiment_without_a_score_says_so_and_clears_its_variable(run, data):
    data["report"] = "stale"
    ran = run("%%erm_experiment --out report\nx = 1")
    assert (ran.text, data["report"]) == ("erm_magic: no score was seen in this cell.", None)


def test_the_summary_includes_the_running_cell_and_is_its_only_card(run):
    assert "no score was seen yet" in run("%erm_watch report").text
    ran = run(f"%erm_watch on\n{LOOP}%erm_watch report")
    assert len(ran.value.evaluations) == 3
    assert not ran.reports


def test_a_bound_allows_for_the_models_that_watching_saw(run):
    run(f"%erm_watch on\n{LOOP}")
    [evaluation] = run("%erm_bound model X_test y_test").value.evaluations
    assert (evaluation.candidates, evaluation.interval.guarantee) == (3, "proved")
    assert run("%erm_bound model X_test y_test --models 9").value.evaluations[0].candidates == 9
    run(FIT)
    [evaluation] = run("%erm_bound model X_test y_test").value.evaluations
    assert (evaluation.candidates, evaluation.interval.guarantee) == (4, "approximate")


def test_a_bare_bound_is_the_last_score_seen(run):
    run("%erm_watch on")
    value = run(FIT + "f1_score(y_test, model.predict(X_test))").value
    [evaluation] = run("%erm_bound --delta 0.2").value.evaluations
    assert (evaluation.metric, evaluation.value, evaluation.interval.delta) == ("f1", value, 0.2)


def test_a_magic_in_mid_cell_loses_neither_a_finding_nor_the_model(run):
    leaky = f"model = DecisionTreeClassifier().fit(X, y)\n{SCORE}\n"
    bound = "r = %erm_bound y_test y_test\n"
    [report] = run(f"%%erm_experiment --curve\n{leaky}{bound}{FIT}{SCORE}\n{bound}").reports
    assert "overlap" in [finding["code"] for finding in report["findings"]]
    assert report["curve"]["x"]


def test_an_alarm_is_not_lost_when_the_cell_shows_a_card_of_its_own(run):
    run("%erm_watch on")
    ran = run(
        f"model = DecisionTreeClassifier().fit(X, y)\n{SCORE}\nerm.plan(risk=0.1, target=0.2)"
    )
    [report] = ran.reports
    assert not report["evaluations"]
    assert [finding["code"] for finding in report["findings"]] == ["overlap"]


@pytest.mark.parametrize("fault", [ZeroDivisionError("ours"), KeyboardInterrupt()])
@pytest.mark.parametrize(
    ("owner", "name"), [(Recorder, "start"), (History, "annotate"), (erm.Report, "to_dict")]
)
def test_a_fault_of_ours_is_one_quiet_line(run, monkeypatch, owner, name, fault):
    def broken(*_, **__):
        raise fault

    with monkeypatch.context() as patch:
        patch.setattr(owner, name, broken)
        ran = run(f"%%erm_experiment\n{FIT}{SCORE}")
    assert isinstance(ran.value, float)
    assert "Traceback" not in ran.stdout + ran.stderr
    assert len(ran.outputs) == 1
    assert ran.text.startswith("erm_magic: ")
    assert len(run(f"%%erm_experiment\n{SCORE}").reports) == 1


def test_refits_join_the_one_card_and_leave_the_model_alone(run, data):
    header = "%%erm_experiment --curve --diagnose --random-labels --n-jobs 1"
    ran = run(f"{header}\n{FIT}tree = model.tree_\n{SCORE}")
    [report] = ran.reports
    rows = data["model"], data["X_train"], data["y_train"]
    assert (
        report["curve"]["test_scores"]
        == erm.learning_curve(*rows).to_dict()["curve"]["test_scores"]
    )
    assert report["decomposition"]["advice"] in ("model", "data", "train", "none")
    real, shuffled = report["evaluations"]
    assert real["value"] == ran.value > 0.75
    assert shuffled["value"] < 0.65
    assert data["model"].tree_ is data["tree"]


def test_random_labels_do_not_bring_back_a_withheld_interval(run):
    cell = "from sklearn.feature_selection import SelectKBest\n"
    cell += "X = SelectKBest(k=2).fit_transform(X, y)\n"
    cell += "X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)\n"
    [report] = run(f"%%erm_experiment --random-labels --metric f1\n{cell}{FIT}{SCORE}").reports
    assert [evaluation["interval"] for evaluation in report["evaluations"]] == [None] * 3


def test_the_explorer_takes_its_settings_from_the_line(run, refusal, data):
    assert not run("w = %erm_explore --degree 5 --n 20*2 --tails gaussian").outputs
    assert (data["w"].degree, data["w"].n) == (5, 40)
    run("w.close()\nmax_depth = 2")
    run("w = %erm_explore DecisionTreeClassifier() X y --param max_depth --values [1, 2] --cv 2")
    assert run("w.wait().report").value.parts
    assert "max_depth" in repr(data["w"])
    data["w"].close()
    assert "Write %erm_explore model X y" in refusal("%erm_explore X y")
    assert "sine" in refusal("%erm_explore --world flat")


def test_a_refit_that_cannot_be_done_does_not_fail_the_cell(run):
    ran = run("%%erm_experiment --diagnose\naccuracy_score(y_test, y_test[::-1])")
    assert "nothing to refit" in ran.text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--delta 95", "--delta must lie strictly between 0 and 1; got `95`"),
        ("--diagnos", "Did you mean --diagnose?"),
        ("--out", "Write --out NAME"),
        ("--out 3", "--out needs a variable's name"),
        ("model", "takes only options"),
        ("--repeat 0", "--repeat must be a positive whole number"),
        ("--seed s", "Add --repeat"),
        ("--curve --repeat 2", "Use a cell for each"),
    ],
)
def test_a_mistaken_header_is_refused_before_the_cell_runs(refusal, data, line, message):
    assert message in refusal(f"%%erm_experiment {line}\nran = True")
    assert "ran" not in data


def test_watch_refuses_other_words(refusal):
    assert "takes on, off, report or forget; got `yes`" in refusal("%erm_watch yes")


@pytest.mark.parametrize(
    "call",
    [
        "erm.diagnose(LogisticRegression(), X * np.nan, y)",
        "erm.bound(model, X_test[:, :2], y_test)",
    ],
)
def test_a_refused_call_is_not_reported_as_unobserved(run, data, call):
    run("%erm_watch on\nmodel = LogisticRegression().fit(X_train, y_train)")
    for _ in range(2):
        assert "observed" not in run(call, fails=True).text
