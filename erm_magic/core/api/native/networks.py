"""Run PyTorch and Keras networks batch by batch, and leave no trace of it."""

import itertools
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from erm_magic.core.api.native import batches
from erm_magic.core.errors import InputError
from erm_magic.core.inputs import count_rows, kept_random_state
from erm_magic.core.metrics import as_targets
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.metrics.models import predicting
from erm_magic.core.metrics.outputs import Outputs
from erm_magic.core.records.columns import columns_of, rows_at
from erm_magic.core.records.fingerprints import as_table, hash_rows
from erm_magic.core.records.passes import NetworkPass
from erm_magic.core.records.rows import Rows, fingerprint
from erm_magic.core.records.tensors import WIDEST_OUTPUT, WIDEST_TABLE, table_of
from erm_magic.core.tensors import is_instance, is_tensor, joined, on_host, packages_of

# 240 MB as float32, and enough for ImageNet's validation set. It also ends an endless loader.
_MOST_CELLS = 60_000_000
# Each row's label and hashes take about as much room as this many outputs.
_CELLS_PER_ROW = 10
# Beyond this many numbers, narrow inputs too are known only by their hashes.
_MOST_VALUES = 10_000_000


def _is_module(model: Any) -> bool:
    return is_instance(model, "torch.nn", "Module")


def _is_keras(model: Any) -> bool:
    theirs = not packages_of(type(model)).isdisjoint({"keras", "tf_keras"})
    return theirs and hasattr(model, "predict_on_batch")


def is_network(model: Any) -> bool:
    """Whether it is a PyTorch module or a Keras model."""
    return _is_module(model) or _is_keras(model)


def needs_batches(model: Any) -> bool:
    """Whether it is a network that has no ``predict`` to take whole arrays."""
    return _is_module(model) and not hasattr(model, "predict")


def from_list(X: Any, n: int) -> Any:
    """Return a tuple of the arrays if each is one input for all ``n`` rows, and else the rows."""
    if len(X) != n and all(getattr(part, "shape", ())[:1] == (n,) for part in X):
        return tuple(X)
    with suppress(ValueError):
        if (rows := np.asarray(joined(X, "X", rows=n))).dtype.kind in "biuf":
            return rows
    return list(X)


def _parts(X: Any) -> list[Any]:
    return [*X.values()] if isinstance(X, Mapping) else [*X] if isinstance(X, tuple) else [X]


def count_inputs(X: Any) -> int:
    """Return the number of rows in an array, or in each of a tuple or a dict of them."""
    if len(counts := {count_rows(part) for part in _parts(X)}) != 1:
        raise InputError("The parts of X differ in length. Pass one entry per row in each.")
    return counts.pop()


def as_one_table(X: Any) -> Any:
    """Return the rows to fingerprint: the array, or a column of hashes for each of several."""
    parts = [on_host(part, "X") for part in _parts(X)]
    return parts[0] if len(parts) == 1 else np.column_stack([hash_rows(part) for part in parts])


def predicted(model: Any, X: Any) -> Outputs | None:
    """Return what a network's own ``predict`` gives, or None for any other model."""
    if not is_network(model):
        return None
    with _undisturbed([model]), predicting(model, "predict"):
        result = model.predict(on_host(X, "X"), verbose=0) if _is_keras(model) else model.predict(X)
    if _is_keras(model):
        result = batches.output_in(result, count_inputs(X), type(model).__name__)
    return Outputs(as_targets(result, "The model's output"), "tensor")


def run_on_arrays(models: Sequence[Any], X: Any, y: Any, *, only_labels: bool) -> list[NetworkPass]:
    """Return each network's pass over rows that are all in memory."""
    n, step = count_inputs(X), batches.BATCH_ROWS
    parts = (_cut(X, start, min(start + step, n)) for start in range(0, n, step))
    narrow = only_labels and as_targets(y, "y").ndim == 1
    passes = [_KeptBatches(model) for model in models]
    with _undisturbed(models):
        for part in parts:
            for running in passes:
                inputs = part if isinstance(part, Mapping | tuple) else (part,)
                running.add(inputs, count_inputs(part), narrow=narrow)
    return [running.finished() for running in passes]


