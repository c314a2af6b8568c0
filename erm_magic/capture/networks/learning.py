"""What one network has been trained on so far."""

import itertools
import weakref
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from erm_magic.capture.networks.sources import alters_rows, order_of, stored_orders, stored_places
from erm_magic.capture.networks.tensors import Weights, is_plain, is_whole, to_array, version_of
from erm_magic.core.metrics.arrays import Array, is_one_hot
from erm_magic.core.records.columns import columns_of
from erm_magic.core.records.fingerprints import digest, hash_rows, looks_shuffled, pair, share_among
from erm_magic.core.records.fits import Fit, per_pass
from erm_magic.core.records.rows import Rows, Sample, fingerprint

# Batches leave their device this many numbers at a time.
_MOST_WAITING = 1_000_000
# Sorting more rows again for each new batch of them takes too long. Values take up to 12 MB.
_MOST_ROWS, _MOST_VALUES = 400_000, 1_500_000
_MOST_EARLIER = _MOST_SOURCES = 10
_MOST_ORDERS = 1000
# Even a sampler that draws with replacement repeats more of an epoch's rows than this.
_REPEATED = 0.25
_runs = itertools.count()


class _Distinct(NamedTuple):
    """Each training row once: its values if they were kept, its hash, its label and its count."""

    values: Array | None
    hashes: Array
    labels: Array
    counts: Array

    def joined(self, other: "_Distinct") -> "_Distinct":
        old, new = self.values, other.values
        values = None
        if old is not None and new is not None and old.shape[1:] == new.shape[1:]:
            values = np.concatenate([old, new])
        return _Distinct(values, *map(np.concatenate, zip(self[1:], other[1:], strict=True)))

    def merged(self, collision: float) -> "_Distinct":
        pairs = pair(self.hashes, hash_rows(self.labels))
        _, once, codes = np.unique(pairs, return_index=True, return_inverse=True)
        counts = per_pass(np.bincount(codes, self.counts).astype(np.intp), collision)
        kept = (
            None if self.values is None or not is_worth_copying(self.values) else self.values[once]
        )
        return _Distinct(kept, self.hashes[once], self.labels[once], counts)


