"""Follow rows through transformers, resamplers and splits, by their fingerprints."""

import math
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from erm_magic.capture.arrays import cost_of, key_of, rows_in
from erm_magic.capture.columns import Column, Table, changed_columns
from erm_magic.capture.memory import Recent
from erm_magic.capture.samples import ColumnStore
from erm_magic.capture.sides import Sides
from erm_magic.core.records.fingerprints import Hashes, as_sparse, as_table, locate, pair
from erm_magic.core.records.rows import (
    Part,
    Positions,
    Rows,
    Step,
    fingerprint,
    named,
    sorted_time_column,
    time_columns,
)

# What one call may cost, in numbers hashed: a fifth of a second where a model is at work, and far
# less for a split, which is quick and whose parts are hashed again when a model gets them.
_MOST_COST, _MOST_COST_OF_SPLIT, _MOST_COST_OF_COLUMNS = 20_000_000, 2_000_000, 4_000_000
# The checks sort the hashes, which for more rows than this takes too much time and memory.
_MOST_ROWS = 1_000_000
# Finding each row's place sorts the rows twice, which for this many takes 30 ms.
_MOST_PLACED_ROWS = 150_000
_MOST_COLUMN_SOURCES = 12
# Rows that are equal by chance more often than this are found among any others.
_TELLING = 1e-3


@dataclass(frozen=True, eq=False)
class _Product:
    """Rows that a call returned. ``made`` marks those that were not in its input."""

    rows: Rows
    made: NDArray[np.bool_]
    columns: Sequence[Column] = ()


class Lineage:
    """The latest outputs of steps and splits. With ``thorough``, data of any size is hashed."""

    def __init__(self) -> None:
        self.thorough = False
        self.store = ColumnStore()
        self.sides = Sides()
        self._products: Recent[_Product] = Recent(most=48, most_bytes=60_000_000)
        self._parts: Recent[Rows] = Recent(most=96, most_bytes=60_000_000)
        self._known: dict[int, tuple[weakref.ref[Any], Rows]] = {}

    def read(
        self, data: Any, *, most: float = _MOST_COST, labels: bool = False, compared: bool = True
    ) -> Rows:
        """Return the data's fingerprints, with all that is known of its past.

        Rows that cannot be ``compared`` with the training rows are hashed only if they are few.
        """
        reference, rows = self._known.get(id(data), (None, None))
        at_hand = reference and rows and reference() is data
        at_hand = at_hand and rows and (most < math.inf or rows.is_complete)
        if rows and at_hand and rows.key == key_of(data):
            return rows
        rows = self._fingerprint(data, most if compared else _MOST_COST_OF_SPLIT)
        part = next((part for part in self._parts if part.key == rows.key), None)
        made = (
            None if labels else next((p.rows for p in self._products if _same(p.rows, rows)), None)
        )
        for parent in filter(None, (made, part)):
            rows = (
                rows.inherit(parent) if parent.hashed and rows.hashed else rows.named_like(parent)
            )
        if not labels and rows.hashed and made is None and not (part and part.hashed):
            rows = self._from_part_of_product(rows) or self._from_columns(rows, data)
        rows = self._with_part(rows)
        if most >= _MOST_COST:
            thorough = self.thorough or most == math.inf
            rows = replace(rows, columns=self.store.of(data, rows, thorough=thorough))
        if type(data).__weakrefoffset__ and most >= _MOST_COST:
            self._known = dict(list(self._known.items())[-3:]) | {
                id(data): (weakref.ref(data), rows)
            }
        return rows

    def labels(self, y: Any) -> Rows:
        """Return the fingerprints of labels, which know their side of a split."""
        return self.read(y, labels=True)

    def is_named_only(self, rows: Rows) -> bool:
        """Whether only their index ties rows to a split, as it does all that is made of them."""
        return rows.part is not None and all(part.key != rows.key for part in self._parts)

    def is_training_part(self, labels: Rows) -> bool:
        """Whether these are the labels of a training part in any order, as a loader yields them."""
        alike = (
            rows.part
            for rows in self._parts
            if len(rows) == len(labels) and rows.as_set == labels.as_set
        )
        return {part.held_out for part in alike if part} == {False}

    def add_output(
        self, source: Rows, before: Table | None, output: Any, step: tuple[Step, Hashes] | None
    ) -> None:
        """Remember what a transformer returned; ``step`` comes with the rows it was fitted on."""
        rows = self._fingerprint(output, _MOST_COST)
        if len(rows) != len(source) or _same(rows, source):
            return
        rows = replace(rows.inherit(source), hashed=rows.hashed and source.hashed)
        if step is not None:
            own_rows = step[1] is source.values
            seen = np.ones(len(rows), bool) if own_rows else locate(source.values, step[1]) >= 0
            rows = replace(rows, steps=rows.steps | {step[0]: seen})
        self._add(rows, rows.values != source.values, before, output)

    def add_resampled(self, source: Rows, before: Table | None, output: Any, step: Step) -> None:
        """Remember what a resampler returned. No earlier step has seen the rows that it made up."""
        rows = self._fingerprint(output, _MOST_COST)
        if rows.as_set == source.as_set:
            return
        positions = locate(rows.values, source.values)
        parent, made = source.take(positions), positions < 0
        steps = {earlier: seen & ~made for earlier, seen in parent.steps.items()}
        origin = np.where(made, rows.values, parent.origin)
        self._add(
            replace(rows, origin=origin, steps=steps | {step: np.ones(len(rows), bool)}),
            made,
            before,
            output,
        )

    def add_split(self, arrays: Sequence[Any], outputs: Sequence[Any]) -> None:
        """Remember the parts that a split made of each array."""
        huge = rows_in(arrays[0]) > _MOST_ROWS and not self.thorough
        sources = [_outline(a) if huge else self.read(a, most=_MOST_COST_OF_SPLIT) for a in arrays]
        dated = [sorted_time_column(array) for array in arrays]
        whole = frozenset(source.key for source in sources)
        earlier = next((source.part for source in sources if source.part), None)
        cuts = [
            [
                _outline(a) if huge else self._fingerprint(a, math.inf if source.hashed else 0)
                for a in both
            ]
            for source, *both in zip(sources, outputs[::2], outputs[1::2], strict=True)
        ]
        places = _places(sources, cuts)
        for held_out in (False, True):
            # Both halves of a held-out part are held out.
            part = Part(held_out or bool(earlier and earlier.held_out), whole, earlier is not None)
            for i, (source, dates) in enumerate(zip(sources, dated, strict=True)):
                output = outputs[2 * i + held_out]
                rows = replace(cuts[i][held_out], part=part, place=places[held_out])
                if source.hashed and (source.steps or source.origin is not source.values):
                    made = source.take(locate(rows.values, source.values))
                    rows = replace(rows, origin=made.origin, steps=made.steps)
                if dates and rows.times is None:
                    rows = replace(rows, times=time_columns(output)[dates[0]])
                self._parts.add(rows, 16 * len(rows))
            self.sides.add(part, list(islice(self._parts, len(arrays))), outputs[held_out::2])
        self._known = {}

    def _fingerprint(self, data: Any, most: float) -> Rows:
        n, given = rows_in(data), data
        if (matrix := as_sparse(data)) is not None:  # A sparse frame is slow to read twice.
            data = matrix
        if self.thorough or most == math.inf or (n <= _MOST_ROWS and cost_of(data) <= most):
            rows = fingerprint(data) if data is given else named(fingerprint(data), given)
            return replace(rows, key=key_of(data, rows.values))
        key = key_of(data)
        # Row numbers from a start of their own equal no other rows.
        numbers = np.arange(key % 2**63, key % 2**63 + n, dtype=np.uint64)
        rows = Rows(numbers, numbers, key=key, hashed=False)
        return named(rows, given) if n <= _MOST_ROWS else rows

    def _add(self, rows: Rows, made: NDArray[np.bool_], before: Table | None, output: Any) -> None:
        after = table_of(output) if rows.steps else None
        columns = [] if after is None else changed_columns(before, after)
        self._products.add(_Product(rows, made, columns), len(rows) * (32 + 17 * len(columns)))
        self._known = {}

    def _from_part_of_product(self, rows: Rows) -> Rows | None:
        for product in self._products if rows.collision <= _TELLING else ():
            if (product.rows.values == rows.values[0]).any():
                positions = locate(rows.values, product.rows.values)
                if (positions >= 0).all() and product.made[positions].any():
                    return rows.inherit(product.rows, positions)
        return None

    def _from_columns(self, rows: Rows, data: Any) -> Rows:
        products = list(islice((p for p in self._products if p.columns), _MOST_COLUMN_SOURCES))
        if not products or (table := table_of(data)) is None or not table.size:
            return rows
        taken: set[int] = set()
        for product in products:
            found = [column.find(table, taken) for column in product.columns]
            positions = next((positions for positions in found if positions is not None), None)
            if positions is not None:
                rows = replace(rows, steps=rows.steps | product.rows.take(positions).steps)
        return rows

    def _with_part(self, rows: Rows) -> Rows:
        """Recognise columns taken from one side of a split frame by their index."""
        if rows.index is None or rows.counts_up:
            return rows
        for part in self._parts:
            if part.index is not None and np.array_equal(part.index, rows.index):
                return rows.named_like(part)
        return rows


