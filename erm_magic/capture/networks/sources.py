"""What a loader's dataset holds, read from its attributes. None of its methods is called."""

import re
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from erm_magic.capture.arrays import key_of, rows_in
from erm_magic.capture.loops import FEWEST_ROWS
from erm_magic.core.faults import contained
from erm_magic.core.metrics.arrays import Array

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


def alters_rows(dataset: Any) -> bool:
    """Whether a dataset draws random numbers for a row, or has a transform that does."""
    for layer in _layers(dataset):
        code = getattr(getattr(type(layer), "__getitem__", None), "__code__", None)
        steps = (v for name, v in _attributes(layer).items() if re.search("transform|aug|tf", name))
        names = [*getattr(code, "co_names", ()), *(n for step in steps for n in _step_names(step))]
        if any(map(_AT_RANDOM.search, names)):
            return True
    return False


def _step_names(step: Any, depth: int = 0) -> Iterator[str]:
    yield type(step).__name__
    held = _attributes(step)
    inner = held.get("transforms") or list(held.get("_modules", {}).values())
    for part in inner[:_MOST_STEPS] if type(inner) is list and depth < _DEEPEST else ():
        yield from _step_names(part, depth + 1)


def stored_places(loader: Any, n: int) -> Array | None:
    """Return a name for each stored row behind a pass over ``n`` rows, whatever alters it later.

    Datasets that hold equal arrays give equal names, as two copies with other transforms do.
    """
    library, layers = sys.modules["torch.utils.data"], _layers(loader.dataset)
    held = _attributes(layers[-1])
    stored = [*held.values(), *(held["tensors"] if type(held.get("tensors")) is tuple else ())]
    if (count := max(map(rows_in, stored), default=0)) < FEWEST_ROWS:
        return None
    with contained():
        key = hash(tuple(key_of(part) for part in stored if rows_in(part) == count))
        places = np.arange(count) + key % 2**62
        for picker in (*layers[::-1], loader.sampler):
            if type(picker) in (library.Subset, library.SubsetRandomSampler):
                places = places[np.asarray(picker.indices)]
        # A dataset that gives another number of rows picks them in some way of its own.
        return places if 0 <= len(places) - n < (loader.batch_size or 1) else None
    return None


def stored_labels(loader: Any) -> list[Any]:
    """Return what a loader's own dataset holds under the usual names for labels."""
    held = _attributes(loader.dataset)
    return [held[name] for name in ("targets", "labels", "y") if name in held]
