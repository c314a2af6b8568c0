"""With --fail-on, status 0 means that every cell was watched and nothing was found."""

import re
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from nbformat import v4

from erm_magic.cli import gate, main, sources

SPLIT = """\
from sklearn.datasets import make_classification
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier
X, y = make_classification(400, 6, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
model = DecisionTreeClassifier(random_state=0)"""
LEAKY = "model.fit(X, y).score(X_test, y_test)"
OFF, ON = "%erm_watch off", "%erm_watch on"


@pytest.fixture
def judge(write, capsys):
    """Return the status, and the printed lines as {cell: text}."""

    def judge(*cells, options=()):
        status = main(["annotate", str(write(*cells)), "--fail-on", "invalid", *options])
        lines = {}
        for cell, text in re.findall(
            r"^cell (\d+): (?!warning)(.*)", capsys.readouterr().out, re.M
        ):
            lines[int(cell)] = lines.get(int(cell), "") + text
        return status, lines

    return judge


def test_a_leak_after_watching_is_switched_off_does_not_pass(judge):
    named = {3: "unobserved: watching was off."}
    assert judge(SPLIT, OFF, LEAKY) == (1, named)
    assert judge(OFF, "", "0", "1", options=["--allow-unobserved"]) == (0, {2: named[3], **named})


def test_without_fail_on_an_unobserved_cell_is_no_failure(write):
    assert main(["annotate", str(write(OFF, "1"))]) == 0


def test_cells_that_were_watched_throughout_pass(judge):
    skipped = v4.new_code_cell("%%python\n1", metadata={"tags": ["skip-execution"]})
    assert judge(
        "%load_ext erm_magic",
        "%reload_ext erm_magic\n%erm_watch on",
        f"x = 1\n{OFF}",
        "# A comment\n!echo a",
        "%%erm_experiment\nx = 2",
        f"{ON}\nx = 3",
        "%%capture\n%%time\nx = 4",
        "import asyncio\nawait asyncio.sleep(0)",
        "%%writefile a.py\nimport os\nos.system('a')",
        skipped,
        "%reset -f",
        "%unload_ext erm_magic",
    ) == (0, {5: "erm_magic: no score was seen in this cell."})


def test_each_way_out_of_sight_is_named(judge):
    cases = [
        ("%load_ext erm_magic", None),
        (f"{OFF}\nx = 1\n{ON}", "watching was off"),
        (f"%%capture\n{OFF}\nx = 1\n{ON}", "watching was off"),
        (f"for _ in [0]:\n    {OFF}\n    x = 1\n{ON}", "watching was off"),
        ("x = 1", None),
        ("%%bash\nenv > /dev/null" if sys.platform != "win32" else "%%cmd\nset", "%%"),
        ("x = 1\n%unload_ext erm_magic", "unloaded"),
        ("%%erm_experiment\nx = 1", "unloaded"),
        (f"%load_ext erm_magic\n{ON}", None),
        ("x = 1", "loaded anew"),
        ("x = 1", None),
    ]
    status, lines = judge(*(cell for cell, _ in cases), options=["--allow-errors"])
    expected = {cell: words for cell, (_, words) in enumerate(cases, 1) if words}
    assert (status, lines.keys()) == (1, expected.keys())
    assert all(words in lines[cell] for cell, words in expected.items()), lines


def test_a_profiler_never_lets_a_leak_pass(judge):
    status, lines = judge(SPLIT, f"%%prun -q\n{LEAKY}")
    assert status == 1
    assert lines[2].startswith("invalid" if sys.version_info >= (3, 12) else "unobserved")


def test_a_card_that_cannot_be_drawn_fails_the_gate(judge):
    broken = "import erm_magic.views\nerm_magic.views.as_bundle = None"
    status, lines = judge(SPLIT, broken, "model.fit(X_train, y_train).score(X_test, y_test)")
    assert status == 1
    assert lines[3].startswith("unobserved: could not annotate this cell")


def test_hidden_and_muted_findings_count_until_the_command_mutes_them(judge):
    bound = "%erm_bound model X_test y_test --train X y"
    hidden = [
        f"%%capture\n{LEAKY}",
        f"%%capture\n{bound}\npass",
        f"{bound}\nclear_output()",
        f"report = {bound}",
        "%%capture\ndisplay(report)",
        f'%config ErmMagics.mute = ["overlap"]\n{LEAKY}',
        bound,
    ]
    cells = [f"{SPLIT}\nfrom IPython.display import clear_output", *hidden]
    status, lines = judge(*cells)
    assert (status, list(lines)) == (1, list(range(2, 9)))
    assert all(line.count("invalid: overlap") == 1 for line in lines.values())
    assert all("pass --mute overlap" in lines[cell] for cell in range(3, 9))
    assert judge(*cells, options=["--mute", "overlap"]) == (0, {})


