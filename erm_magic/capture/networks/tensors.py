"""Read a network's tensors where they are. Only `to_array` and `last_weights` wait for a GPU."""

import functools
import re
import sys
from collections import UserDict
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.tensors import WIDEST_OUTPUT

_LABELS = re.compile(r"(?i)label|target|^y")
_MOST_PARTS = 16
_PLACES = tuple(map(str, range(_MOST_PARTS)))
# A network is known by this many numbers from each of its last two weights.
_KNOWN_BY = 16
Weights = tuple[float, ...]
Parts = list[tuple[str, Any]]


def is_plain(value: Any) -> bool:
    """Whether a value is an ordinary tensor of rows, and no stand-in while a graph is traced."""
    torch = sys.modules["torch"]
    plain = type(value) is torch.Tensor and value.layout is torch.strided
    return plain and value.ndim > 0 and not (value.is_meta or value.is_nested or value.is_quantized)


def is_being_traced(tensor: Any) -> bool:
    """Whether an operation of ours would now become a part of the user's graph."""
    torch = sys.modules["torch"]
    if torch.jit.is_tracing() or torch.compiler.is_compiling():
        return True
    # No public function tells this. The test of vmap fails if it moves.
    if torch._C._are_functorch_transforms_active():
        return True
    return bool(tensor.is_cuda and torch.cuda.is_current_stream_capturing())


def named_parts(data: Any, name: str = "") -> Parts:
    """Return the tensors in nested tuples and dicts, each with its key or position."""
    items: Iterable[tuple[Any, Any]]
    if type(data) is sys.modules["torch"].Tensor:
        return [(name, data)] if is_plain(data) else []
    if isinstance(data, (list, tuple)):
        items = zip(_PLACES, data, strict=False) if len(data) <= _MOST_PARTS else ()
    elif isinstance(data, (dict, UserDict)):
        items = islice(dict.items(data if isinstance(data, dict) else data.data), _MOST_PARTS)
    else:
        return []
    found: Parts = []
    for key, part in items:
        found += named_parts(part, key if isinstance(key, str) else "")
    return found


@functools.lru_cache(maxsize=256)
def is_label_name(name: str) -> bool:
    """Whether a key or a variable is named as labels are."""
    return bool(_LABELS.search(name))


def labels_in(parts: Parts, n: int) -> list[Any]:
    """Return the tensors of a loader's batch that may be the labels of its ``n`` rows."""
    named = [part for name, part in parts if is_label_name(name)]
    return [part for part in named or [part for _, part in parts[:0:-1]] if may_be_labels(part, n)]


def inputs_in(batch: Parts, n: int) -> list[Any]:
    """Return the tensors of a loader's batch that are not its labels."""
    parts = [(name, part) for name, part in batch if part.shape[0] == n and part.numel()]
    unnamed = [part for name, part in parts if not is_label_name(name)]
    return unnamed if len(unnamed) < len(parts) else unnamed[:-1]


def has_rows(batch: Parts, n: int) -> bool:
    """Whether a loader's batch has ``n`` rows."""
    return n in [part.shape[0] for _, part in batch]


def holds(batch: Parts, tensor: Any) -> bool:
    """Whether a tensor is itself a part of a loader's batch."""
    return any(part is tensor for _, part in batch)


def may_be_labels(tensor: Any, n: int) -> bool:
    """Whether a tensor has one label, or one short row of them, for each of ``n`` rows."""
    shape = tensor.shape
    return bool(
        shape[0] == n and (len(shape) == 1 or (len(shape) == 2 and shape[1] <= WIDEST_OUTPUT))
    )


def output_in(result: Any) -> Any:
    """Return the tensor that holds a network's answer for each row, or None."""
    if not (parts := named_parts(result)):
        return None
    output: Any = dict(parts[::-1]).get("logits", parts[0][1])
    return output if output.is_floating_point() and output.numel() else None


def is_one_answer(output: Any) -> bool:
    """Whether an output has one answer for each row, and not one for each token or pixel."""
    return bool(output.ndim <= 2 or sum(size > 1 for size in output.shape[1:]) <= 1)


def rows_of_call(arguments: Any, output: Any) -> tuple[Any, list[Any], list[Any]]:
    """Return a call's output, inputs and labels, each by row, even if it was on one bare row."""
    n, given = output.shape[0], named_parts(arguments)
    inputs = [t for name, t in given if t.shape[0] == n and t.numel() and not is_label_name(name)]
    if not inputs and output.ndim == 1 and len(given) == 1 and given[0][1].numel():
        return output.detach()[None], [given[0][1].detach()[None]], []
    return output, inputs, [t for name, t in given if is_label_name(name) and may_be_labels(t, n)]


def copy_of_output(output: Any) -> Any:
    """Return a copy of the outputs, or of each row's largest if there are very many."""
    rows = output.detach() if output.ndim == 2 else output.detach().reshape(len(output), -1)
    return rows.argmax(1, keepdim=True) if rows.shape[1] > WIDEST_OUTPUT else rows.clone()


