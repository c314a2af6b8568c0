"""Keep a card under 30 kB, plots aside, by cutting its tables. The saved report has every row."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from erm_magic.views.card import Block, Fold, Line, Notice, Quote, Table

_MOST_BYTES = 27_000
# A notebook has one summary, which stands for many cards.
_CARDS_IN_A_SUMMARY = 4
# What the HTML adds to a block, a table's cell and an interval's picture.
_BLOCK_BYTES, _CELL_BYTES, _STRIP_BYTES = 250, 85, 950
# A longer cell gets places at which it may wrap.
_LONG_CELL = 18


def abridged(blocks: Sequence[Block], *, summary: bool) -> list[Block]:
    """Return the blocks with tables as long as fit; folded tables are cut first."""
    for shown, folded in ((60, 60), (40, 20), (20, 10), (12, 5), (6, 3), (3, 0), (1, 0)):
        cut = list(_cut(blocks, shown, folded))
        if sum(map(_weight, cut)) <= _MOST_BYTES * (_CARDS_IN_A_SUMMARY if summary else 1):
            break
    return cut


def _cut(blocks: Iterable[Block], most: int, most_folded: int) -> Iterator[Block]:
    for block in blocks:
        if isinstance(block, Fold):
            yield replace(block, blocks=tuple(_cut(block.blocks, most_folded, most_folded)))
        elif isinstance(block, Table) and len(block.rows) > most:
            if most:
                yield replace(block, rows=block.rows[:most])
            yield Line(f"{len(block.rows) - most:,} more are in the saved report.", quiet=True)
        else:
            yield block


def _weight(block: Block) -> int:
    match block:
        case Fold(_, blocks):
            return _BLOCK_BYTES + sum(map(_weight, blocks))
        case Table(header, rows):
            cells = [*header, *(cell for row in rows for cell in row.cells)]
            strips = sum(row.strip is not None for row in rows)
            breaks = sum(len(cell) > _LONG_CELL for cell in cells) * _CELL_BYTES
            return (
                breaks
                + sum(len(cell.encode()) + _CELL_BYTES for cell in cells)
                + strips * _STRIP_BYTES
            )
        case Line(text) | Quote(text):
            return _BLOCK_BYTES + len(text.encode())
        case Notice(text=text, more=more):
            return _BLOCK_BYTES + len("".join((text, *more)).encode())
    return _BLOCK_BYTES + _STRIP_BYTES