def run_on_loader(
    models: Sequence[Any], loader: Any, *, only_labels: bool
) -> tuple[list[NetworkPass], Array]:
    """Return each network's pass over the very same batches, and the labels."""
    passes, labels = [_KeptBatches(model) for model in models], []
    with _undisturbed(models), batches.borrowed(loader) as given:
        for batch in _read(given):
            inputs, y = batches.split(batch)
            labels.append(np.array(as_targets(y, "A batch's labels")))
            for running in passes:
                running.add(inputs, len(labels[-1]), narrow=only_labels and labels[-1].ndim == 1)
    if not labels:
        raise InputError("The loader gave no batches. Pass one that has rows.")
    if len({part.shape[1:] for part in labels}) > 1:
        raise InputError("The labels' shape differs from batch to batch. Pass one label per row.")
    return [running.finished(loader) for running in passes], np.concatenate(labels)


def _read(loader: Iterable[Any]) -> Iterator[Any]:
    try:
        yield from loader
    except Exception as error:
        raise InputError(
            f"The loader could not give a batch ({type(error).__name__}). "
            "Go through it in a cell of its own to see why."
        ) from error


def _cut(X: Any, start: int, stop: int) -> Any:
    if isinstance(X, Mapping):
        return {name: _cut(part, start, stop) for name, part in X.items()}
    if isinstance(X, tuple):
        return tuple(_cut(part, start, stop) for part in X)
    return X[start:stop] if is_tensor(X) else rows_at(X, np.arange(start, stop))


@dataclass(eq=False)
class _KeptBatches:
    """What is kept of one network's batches: small outputs, and narrow inputs or their hashes."""

    network: Any
    outputs: list[Array] = field(default_factory=list)
    hashes: list[Array] = field(default_factory=list)
    tables: list[Array] | None = field(default_factory=list)
    columns: int | None = None
    cells: int = 0
    values: int = 0

    def add(self, inputs: Any, n: int, *, narrow: bool) -> None:
        name = type(self.network).__name__
        result, table = (_keras_step if _is_keras(self.network) else _torch_step)(
            self.network, inputs, n
        )
        output = as_targets(batches.output_in(result, n, name), "The model's output")
        if narrow and output.ndim > 1 and output.shape[1] > WIDEST_OUTPUT:
            self.columns, output = output.shape[1], output.argmax(axis=1)
        if self.outputs and output.shape[1:] != self.outputs[0].shape[1:]:
            raise InputError(f"{name}'s outputs differ in width. Pass labels and predictions.")
        self.outputs.append(np.array(output))
        self.hashes.append(hash_rows(table))
        self.cells += output.size + _CELLS_PER_ROW * n
        self.values += table.size
        if self.tables is not None:
            width = (self.tables or [table])[0].shape[1]
            kept = table.shape[1] == width <= WIDEST_TABLE and self.values <= _MOST_VALUES
            self.tables.append(np.array(table))
            self.tables = self.tables if kept else None
        if self.cells > _MOST_CELLS:
            raise InputError(
                f"{name}'s outputs would take more than {_MOST_CELLS * 4 / 1e6:.0f} MB. Pass a "
                "loader that ends, a random sample of the rows, or each row's loss."
            )

    def finished(self, loader: Any = None) -> NetworkPass:
        if self.tables:
            table = np.concatenate(self.tables)
            columns = columns_of(table) if table.dtype.kind == "f" else None
            rows = replace(fingerprint(table), columns=columns)
        else:
            rows = Rows(hashes := np.concatenate(self.hashes), hashes)
        return NetworkPass(
            Outputs(np.concatenate(self.outputs), "tensor", self.columns), rows, loader
        )


