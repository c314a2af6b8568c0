"""PyTorch loops as people write them, on the real library."""

import runpy
import tomllib
from pathlib import Path

import pytest

pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore")

PATTERNS = tomllib.loads(Path(__file__).with_name("networks.toml").read_text(encoding="utf-8"))
check_pattern = runpy.run_path(str(Path(__file__).with_name("test_patterns.py")))["check_pattern"]
SETUP = """
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Subset, TensorDataset
torch.manual_seed(0)
A, B, a, b = torch.tensor(Xa).float(), torch.tensor(Xb).float(), torch.tensor(ya), torch.tensor(yb)
train_set, test_set = TensorDataset(A, a), TensorDataset(B, b)
train_loader, test_loader = DataLoader(train_set, 32, shuffle=True), DataLoader(test_set, 32)
net = nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Dropout(0.2), nn.Linear(16, 2))
def train(model, epochs=1, loader=train_loader):
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    model.train()
    for _ in range(epochs):
        for xb, yb in loader:
            optimizer.zero_grad()
            F.cross_entropy(model(xb), yb).backward()
            optimizer.step()
def accuracy(model, loader=test_loader):
    with torch.no_grad():
        return torch.cat([model(xb).argmax(1) == yb for xb, yb in loader]).double().mean().item()
class Stored(torch.utils.data.Dataset):
    def __init__(self, data, targets, transform=lambda row: row):
        self.data, self.targets, self.transform = data, targets, transform
    __len__ = lambda self: len(self.data)
    __getitem__ = lambda self, i: (self.transform(self.data[i]), self.targets[i])
class RandomNoise:
    __call__ = lambda self, row: row + 0.1 * torch.randn(6)
"""


@pytest.mark.parametrize("name", PATTERNS)
def test_loop_gets_the_right_card(name, watch, shell):
    watch(SETUP)
    check_pattern(PATTERNS[name], watch, shell)


SEEDED = """
torch.manual_seed(1)
model = nn.Sequential(nn.Linear(6, 8), nn.Dropout(0.2), nn.BatchNorm1d(8), nn.Linear(8, 2))
called = torch.compile(model, backend="aot_eager", fullgraph=True) if {compiled} else model
loader = DataLoader(train_set, 50, shuffle=True, num_workers={workers})
optimizer = torch.optim.Adam(model.parameters())
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    for epoch in range(2):
        model.train()
        for xb, yb in loader:
            with torch.autocast("cpu", enabled={halved}):
                loss = F.cross_entropy(called(xb), yb)
            optimizer.zero_grad(); loss.backward(); optimizer.step()
        model.eval()
        with torch.autocast("cpu", enabled={halved}):
            print(accuracy(called, DataLoader(test_set, 50, num_workers={workers})))
state = [w.tolist() for w in model.state_dict().values()], torch.get_rng_state().tolist()
"""


@pytest.mark.parametrize("way", ["plain", "workers", "halved", "compiled"])
def test_watching_changes_no_weight_and_adds_no_warning(way, watch, run, shell):
    watch(SETUP + "import warnings")
    cell = SEEDED.format(
        workers=way == "workers", halved=way == "halved", compiled=way == "compiled"
    )
    run("%erm_watch off")
    plain = run(cell).stdout, shell.ev("state")
    warned = shell.ev("{str(w.message) for w in caught}")
    run("%erm_watch on")
    watched = watch("torch.compiler.reset()\n" * (way == "compiled") + cell)
    assert (watched.stdout, shell.ev("state")) == plain
    assert shell.ev("{str(w.message) for w in caught}") <= warned
    (score,) = watched.reports[0]["evaluations"]
    assert score["fit_known"]
    assert score["value"] == pytest.approx(max(map(float, watched.stdout.split())))


def test_outputs_of_old_epochs_are_let_go_and_the_best_is_kept(watch, shell, monkeypatch):
    from erm_magic.capture.networks import following

    held, let_go = [], following.let_go
    monkeypatch.setattr(following, "_MOST_HELD", 20_000)

    def counting(turns, any_metric):
        let_go(turns, any_metric)
        held.append(sum(turn.size for turn in turns))

    monkeypatch.setattr(following, "let_go", counting)
    watch(SETUP)
    ran = watch("seen = []\nfor _ in range(40): train(net); net.eval(); seen.append(accuracy(net))")
    (score,) = ran.reports[0]["evaluations"]
    assert (score["value"], score["candidates"]) == (pytest.approx(max(shell.ev("seen"))), 40)
    assert score["interval"]
    assert 0 < max(held) < 30_000


