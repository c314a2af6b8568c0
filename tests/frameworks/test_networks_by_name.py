"""Tensors, and networks with their loaders, handed to the functions and to ``%erm_bound``."""

import copy
import random

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import erm_magic as erm

torch = pytest.importorskip("torch")
nn, F, data = torch.nn, torch.nn.functional, torch.utils.data

rng = np.random.default_rng(0)
Y = torch.tensor(rng.integers(3, size=150))
X = torch.tensor(rng.normal(size=(150, 4)), dtype=torch.float32) + 2 * torch.eye(4)[Y]
ROWS = data.TensorDataset(X, Y)


@pytest.fixture
def net():
    torch.manual_seed(0)
    net = nn.Sequential(nn.Dropout(0.5), nn.BatchNorm1d(4), nn.Linear(4, 3))
    net[2].weight.data += torch.eye(3, 4)
    return net


def logits(net):
    return copy.deepcopy(net).eval()(X)


def accuracy(net):
    return (logits(net).argmax(1) == Y).double().mean().item()


def value(report):
    return pytest.approx(report.evaluations[0].value, rel=1e-5)


class OnGpu(torch.Tensor):
    """Stands in for a tensor on a GPU, which NumPy cannot read."""

    def numpy(self):
        raise TypeError("can't convert cuda:0 device type tensor to numpy.")

    def cpu(self):
        return self.as_subclass(torch.Tensor)


