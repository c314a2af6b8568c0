"""One pass of a network over some rows: its batches as they come, and then the whole."""

import weakref
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from erm_magic.capture.networks.learning import Learning
from erm_magic.capture.networks.positions import Target, sums_by_row
from erm_magic.capture.networks.tensors import Parts, copy_of_output, inputs_in
from erm_magic.capture.source import Uses
from erm_magic.capture.surroundings import is_validation_name
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.fits import Fit
from erm_magic.core.records.learners import Learner
from erm_magic.core.records.rows import Rows, Sample, fingerprint
from erm_magic.core.records.scores import CallSite, ModelIdentity
from erm_magic.core.records.tensors import table_of

# A pass with more numbers than this, 40 MB of them, is followed no further.
_MOST_CELLS = 10_000_000
# Lightning and skorch give their validation rows no name but that of this method.
VALIDATION = "validation_step"


@dataclass(eq=False)
class Feed:
    """A running loader, the tensors of its latest batch, and the ``calls`` on that by place.

    ``learners`` have been trained on its batches. It ``is_ahead`` if several are ``fetched`` before
    the network gets the first, as by a trainer that accumulates gradients.
    """

    loader: Any
    iterator: "weakref.ref[Any]"
    batch: Parts | None = None
    is_exhausted: bool = False
    is_ahead: bool = False
    fetched: int = 0
    calls: dict[Hashable, int] = field(default_factory=dict)
    learners: set[Learning] = field(default_factory=set)

    @property
    def is_running(self) -> bool:
        """Whether a batch is at hand, and more may come."""
        return self.batch is not None and self.iterator() is not None


@dataclass(eq=False)
class Batch:
    """Copies from one call of a network. ``labels`` are all the tensors that may be those.

    With an answer for each token or other ``unit``, the ``output`` is its `sums_by_row`.
    """

    n: int
    table: Any
    output: Any
    labels: list[Any]
    target: Any = None
    unit: str | None = None


@dataclass(frozen=True, eq=False)
class PassSite:
    """A place that calls one network on one source of rows, again and again.

    ``clues`` stand for the call in the source, and ``names`` are what the user calls the rows.
    ``label_texts`` may be the labels of one call, and ``whole_texts`` those of a whole pass.
    It ``stops`` if its score may end the loop around it.
    A mean of several lines has those as ``members``, which may have run ``interleaved``.
    """

    site: CallSite
    learner: Learner
    label: str | None
    clues: Uses
    names: tuple[str, ...]
    stops: bool = False
    label_texts: tuple[tuple[int, str], ...] = ()
    whole_texts: tuple[tuple[int, str], ...] = ()
    members: tuple["PassSite", ...] = ()
    interleaved: bool = False


@dataclass(eq=False)
class Pass:
    """The batches so far. ``began`` and ``ended`` count the calls of networks.

    ``is_known`` says that the network has been trained on these rows, which need no reading.
    ``wholes`` may be the labels of all its batches. ``given`` are those of its first, as they came.
    """

    line: PassSite
    site: CallSite
    model: "weakref.ref[Any]"
    learning: Learning
    feed: Feed | None
    first_input: "weakref.ref[Any]"
    began: int
    mode: str | None
    fit: Fit | None = None
    seen: int = 0
    ended: int = 0
    n: int = 0
    trained: bool = False
    is_known: bool = False
    batches: list[Batch] = field(default_factory=list)
    wholes: list[Any] = field(default_factory=list)
    given: list[Any] = field(default_factory=list)
    _cells: int = 0

    @property
    def is_whole(self) -> bool:
        """Whether every batch was kept."""
        return self._cells <= _MOST_CELLS

    def batch_of(
        self,
        output: Any,
        inputs: list[Any],
        labels: list[Any],
        spread: Target | None,
        *,
        learns: bool,
    ) -> Batch:
        """Return the copies of a call. ``spread`` is its target, if that is by token or pixel."""
        n, feed, table = output.shape[0], self.feed, None
        # One batch of each epoch shows whether its rows are the same as before.
        if not (learns and self.is_known and (self.n or not feed)):
            # The loader's rows are the same whatever the loop then does to them.
            own = feed and not feed.is_ahead and inputs_in(feed.batch or [], n)
            table = table_of(own or inputs)
        if spread is None:
            return Batch(n, table, copy_of_output(output), [t.detach().clone() for t in labels])
        trains = learns and (self.trained or self.is_known)  # Sums would slow every step down.
        sums = None if trains else sums_by_row(output, *spread)
        labels = [] if table is None else [table_of([spread[1]], hashed=True)]
        return Batch(n, table, sums, labels, unit=spread[0])

    def add(self, batch: Batch, clock: int) -> None:
        """Take in a batch."""
        self.n, self.ended = self.n + batch.n, clock
        self._cells += sum(part.numel() for part in (batch.output, batch.table) if part is not None)
        if self.is_whole:
            self.batches.append(batch)
        else:
            self.batches.clear()


@dataclass(eq=False)
class Turn:
    """A finished pass.

    Attributes
    ----------
    outputs, labels, sizes
        The network's outputs, each array that may be the labels, and the sizes of the batches.
        All are let go once every score that the user may have taken from them is in ``values``.
    shuffled, drawn
        Whether its loader gives the rows in another order each time, and whether other rows too.
    names
        What the user, or a library, calls the rows.
    rows
        None for a pass that trained. ``table`` is a hash of them all, ``label_key`` of their
        first labels in order, and ``label_set`` of those in any order.
    """

    site: CallSite
    began: int
    ended: int
    learning: Learning
    fit: Fit | None
    seen: int
    mode: str | None
    identity: ModelIdentity
    rows: Rows | None
    outputs: Array | None
    labels: list[Array]
    sizes: list[int]
    shuffled: bool = False
    drawn: bool = False
    names: tuple[str, ...] = ()
    unit: str | None = None
    table: int = 0
    label_key: int = 0
    label_set: int = 0
    values: dict[Hashable, float] = field(default_factory=dict)

    @property
    def for_validation(self) -> bool:
        """Whether the rows are meant for choosing. The user's name goes before a library's."""
        named = {name for name in self.names if is_validation_name(name)}
        tested = any("test" in name.lower() for name in self.names)
        return bool(named - {VALIDATION} if tested else named)

    @property
    def sample(self) -> Sample:
        """The rows of a pass that did not train, with their likeliest labels."""
        assert self.rows is not None
        return Sample(self.rows, fingerprint(self.labels[0]) if self.labels else self.rows)

    @property
    def size(self) -> int:
        """The bytes that letting go of its arrays would free."""
        return 0 if self.outputs is None else self.outputs.nbytes + 16 * len(self.outputs)