def test_a_rare_metric_of_epochs_that_were_let_go_gets_no_card(watch, monkeypatch):
    monkeypatch.setattr("erm_magic.capture.networks.following._MOST_HELD", 20_000)
    watch(SETUP)
    ran = watch("""for _ in range(11):
    train(net); net.eval()
    with torch.no_grad(): guess = net(B).argmax(1)
    print((2 * (guess * b).sum() / (guess + b).sum()).item())""")
    assert not [e for report in ran.reports for e in report["evaluations"] if e["candidates"] < 11]


def test_no_network_or_loader_is_kept_alive(watch, shell):
    watch(SETUP)
    watch("train(net); net.eval(); print(accuracy(net))")
    watch(
        "import gc, weakref\nalive = [weakref.ref(v) for v in (net, test_loader, test_set, B)]\n"
        "del net, test_loader, test_set, B, accuracy; gc.collect();"
    )
    assert shell.ev("[reference() for reference in alive]") == [None] * 4


@pytest.mark.parametrize("weighted", [False, True])
def test_the_quick_log_loss_is_the_librarys(weighted):
    import numpy as np
    from scipy.special import softmax
    from sklearn.metrics import log_loss

    from erm_magic.capture.networks.forms import _cross_entropy

    rng = np.random.default_rng(0)
    truth, logits = rng.integers(0, 4, 50), 3 * rng.normal(size=(50, 4))
    weights = rng.random(50) if weighted else None
    expected = log_loss(truth, softmax(logits, axis=1), sample_weight=weights)
    assert _cross_entropy(truth, logits, weights) == pytest.approx(expected, rel=1e-12)
    assert _cross_entropy(truth, 100 * logits, weights) is None


@pytest.mark.parametrize("name", ["accuracy", "log_loss"])
def test_an_interval_over_tokens_covers_though_a_rows_tokens_are_alike(name):
    import numpy as np

    from erm_magic.capture.networks.positions import SUMMED
    from erm_magic.core.bounds.heldout import score_limits
    from erm_magic.core.metrics import score_losses

    metric = next(m for m in SUMMED["token"] if m.name.startswith(name))
    rng, missed = np.random.default_rng(0), 0
    for _ in range(400):
        tokens, hard = rng.geometric(1 / 20, 60), rng.beta(1, 4, 60)
        sums = rng.binomial(tokens, hard) if name == "accuracy" else rng.gamma(tokens, hard)
        found = score_limits(score_losses(metric, sums / tokens, weights=tokens)).interval(0.05)
        missed += not found.low <= metric.from_loss(0.2) <= found.high
    assert missed <= 0.05 * 400


def test_networks_in_a_loop_go_by_its_variable(watch):
    watch(SETUP)
    (report,) = watch("""
for width in (3, 9):
    model = nn.Sequential(nn.Linear(6, width), nn.Tanh(), nn.Linear(width, 2))
    for epoch in range(3):
        train(model)
        print(accuracy(model))""").reports
    assert [e["turn"] for e in report["evaluations"]] == ["width=3", "width=9"]


@pytest.mark.parametrize(
    ("last", "warned"), [("", False), ("optimizer.param_groups[0]['lr'] = -5", True)]
)
def test_only_a_run_that_ends_below_its_best_is_warned_of_picking(watch, last, warned):
    watch(SETUP)
    (report,) = watch(f"""
model, seen = nn.Linear(6, 2), []
optimizer = torch.optim.SGD(model.parameters(), 0.02)
for epoch in range(150):
    optimizer.zero_grad(); F.cross_entropy(model(A), a).backward(); optimizer.step()
    if epoch == 148:
        {last or "pass"}
    seen.append(F.cross_entropy(model(B[:40]), b[:40]).item())
assert (seen[-1] > min(seen)) == {warned}""").reports
    assert ("test-reuse" in {finding["code"] for finding in report["findings"]}) == warned


def test_a_networks_classes_are_one_model_in_the_summary_however_they_were_scored(watch):
    watch("""import torch
A, B, a, b = (torch.tensor(part).float() for part in (Xa, Xb, ya, yb))
net = torch.nn.Sequential(torch.nn.Linear(6, 1), torch.nn.Sigmoid())
optimizer = torch.optim.Adam(net.parameters(), 0.1)
for _ in range(20):
    optimizer.zero_grad()
    torch.nn.BCELoss()(net(A), a[:, None]).backward()
    optimizer.step()""")
    watch("""with torch.no_grad():
    predicted = net(B).round()
    print(((predicted == b.view(-1, 1)).float().sum() / 100).item())""")
    watch("confusion_matrix(b.numpy(), predicted.numpy())")
    assert len(watch("%erm_watch report").value.evaluations) == 1