def test_a_cell_of_which_the_kernel_says_nothing_does_not_pass():
    ran = gate.Ran(v4.new_code_cell("x = 1"), [{"source": "page"}])
    assert [cell for cell, _ in gate.unobserved([ran])] == [ran]


@pytest.mark.parametrize(
    "source",
    [
        "!python train.py",
        "!pip install x && ./train.sh",
        "!echo $(python train.py)",
        '!echo "`make`"',
        "!cat a.py | python3",
        "!conda run train",
        "!{command}",
        "out = !make",
        "!!make",
        "%sx make",
        "if True:\n    !make",
        "%%bash\nls\npython train.py",
        "%%python\n1",
        "%%script python\n1",
        "%%px\n1",
        "%px 1",
        "%%capture\n%%time\n!make",
        "%time os.system('make')",
        "import subprocess as sp\nsp.run([sys.executable, 'train.py'])",
        "subprocess.run(args=command)",
        "from joblib import Parallel\nParallel(2)(jobs)",
        "def f():\n    from concurrent import futures\n    futures.ThreadPoolExecutor()",
        "from multiprocessing import Pool\nPool(2)",
        "threading.Thread(target=f).start()",
    ],
)
def test_code_that_runs_elsewhere_is_seen_in_the_source(source):
    assert list(sources.escapes(sources.statements(source), {}))


@pytest.mark.parametrize(
    "source",
    [
        "!pip install -q 'a>1;python_version>\"3\"' 2>&1 | tail -1  # quiet",
        "!{sys.executable} -m pip install x",
        "!python --version",
        '!wget "https://example.org/?a=1&b=2" -O a.zip && unzip a.zip',
        "%%bash\n# data\nmkdir -p data\n/bin/ls \\\n  data",
        "pip install x",
        "subprocess.check_call([sys.executable, '-m', 'pip', 'install', name])",
        "os.system(f'mkdir {folder}')",
        "from catboost import Pool\nPool(X, y)",
        "GridSearchCV(model, grid, n_jobs=2)",
        "text = '''\n!python train.py\n'''",
        "%%html\n<b>!make</b>",
        "%run train.py",
        "model?",
        "x = (",
    ],
)
def test_chores_and_code_in_the_kernel_are_no_escape(source):
    assert not list(sources.escapes(sources.statements(source), {}))


def test_an_import_counts_in_later_cells():
    imports = {}
    assert not list(sources.escapes(sources.statements("from os import system as do"), imports))
    assert list(sources.escapes(sources.statements("do('make')"), imports))


PIECES = ["%", "!", "?", "time", "bash", "x", " = ", "(", ")", "'", "\\", "\n", " ", "#", "/", "\0"]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_code_with_watching_off_is_named_whatever_follows_it(source):
    said = {"source": gate.FINISHED, "watched": [False], "troubles": [], "load": 1}
    cell = v4.new_code_cell(f"y = 1\n{source}")
    assert list(gate.unobserved([gate.Ran(cell, [said | {"code": cell.source}])]))


HELPERS = """\
import concurrent.futures, multiprocessing, os, subprocess, sys, threading
import joblib
from sklearn.ensemble import RandomForestClassifier

def threaded():
    worker = threading.Thread(target=int)
    worker.start()
    worker.join()

def pooled():
    with concurrent.futures.ThreadPoolExecutor() as pool:
        pool.submit(int)

def spawned():
    worker = multiprocessing.get_context("spawn").Process(target=int)
    worker.start()
    worker.join()

def parallel():
    joblib.Parallel(2, prefer="threads")(joblib.delayed(int)() for _ in range(4))

def program():
    subprocess.run([sys.executable, "-c", "pass"])

def chores():
    subprocess.run("echo a | sort", shell=True), subprocess.run(["ls", "a b"]), os.system("pwd")

def library():
    RandomForestClassifier(4, n_jobs=2).fit([[0], [1]], [0, 1])
"""


def test_a_thread_that_the_source_does_not_spell_out_is_unobserved(judge):
    worker = "import threading\nclass Worker(threading.Thread): pass\nWorker().start()"
    executor = "import asyncio\nawait asyncio.get_running_loop().run_in_executor(None, int)"
    said = "unobserved: the notebook runs code in another thread or process."
    assert judge(worker, executor, "print(1)") == (1, {1: said, 2: said})


def test_what_an_imported_module_starts_is_unobserved(judge, tmp_path):
    (tmp_path / "helpers.py").write_text(HELPERS)
    calls = ["threaded", "pooled", "spawned", "parallel", "program", "chores", "library"]
    cells = [f"helpers.{name}()" for name in calls]
    status, lines = judge("import helpers", *cells, "%%capture\nhelpers.threaded()")
    worker = "unobserved: helpers.py runs code in another thread or process."
    program = "unobserved: helpers.py runs a program outside the kernel."
    assert status == 1
    assert list(lines.values()) == [*[worker] * 4, program, worker]
    assert list(lines)[:5] == [2, 3, 4, 5, 6]