def _torch_step(network: Any, inputs: Any, n: int) -> tuple[Any, Array]:
    """Return the network's result on a batch, and a table that stands for the inputs."""
    weights = list(itertools.chain(network.parameters(), network.buffers()))
    like = next((w for w in weights if w.is_floating_point()), next(iter(weights), None))
    with predicting(network, "forward"):
        moved = _moved(inputs, like)
    positional, named = batches.arguments(network, moved)
    tensors = [t for t in _leaves([positional, named]) if is_tensor(t) and t.shape[:1] == (n,)]
    if not tensors:
        raise InputError(
            f"A batch has {n:,} labels, and no input with as many rows along its first axis. "
            "Pass batches of that kind, or the labels and the predictions."
        )
    table = on_host(table_of(tensors), "X")
    with predicting(network, "forward"):
        return network(*positional, **named), table


def _keras_step(model: Any, inputs: Any, n: int) -> tuple[Any, Array]:
    if isinstance(inputs, tuple) and len(inputs) > 1:
        raise InputError(
            "A Keras batch holds weights after its labels. Pass batches of inputs and labels, "
            "and the weights with weights=W."
        )
    given = _mapped(inputs[0] if isinstance(inputs, tuple) else inputs, lambda t: on_host(t, "X"))
    with predicting(model, "predict"):
        result = model.predict_on_batch(given)
    return result, np.column_stack([as_table(part) for part in _leaves(given)]).reshape(n, -1)


def _mapped(data: Any, change: Any) -> Any:
    if isinstance(data, Mapping):
        return {name: _mapped(part, change) for name, part in data.items()}
    if type(data) in (list, tuple):
        return type(data)(_mapped(part, change) for part in data)
    return change(data)


def _leaves(data: Any) -> list[Any]:
    found: list[Any] = []
    _mapped(data, found.append)
    return found


def _moved(inputs: Any, like: Any) -> Any:
    """Return copies on the weights' device and in their precision. A layer may work in place."""
    torch = sys.modules["torch"]

    def move(part: Any) -> Any:
        if not isinstance(part, torch.Tensor):
            array = part.toarray() if sparse.issparse(part) else part
            array = np.array(on_host(array, "X")) if hasattr(array, "shape") else None
            if array is None or array.dtype.kind not in "biuf":
                return part
            part = torch.from_numpy(array)
        floats = like is not None and like.is_floating_point() and part.is_floating_point()
        device = part.device if like is None else like.device
        return part.detach().to(device, like.dtype if floats else part.dtype, copy=True)

    return _mapped(inputs, move)


@contextmanager
def _undisturbed(models: Sequence[Any]) -> Iterator[None]:
    """Switch gradients and training off, and put every mode and random state back afterwards."""
    with ExitStack() as undo:
        undo.enter_context(kept_random_state())
        if (torch := sys.modules.get("torch")) is not None:
            undo.enter_context(torch.no_grad())
            undo.callback(torch.set_rng_state, torch.get_rng_state())
        for network in filter(_is_module, models):
            assert torch is not None
            weights = list(torch.nn.Module.parameters(network))
            if any(map(torch.nn.parameter.is_lazy, weights)):
                raise InputError(f"{type(network).__name__} has never been run. Train it first.")
            for device in {w.device for w in weights if w.device.type not in ("cpu", "meta")}:
                undo.enter_context(torch.random.fork_rng([device], device_type=device.type))
            undo.callback(_set_modes, [(part, part.training) for part in network.modules()])
            with predicting(network, "eval"):
                network.eval()
        yield


def _set_modes(modes: Sequence[tuple[Any, bool]]) -> None:
    try:
        # A layer's own `train` may do more than set the flag, as when it merges weights.
        for part, training in modes:
            if part.training != training:
                part.train(training)
    finally:
        for part, training in modes:
            part.training = training
