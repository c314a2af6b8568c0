"""The columns that the user has named as the rows' groups and their time."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from erm_magic.capture.frames import Frames
from erm_magic.core.records.columns import is_coded, rows_at
from erm_magic.core.records.fingerprints import hash_rows
from erm_magic.core.records.rows import Sample

NONE = "none"


@dataclass(frozen=True)
class Declared:
    """Each is a column's name, ``"none"`` if there is no such thing, or None if nobody has said."""

    groups: str | None = None
    time: str | None = None

    @property
    def settled(self) -> frozenset[str]:
        """What the checks are not to ask about."""
        return frozenset(kind for kind, name in vars(self).items() if name == NONE)

    def on(self, samples: Sequence[Sample], frames: Frames) -> tuple[list[Sample], dict[str, str]]:
        """Return the samples with what is declared, and the declarations that were not found."""
        marked, unmatched = list(samples), {}
        for kind, name in vars(self).items():
            if name == NONE and kind == "time":
                marked = [with_rows(sample, times=None) for sample in marked]
            if name in (None, NONE):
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
