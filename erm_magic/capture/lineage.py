"""Follow rows through transformers, resamplers and splits, by their fingerprints."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from erm_magic.capture.columns import Column, Table, changed_columns
from erm_magic.capture.memory import Recent
from erm_magic.core.records.fingerprints import Hashes, as_table, hash_rows, locate, set_digest
from erm_magic.core.records.rows import Part, Rows, Sample, Step, fingerprint

_MOST_COLUMN_SOURCES = 12


@dataclass(frozen=True, eq=False)
class _Product:
    """Rows that a call returned. ``made`` marks those that were not in its input."""

    rows: Rows
    made: NDArray[np.bool_] | None = None
    columns: Sequence[Column] = ()


@dataclass(frozen=True, eq=False)
class Input:
    """A call's input, read before the call could change it in place."""

    rows: Rows
    table: Table | None


class Lineage:
    """The latest outputs of steps and splits, and the groups that rows are known to have."""

    def __init__(self) -> None:
        self._products: Recent[_Product] = Recent(most=48, most_bytes=200_000_000)
        self._parts: Recent[Rows] = Recent(most=96, most_bytes=200_000_000)
        self._groups: Recent[tuple[Hashes, Hashes]] = Recent(most=4, most_bytes=50_000_000)

    def read(self, data: Any) -> Input:
        """Return the data's fingerprints, with all that is known of its past."""
        table = None if sparse.issparse(data) else as_table(data)
        rows = fingerprint(data, table)
        part = next((part for part in self._parts if _same(part, rows)), None)
        made = next((made.rows for made in self._products if _same(made.rows, rows)), None)
        if part is not None or made is not None:
            for parent in filter(None, (made, part)):
                rows = rows.inherit(parent)
        elif len(rows):
            rows = self._from_part_of_product(rows) or self._from_columns(rows, table)
        return Input(self._with_part(rows), table)

    def labels(self, y: Any) -> Rows:
        """Return the fingerprints of labels, which know their side of a split."""
        rows = fingerprint(y)
        part = next((part for part in self._parts if _same(part, rows)), None)
        return self._with_part(rows if part is None else rows.named_like(part))

    def is_training_part(self, labels: Rows) -> bool:
        """Whether these are the labels of a training part in any order, as a loader yields them."""
        alike = (rows.part for rows in self._parts if rows.as_set == labels.as_set)
        return {part.held_out for part in alike if part} == {False}

    def are_labels_of(self, y: Any, trained: Rows) -> bool:
        """Whether ``y`` and a fit's labels are the same, or the two sides of one split array."""
        rows = self.labels(y)
        if rows.as_set == trained.as_set:
            return True
        whole = set_digest(np.concatenate([rows.values, trained.values]))
        return rows.part is not None and whole in rows.part.source

    def sample(self, X: Any, y: Any) -> Sample:
        """Return labelled rows."""
        return Sample(self.read(X).rows, self.labels(y))

    def add_output(self, source: Input, output: Any, step: tuple[Step, Hashes] | None) -> None:
        """Remember what a transformer returned; ``step`` comes with the rows it was fitted on."""
        table = None if sparse.issparse(output) else as_table(output)
        rows = fingerprint(output, table)
        if len(rows) != len(source.rows) or _same(rows, source.rows):
            return
        rows = rows.inherit(source.rows)
        if step is not None:
            own_rows = step[1] is source.rows.values
            seen = (
                np.ones(len(rows), bool) if own_rows else locate(source.rows.values, step[1]) >= 0
            )
            rows = replace(rows, steps=rows.steps | {step[0]: seen})
        self._add(rows, rows.values != source.rows.values, source.table, table)

    def add_resampled(self, source: Input, output: Any, step: Step) -> None:
        """Remember what a resampler returned."""
        table = None if sparse.issparse(output) else as_table(output)
        rows = fingerprint(output, table)
        if rows.as_set == source.rows.as_set:
            return
        positions = locate(rows.values, source.rows.values)
        parent = source.rows.take(positions)
        origin = np.where(positions < 0, rows.values, parent.origin)
        steps = parent.steps | {step: np.ones(len(rows), bool)}
        self._add(replace(rows, origin=origin, steps=steps), positions < 0, source.table, table)

    def add_split(self, arrays: Sequence[Any], outputs: Sequence[Any]) -> None:
        """Remember the parts that ``train_test_split`` made of each array."""
        sources = [self.read(array).rows for array in arrays]
        whole = frozenset(source.as_set for source in sources)
        earlier = next((source.part for source in sources if source.part), None)
        for held_out in (False, True):
            # Both halves of a held-out part are held out.
            part = Part(held_out or bool(earlier and earlier.held_out), whole, earlier is not None)
            for source, output in zip(sources, outputs[held_out::2], strict=True):
                rows = replace(fingerprint(output), part=part)
                if source.steps or source.origin is not source.values:
                    made = source.take(locate(rows.values, source.values))
                    rows = replace(rows, origin=made.origin, steps=made.steps)
                if source.times is not None and rows.times is None:
                    rows = replace(rows, times=source.times[locate(rows.values, source.values)])
                self._parts.add(rows, 32 * len(rows))

    def add_groups(self, rows: Rows, groups: Any) -> None:
        """Remember each row's group, if the rows can be told apart."""
        known = any(np.array_equal(rows.origin, origin) for origin, _ in self._groups)
        if not known and len(np.unique(rows.origin)) >= 0.99 * len(rows):
            self._groups.add((rows.origin, hash_rows(groups)), 16 * len(rows))

    def groups(self, rows: Rows) -> Hashes | None:
        """Return each row's group, if they all have one."""
        for origin, groups in self._groups:
            positions = locate(rows.origin, origin)
            if (positions >= 0).all():
                return groups[positions]
        return None

    def _add(self, rows: Rows, made: NDArray[np.bool_], before: Any, after: Table | None) -> None:
        columns = changed_columns(before, after) if rows.steps and after is not None else []
        self._products.add(_Product(rows, made, columns), len(rows) * (32 + 17 * len(columns)))

    def _from_part_of_product(self, rows: Rows) -> Rows | None:
        if rows.collision > 1e-3:  # Such rows are found among any others.
            return None
        for product in self._products:
            if product.made is not None and (product.rows.values == rows.values[0]).any():
                positions = locate(rows.values, product.rows.values)
                if (positions >= 0).all() and product.made[positions].any():
                    return rows.inherit(product.rows, positions)
        return None

    def _from_columns(self, rows: Rows, table: Table | None) -> Rows:
        if table is None or not table.size:
            return rows
        taken: set[int] = set()
        for product in islice((p for p in self._products if p.columns), _MOST_COLUMN_SOURCES):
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


def _same(known: Rows, rows: Rows) -> bool:
    return len(known) == len(rows) and known.in_order == rows.in_order
