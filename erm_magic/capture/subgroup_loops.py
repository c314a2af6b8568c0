"""Name the subgroup that a running loop has reached, and gather the loop's scores into a table."""

import functools
import linecache
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from types import CodeType, FrameType
from typing import Any

import numpy as np

from erm_magic.capture import subgroup_source
from erm_magic.capture.arrays import rows_in
from erm_magic.capture.calls import module_of
from erm_magic.capture.lookups import look_up, scope_of
from erm_magic.capture.subgroup_source import Loop
from erm_magic.core.records.scores import Holdout, Record
from erm_magic.core.records.slices import column_name, name_of

Subgroup = tuple[str, str]

# Reading a turn takes about 2 ms. A longer loop is only counted, as one over batches is.
_MOST_SUBGROUPS = 200
_SPLIT = re.compile("(?i)train(ing)?|test|val(id(ation)?)?|dev|holdout")
# Two small subgroups may have the same labels by chance, and two of this size are the same rows.
_TELLING_ROWS = 30


class SubgroupLoops:
    """The loops over subgroups of one running cell."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._seen: dict[str, set[str]] = defaultdict(set)

    def reached(self, frames: Sequence[FrameType]) -> Subgroup | None:
        """Return the column and the value that the user's running loops have picked rows by."""
        found = [
            subgroup
            for depth, frame in reversed(list(enumerate(frames)))
            for loop in _loops_at(
                frame.f_code, frame.f_code.co_filename, frame.f_lineno, self._source
            )
            if (subgroup := _reached(loop, frame, frames[:depth]))
        ]
        if not found:
            return None
        column, name = (", ".join(side) for side in zip(*found, strict=True))
        if len(self._seen[column]) <= _MOST_SUBGROUPS:
            self._seen[column].add(name)
        return (column, name) if len(self._seen[column]) <= _MOST_SUBGROUPS else None

    def gather(self, records: Sequence[Record]) -> list[Record]:
        """Return the records with each loop's as one, whose ``parts`` they are."""
        tables: dict[Hashable, list[Holdout]] = defaultdict(list)
        repeats = Counter[Hashable]()
        for record in records:
            if isinstance(record, Holdout) and not record.by and (subgroup := record.site.subgroup):
                # A name comes up again when the same line scores the next model.
                line = record.site.frames, record.metric.name, record.metric.options, subgroup[0]
                repeats[line, subgroup] += 1
                tables[line, repeats[line, subgroup]].append(record)
        gathered: dict[Record, Record | None] = {}
        for turns in filter(_are_subgroups, tables.values()):
            gathered |= dict.fromkeys(turns)
            whole = len(self._seen[(turns[0].site.subgroup or ("",))[0]]) <= _MOST_SUBGROUPS
            if whole and all(turn.scored for turn in turns):
                largest = max(turns, key=lambda turn: len(turn.sample))
                gathered[turns[0]] = replace(largest, parts=turns, only_in_parts=True)
        # The turns that came after a loop grew too long have no name, and go with the others.
        lines = {r.site.frames for r in gathered if r.site.frames}
        kept = (gathered.get(r, None if _is_unnamed(r, lines) else r) for r in records)
        return list(filter(None, kept))


def _is_unnamed(record: Record, lines: set[Any]) -> bool:
    return (
        record.site.frames in lines
        and record.site.subgroup is None
        and not getattr(record, "by", None)
    )


def _are_subgroups(turns: Sequence[Holdout]) -> bool:
    """Whether the turns score one fit on different held-out rows."""
    names = [turn.site.subgroup[1] for turn in turns if turn.site.subgroup]
    if len(turns) < 2 or all(map(_SPLIT.fullmatch, names)):
        return False
    if any(turn.on_training_rows or turn.unswapped is not None or turn.run for turn in turns):
        return False
    large = [turn.sample for turn in turns if len(turn.sample) >= _TELLING_ROWS]
    # A long table of several models' predictions has the same labels in each part.
    same_rows = len(large) > 1 and len({sample.labels.in_order for sample in large}) == 1
    fits = {id(turn.fit.sample.inputs) for turn in turns if turn.fit}
    return not same_rows and len(fits) <= 1 and len({t.learner.key for t in turns}) == 1


@functools.lru_cache(maxsize=1024)
def _loops_at(_: CodeType, filename: str, line: int, cell: str) -> list[Loop]:
    """Return the loops around a line. A magic such as %%time leaves a cell no lines of its own."""
    text = "".join(linecache.getlines(filename)) or re.sub(r"\A%%.*\n", "", cell)
    return [loop for loop in subgroup_source.read(text)[0] if line in loop.lines]


def _reached(loop: Loop, frame: FrameType, inner: Sequence[FrameType]) -> Subgroup | None:
    scope = scope_of(frame)
    if loop.variable is None:
        applied = [f for f in inner if _is_applied(f)]
        part = applied[-1].f_locals.get(applied[-1].f_code.co_varnames[0]) if applied else None
        # pandas leaves the key on each part: a series' name, or an attribute of a frame.
        held = getattr(part, "__dict__", {})
        values = [held[name] for name in ("name", "_name") if name in held]
    else:
        names = re.findall(r"\w+", loop.variable)
        values = [tuple(scope[n] for n in names)] if all(n in scope for n in names) else []
    if not values or not _is_value(value := values[0]):
        return None
    if loop.mask and not _is_mask(scope.get(loop.mask)):
        return None
    # A loop may pick by a code, and hold the code's name beside it.
    texts = [scope[name] for name in loop.others if isinstance(scope.get(name), str)]
    columns = [key_name(key, scope) for key in loop.keys] or [column_name(None)]
    return ", ".join(columns), name_of(texts[0] if len(texts) == 1 else value)


def _is_applied(frame: FrameType) -> bool:
    caller = getattr(frame, "f_back", None)
    by_pandas = caller is not None and module_of(caller).startswith("pandas.core.groupby")
    return by_pandas and frame.f_code.co_argcount > 0


def _is_value(value: Any) -> bool:
    return all(map(_is_value, value)) if type(value) is tuple else not rows_in(value)


def _is_mask(value: Any) -> bool:
    kind = str(getattr(value, "dtype", "")).lower() if rows_in(value) else ""
    return kind.startswith("bool") and np.ndim(value) == 1


def key_name(key: str, scope: Mapping[str, Any]) -> str:
    """Return the name of the column that an expression holds, or holds the name of."""
    value = look_up(key, scope)
    if type(value) in (list, tuple) and 0 < len(value) < 5 and all(type(v) is str for v in value):
        return ", ".join(map(column_name, value))
    name = (
        value
        if isinstance(value, str)
        else getattr(value, "name", None)
        if rows_in(value)
        else None
    )
    words = re.findall(r"[^\W\d]\w*", re.sub(r"\.(values|to_numpy\(\))$", "", key))
    return column_name(name or (words[-1] if words and key != "None" else None))