def table_of(data: Any) -> Table | None:
    """Return dense data as numbers, if it is small enough to be followed column by column."""
    small = cost_of(data) <= _MOST_COST_OF_COLUMNS and as_sparse(data) is None
    return as_table(data) if small else None


def _outline(data: Any) -> Rows:
    """Return rows that are known only as a whole, and so take no memory."""
    key = key_of(data)
    same = np.broadcast_to(np.uint64(key % 2**63), rows_in(data))
    return Rows(same, same, key=key, hashed=False)


def _places(sources: Sequence[Rows], cuts: Sequence[Sequence[Rows]]) -> Sequence[Positions | None]:
    """Return where the rows of each side lay before the split. Equal rows keep their order."""
    if not all(source.hashed for source in sources) or len(sources[0]) > _MOST_PLACED_ROWS:
        return None, None
    if sources[0].collision > _TELLING:
        return None, None
    before = reduce(pair, (source.values for source in sources))
    after = np.concatenate([reduce(pair, (cut[side].values for cut in cuts)) for side in (0, 1)])
    if len(after) == len(before):
        places = np.empty(len(after), np.intp)
        places[np.argsort(after, kind="stable")] = np.argsort(before, kind="stable")
    else:
        places = locate(after, before)
    earlier = next((source.place for source in sources if source.place is not None), None)
    return np.split(places if earlier is None else earlier[places], [len(cuts[0][0])])


def _same(known: Rows, rows: Rows) -> bool:
    """Whether two sets of rows are equal, as far as both were hashed."""
    if len(known) != len(rows):
        return False
    return (
        known.in_order == rows.in_order if known.hashed and rows.hashed else known.key == rows.key
    )
