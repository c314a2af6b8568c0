"""The arrays that a cell may have scored by hand, noted while they are still at hand."""

import copy
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from erm_magic.capture.arrays import cost_of, rows_in, snapshot
from erm_magic.capture.expressions import MEETS, RANKS
from erm_magic.capture.lookups import look_up, scope_of
from erm_magic.capture.loops import FEWEST_ROWS
from erm_magic.capture.predictions import Origin, Prediction, made_by
from erm_magic.capture.source import Flow, Source, Statement, Uses, names_test_labels
from erm_magic.capture.surroundings import Surroundings, numbers_among
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.fingerprints import detached
from erm_magic.core.records.scores import CallSite

# What one cell may spend on this, in numbers read (about 0.05 s and 32 MB), and in moments.
_MOST_COST, _MOST_MOMENTS = 4_000_000, 1000
_MOST_OPERANDS, _MOST_TURNS = 16, 200
# A table with more columns than this holds features, not probabilities or outputs.
_MOST_COLUMNS = 100


@dataclass(frozen=True, eq=False)
class Operand:
    """An array under one of its names. ``clues`` are the texts that stand for it in the source."""

    clues: Uses
    array: Array
    data: Any
    origin: Origin
    made: Prediction | None = None
    is_slice: bool = False
    is_column: bool = False
    uses: Uses = frozenset()


@dataclass(frozen=True, eq=False)
class Moment:
    """The arrays that were at hand together, with the latest predictions of that time."""

    site: CallSite
    operands: list[Operand]
    predictions: list[Prediction]