@dataclass(eq=False)
class Learning:
    """One network's training so far.

    Attributes
    ----------
    weights, stepped, start
        Its last weights when they were last looked at, whether a gradient came since, and the same
        weights before any training.
    is_average
        Whether it was not trained itself, but its weights follow those of a network that was.
    loaders, altered
        The loaders and datasets whose rows have all been read, which further epochs need not
        repeat; and whether those rows are other ones each time.
    begun
        The loaders that gave it a gradient, even if it never reached their end.
    places
        For each loader that it went through, the names of the stored rows behind it.
    orders
        The labels of each source in their stored order, by which its rows are known in any form.
    version
        Its `weights_version` before the latest rows gave a gradient.
    seen, per_epoch
        The rows that it has gone through, and the most in one pass over a loader.
    scored
        The hashes of the latest rows that it was scored on and had not been trained on.
    watched, stopped_on
        The rows that it is scored on as it learns, with the values of ``seen`` that a later look
        followed; and the rows whose scores ended it, or picked its weights.
    names
        For each set of rows that it was scored on, the name of the first loader that gave them.
    """

    cell: int
    weights: Weights
    start: Weights | None = None
    is_average: bool = False
    fit: Fit | None = None
    run: int = field(default_factory=lambda: next(_runs))
    stepped: bool = False
    loaders: "weakref.WeakSet[Any]" = field(default_factory=weakref.WeakSet)
    begun: "weakref.WeakSet[Any]" = field(default_factory=weakref.WeakSet)
    altered: bool = False
    places: dict[tuple[int, int], Array | None] = field(default_factory=dict)
    orders: set[int] = field(default_factory=set)
    version: int = 0
    seen: int = 0
    per_epoch: int = 0
    scored: Array | None = None
    watched: tuple[Sample, range] | None = None
    stopped_on: tuple[Sample, ...] = ()
    names: dict[int, int] = field(default_factory=dict)
    _waiting: list[tuple[Any, Any]] = field(default_factory=list)
    _tensor: tuple["weakref.ref[Any]", int] | None = None
    _cells: int = 0
    _known: _Distinct | None = None
    _batch: tuple[int, int] = (0, 0)

    def __post_init__(self) -> None:
        self.start = self.start or self.weights

    def at(self, weights: Weights, fit: Fit, seen: int) -> "Learning":
        """Return this training as it stood at some weights, for a network that was given them."""
        if self.watched and seen in self.watched[1]:  # People go back to the look that was best.
            self.stop_on(self.watched[0])
        fit = replace(fit, stopped_on=self.stopped_on)
        return replace(
            self, weights=weights, fit=fit, seen=seen, stepped=False, _waiting=[], _cells=0
        )

    def stop_on(self, rows: Sample) -> None:
        """Take note that the scores of some rows decide when it ends, or which weights are kept."""
        if self.fit and all(rows.rows.as_set != known.rows.as_set for known in self.stopped_on):
            self.stopped_on = *self.stopped_on[-_MOST_EARLIER:], rows
            self.fit = replace(self.fit, stopped_on=self.stopped_on)

    @property
    def is_full(self) -> bool:
        """Whether further rows are left unread."""
        return self.fit is not None and len(self.fit.sample) > _MOST_ROWS

    def knows(self, rows: Any) -> bool:
        """Whether a loader's rows, or a tensor's, are among the training rows."""
        if self._tensor and self._tensor[0]() is rows:
            return self._tensor[1] == version_of(rows)
        return not is_plain(rows) and (
            rows in self.loaders or (is_whole(rows) and self.has_read(rows.dataset))
        )

    def has_read(self, dataset: Any) -> bool:
        """Whether it was trained on the whole of a dataset."""
        return any(dataset is source for source in self.loaders)

    def has_stored(self, loader: Any, n: int) -> bool:
        """Whether a loader's ``n`` rows are stored rows that it was trained on, however altered."""
        known = [places for places in self.places.values() if places is not None]
        places = stored_places(loader, n) if known else None
        return places is not None and bool(np.isin(places, np.concatenate(known)).all())

    def went_through(self, loader: Any, n: int, *, to_the_end: bool) -> None:
        """Take note of a pass that trained on ``n`` of a loader's rows."""
        key = id(loader.dataset), n
        if key not in self.places and len(self.places) < _MOST_SOURCES:
            self.places[key] = stored_places(loader, n)
        # A library may stop at the last batch, before the loader says that it was the last.
        if to_the_end or self.places.get(key) is not None:
            self.per_epoch = max(self.per_epoch, n)
        if not to_the_end:
            return
        self.loaders.add(loader)
        kind = type(loader.dataset)
        if is_whole(loader) and kind.__weakrefoffset__ and _by_identity(kind):
            self.loaders.add(loader.dataset)

    def begins(self, loader: Any) -> None:
        """Take note of a loader that it has not been trained on before."""
        if loader not in self.begun:
            self.begun.add(loader)
            self.altered = self.altered or alters_rows(loader)
            self.orders |= stored_orders(loader)

    def has_labels(self, labels: Array) -> bool:
        """Whether these are a source's very labels, in an order that no other rows would share."""
        return order_of(labels) in self.orders and looks_shuffled(hash_rows(labels))

    def check(self, table: Any) -> None:
        """See whether a batch of a known loader holds rows that were read before."""
        if self.fit is not None and not self.altered and (rows := to_array([table])) is not None:
            self.altered = share_among(hash_rows(rows), self.fit.sample.rows.values) < _REPEATED

    def remember(self, tensor: Any) -> None:
        """Take note of a whole tensor that it was trained on, as it will be on each epoch."""
        self._tensor = None if tensor is None else (weakref.ref(tensor), version_of(tensor))

    def epoch_at(self, seen: int) -> float:
        """Return how many passes over the training rows that many rows are."""
        return round(seen / (self.per_epoch or (len(self.fit.sample) if self.fit else 1)), 6)

    def add(self, table: Any, labels: Any) -> None:
        """Take in a batch that gave a gradient."""
        self._waiting.append((table, labels))
        self._cells += table.numel() + 16 * len(table)
        if self._cells > _MOST_WAITING:
            self.settle()

    def settle(self) -> None:
        """Add the waiting batches to the fit."""
        waiting, self._waiting, self._cells = self._waiting, [], 0
        table, labels = map(to_array, zip(*waiting, strict=True)) if waiting else (None, None)
        if table is not None and labels is not None:
            labels, n = labels.argmax(1) if is_one_hot(labels) else labels, len(waiting[0][0])
            self._add(table, labels)
            for start in (0, n)[: len(waiting)]:
                self._note_batch(table[start : start + n], labels[start : start + n])
        if self.fit is not None:
            self.fit = replace(
                self.fit,
                epoch=self.epoch_at(self.seen),
                complete=not (self.is_full or self.altered),
            )

    def _note_batch(self, table: Array, labels: Array) -> None:
        """The same labels on other rows are rows altered, as by noise on a whole tensor."""
        before, self._batch = self._batch, (order_of(labels), digest(table))
        if before[0] == self._batch[0] and before != self._batch:
            self.altered = self.altered or looks_shuffled(hash_rows(labels))
        if len(self.orders) < _MOST_ORDERS:
            self.orders.add(self._batch[0])

    def _add(self, table: Array, labels: Array) -> None:
        fit, sample = self.fit, Sample(fingerprint(table), fingerprint(labels))
        if fit and self.scored is not None and share_among(self.scored, sample.rows.values) > 0.5:
            # Training has moved on to rows that were scored, as in the next fold.
            earlier = (*fit.earlier, fit.sample)[-_MOST_EARLIER:]
            self.run, self.scored, self.watched, self._known = next(_runs), None, None, None
            self.loaders, self.begun = weakref.WeakSet(), weakref.WeakSet()
            self.places, self.orders = {}, set()
            self.seen, fit = len(table), replace(fit, earlier=earlier, run=self.run)
        ones, collision = np.ones(len(table), np.intp), sample.rows.collision
        known = _Distinct(table, sample.rows.values, labels, ones).merged(collision)
        if fit and self._known and self._known.labels.shape[1:] == labels.shape[1:]:
            if share_among(sample.pairs, fit.sample.pairs) == 1:
                return
            known = self._known.joined(known).merged(collision)
        self._known = known
        at = np.repeat(np.arange(len(known.counts)), known.counts)
        columns = None if known.values is None else columns_of(known.values[at])
        hashes = known.hashes[at]
        rows = replace(sample.rows, values=hashes, origin=hashes, columns=columns)
        sample = Sample(rows, rows_of(known.labels[at]))
        self.fit = replace(fit, sample=sample) if fit else Fit(sample, self.cell, run=self.run)


def _by_identity(kind: type) -> bool:
    """Whether hashing a class's objects runs none of the user's code."""
    return not any("__hash__" in vars(base) for base in kind.__mro__[:-1])


def rows_of(values: Array, *, copied: bool = True) -> Rows:
    """Return the fingerprints of an array, and a copy of its values unless they are hashes."""
    return replace(fingerprint(values), columns=columns_of(values) if copied else None)


def is_worth_copying(table: Array) -> bool:
    """Whether a table holds the rows' own values, and few enough for the checks of columns."""
    return table.dtype.kind == "f" and table.size <= _MOST_VALUES
