"""Loaders and their batches: which part is the labels, and how the rest goes into a network."""

import copy
import inspect
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from erm_magic.core.errors import InputError
from erm_magic.core.tensors import holds_tensors, is_instance, is_tensor, packages_of

_LABEL_KEYS = ("labels", "label", "targets", "target", "y")
# Small enough for a large network without gradients, on the memory that training it took.
BATCH_ROWS = 64
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def _is_torch(data: Any, name: str) -> bool:
    return is_instance(data, "torch.utils.data", name)


def is_loader(data: Any) -> bool:
    """Whether it gives labelled batches, or is a PyTorch dataset of labelled rows."""
    if isinstance(data, list):
        batch = data[0] if data else None
        parts = list(batch.values()) if isinstance(batch, Mapping) else batch
        return isinstance(parts, list | tuple) and holds_tensors(parts[-1:]) and parts[-1].ndim > 0
    if _is_torch(data, "DataLoader") or _is_torch(data, "Dataset") or isinstance(data, Iterator):
        return True
    names = {base.__name__ for base in type(data).__mro__}
    theirs = not packages_of(type(data)).isdisjoint({"keras", "tensorflow"})
    return theirs and not names.isdisjoint({"PyDataset", "Sequence", "DatasetV2"})


def _sampler(loader: Any) -> Any:
    if not _is_torch(loader, "DataLoader"):
        return None
    return getattr(loader.batch_sampler, "sampler", loader.sampler)


def is_shuffled(loader: Any) -> bool:
    """Whether its rows may come in another order than the user's arrays have."""
    sampler = _sampler(loader)
    in_order = sampler is None or _is_torch(sampler, "SequentialSampler")
    return not (in_order or _is_torch(loader.dataset, "IterableDataset"))


def repeats_rows(loader: Any) -> bool:
    """Whether it draws rows with replacement."""
    return getattr(_sampler(loader), "replacement", False) is True


def sees_each_row_once(loader: Any, n: int) -> bool:
    """Whether a pass that gave ``n`` rows left out none that another pass could give."""
    sampler = _sampler(loader)
    return not repeats_rows(loader) and (not hasattr(sampler, "__len__") or len(sampler) == n)


@contextmanager
def borrowed(loader: Any) -> Iterator[Any]:
    """Give the batches, and leave the loader to give the user what it would have given."""
    if isinstance(loader, Iterator):
        raise InputError(
            "These batches come from an iterator, which scoring would use up. "
            "Pass the loader itself, or a list of the batches."
        )
    if _is_torch(loader, "Dataset"):
        loader = sys.modules["torch.utils.data"].DataLoader(loader, BATCH_ROWS)
    with ExitStack() as undo:
        for owner in (loader, _sampler(loader)) if _is_torch(loader, "DataLoader") else ():
            if hasattr(generator := getattr(owner, "generator", None), "set_state"):
                undo.callback(generator.set_state, generator.get_state())  # type: ignore[union-attr]
        if getattr(loader, "persistent_workers", False):
            # Such workers keep their random states from pass to pass, so ours are others.
            loader = copy.copy(loader)
            loader._iterator = None  # Private. The test of persistent workers fails if it moves.
        yield loader


def split(batch: Any) -> tuple[Any, Any]:
    """Return a batch's inputs, as a tuple of arguments or as a dict, and its labels."""
    if isinstance(batch, Mapping):
        if (key := next((key for key in _LABEL_KEYS if key in batch), None)) is not None:
            return {name: part for name, part in batch.items() if name != key}, batch[key]
    elif isinstance(batch, list | tuple) and len(batch) > 1:
        *inputs, labels = batch
        only = inputs[0] if len(inputs) == 1 else None
        return dict(only) if isinstance(only, Mapping) else tuple(inputs), labels
    raise InputError(
        f"A batch ({type(batch).__name__}) holds no labels. Make each a tuple that ends in them, "
        f"or a dict with one of the keys {', '.join(_LABEL_KEYS)}."
    )


def arguments(network: Any, inputs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Return the arguments with which a PyTorch network takes a batch's inputs."""
    parameters = _parameters(network)
    positional = [p for p in parameters if p.kind in _POSITIONAL]
    kinds = {p.kind for p in parameters}
    if not isinstance(inputs, Mapping):
        if len(inputs) > len(positional) > 0 and inspect.Parameter.VAR_POSITIONAL not in kinds:
            raise InputError(
                f"A batch has {len(inputs)} parts before its labels, and {type(network).__name__} "
                f"takes {len(positional)}. Make each batch its inputs and then its labels."
            )
        return tuple(inputs), {}
    if named := {k: v for k, v in inputs.items() if k in {p.name for p in parameters}}:
        return (), named
    tensors = {name: part for name, part in inputs.items() if is_tensor(part)}
    if len(tensors) == 1 and not _reads_a_dict(positional):
        return tuple(tensors.values()), {}
    return ((dict(inputs),), {}) if positional else ((), tensors)


def _reads_a_dict(positional: list[inspect.Parameter]) -> bool:
    return bool(positional) and positional[0].name == "batch"


def _parameters(network: Any) -> list[inspect.Parameter]:
    inner = vars(network).get("_modules", {})
    if "_orig_mod" in inner:  # What torch.compile wraps.
        return _parameters(inner["_orig_mod"])
    if type(network).__name__.endswith("DataParallel"):
        return _parameters(network.module)
    try:
        return list(inspect.signature(network.forward).parameters.values())
    except (TypeError, ValueError):
        return []


def output_in(result: Any, n: int, name: str) -> Any:
    """Return the one tensor in a network's result that answers for each of ``n`` rows."""
    named = result.get("logits") if isinstance(result, Mapping) else getattr(result, "logits", None)
    result = result if named is None else named
    parts = list(result.values()) if isinstance(result, Mapping) else result
    parts = parts if isinstance(parts, list | tuple) else [parts]
    shapes = [tuple(getattr(part, "shape", ())) for part in parts]
    if len(parts) == n == 1 and hasattr(parts[0], "shape") and shapes[0][:1] != (1,):
        return output_in(parts[0][None], n, name)  # The network squeezed a batch of one row.
    fitting = [
        part
        for part, shape in zip(parts, shapes, strict=True)
        if shape[:1] == (n,) and sum(size > 1 for size in shape[1:]) <= 1
    ]
    if len(fitting) == 1:
        return fitting[0].reshape(n, -1)
    given = f"shape {shapes[0]}" if len(parts) == 1 else f"{len(parts)} results"
    raise InputError(
        f"{name} gave {given} for {n:,} rows, where one number or one row of logits is needed for "
        "each. Pass the labels and the predictions, or each row's loss."
    )
