"""Run networks and native boosters on rows as their users hold them.

Their libraries are never imported: whoever has such a model has done that.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from erm_magic.core.api.native import boosters, networks
from erm_magic.core.api.native.batches import is_loader, sees_each_row_once
from erm_magic.core.errors import InputError
from erm_magic.core.inputs import count_rows
from erm_magic.core.metrics.outputs import Outputs
from erm_magic.core.records.passes import NetworkPass
from erm_magic.core.records.rows import Sample, sample_of
from erm_magic.core.tensors import joined, on_host


@dataclass(frozen=True, eq=False)
class Labelled:
    """Labelled rows, with each model's outputs on them, or None for a model yet to be asked.

    ``X`` is as the user gave it. ``passes`` has an entry for each network that was run batch by
    batch. ``whole`` is False when a loader left rows out, and ``weights`` are a container's.
    """

    X: Any
    y: Any
    sample: Sample
    outputs: Sequence[Outputs | None]
    passes: Sequence[NetworkPass | None]
    weights: Any = None
    whole: bool = True


def holds_labels(data: Any) -> bool:
    """Whether rows come with their labels, as those of a loader or a booster's container do."""
    return is_loader(data) or boosters.is_container(data)


def is_model(model: Any) -> bool:
    """Whether it predicts, or is a network."""
    return hasattr(model, "predict") or networks.is_network(model)


def labelled(models: Sequence[Any], X: Any, y: Any, *, only_labels: bool) -> Labelled:
    """Run the networks and the native boosters. With ``only_labels``, wide outputs are cut down."""
    if is_loader(X):
        return _from_loader(models, X, y, only_labels=only_labels)
    if isinstance(X, list | tuple) and y is not None and any(map(networks.is_network, models)):
        X = networks.from_list(X, count_rows(y, "y"))
    values, weights = X, None
    if boosters.is_container(X):
        values, own, weights = boosters.contents(X)
        y = own if y is None else y
    if y is None:
        raise InputError(f"{type(X).__name__} holds no labels. Pass the rows and then y.")
    stepped = [networks.needs_batches(model) for model in models]
    by_network = any(map(networks.is_network, models))
    n = (networks.count_inputs if by_network else count_rows)(y if values is None else values)
    y = joined(y, "y", rows=n)
    if n != (labels := count_rows(y, "y")):
        raise InputError(f"X has {n:,} rows and y has {labels:,}. Pass the same rows.")
    chosen = [model for model, step in zip(models, stepped, strict=True) if step]
    ran = iter(networks.run_on_arrays(chosen, X, y, only_labels=only_labels) if chosen else ())
    passes = [next(ran) if step else None for step in stepped]
    outputs = [
        done.outputs if done else boosters.outputs_of(model, X) or networks.predicted(model, X)
        for model, done in zip(models, passes, strict=True)
    ]
    if first := next(filter(None, passes), None):
        sample = Sample(first.rows, sample_of(None, y).labels)
    else:
        sample = sample_of(networks.as_one_table(values) if by_network else on_host(values, "X"), y)
    return Labelled(X, y, sample, outputs, passes, weights)


def _from_loader(models: Sequence[Any], loader: Any, y: Any, *, only_labels: bool) -> Labelled:
    if y is not None:
        raise InputError("A loader's batches hold their own labels. Leave y out.")
    for model in models:
        if not networks.is_network(model):
            raise InputError(
                f"Only a PyTorch or Keras network can be run on a loader; got "
                f"{type(model).__name__}. Pass the rows and their labels as arrays."
            )
    passes, y = networks.run_on_loader(models, loader, only_labels=only_labels)
    sample = Sample(passes[0].rows, sample_of(None, y).labels)
    outputs, whole = [done.outputs for done in passes], sees_each_row_once(loader, len(y))
    return Labelled(loader, y, sample, outputs, passes, whole=whole)
