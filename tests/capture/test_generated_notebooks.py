"""On generated notebooks, cards are right, all surfaces agree, and watching changes nothing."""

import importlib.util
import runpy
from pathlib import Path

import pytest

GENERATED = runpy.run_path(str(Path(__file__).with_name("generated.py")))
IMPORTS, generate = GENERATED["IMPORTS"], GENERATED["generate"]
STATE = "got, list(calls), random.getstate(), np.random.get_state()[1].tolist(), np.random.rand()"
NETWORK = """
import torch
torch.manual_seed({seed})
net = torch.nn.Sequential(torch.nn.Linear(A.shape[1], 1), torch.nn.Dropout())
rows = torch.tensor(sparse.csr_array(A).toarray(), dtype=torch.float32)
print(((net(rows)[:, 0] - torch.tensor(np.asarray(a))) ** 2).mean().item(), torch.rand(1))
"""

pytestmark = pytest.mark.filterwarnings("ignore")


def assert_alike(first, second):
    for key in ("metric", "options", "n", "candidates", "fit_known"):
        assert first[key] == second[key]
    assert first["interval"]["guarantee"] == second["interval"]["guarantee"]
    for end in ("low", "high"):
        assert first["interval"][end] == pytest.approx(second["interval"][end], rel=1e-4)


@pytest.mark.plain
@pytest.mark.parametrize("seed", range(80))
def test_the_card_has_the_cells_number_and_agrees_with_magic_and_function(seed, run, shell):
    notebook = generate(seed)
    run(f"{IMPORTS}\n%erm_watch on")
    *before, last = [run(cell) for cell in notebook.cells]
    run(f"%erm_watch off\n{notebook.again}\nmetric = {notebook.metric}")
    assert not any(ran.outputs for ran in before)
    ((card,),) = [report["evaluations"] for report in last.reports]
    assert card["value"] == pytest.approx(shell.ev("got"), rel=1e-5)
    (magic,) = run("%erm_bound model B b --metric metric").value.to_dict()["evaluations"]
    function = "erm.bound(model, B, b, train=(A, a), metric=metric, groups=groups)"
    (function,) = shell.ev(function).to_dict()["evaluations"]
    assert magic["value"] == function["value"] == pytest.approx(card["value"], rel=1e-5)
    assert_alike(magic, function)
    if (card["metric"], function["metric"], card["evidence"]) == (
        "precision",
        "recall",
        "recomputed",
    ):
        # Where the two are equal, the table's order decides.
        assert shell.ev("metrics.precision_score(b, model.predict(B))") == card["value"]
        return
    assert_alike(card, function)
    assert card["train_value"] in (None, pytest.approx(function["train_value"], rel=1e-5))


@pytest.mark.parametrize("seed", range(1000, 1020))
def test_outputs_calls_and_generators_are_the_same_watched_or_not(seed, run, shell):
    notebook = generate(seed)
    cells = [*notebook.cells, notebook.again]
    cells += [NETWORK.format(seed=seed)] * bool(importlib.util.find_spec("torch"))
    seen = {}
    for state in ("off", "on"):
        run(f"{IMPORTS}\n%erm_watch {state}")
        ran = [run(cell) for cell in cells]
        seen[state] = [(cell.stdout, cell.stderr) for cell in ran], shell.ev(STATE)
        assert any(cell.reports for cell in ran) == (state == "on")
    assert seen["on"] == seen["off"]