class Operands:
    """Notes arrays when a model has predicted, when a number is printed, and as the cell ends."""

    def __init__(self, flow: Flow, predictions: Iterable[Prediction]) -> None:
        self.moments: list[Moment] = []
        self._count = 0
        self._flow, self._predictions, self._room = flow, predictions, _MOST_COST

    @property
    def lengths(self) -> set[int]:
        """The numbers of rows of the predictions and test labels so far."""
        named = (
            o for m in self.moments for o in m.operands if any(map(names_test_labels, o.clues))
        )
        return {len(made.rows) for made in self._predictions} | {len(o.array) for o in named}

    def after_prediction(self, around: Surroundings, made: Prediction, output: Any) -> None:
        """Note what the rest of each running block will set the prediction against."""
        blocks = [
            (frame, source, source.following(at), token)
            for frame, source, at, token in around.places
        ]
        if not any(MEETS in statement.reads for _, _, block, _ in blocks for statement in block):
            return
        own = Operand(made.clues, made.outputs, None, Origin(), made, is_column=_is_column(output))
        full, found = self._is_full, [own]
        for frame, source, block, token in () if full else blocks:
            found += self._through(block, {token or "": output}, scope_of(frame), source, made)
        self._add(made.site, found, full=full)

    def replay_loops(self, cell: int, source: Source, namespace: Mapping[str, Any]) -> None:
        """Note each turn of a finished loop over plain numbers, such as thresholds."""
        for loop in source.statements:
            block = [at for at in source.statements if at.block == loop.body]
            if loop.local or loop.looped or not (loop.alias and block):
                continue
            name, values = loop.alias[0], look_up(loop.alias[1], namespace)
            # A loop that was left early, or whose variable changed, does not end on its last value.
            plain = 1 < rows_in(values) <= _MOST_TURNS and isinstance(next(iter(values)), float)
            if plain and isinstance(last := namespace.get(name), float) and last == [*values][-1]:
                for value in values:
                    site = CallSite(
                        cell, (("", loop.lines.start, 0),), turn=((name, f"{value:.4g}"),)
                    )
                    full, ahead = self._is_full, {name: value}
                    turn = (
                        []
                        if full
                        else self._through(
                            source.following(block[0]), ahead, namespace, source, None
                        )
                    )
                    self._add(site, list(turn), full=full)

    def _through(
        self,
        block: Iterable[Statement],
        ahead: dict[str, Any],
        scope: Mapping[str, Any],
        source: Source,
        made: Prediction | None,
    ) -> Iterator[Operand]:
        """Yield a block's operands. What it assigns by mere lookups is worked out ahead."""
        scope = ChainMap(ahead, scope)  # type: ignore[arg-type]
        for statement in block:
            if MEETS in statement.reads:
                yield from self._operands(statement.uses, scope, source, made)
            name, text = (statement.body is None and statement.alias) or (None, "")
            ahead |= {n: look_up(text, scope) if n == name else None for n in statement.binds}

    def note(
        self, site: CallSite, uses: Uses, scopes: Iterable[tuple[Mapping[str, Any], Source]]
    ) -> None:
        """Note the arrays among what some numbers use."""
        full = self._is_full
        found = [
            o
            for scope, source in ([] if full else scopes)
            for o in self._operands(uses, scope, source, None)
        ]
        self._add(site, found, full=full)

    @property
    def _is_full(self) -> bool:
        return self._room < 0 or self._count >= _MOST_MOMENTS

    def _add(self, site: CallSite, operands: list[Operand], *, full: bool) -> None:
        distinct = list(
            {(operand.clues, id(operand.data)): operand for operand in operands}.values()
        )
        if full:
            # Some turns of a loop would pass for all of them.
            self.moments = [
                m for m in self.moments if m.site.frames != site.frames or not site.frames
            ]
        elif len(distinct) > 1:
            lengths = {len(operand.array) for operand in distinct}
            uses = Uses().union(*(operand.origin.uses() for operand in distinct))
            recent = [
                made
                for made in self._predictions
                if len(made.outputs) in lengths or not made.clues.isdisjoint(uses)
            ]
            self._count += 1
            self.moments.append(Moment(site, distinct, recent))

    def _operands(
        self, uses: Uses, scope: Mapping[str, Any], source: Source, made: Prediction | None
    ) -> Iterator[Operand]:
        values = {
            text: value
            for text in sorted(uses)
            if _may_be_scored(value := look_up(text, scope), made)
            or (RANKS in uses and value is not None and made_by(value, self._predictions))
        }
        values = {text: v for text, v in values.items() if not _picks_rows(text, v, uses)}
        lengths = [rows_in(value) for value in values.values()] + [len(made.rows) if made else 0]
        paired = [text for text, value in values.items() if lengths.count(rows_in(value)) > 1]
        numbers = numbers_among(uses, scope) if paired else set()
        for text in paired[:_MOST_OPERANDS]:
            value = detached(values[text])
            self._room -= cost_of(value)
            if (array := snapshot(value)) is not None:
                behind = self._flow.expand(source.behind(text))
                base = getattr(value, "base", None)
                yield Operand(
                    Uses([text]),
                    array,
                    copy.copy(value) if hasattr(value, "iloc") else array,
                    Origin(behind.copy, numbers.copy),
                    made_by(values[text], self._predictions),
                    isinstance(base, np.ndarray) and len(base) > len(array),
                    _is_column(value),
                    uses,
                )


def _picks_rows(text: str, value: Any, uses: Uses) -> bool:
    """Whether an array holds positions, such as a fold's, by which others are indexed."""
    indexes = any(f"[{text}]" in use or f"[{text}," in use for use in uses)
    positions = snapshot(value) if indexes else None
    return positions is not None and len(np.unique(positions)) == len(positions)


def _is_column(value: Any) -> bool:
    return bool(rows_in(value)) and tuple(getattr(value, "shape", ()))[1:] == (1,)


def _may_be_scored(value: Any, made: Prediction | None) -> bool:
    """Whether a value has the shape of labels, or of the outputs that were just predicted."""
    if (n := rows_in(value)) < (1 if made else FEWEST_ROWS) or (made and n != len(made.rows)):
        return False
    if isinstance(value, list | tuple):
        return isinstance(value[0], str | int | float | np.generic)
    shape = tuple(value.shape)
    return shape[1:] in ((), (1,)) or bool(
        made and shape == made.outputs.shape and shape[1] <= _MOST_COLUMNS
    )
