"""The rows that a call is given, as arrays or inside a library's own container."""

import weakref
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from erm_magic.capture import facts
from erm_magic.capture.arrays import rows_in, snapshot
from erm_magic.capture.columns import Table
from erm_magic.capture.lineage import Lineage, table_of
from erm_magic.capture.memory import PerFit, weakly
from erm_magic.capture.training_score import Copy
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.fits import Fit
from erm_magic.core.records.rows import Rows, Sample


@dataclass(frozen=True, eq=False)
class Input:
    """A call's rows, read before the call could change them in place.

    ``y`` holds a container's labels. ``prior`` is the model's last fit, or else whether it had one.
    ``original`` is the data that went into a container, for as long as the user holds it.
    """

    rows: Rows
    data: Any = None
    table: Table | None = None
    y: Array | None = None
    copy: Copy | None = None
    prior: Fit | bool = False
    container: Any = None
    original: "weakref.ref[Any] | None" = None

    @property
    def given(self) -> Any:
        """What the call was given."""
        return self.container if self.data is None else self.data


class Inputs:
    """Reads rows, and remembers those inside each container for as long as it lives."""

    def __init__(self, lineage: Lineage) -> None:
        self._lineage = lineage
        self._containers: PerFit[Input] = PerFit()

    def read(self, data: Any, *, compared: bool = True, by_step: bool = False) -> Input | None:
        """Return the rows, with their values if a preprocessing step is about to get them."""
        if (source := self._containers.get(data)) is not None or not rows_in(data):
            return source and replace(source, container=data)
        rows = self._lineage.read(data, compared=compared)
        return Input(rows, data, table_of(data) if by_step else None)

    def sample(self, X: Any, y: Any) -> Sample | None:
        """Return labelled rows, if they can be read. A container holds its own labels."""
        source = self.read(X)
        y = source.y if source and y is None else y
        if source is None or rows_in(y) != len(source.rows):
            return None
        return Sample(source.rows, self._lineage.labels(y))

    def wrapped(self, fact: facts.Wrapped) -> None:
        """Remember the rows inside a container."""
        if (source := fact.source or self.read(fact.loaded)) is not None:
            held = Input(source.rows, y=snapshot(fact.y), original=weakly(source.data))
            self._containers.put(fact.container, held, changing=True)

    def sliced(self, fact: facts.Sliced) -> None:
        """Remember the rows that one container took from another."""
        if (parent := self._containers.get(fact.parent)) is not None:
            at = np.asarray(fact.positions, np.intp)
            held = Input(parent.rows.take(at), y=None if parent.y is None else parent.y[at])
            self._containers.put(fact.container, held, changing=True)