def to_array(batches: Sequence[Any]) -> Array | None:
    """Return batches as one array, or None if their rows are not alike."""
    if len(batches) != 1 and len({(batch.shape[1:], batch.dtype) for batch in batches}) != 1:
        return None
    whole = (batches[0] if len(batches) == 1 else sys.modules["torch"].cat(list(batches))).cpu()
    halved = whole.is_floating_point() and whole.element_size() < 4
    array: Array = (whole.float() if halved else whole).numpy()
    return array[:, 0] if array.shape[1:] == (1,) else array


def last_weights(model: Any) -> Weights | None:
    """Return a few weights that change whenever a network learns, or None if it has none."""
    last: list[Any] = []
    frozen: list[Any] = []
    numbers: list[float] = []
    _gather_backwards(model, last, frozen)
    torch = sys.modules["torch"]
    for weight in (last or frozen)[:2]:
        if type(weight) is not torch.nn.Parameter or weight.is_meta:
            return None
        short = weight.ndim == 1 and weight.numel() <= _KNOWN_BY
        numbers += (weight if short else weight.detach().ravel()[:_KNOWN_BY]).tolist()
    return tuple(numbers) or None


def _gather_backwards(model: Any, learning: list[Any], frozen: list[Any]) -> None:
    """Gather the last layers' weights, until two learn. The public way goes through all others."""
    held = vars(model)
    for child in reversed(held["_modules"].values()):
        if child is not None:
            _gather_backwards(child, learning, frozen)
        if len(learning) >= 2:
            return
    for weight in reversed(held["_parameters"].values()):
        if weight is not None:
            (learning if weight.requires_grad else frozen).append(weight)


def weights_version(model: Any) -> int:
    """Return a number that rises with each step of an optimizer, whichever weights it has."""
    held = vars(model)
    own = sum(version_of(weight) for weight in held["_parameters"].values() if weight is not None)
    return own + sum(weights_version(m) for m in held["_modules"].values() if m is not None)


def version_of(tensor: Any) -> int:
    """Return a number that rises whenever a tensor is changed in place."""
    return 0 if tensor.is_inference() else int(tensor._version)


def left_on(model: Any) -> str | None:
    """Return what makes a network in training mode answer otherwise than it will in use."""
    held = vars(model)
    kind = _kind_of_layer(model.__class__) if held.get("training") else None
    if kind == "norm" and held.get("track_running_stats"):
        return "batch statistics"
    if kind == "dropout" and held.get("p", 0) > 0:
        return "dropout"
    if kind == "calls dropout" and held.get("dropout", "dropout" not in held["_modules"]):
        return "dropout"
    for child in held["_modules"].values():
        if child is not None and (mode := left_on(child)):
            return mode
    return None


@functools.lru_cache(maxsize=1024)
def _kind_of_layer(kind: Any) -> str | None:
    names = " ".join(base.__name__ for base in kind.__mro__)
    if "BatchNorm" in names or "Dropout" in names:
        return "norm" if "BatchNorm" in names else "dropout"
    reads = getattr(getattr(kind.forward, "__code__", None), "co_names", ())
    return "calls dropout" if {"dropout", "training"} <= {*reads} else None


def reached_by(loss: Any, numbers: set[int]) -> set[int]:
    """Return those of some operations, known by their numbers, that a loss was computed from."""
    seen: set[int] = set()
    todo, first = [loss.grad_fn], min(numbers)
    while todo and not numbers <= seen:
        node = todo.pop()
        # A weight's node has the largest number there is, and leads nowhere.
        if node is not None and (number := number_of(node)) >= first and number not in seen:
            seen.add(number)
            todo += [before for before, _ in node.next_functions]
    return numbers & seen


def number_behind(output: Any) -> int:
    """Return the number of the operation that gave an output, before any change of precision.

    Under mixed precision, a model's own loss comes from the logits before they are widened.
    """
    node = output.grad_fn
    return number_of(node.next_functions[0][0] if node.name() == "ToCopyBackward0" else node)


def number_of(node: Any) -> int:
    """Return an operation's number. Holding the node itself would keep its graph in memory."""
    return int(node._sequence_nr())  # Private, and the tests of training loops fail if it moves.


def is_in_order(loader: Any) -> bool:
    """Whether a loader gives its dataset's rows one after another."""
    return type(loader.sampler) is sys.modules["torch.utils.data"].SequentialSampler


def repeats_rows(loader: Any) -> bool:
    """Whether a loader draws its rows with replacement."""
    return getattr(loader.sampler, "__dict__", {}).get("replacement") is True


def is_whole(loader: Any) -> bool:
    """Whether a loader goes through all of its dataset."""
    shuffles = type(loader.sampler) is sys.modules["torch.utils.data"].RandomSampler
    return is_in_order(loader) or (shuffles and not repeats_rows(loader))
