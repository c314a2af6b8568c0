import gc
import os
import subprocess
import sys
import weakref

import pytest

from erm_magic.notebook import bound, experiment, explore

FIT = "model = DecisionTreeClassifier(random_state=0).fit(X_train, y_train)\n"
SCORE = "model.score(X_test, y_test)"


def footprint(shell):
    return (
        {
            kind: sorted(n for n in names if "erm" in n)
            for kind, names in shell.magics_manager.magics.items()
        },
        {event: list(callbacks) for event, callbacks in shell.events.callbacks.items()},
        list(shell.input_transformers_cleanup),
        list(shell.configurables),
        sorted(shell.magics_manager.registry),
        sys.getprofile(),
        sys.version_info >= (3, 12) and [sys.monitoring.get_tool(i) for i in range(6)],
    )


def test_loading_and_watching_cells_without_a_model_import_nothing_heavy(execute):
    heavy = "{'numpy', 'scipy', 'sklearn', 'matplotlib', 'ipywidgets', 'jinja2', 'pandas'}"
    notebook = execute(
        "import sys\nbefore = set(sys.modules)",
        "%load_ext erm_magic",
        "print(sys.getprofile(), 'erm_magic.capture' in sys.modules)",
        "%erm_watch on",
        "total = sum(i * i for i in range(1000))",
        f"print(sorted({heavy} & sys.modules.keys() - before))",
    )
    texts = [output.text for cell in notebook.cells for output in cell.outputs]
    assert texts == ["None False\n", "[]\n"]


def test_unloading_leaves_nothing_behind(shell, run, data):
    run("%unload_ext erm_magic")
    before = footprint(shell)
    run("%load_ext erm_magic\n%erm_watch on")
    assert run(FIT + SCORE).reports
    watcher = weakref.ref(shell.magics_manager.registry["ErmMagics"].watcher)
    run("%unload_ext erm_magic")
    assert footprint(shell) == before
    assert not run(SCORE).outputs
    gc.collect()
    assert watcher() is None


def test_reloading_forgets_the_ledger_and_doubles_nothing(run, data):
    run("%erm_watch on")
    run(FIT + SCORE)
    run("%reload_ext erm_magic")
    assert not run(SCORE).outputs
    [report] = run("%%erm_experiment\n" + FIT.replace("0", "0, max_depth=1") + SCORE).reports
    assert report["evaluations"][0]["candidates"] == 1


@pytest.mark.parametrize(
    ("name", "module"),
    [("%erm_bound", bound), ("%%erm_experiment", experiment), ("%erm_explore", explore)],
)
def test_usage_pages_name_every_option(shell, name, module):
    page = shell.object_inspect_text(name)
    assert [option.name for option in module.OPTIONS if f"--{option.name}" not in page] == []


def test_the_default_delta_is_configurable(run, data):
    run(FIT + "%config ErmMagics.delta = 0.2")
    assert run("%erm_bound model X_test y_test").value.evaluations[0].interval.delta == 0.2
    for options, delta in [("", 0.2), ("--delta 0.01", 0.01)]:
        [report] = run(f"%%erm_experiment {options}\n{SCORE}").reports
        assert report["evaluations"][0]["interval"]["delta"] == delta


def test_an_impossible_default_is_not_taken(run, caplog):
    run("%config ErmMagics.delta = 95")
    assert "between 0 and 1; got 95" in caplog.text
    assert run("%config ErmMagics.delta").value == 0.05


@pytest.mark.parametrize("refused", ["delta = 5", "delta = 'a'", "mute = 3"])
def test_reloading_after_a_refused_setting_keeps_those_in_force(run, refused):
    run("%config ErmMagics.delta = 0.2\n%config ErmMagics.mute = ['overfit']")
    run(f"%config ErmMagics.{refused}")
    assert not run("%reload_ext erm_magic").outputs
    assert run("%config ErmMagics.delta").value == 0.2
    assert run("%config ErmMagics.mute").value == ["overfit"]


def test_a_bad_setting_made_before_loading_gives_way_to_the_default(run):
    run("%unload_ext erm_magic")
    run("%config ErmMagics.delta = 5\n%config ErmMagics.mute = ['overfit']")
    assert "ErmMagics.delta is not valid" in run("%load_ext erm_magic").text
    assert run("%config ErmMagics.delta").value == 0.05
    assert run("%config ErmMagics.mute").value == ["overfit"]


def test_muting_hides_a_finding_and_never_restores_its_interval(run, data):
    leaky = "%%erm_experiment\nmodel = DecisionTreeClassifier().fit(X, y)\n" + SCORE
    assert "overlap" in [finding["code"] for finding in run(leaky).reports[0]["findings"]]
    run("%config ErmMagics.mute = ['overlap']")
    bounded = run("%erm_bound model X_test y_test --train X y").value.to_dict()
    for report in (run(leaky).reports[0], bounded):
        assert "overlap" not in [finding["code"] for finding in report["findings"]]
        assert report["evaluations"][0]["interval"] is None


def test_terminal_ipython_prints_text_cards(classification, tmp_path):
    typed = f"%load_ext erm_magic\n{classification}%%erm_experiment\n{FIT}{SCORE}\n\n\n"
    typed += "%erm_bound --errors 13 --n 100\n%erm_bound nothing X y\n%erm_explore\n"
    finished = subprocess.run(
        [sys.executable, "-m", "IPython", "--simple-prompt", "--no-banner", "--colors=nocolor"],
        input=typed,
        capture_output=True,
        encoding="utf-8",
        env=os.environ | {"PYTHONUTF8": "1"},
        cwd=tmp_path,
        check=True,
    )
    assert "100 held-out rows" in finished.stdout
    assert finished.stdout.count("▸ details") >= 2
    assert "<div" not in finished.stdout
    assert "Traceback" not in finished.stdout + finished.stderr
    assert "UsageError: `nothing` is not defined" in finished.stderr
