"""Make a turn of a finished pass: whose rows they are, and which arrays are worth keeping."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from erm_magic.capture.networks.forms import forms_of
from erm_magic.capture.networks.learning import rows_of
from erm_magic.capture.networks.passes import Pass, Turn
from erm_magic.capture.networks.tensors import is_in_order, is_whole, repeats_rows, to_array
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.fingerprints import digest, share_among
from erm_magic.core.records.rows import Part, Rows
from erm_magic.core.records.scores import ModelIdentity

_HELD_OUT = re.compile(r"(?i)^(?!.*train).*(test|(?<!e)val|dev|hold|(^|_|^[xy])te?$)")
_TRAINING_ROWS = Part(held_out=False, source=frozenset(), nested=False)
# The checks that read columns get a copy of up to this many numbers.
_MOST_VALUES = 1_500_000


def finished(done: Pass, last: Turn | None) -> Turn | None:
    """Return the pass as arrays, unless a part of it is missing. ``last`` may share its rows."""
    batches, learning = done.batches, done.learning
    loader = done.feed.loader if done.feed else None
    if done.trained and loader is not None:
        learning.per_epoch = max(learning.per_epoch, done.n)
        if done.feed and done.feed.is_exhausted:
            learning.went_through(loader)
    if (outputs := to_array([batch.output for batch in batches])) is None:
        return None
    given = [
        batch.labels if batch.target is None else [batch.target, *batch.labels] for batch in batches
    ]
    found = (to_array(column) for column in zip(*given, strict=False))
    labels = [array for array in found if array is not None]
    labels = [a for i, a in enumerate(labels) if not any(np.array_equal(a, b) for b in labels[:i])]
    trains = done.trained or any(batch.table is None for batch in batches)
    table = None if trains else to_array([batch.table for batch in batches])
    rows = None if table is None else _rows(done, table, loader, last)
    if rows is None and not trains:
        return None
    fit, seen = (
        (learning.fit, learning.seen) if done.trained and done.feed else (done.fit, done.seen)
    )
    if done.trained and not done.feed:
        seen += done.n
    trained = fit.sample.rows.as_set if fit else None
    identity = ModelIdentity(hash((done.line.learner.key, trained)), "forward")
    return Turn(
        *(done.site, done.began, done.ended, learning, fit, seen, done.mode),
        replace(identity, outputs=digest(outputs)) if rows else identity,
        *(rows, outputs, labels, [batch.n for batch in batches]),
        table=0 if table is None else digest(table),
        drawn=loader is not None
        and not is_in_order(loader)
        and (loader.drop_last or repeats_rows(loader)),
        shuffled=loader is not None and not is_in_order(loader),
    )


def _rows(done: Pass, table: Array, loader: Any, last: Turn | None) -> Rows:
    rows = last.rows if last and last.table == digest(table) else None
    if rows and last and last.fit and done.fit and last.fit.sample is done.fit.sample:
        return rows
    rows = rows or rows_of(table, copied=table.dtype.kind == "f" and table.size <= _MOST_VALUES)
    rows = rows if loader is None else named_by(loader, rows)
    training = _is_trained_on(done, loader, rows)
    done.learning.scored = done.learning.scored if training else rows.values
    return replace(rows, part=_TRAINING_ROWS if training else None)


def named_by(loader: Any, rows: Rows) -> Rows:
    """Return the rows with their loader's names, which outlast alterations at random."""
    start = hash((id(loader.dataset), len(rows), is_whole(loader) or id(loader.sampler))) % 2**62
    index = np.arange(start, start + len(rows), dtype=np.uint64)
    groups = rows.values if repeats_rows(loader) else None  # A row drawn twice counts once.
    return replace(rows, index=index, counts_up=False, groups=groups)


def _is_trained_on(done: Pass, loader: Any, rows: Rows) -> bool:
    """Whether the user asks for the training score. Rows with another name are a leak."""
    learning = done.learning
    if loader is not None and (loader in learning.loaders or learning.has_read(loader.dataset)):
        return True
    if done.fit is None:
        return False
    trained = done.fit.sample.rows
    # With few distinct rows, fresh ones are all found among the training rows too.
    telling = rows.collision * len(trained) < 1 or rows.as_set == trained.as_set
    if telling and share_among(rows.values, trained.values) == 1:
        return not any(map(_HELD_OUT.search, done.line.names))
    whole = getattr(getattr(loader, "dataset", None), "__dict__", {}).get("dataset")
    return whole is not None and learning.has_read(whole)


def let_go(turns: Sequence[Turn]) -> None:
    """Keep only the scores of a line's turns, but for the last and those that are best in any."""
    held = [turn for turn in turns if turn.outputs is not None]
    forms = [form for form in forms_of(held[-1]) if form.usual or held[-1].rows] if held else []
    kept = set(held[-1:])
    for form in forms:
        merits = np.array([form.value(turn) for turn in held])
        merits *= 1 if form.metric.higher_is_better else -1
        kept |= {held[np.nan_to_num(merits, nan=-np.inf).argmax()]} if held[-1].rows else set()
    for turn in (turn for turn in held if turn not in kept):
        turn.outputs, turn.labels = None, []
        turn.rows = turn.rows and held[-1].rows
