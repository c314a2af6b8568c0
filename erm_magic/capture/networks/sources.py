"""What a loader's dataset holds, read from its attributes. None of its methods is called."""

import re
import sys
from collections.abc import Iterator
from types import FunctionType
from typing import Any

import numpy as np

from erm_magic.capture.arrays import key_of, rows_in, snapshot
from erm_magic.capture.loops import FEWEST_ROWS
from erm_magic.core.faults import contained
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.fingerprints import digest, hash_rows

# The transforms of torchvision, Kornia and Albumentations, and the functions that draw numbers.
_AT_RANDOM = re.compile(r"^_?[Rr]and(n|int|om|$|_|[A-Z])|Augment|Jitter|Elastic|Noise|Flip")
_DEEPEST, _MOST_STEPS = 4, 50


def _attributes(thing: Any) -> dict[str, Any]:
    return dict(getattr(thing, "__dict__", {}))


def _layers(dataset: Any) -> list[Any]:
    """Return a dataset, and each single one that it wraps, outermost first."""
    base = sys.modules["torch.utils.data"].Dataset
    layers = [dataset]
    while len(layers) <= _DEEPEST:
        inner = [value for value in _attributes(layers[-1]).values() if isinstance(value, base)]
        if len(inner) != 1:
            break
        layers += inner
    return layers


def alters_rows(loader: Any) -> bool:
    """Whether a loader draws random numbers for a row or a batch, or has a transform that does."""
    layers = _layers(loader.dataset)
    steps = [loader.collate_fn, *(getattr(type(layer), "__getitem__", None) for layer in layers)]
    held = (item for layer in layers for item in _attributes(layer).items())
    steps += [value for name, value in held if re.search("transform|aug|tf", name)]
    return any(_AT_RANDOM.search(name) for step in steps for name in _step_names(step))


def _step_names(step: Any, depth: int = 0) -> Iterator[str]:
    yield from step.__code__.co_names if type(step) is FunctionType else [type(step).__name__]
    held = _attributes(step)
    inner = held.get("transforms") or list(held.get("_modules", {}).values())
    for part in inner[:_MOST_STEPS] if type(inner) is list and depth < _DEEPEST else ():
        yield from _step_names(part, depth + 1)


def stored_places(loader: Any, n: int) -> Array | None:
    """Return a name for each stored row behind a pass over ``n`` rows, whatever alters it later.

    Datasets that hold equal arrays give equal names, as two copies with other transforms do.
    """
    with contained():
        stored, places = _stored(loader)
        # A dataset that gives another number of rows picks them in some way of its own.
        if stored and 0 <= len(places) - n < (loader.batch_size or 1):
            return places + hash(tuple(map(key_of, stored))) % 2**62
    return None


def stored_orders(loader: Any) -> set[int]:
    """Return the `order_of` each stored column of numbers that may be a loader's labels."""
    with contained():
        stored, places = _stored(loader)
        flat = (part for part in stored if _is_column(part))
        return {order_of(c[places]) for c in map(snapshot, flat) if c is not None}
    return set()


def order_of(labels: Array) -> int:
    """Return a hash of some labels in their order, whatever their type of number."""
    return digest(hash_rows(labels))


def _is_column(part: Any) -> bool:
    if isinstance(part, list | tuple):
        return isinstance(part[0], int | float)
    return tuple(part.shape[1:]) in ((), (1,))


def _stored(loader: Any) -> tuple[list[Any], Array]:
    """Return the arrays that a loader's rows are kept in, and the places of its own among them."""
    library, layers = sys.modules["torch.utils.data"], _layers(loader.dataset)
    held = _attributes(layers[-1])
    stored = [*held.values(), *(held["tensors"] if type(held.get("tensors")) is tuple else ())]
    if (count := max(map(rows_in, stored), default=0)) < FEWEST_ROWS:
        return [], np.arange(0)
    places = np.arange(count)
    for picker in (*layers[::-1], loader.sampler):
        if type(picker) in (library.Subset, library.SubsetRandomSampler):
            places = places[np.asarray(picker.indices)]
    return [part for part in stored if rows_in(part) == count], places


def stored_labels(loader: Any) -> list[Any]:
    """Return what a loader's own dataset holds under the usual names for labels."""
    held = _attributes(loader.dataset)
    return [held[name] for name in ("targets", "labels", "y") if name in held]
