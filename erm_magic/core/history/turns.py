"""Models that would read alike, told apart by the values of the user's loop."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

from erm_magic.core.history.entries import Entry, tables
from erm_magic.core.results.evaluation import UNTRACED

_MOST_SHOWN = 3


def with_turns(entries: Sequence[Entry]) -> list[Entry]:
    """Return the entries, with a ``turn`` for those that nothing else tells apart."""
    alike: dict[Hashable, list[Entry]] = defaultdict(list)
    for e in entries:
        cut = getattr(e.record, "threshold", None)
        alike[e.score.metric, e.score.model, e.score.label, cut].append(e)
    named = {}
    for group in alike.values():
        turns = [dict(entry.record.site.turn) for entry in group]
        names = _telling(turns)
        for entry, turn in zip(group, turns, strict=True):
            if said := [_said(name, turn[name]) for name in names if name in turn]:
                named[entry] = replace(entry, score=replace(entry.score, turn=", ".join(said)))
        named |= _numbered([entry for entry in group if entry not in named])
    return [named.get(entry, entry) for entry in entries]


def _numbered(alike: Sequence[Entry]) -> dict[Entry, Entry]:
    """Number a model's runs on the same rows now, since the summary lists them in another order."""
    found = {}
    for table in tables([e for e in alike if e.usage and e.score.model != UNTRACED]):
        for place, entry in enumerate(table if len(table) > 1 else (), 1):
            turn = f"run {place} of {len(table)}"
            found[entry] = replace(entry, score=replace(entry.score, turn=turn))
    return found


def _telling(turns: Sequence[dict[str, str]]) -> list[str]:
    """Return few variables that tell the turns apart: words before numbers, inner before outer."""

    def distinct(names: Sequence[str]) -> int:
        return len({tuple(map(turn.get, names)) for turn in turns})

    values = {name: value for turn in turns for name, value in turn.items()}
    kept, most = [*values], distinct([*values])
    for name in sorted(values, key=lambda name: _is_word(values[name])):
        if distinct(fewer := [other for other in kept if other != name]) == most:
            kept = fewer
    return kept[-_MOST_SHOWN:]


def _is_word(value: str) -> bool:
    return value.startswith("'")


def _said(name: str, value: str) -> str:
    return value.strip("'") if _is_word(value) else f"{name}={value}"
