"""ipykernel runs a subshell's cells on a thread of their own, while other cells run."""

import threading

import pytest
from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult

SCORE = "DecisionTreeClassifier().fit(X_train, y_train).score(X_test, y_test)"

pytestmark = pytest.mark.usefixtures("data")


@pytest.fixture
def busy_subshell(shell):
    """Start a cell on another thread, which runs until the test ends."""
    began, release = threading.Event(), threading.Event()

    def cell():
        info = ExecutionInfo("wait()", True, False, True, None)
        shell.events.trigger("pre_run_cell", info)
        began.set()
        release.wait()
        shell.events.trigger("post_run_cell", ExecutionResult(info))

    thread = threading.Thread(target=cell)

    def start():
        thread.start()
        began.wait()
        return lambda: (release.set(), thread.join())

    yield start
    release.set()


def test_a_cell_that_starts_while_a_subshell_runs_says_why_it_has_no_card(run, busy_subshell):
    run("%erm_watch on")
    finish = busy_subshell()
    assert "another subshell" in run(SCORE).text
    assert not run("total = 1 + 1").outputs
    finish()
    assert len(run(SCORE).reports) == 1
