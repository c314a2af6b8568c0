import json
import os
import signal
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import nbformat
import pytest
from nbformat import v3, v4
from scipy.stats import binomtest

import erm_magic as erm
from erm_magic.cli import files, main

SPLIT = """\
from sklearn.datasets import make_classification
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier
X, y = make_classification(400, 6, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)"""
HONEST = "DecisionTreeClassifier(random_state=0).fit(X_train, y_train).score(X_test, y_test)"
LEAKY = "DecisionTreeClassifier(random_state=0).fit(X, y).score(X_test, y_test)"


def annotate(*arguments):
    return main(["annotate", *map(str, arguments)])


def read(path):
    return json.loads(path.read_bytes())


def copy_of(path):
    return read(path.with_suffix(".annotated.ipynb"))


def without_outputs(notebook):
    cells = [cell | {"outputs": None, "execution_count": None} for cell in notebook["cells"]]
    return notebook | {"cells": cells}


def last_error(capsys):
    return capsys.readouterr().err.splitlines()[-1]


def test_only_outputs_change_and_twice_adds_no_second_card(write, tmp_path):
    tagged = v4.new_code_cell(HONEST, metadata={"tags": ["keep"], "scrolled": True})
    path = write(v4.new_markdown_cell("# Étude"), SPLIT, "", tagged, authors=[{"name": "Zoë"}])
    before = path.read_bytes()
    page, saved = tmp_path / "page.html", tmp_path / "reports.json"
    assert annotate(path, "--html", page, "--json", saved, "--fail-on", "warning") == 0

    assert path.read_bytes() == before
    copy = copy_of(path)
    nbformat.validate(copy)
    assert without_outputs(copy) == without_outputs(read(path))
    assert [cell["execution_count"] for cell in copy["cells"][1:]] == [1, None, 2]
    value, card = copy["cells"][3]["outputs"]
    assert read(saved)["reports"] == [{"cell": 2, **card["metadata"]["erm_magic"]}]
    [evaluation] = erm.load_report(saved).evaluations
    assert evaluation.value == float(value["data"]["text/plain"][0])
    exact = binomtest(round(100 * evaluation.value), 100).proportion_ci()
    assert (evaluation.interval.low, evaluation.interval.high) == pytest.approx(exact)
    assert page.read_text(encoding="utf-8").count('class="erm-card') == 2

    annotated = path.with_suffix(".annotated.ipynb")
    assert annotate(annotated, "--in-place") == 0
    assert read(annotated) == copy
    assert len(list(tmp_path.iterdir())) == 4


def test_the_summary_is_printed_saved_and_first_on_the_page(write, capsys, tmp_path):
    path = write(
        "from sklearn.datasets import load_iris\nfrom sklearn.svm import SVC",
        "X, y = load_iris(return_X_y=True)\nSVC().fit(X[::2], y[::2]).score(X[1::2], y[1::2])",
    )
    page, saved = tmp_path / "page.html", tmp_path / "saved.json"
    assert main(["annotate", str(path), "--html", str(page), "--json", str(saved)]) == 0
    sentence = "SVC has accuracy 0.9"
    assert sentence in capsys.readouterr().out
    markup = page.read_text(encoding="utf-8")
    assert markup.index(sentence) < markup.index("load_iris")
    summary = erm.load_report(json.loads(saved.read_text())["summary"])
    assert summary.summary.results == (0,)
    assert len(copy_of(path)["cells"]) == 2


def test_fail_on_sets_the_status_and_still_writes(write, capsys):
    path = write(SPLIT, LEAKY)
    assert annotate(path, "--fail-on", "warning") == 1
    assert "cell 2: invalid: overlap" in capsys.readouterr().out
    assert copy_of(path)["cells"][1]["outputs"][-1]["metadata"]["erm_magic"]["findings"]


def test_mute_and_delta_reach_the_kernel(write):
    path = write(SPLIT, HONEST, LEAKY)
    assert annotate(path, "--fail-on", "invalid", "--mute", "overlap", "--delta", "0.2") == 0
    honest, leaky = erm.load_reports(path.with_suffix(".annotated.ipynb"))
    assert honest.evaluations[0].interval.delta == 0.2
    assert leaky.evaluations[0].interval is None


def test_code_runs_in_the_notebooks_folder_as_if_alone(write, tmp_path):
    (tmp_path / "beside.txt").write_text("found")
    path = write("%load_ext erm_magic", "print(open('beside.txt').read(), len(In))", "%who")
    assert annotate(path, "-o", tmp_path / "out.ipynb") == 0
    texts = [[o["text"] for o in cell["outputs"]] for cell in read(tmp_path / "out.ipynb")["cells"]]
    assert texts == [[], [["found 3\n"]], [["Interactive namespace is empty.\n"]]]


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("1 / 0", [], "Code cell 2 (`1 / 0`) raised ZeroDivisionError"),
        ("import time; time.sleep(600)", ["--timeout", "2"], "ran out of time"),
        ("import os; os._exit(1)", [], "killed the kernel"),
    ],
)
def test_a_cell_that_stops_the_run_leaves_every_file_alone(write, capsys, source, options, message):
    path = write("x = 1", source)
    before = path.read_bytes()
    assert annotate(path, "--in-place", *options) == 2
    assert message in last_error(capsys)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_what_the_extension_could_not_do_is_printed(write, capfd):
    path = write("%%erm_experiment --curve\nimport os\nos.write(1, b'native');")
    assert annotate(path) == 0
    printed = capfd.readouterr()
    assert printed.out.startswith("cell 1: erm_magic: No scikit-learn model was fitted")
    assert "Running" in printed.err


