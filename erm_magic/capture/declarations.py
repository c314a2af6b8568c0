"""The columns that the user has named as the rows' groups, time, subgroups and baseline."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from erm_magic.capture.arrays import snapshot
from erm_magic.capture.frames import Frames
from erm_magic.capture.scoring import try_score
from erm_magic.core.errors import InputError
from erm_magic.core.metrics import Scored
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.columns import is_coded, rows_at
from erm_magic.core.records.fingerprints import hash_rows
from erm_magic.core.records.rows import Sample
from erm_magic.core.records.scores import Holdout
from erm_magic.core.records.slices import name_of, slices_of

NONE = "none"
_OF_ROWS = ("groups", "time")


@dataclass(frozen=True)
class Declared:
    """Each is a column's name, ``"none"`` if there is no such thing, or None if nobody has said."""

    groups: str | None = None
    time: str | None = None
    by: str | None = None
    baseline: str | None = None

    @property
    def settled(self) -> frozenset[str]:
        """What the checks are not to ask about."""
        return frozenset(kind for kind in _OF_ROWS if getattr(self, kind) == NONE)

    def on(self, samples: Sequence[Sample], frames: Frames) -> tuple[list[Sample], dict[str, str]]:
        """Return the samples with what is declared, and the declarations that were not found."""
        marked, unmatched = list(samples), {}
        for kind, name in zip(_OF_ROWS, (self.groups, self.time), strict=True):
            if name == NONE and kind == "time":
                marked = [with_rows(sample, times=None) for sample in marked]
            if name is None or name == NONE:
                continue
            columns = _columns(name, samples, frames)
            values = [hash_rows(c) if kind == "groups" else _times(c) for c in columns]
            if not values or any(side is None for side in values):
                unmatched[kind] = name
                continue
            marked = [
                with_rows(s, groups=v) if kind == "groups" else with_rows(s, times=v, dated=True)
                for s, v in zip(marked, values, strict=True)
            ]
        return marked, unmatched

    def beside(self, record: Holdout, frames: Frames, known: dict[Any, Any]) -> Holdout:
        """Return a score with its subgroups and baseline. ``known`` keeps the columns found."""
        scored, sample, lacking = record.scored, record.sample, []
        for option, name in (("by", self.by), ("baseline", self.baseline)):
            if name is None or name == NONE or scored is None or record.only_in_parts:
                continue
            if (key := (option, sample.rows.in_order, sample.labels.in_order)) not in known:
                known[key] = _read(option, name, sample, frames)
            if option == "by" and known[key] is not None:
                record = replace(record, by=known[key])
            elif known[key] is not None and (rival := _rival(scored, known[key])):
                record = replace(record, rival=(name_of(name), rival))
            else:
                lacking.append(
                    f"--{option} {name_of(name)} was not found or does not fit these rows"
                )
        return replace(record, lacking=tuple(lacking)) if lacking else record


def _read(option: str, name: str, sample: Sample, frames: Frames) -> Any:
    """Return the rows' subgroups or baseline, if the column is found and can be one."""
    with suppress(InputError):
        for column in _columns(name, [sample], frames):
            # The copy of a model's inputs holds hashes in the place of text.
            if not (isinstance(column, np.ndarray) and is_coded(column[:, None])[0]):
                return (
                    slices_of({name: column}, len(sample)) if option == "by" else snapshot(column)
                )
    return None


def _rival(scored: Scored, guess: Array) -> Scored | None:
    coded, weights = scored.coded, scored.mass if scored.weighted else None
    classes = coded.classes if coded and coded.declared and not coded.multilabel else None
    if scored.metric.needs == "labels" and not np.isin(guess, scored.y_true).any():
        return None
    rival = try_score(scored.metric, scored.y_true, guess, weights, classes)
    return rival and replace(rival, metric=scored.metric)


def with_rows(sample: Sample, **known: Any) -> Sample:
    """Return the sample with these facts on its rows, in place of any others."""
    return Sample(
        sample.inputs and replace(sample.inputs, **known), replace(sample.labels, **known)
    )


def _columns(name: str, samples: Sequence[Sample], frames: Frames) -> list[Any]:
    """Return a column's values for each sample: from one frame, a frame each, or the inputs."""
    for source, at in frames.holding(samples, column=name):
        if name in source.names + source.levels:
            parts = np.split(at, np.cumsum([len(sample) for sample in samples])[:-1])
            return [rows_at(source.column(name), part) for part in parts]
    if len(samples) > 1:
        sides = [_columns(name, [sample], frames) for sample in samples]
        return [side[0] for side in sides] if all(sides) else []
    own = samples[0].inputs.columns if samples[0].inputs else None
    if own is not None and own.values is not None and own.whole and name in own.names:
        return [own.values[:, own.names.index(name)]]
    return []


def _times(column: Any) -> NDArray[np.int64] | None:
    """Return whole numbers in the order of a column of dates, of numbers or of dates as text."""
    if hasattr(column, "iloc") and str(column.dtype).startswith("period"):
        column = column.dt.to_timestamp()
    zoned = getattr(column.dtype, "tz", None) is not None
    values = np.asarray(column, "datetime64[us]") if zoned else np.asarray(column)
    if values.dtype.kind in "iuf":
        if isinstance(column, np.ndarray) and is_coded(values[:, None])[0]:
            return None
        # The bits of a float rise with it, once those of negative ones are turned over.
        bits = (values + 0.0).astype(np.float64).view(np.int64)
        return np.asarray(np.where(bits < 0, -(bits & np.iinfo(np.int64).max), bits) // 2)
    with suppress(ValueError, TypeError):
        return values.astype("datetime64[us]").astype(np.int64)
    return None