FORMS = {
    "gradients": lambda t: t,
    "gpu": lambda t: t.as_subclass(OnGpu),
    "batches": lambda t: list(t.split(64)),
    "sparse": lambda t: t.detach().to_sparse(),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_logits_in_any_form_give_torchs_own_numbers(net, form):
    out = logits(net)
    assert value(erm.bound_predictions(form(Y), form(out))) == accuracy(net)
    loss = erm.bound_predictions(form(Y), form(out), metric="log_loss")
    assert value(loss) == F.cross_entropy(out, Y).item()
    losses = F.cross_entropy(out, Y, reduction="none")
    assert value(erm.bound_losses(form(losses))) == losses.mean().item()
    assert value(erm.bound(form(out.argmax(1) == Y))) == accuracy(net)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_is_read_exactly(net, dtype):
    out = logits(net).to(dtype)
    loss = erm.bound_predictions(Y, out, metric="log_loss")
    assert value(loss) == F.cross_entropy(out.double(), Y).item()
    expected = (copy.deepcopy(net).eval().to(dtype)(X.to(dtype)).argmax(1) == Y).double().mean()
    assert value(erm.bound(net.to(dtype), X, Y)) == expected.item()


def test_jax_arrays_are_read_in_any_precision(net):
    jnp = pytest.importorskip("jax.numpy")
    out = logits(net).detach().bfloat16().float()
    given = jnp.asarray(Y.numpy()), jnp.asarray(out.numpy(), jnp.bfloat16)
    assert value(erm.bound_predictions(*given, metric="log_loss")) == F.cross_entropy(out, Y).item()
    assert value(erm.bound(net, jnp.asarray(X.numpy()), given[0])) == accuracy(net)


def test_lists_of_tensors_are_rows_or_batches_by_the_other_sides_length(net):
    out = logits(net)
    for y, guess in [
        (list(Y), list(out.argmax(1))),
        (Y, list(out)),
        (Y.tolist(), list(out.argmax(1).split(50))),
    ]:
        assert value(erm.bound_predictions(y, guess)) == accuracy(net)
    with pytest.raises(erm.InputError, match="batches or rows"):
        erm.bound_predictions(list(Y.split(50)), list(out.argmax(1).split(50)))


def test_one_column_is_a_logit_or_a_probability(net):
    y, out = (Y == 0).float(), logits(net)[:, :1] - 1
    for given in (out, out.sigmoid()):
        assert (
            value(erm.bound_predictions(y, given)) == ((out[:, 0] > 0) == y).float().mean().item()
        )
        loss = F.binary_cross_entropy_with_logits(out[:, 0], y).item()
        assert value(erm.bound_predictions(y, given, metric="log_loss")) == loss


def test_two_columns_of_logits_are_ranked_by_their_softmax(net):
    y, out = Y.clamp(max=1), logits(net)[:, :2]
    expected = roc_auc_score(y, out.softmax(1)[:, 1].detach())
    assert value(erm.bound_predictions(y, out, metric="roc_auc")) == expected


def test_several_labels_a_row_are_thresholded_each():
    y, out = (X > 1).float(), 3 * (X - 0.5)
    wrong = ((out > 0) != y).float().mean().item()
    assert value(erm.bound_predictions(y, out, metric="hamming_loss")) == wrong


def as_dict(rows):
    x, y = data.default_collate(rows)
    return {"id": ["a"] * len(y), "image": x, "label": y}


SOURCES = {
    "tensors": lambda: (X, Y),
    "arrays": lambda: (X.double().numpy(), Y.tolist()),
    "lists": lambda: (X.tolist(), list(Y)),
    "one-hot": lambda: (X, F.one_hot(Y)),
    "loader": lambda: (data.DataLoader(ROWS, 149),),
    "shuffled": lambda: (data.DataLoader(ROWS, 32, shuffle=True),),
    "dicts": lambda: (data.DataLoader(ROWS, 32, collate_fn=as_dict),),
    "dataset": lambda: (ROWS,),
    "list of batches": lambda: (list(data.DataLoader(ROWS, 32)),),
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_a_network_is_scored_in_evaluation_mode(net, source):
    assert value(erm.bound(net, *source())) == accuracy(net)
    loss = F.cross_entropy(logits(net), Y).item()
    assert value(erm.bound(net, *source(), metric="log_loss")) == loss


def test_a_regression_network_gets_its_rmse():
    line = nn.Linear(4, 1)
    report = erm.bound(line, X, X.sum(1))
    assert report.evaluations[0].metric == "rmse"
    assert value(report) == F.mse_loss(line(X)[:, 0], X.sum(1)).sqrt().item()


def test_a_transformer_takes_a_tokenizers_dict():
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "num_attention_heads": 1, "intermediate_size": 8}
    config = transformers.BertConfig(vocab_size=30, num_hidden_layers=1, num_labels=3, **sizes)
    bert, ids = transformers.BertForSequenceClassification(config), torch.randint(30, (150, 6))
    inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    rows = [{k: v[i] for k, v in inputs.items()} | {"labels": Y[i], "idx": i} for i in range(150)]
    loss = copy.deepcopy(bert).eval()(**inputs, labels=Y).loss.item()
    assert value(erm.bound(bert, data.DataLoader(rows, 32), metric="log_loss")) == loss
    assert value(erm.bound(bert, transformers.BatchEncoding(inputs), Y, metric="log_loss")) == loss
    assert value(erm.bound(bert, [*inputs.values()], Y, metric="log_loss")) == loss


class Noisy(data.Dataset):
    def __len__(self):
        return 150

    def __getitem__(self, i):
        return X[i] + torch.rand(1) + random.random() + np.random.rand(), Y[i]  # noqa: NPY002


@pytest.mark.parametrize("error", [None, RuntimeError, KeyboardInterrupt])
def test_modes_weights_and_random_states_are_left_as_they_were(net, error):
    def state():
        tensors = [torch.get_rng_state(), generator.get_state(), *net.state_dict().values()]
        numpy = np.random.get_state()  # noqa: NPY002
        modes = [part.training for part in net.modules()], torch.is_grad_enabled()
        return modes, random.getstate(), numpy[1].tolist(), numpy[2], [t.tolist() for t in tensors]

    def check(module, inputs):
        assert not (module.training)
        assert not (torch.is_grad_enabled())
        if error:
            raise error

    generator = torch.Generator().manual_seed(1)
    loader = data.DataLoader(Noisy(), 32, shuffle=True, generator=generator)
    net[1].eval()
    net[2].register_forward_pre_hook(check)
    before = state()
    if error:
        with pytest.raises(erm.InputError if error is RuntimeError else error):
            erm.bound(net, loader)
    else:
        erm.bound(net, loader, train=loader)
    assert state() == before


@pytest.mark.filterwarnings("ignore:.*fork")
def test_persistent_workers_go_on_as_if_nothing_had_happened(net):
    def second_epoch(between):
        torch.manual_seed(0)
        loader = data.DataLoader(
            Noisy(), 150, num_workers=1, persistent_workers=True, multiprocessing_context="fork"
        )
        list(loader)
        between(loader)
        return next(iter(loader))[0]

    assert torch.equal(second_epoch(lambda loader: erm.bound(net, loader)), second_epoch(len))


def test_a_layer_that_works_in_place_gets_a_copy():
    rows = X.clone()
    erm.bound(nn.Sequential(nn.ReLU(inplace=True), nn.Linear(4, 3)), rows, Y)
    assert torch.equal(rows, X)


def test_batches_go_to_the_weights_device(monkeypatch):
    class Elsewhere(nn.Linear):
        def forward(self, x):
            seen.add(x.device.type)
            return torch.ones(len(x), 3).cumsum(1)

    seen = set()
    # The meta device stands in for a GPU. It holds no values to fingerprint.
    monkeypatch.setattr("erm_magic.core.api.native.networks.table_of", lambda t: X[: len(t[0])])
    erm.bound(Elsewhere(4, 3, device="meta"), data.DataLoader(ROWS, 50))
    assert seen == {"meta"}


def test_of_many_classes_only_the_largest_output_is_kept(monkeypatch):
    wide = nn.Linear(4, 1000)
    y = torch.where(Y > 0, wide(X).argmax(1), 999)
    monkeypatch.setattr("erm_magic.core.api.native.networks._MOST_CELLS", 10_000)
    assert value(erm.bound(wide, X, y)) == (wide(X).argmax(1) == y).double().mean().item()
    with pytest.raises(erm.InputError, match="would take more than"):
        erm.bound(wide, X, y, metric="log_loss")


def test_two_networks_meet_the_same_shuffled_batches(net):
    other = nn.Linear(4, 3)
    found = erm.compare(net, other, data.DataLoader(ROWS, 32, shuffle=True)).comparison
    expected = erm.compare_predictions(Y, logits(net).argmax(1), other(X).argmax(1)).comparison
    assert found.interval == expected.interval
    model = LogisticRegression().fit(X, Y)
    gain = erm.compare(net, model, X.clone().requires_grad_(), Y).comparison.difference
    assert gain == pytest.approx(accuracy(net) - model.score(X, Y))


@pytest.mark.parametrize("shape", [(4,), (3, 20, 20)])
def test_a_training_loader_gives_the_gap_and_the_overlap(shape):
    rows = data.TensorDataset(torch.randn(150, *shape), Y)
    net = nn.Sequential(nn.Flatten(), nn.Linear(int(np.prod(shape)), 3))

    def report(end):
        train = data.DataLoader(data.Subset(rows, range(end)), 32, shuffle=True)
        return erm.bound(net, data.DataLoader(data.Subset(rows, range(90, 150)), 25), train=train)

    assert report(90).evaluations[0].gap
    assert report(90).evaluations[0].fit_known
    assert "overlap" not in {finding.code for finding in report(90).findings}
    assert "overlap" in {finding.code for finding in report(130).findings}


def test_keras_is_scored_as_it_scores_itself(capsys):
    keras = pytest.importorskip("keras")
    layers = [keras.Input((4,)), keras.layers.Dropout(0.5), keras.layers.Dense(3, "softmax")]
    model = keras.Sequential(layers)
    model.compile(loss="sparse_categorical_crossentropy", metrics=["accuracy"])
    loss, right = model.evaluate(X.numpy(), Y.numpy(), verbose=0)
    state = torch.get_rng_state()
    for rows in [(X.numpy(), Y), (X, F.one_hot(Y)), (data.DataLoader(ROWS, 64),)]:
        assert value(erm.bound(model, *rows)) == right
        assert value(erm.bound(model, *rows, metric="log_loss")) == loss
    assert torch.equal(state, torch.get_rng_state())
    assert not capsys.readouterr().out


class Twice(nn.Linear):
    def forward(self, x):
        return x, super().forward(x)


LINE, LOADER = nn.Linear(4, 3), data.DataLoader(ROWS, 50)
DRAWN = data.DataLoader(ROWS, 50, sampler=data.WeightedRandomSampler([1] * 150, 150))
REFUSALS = {
    "use up": lambda: erm.bound(LINE, iter(LOADER)),
    "Leave y out": lambda: erm.bound(LINE, LOADER, Y),
    "holds no labels": lambda: erm.bound(LINE, data.DataLoader(X, 50)),
    "2 parts before its labels": lambda: erm.bound(LINE, data.TensorDataset(X, Y, Y)),
    "with replacement": lambda: erm.bound(LINE, DRAWN),
    "shuffle=False": lambda: erm.bound(LINE, data.DataLoader(ROWS, shuffle=True), groups=Y),
    "gave 2 results": lambda: erm.bound(Twice(4, 3), LOADER),
    r"gave shape \(64, 2, 3\)": lambda: erm.bound(nn.Linear(2, 3), X.reshape(-1, 2, 2), Y),
    r"could not predict \(RuntimeError": lambda: erm.bound(nn.Linear(5, 3), LOADER),
    "never been run": lambda: erm.bound(nn.LazyLinear(3), LOADER),
    "Only a PyTorch or Keras": lambda: erm.bound(LogisticRegression().fit(X, Y), LOADER),
    "no batches": lambda: erm.bound(LINE, data.Subset(ROWS, [])),
    "could not give a batch": lambda: erm.bound(LINE, data.Subset(ROWS, [200])),
    "150 rows and y has 149": lambda: erm.bound(LINE, X, Y[1:]),
    "cannot be read": lambda: erm.bound_predictions(Y, X.to("meta")),
    "NaN": lambda: erm.bound(LINE, X * torch.nan, Y),
    "takes no loader": lambda: erm.bound(LINE, train=LOADER),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_bad_input_is_refused_with_its_cause(message):
    with pytest.raises(erm.InputError, match=message):
        REFUSALS[message]()


TRAINING = """
import torch
from torch.utils.data import DataLoader, TensorDataset
torch.manual_seed(0)
y = torch.randint(3, (400,))
X = torch.randn(400, 4) + 2 * torch.eye(4)[y]
X_test, y_test = X[300:], y[300:]
train_loader = DataLoader(TensorDataset(X[:300], y[:300]), 50, shuffle=True)
test_loader = DataLoader(TensorDataset(X_test, y_test), 30)
net = torch.nn.Linear(4, 3)
optimizer = torch.optim.SGD(net.parameters(), 0.5)
def epoch():
    for xb, yb in train_loader:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(net(xb), yb).backward()
        optimizer.step()
epoch()
"""
LOOP = """
correct = 0
with torch.no_grad():
    for xb, yb in test_loader:
        correct += (net(xb).argmax(1) == yb).sum().item()
print(correct / 100)
"""


def test_a_watched_network_is_known_and_counts_as_one_look(run):
    run("%erm_watch on")
    run(TRAINING)
    lines = ["net test_loader", "net X_test y_test", "net test_loader --train train_loader"]
    for line in [*lines, "y_test net(X_test)"]:
        ran = run(f"%erm_bound {line}")
        (found,) = ran.value.evaluations
        assert (ran.outputs, ran.value.findings) == ([], ()), line
        assert (found.fit_known, found.candidates) == (True, 1), line
        assert run(LOOP).reports[0]["evaluations"][0]["candidates"] == 1, line
    assert (
        "Write %erm_bound net test_loader" in run("%erm_bound test_loader net", fails=True).stderr
    )
    run("epoch()")
    assert run("%erm_bound net test_loader").value.evaluations[0].candidates == 2
    leaky = run("%erm_bound net X[250:] y[250:]").value
    assert "overlap" in {finding.code for finding in leaky.findings}
