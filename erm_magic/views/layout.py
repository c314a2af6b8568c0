"""Put the parts of a card in order: what spoils it, what it shows, and then a single fold."""

from collections.abc import Iterable, Iterator, Sequence

from erm_magic.views.card import Block, Facts, Fold, Title, Wording


def laid_out(parts: Sequence[Wording]) -> list[Block]:
    """Return the open blocks, and last the fold that holds all else."""
    blocks = [block for part in parts for block in part.lead]
    blocks += (block for part in parts for block in part.blocks)
    # A fold with no name of its own is one of the details.
    folds = [block for block in blocks if isinstance(block, Fold) and block.summary]
    unnamed = [
        b for fold in blocks if isinstance(fold, Fold) and not fold.summary for b in fold.blocks
    ]
    shown: list[Block] = [block for block in blocks if not isinstance(block, Fold)]
    if facts := tuple(fact for part in parts for fact in part.facts):
        lines = (i for i, block in enumerate(shown) if isinstance(block, Facts))
        earlier = None if (at := max(lines, default=None)) is None else shown[at]
        if at is not None and isinstance(earlier, Facts):
            shown[at] = Facts((*earlier.items, *facts))
        else:
            shown.append(Facts(facts))
    details = dict.fromkeys([*unnamed, *(block for part in parts for block in part.details)])
    folded = (*_opened(folds), *[Title("Details")] * bool(folds and details), *_opened(details))
    handle = " and ".join([*(fold.summary for fold in folds[:1]), "details"])
    return [*shown, Fold(handle, folded)] if folded else shown


def _opened(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        if isinstance(block, Fold):
            yield from (*[Title(block.summary)] * bool(block.summary), *_opened(block.blocks))
        else:
            yield block