def test_allow_errors_goes_on(write):
    path = write("1 / 0", "2 + 2")
    assert annotate(path, "--allow-errors") == 0
    kinds = [cell["outputs"][0]["output_type"] for cell in copy_of(path)["cells"]]
    assert kinds == ["error", "execute_result"]


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_ctrl_c_stops_the_kernel_and_leaves_the_file(write, tmp_path):
    path = write("import os, time\nopen('pid', 'w').write(str(os.getpid()))\ntime.sleep(600)")
    before, pid = path.read_bytes(), tmp_path / "pid"
    command = [Path(sysconfig.get_path("scripts"), "erm-magic"), "annotate", path, "--in-place"]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        while process.poll() is None and not (pid.exists() and pid.read_text()):
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        stderr = process.communicate(timeout=120)[1]
    assert process.returncode == 130
    assert "Traceback" not in stderr
    assert path.read_bytes() == before
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid.read_text()), 0)


def test_edits_made_during_the_run_are_not_overwritten(write, capsys):
    path = write("open('données.ipynb', 'a').write(' ')")
    before = path.read_bytes()
    assert annotate(path, "--in-place") == 2
    assert "was edited while it ran" in last_error(capsys)
    assert path.read_bytes() == before + b" "


def test_a_kernel_that_is_missing_here_is_replaced_and_stays_in_the_metadata(write, capsys):
    path = write("2 + 2", kernelspec={"name": "conda-env-ml-py", "display_name": "ml"})
    assert annotate(path) == 0
    assert "No kernel conda-env-ml-py here; using python3" in capsys.readouterr().err
    assert copy_of(path)["metadata"] == read(path)["metadata"]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (
            "sys.modules['erm_magic'] = None; import ipykernel.kernelapp as k; k.main()",
            "cannot load erm_magic",
        ),
        ("sys.exit('broken')", "did not start (broken)"),
    ],
)
def test_a_kernel_that_cannot_serve_is_named(write, tmp_path, monkeypatch, capsys, code, message):
    spec = tmp_path / "kernels" / "other" / "kernel.json"
    spec.parent.mkdir(parents=True)
    argv = [sys.executable, "-c", f"import sys; {code}", "-f", "{connection_file}"]
    spec.write_text(json.dumps({"argv": argv, "language": "python", "display_name": "other"}))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    assert annotate(write("1"), "--kernel", "other") == 2
    assert f"The kernel other {message}" in last_error(capsys)


def test_format_3_is_upgraded(tmp_path):
    old = v3.new_notebook(worksheets=[v3.new_worksheet(cells=[v3.new_code_cell("2 + 2")])])
    (path := tmp_path / "old.ipynb").write_text(v3.writes_json(old))
    assert annotate(path) == 0
    nbformat.validate(copy_of(path))
    assert copy_of(path)["cells"][0]["outputs"][0]["data"]["text/plain"] == ["4"]


def test_a_notebook_as_another_editor_saves_it_keeps_its_fields(tmp_path):
    cell = {
        "cell_type": "code",
        "id": "a",
        "source": ["%%erm_experiment\r\n", "'é'"],
        "metadata": {},
    }
    saved = {"nbformat": 4, "nbformat_minor": 0, "metadata": {"colab": {}}, "cells": [cell, cell]}
    (path := tmp_path / "other.ipynb").write_text(json.dumps(saved), encoding="utf-8-sig")
    assert annotate(path) == 0
    assert without_outputs(copy_of(path)) == without_outputs(saved)
    assert copy_of(path)["cells"][1]["outputs"][0]["data"]["text/plain"] == ["'é'"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_encodings_and_line_ends_read_alike(write, encoding, newline):
    path = write("print('Zoë 你好')\nx = 1")
    content = path.read_text(encoding="utf-8").replace("\n", newline).encode(encoding)
    assert files.parse_notebook(content, path) == nbformat.read(path, 4)


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"print(1)",
        b"[1]",
        b"{}",
        b"\x89PNG\xff",
        b'{"nbformat": 4}',
        b'{"nbformat": 9, "cells": []}',
        b'{"nbformat": 4, "metadata": {}, "cells": [{"cell_type": "code", "metadata": {}}]}',
    ],
)
def test_a_file_that_is_no_notebook_gets_one_line(tmp_path, capsys, content):
    (path := tmp_path / "x.ipynb").write_bytes(content)
    assert annotate(path) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert "x.ipynb is not a Jupyter notebook" in line


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.ipynb"], "Cannot read absent.ipynb"),
        (["."], "Cannot read ."),
        (["données.ipynb", "--json", "données.ipynb"], "named twice"),
        (["données.ipynb", "--json", "a", "--html", "a"], "named twice"),
        (["données.ipynb", "-o", "no/such/folder.ipynb"], "folder is missing"),
        (["données.ipynb", "-o", "."], "not a regular file"),
        (["données.ipynb", "--kernel", "absent"], "There is no kernel absent"),
    ],
)
def test_mistakes_are_refused_before_any_code_runs(write, monkeypatch, capsys, arguments, message):
    path = write("open('ran', 'w')")
    monkeypatch.chdir(path.parent)
    assert annotate(*arguments) == 2
    assert message in last_error(capsys)
    assert list(path.parent.iterdir()) == [path]


def test_another_language_is_refused(write, capsys):
    assert (
        annotate(write("1", kernelspec={"name": "ir", "display_name": "R", "language": "R"})) == 2
    )
    assert "only Python" in last_error(capsys)


def test_help_says_that_code_is_run(capsys):
    with pytest.raises(SystemExit):
        annotate("--help")
    assert "Runs the notebook's code" in capsys.readouterr().out
