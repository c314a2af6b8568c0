"""Find the scores that a cell worked out by hand for every group of a ``groupby``."""

import math
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from erm_magic.capture import subgroup_source
from erm_magic.capture.arrays import rows_in
from erm_magic.capture.cell import CellState
from erm_magic.capture.expressions import COMPARES
from erm_magic.capture.lookups import look_up
from erm_magic.capture.matching import TRIED, Suspect
from erm_magic.capture.rarer import named_in
from erm_magic.capture.shown import Shown, nearest
from erm_magic.capture.subgroup_loops import key_name
from erm_magic.core.errors import InputError
from erm_magic.core.metrics import METRICS, Scored
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.metrics.scoring import score_part
from erm_magic.core.records.slices import MISSING, Slices, slices_of

# All the groups' numbers together may fit a metric by chance this seldom.
_MOST_CHANCE = 1e-3
# The rows that one cell may score for this, with a charge for each attempt: about 50 ms.
_MOST_ROWS, _ROWS_PER_ATTEMPT = 1_500_000, 1500
# If no group has this many rows, the table would only say that all are too small.
_FEWEST_ROWS = 10
# A whole table of numbers is evidence enough for the rarer errors that have no setting.
_PLAIN = [m for m in METRICS.values() if m.needs == "numbers" and not (m.setting or m.takes_ends)]


@dataclass(frozen=True, eq=False)
class ByGroups:
    """A metric that gives the user's number in every one of the subgroups."""

    suspect: Suspect
    scored: Scored
    slices: Slices
    numbers: Sequence[Shown]


def with_whole_frames(cell: CellState) -> Mapping[str, Any] | None:
    """Return the variables, with each name for one group's rows standing for all the rows."""
    groupings = subgroup_source.read(cell.source)[1]
    parts = {p: look_up(g.frame, cell.namespace) for g in groupings if g.frame for p in g.parts}
    return ChainMap(parts, cell.namespace) if parts else None  # type: ignore[arg-type]


def by_groups(
    suspects: Sequence[Suspect], numbers: Sequence[Shown], cell: CellState
) -> Iterator[ByGroups]:
    """Yield each table of scores among the numbers."""
    groupings = subgroup_source.read(cell.source)[1] if suspects else []
    metrics = list(dict.fromkeys([*TRIED, *named_in(cell.source), *_PLAIN])) if groupings else []
    room, left = _MOST_ROWS, list(numbers)
    for grouping in dict.fromkeys(groupings):
        columns = _columns(grouping, cell.namespace)
        n = rows_in(next(iter(columns.values()), None))
        pairs = [s for s in suspects if len(s.pair.truth) == n and not s.is_band]
        if not pairs or n > room or (slices := _slices(columns, n)) is None:
            continue
        # pandas leaves out the rows whose key is missing.
        named = zip(slices.names, slices.positions(), strict=True)
        groups = sorted((rows for name, rows in named if MISSING not in name), key=len)[::-1]
        for suspect, metric in ((s, m) for s in pairs for m in metrics):
            if room < 0 or not 1 < len(groups) <= len(left) or len(groups[0]) < _FEWEST_ROWS:
                break
            if (scored := suspect.score(metric)) is None:
                continue
            room -= n + 2 * _ROWS_PER_ATTEMPT
            if met := _confirming(scored, groups, left):
                left = [number for number in left if number not in met]
                yield ByGroups(suspect, scored, slices, list(met))


def _columns(grouping: subgroup_source.GroupBy, scope: Mapping[str, Any]) -> dict[str, Any]:
    columns = {}
    for key in grouping.keys:
        value = look_up(key, scope)
        if isinstance(value, str) and grouping.frame:
            value = look_up(f"{grouping.frame}[{value!r}]", scope)
        columns[key_name(key, scope)] = value
    return columns if all(map(rows_in, columns.values())) else {}


def _slices(columns: dict[str, Any], n: int) -> Slices | None:
    with suppress(InputError):
        return slices_of(columns, n)
    return None


def _confirming(scored: Scored, groups: Sequence[Array], numbers: Sequence[Shown]) -> set[Shown]:
    """Return the numbers that are the groups' scores, if each has one and chance is ruled out."""
    met, chances = set[Shown](), dict[float, float]()
    for rows in groups:
        try:
            part = score_part(scored, rows)
        except InputError:
            continue
        if part.linear and max(part.linear.unseen) >= 1:
            continue
        fitting = nearest(numbers, [part.value])
        if not (
            fitting := {
                n: v for n, v in fitting.items() if n.unit_for(v) == 1 or scored.metric.in_percent
            }
        ):
            return set()
        met.update(fitting)
        # A share of a few rows takes few values, however many digits it shows.
        coarse = 1 / math.sqrt(len(rows)) / 4 if scored.metric.needs == "labels" else 0.0
        finest = min(number.resolution for number in fitting) * len(groups)
        chances[part.value] = 1.0 if part.value in (0, 0.5, 1) else min(1.0, max(finest, coarse))
    tied = scored.metric.zero_one and all(COMPARES in number.uses for number in met)
    allowed = math.sqrt(_MOST_CHANCE) if tied else _MOST_CHANCE
    return met if np.prod(list(chances.values())) <= allowed else set()
