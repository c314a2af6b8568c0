"""A cell under %%erm_experiment against the same cell under a comment, in real kernels."""

import re

import pytest

SCORE = "DecisionTreeClassifier(random_state=0).fit(X_train, y_train).score(X_test, y_test)"
# Each cell, and the cards that it gets.
CELLS = {
    "last value": (f"HEADER\nvalue = {SCORE}\nvalue", 1),
    "out and underscore": ("print(Out[max(Out)] == _ == value, len(In))", 0),
    "semicolon": (f"HEADER\n{SCORE};", 1),
    "await": (f"HEADER\nimport asyncio\nawait asyncio.sleep(0)\n{SCORE}", 1),
    "streams": (f"HEADER\nimport sys\nprint({SCORE}, flush=True)\nprint(1, file=sys.stderr)", 1),
    "error": (f"HEADER\n{SCORE}\n\n1 / 0", 1),
    "syntax error": ("HEADER\nx = 1\nx +", 0),
    "interrupt": ("HEADER\nraise KeyboardInterrupt", 0),
    "line magic": (f"HEADER\n%env ERM_TEST=1\n{SCORE}", 1),
    "blank lines first": (f"\n\nHEADER\n\n{SCORE}", 1),
    "windows line ends": (f"HEADER\r\nx = 1\r\n{SCORE}\r\n", 1),
    "loop": (f"HEADER\nfor _i in range(5):\n    print({SCORE})", 1),
    "plot": (f"HEADER\nimport matplotlib.pyplot as plt\nplt.plot([{SCORE}, 1]);", 1),
    "random state": (f"HEADER\nnp.random.seed(0)\n{SCORE}", 1),
    "random state after": ("np.random.rand()", 0),
    "variables": ("%who", 0),
}


def is_ours(output):
    return "erm_magic" in output.get("metadata", ()) or output.get("data", {}).get(
        "text/plain", ""
    ).startswith("erm_magic:")


def comparable(output):
    if output.output_type == "error":
        traceback = re.sub(r"\x1b\[[\d;]*m", "", "\n".join(output.traceback))
        return output.ename, re.findall(r"Cell In\[\d+\], line \d+|File ", traceback)
    return output


@pytest.fixture(scope="module")
def both(execute, classification):
    def cells(header):
        statuses = []
        sources = [source.replace("HEADER", header) for source, _ in CELLS.values()]
        notebook = execute(
            f"%load_ext erm_magic\n%matplotlib inline\n{classification}",
            *sources,
            allow_errors=True,
            coalesce_streams=True,
            on_cell_executed=lambda execute_reply, **_: statuses.append(
                execute_reply["content"]["status"]
            ),
        )
        return dict(zip(CELLS, zip(notebook.cells[1:], statuses[1:], strict=True), strict=True))

    return cells("%%erm_experiment"), cells("# nothing")


def test_cells_behave_as_they_do_without_the_magic(both):
    for name, (_, cards) in CELLS.items():
        (ours, our_status), (plain, status) = (run[name] for run in both)
        theirs = [output for output in ours.outputs if not is_ours(output)]
        assert [*map(comparable, theirs)] == [*map(comparable, plain.outputs)], name
        assert (our_status, ours.execution_count) == (status, plain.execution_count), name
        assert ours.outputs[: len(theirs)] == theirs, name
        assert sum("erm_magic" in o.get("metadata", ()) for o in ours.outputs) == cards, name
    assert both[0]["error"][1] == "error"
    assert comparable(both[0]["error"][0].outputs[0])[1] == ["Cell In[7], line 4"]
