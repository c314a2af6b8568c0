"""Gather the numbers that a cell printed, returned or assigned, less those that are no score."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from erm_magic.capture.cell import CellState
from erm_magic.capture.cell_scores import CellScores
from erm_magic.capture.expressions import DRAWS, MEETS
from erm_magic.capture.grouped_scores import with_whole_frames
from erm_magic.capture.lookups import look_up, scope_of
from erm_magic.capture.operands import Operands
from erm_magic.capture.shown import Shown, floats_in, in_text, in_value, nearest
from erm_magic.capture.source import FILLED, OUTER, Flow, Source, Uses
from erm_magic.capture.surroundings import Surroundings
from erm_magic.core.records.scores import CallSite


def numbers_printed(text: str, around: Surroundings) -> list[Shown]:
    """Return the numbers in printed text, with all their digits where a variable has them."""
    frame, _, statement, _ = around.places[0]
    scope = scope_of(frame)
    values = {name: look_up(name, scope) for name in statement.reads if "(" not in name}
    exact = {name: float(v) for name, v in values.items() if isinstance(v, float | np.floating)}
    # A count, such as the epoch, is no rounded score. Up to 100 it may equal a percentage.
    exact |= {name: float(v) for name, v in values.items() if type(v) is int and 100 < v < 2**53}
    return [number for uses in around.parts for number in in_text(text, uses, exact)]


def numbers_of(
    cell: CellState, flow: Flow, scores: CellScores, operands: Operands, last_value: Any
) -> list[Shown]:
    """Return the numbers of a finished cell that may be its scores."""
    lengths = {len(seen.pair.truth) for seen in scores.observed if seen.pair}
    numbers = [*scores.printed, *_left(cell, flow, operands, last_value, lengths)]
    numbers = _without_echoes(numbers, cell, lengths | operands.lengths)
    return _without_resamples(numbers, cell.parsed)


def _left(
    cell: CellState, flow: Flow, operands: Operands, last_value: Any, lengths: set[int]
) -> list[Shown]:
    """Return the numbers in the cell's result and in what it assigned, and note their arrays."""
    source, namespace = cell.parsed, cell.namespace
    statements = {at: flow.expand(at.uses) for at in source.statements if not at.local}
    meeting = Uses().union(*(uses for uses in statements.values() if MEETS in uses))
    operands.replay_loops(cell.number, source, namespace)
    operands.note(CallSite(cell.number), meeting, [(namespace, source)])
    if whole := with_whole_frames(cell):
        operands.note(CallSite(cell.number), meeting, [(whole, source)])
    lengths, found = lengths | operands.lengths, list[Shown]()
    latest = {
        name: at
        for at, uses in statements.items()
        for name in (*at.binds, *(text[1:] for text in uses if text[0] == FILLED))
    }
    for name, at in latest.items():
        value = namespace.get(name)
        found += in_value(value, statements[at], lengths, looped=at.looped and type(value) is list)
    for last in list(statements)[-1:]:
        for part in last.parts:
            found += in_value(last_value, flow.expand(part), lengths, displayed=True)
    return found


def _without_echoes(numbers: Sequence[Shown], cell: CellState, lengths: set[int]) -> list[Shown]:
    """Leave out the numbers that only show again what an earlier cell computed."""
    source = cell.parsed
    earlier = {text[1:] for text in source.uses if text[0] == OUTER} - source.variables.keys()
    filled = {text[1:] for number in numbers for text in number.uses if text[0] == FILLED}
    echoes: set[Shown] = set()
    for name in earlier - filled:
        if using := [number for number in numbers if name in number.uses]:
            echoes.update(nearest(using, floats_in(cell.namespace.get(name), lengths)))
    return [number for number in numbers if number not in echoes]


def _without_resamples(numbers: Iterable[Shown], source: Source) -> list[Shown]:
    """Leave out the scores of a loop that draws its rows afresh, as a bootstrap does."""
    drawing = (at for at in source.statements if at.looped and DRAWS in at.reads)
    drawn = {name for at in drawing for name in at.binds}
    return [number for number in numbers if drawn.isdisjoint(number.uses)]
