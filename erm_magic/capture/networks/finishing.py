"""Make a turn of a finished pass: whose rows they are, and which arrays are worth keeping."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from erm_magic.capture.networks.forms import forms_of
from erm_magic.capture.networks.learning import is_worth_copying, rows_of
from erm_magic.capture.networks.passes import Pass, PassSite, Turn
from erm_magic.capture.networks.places import as_labels
from erm_magic.capture.networks.tensors import is_in_order, is_whole, repeats_rows, to_array
from erm_magic.capture.predictions import Prediction
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.fingerprints import digest, hash_rows, set_digest, share_among
from erm_magic.core.records.rows import Part, Rows
from erm_magic.core.records.scores import ModelIdentity

_HELD_OUT = re.compile(r"(?i)^(?!.*train).*(test|(?<!e)val|dev|hold|(^|_|^[xy])te?$)")
_MOST_NAMES = 100
_VALIDATION_ROWS = Part(held_out=True, source=frozenset(), nested=True)
_TRAINING_ROWS = Part(held_out=False, source=frozenset(), nested=False)


def finished(done: Pass, last: Turn | None) -> Turn | None:
    """Return the pass as arrays, unless a part of it is missing. ``last`` may share its rows."""
    batches, learning = done.batches, done.learning
    loader = done.feed.loader if done.feed else None
    if done.trained and done.feed:
        learning.went_through(loader, done.n, to_the_end=done.feed.is_exhausted)
    given = [batch.output for batch in batches]
    if any(output is None for output in given) or (outputs := to_array(given)) is None:
        return None
    fit, seen = done.fit, done.seen + done.n * done.trained
    # A step may call the network twice, and learn from one call. The other is no score either.
    in_training = done.feed is not None and learning in done.feed.learners
    if in_training:
        fit, seen = learning.fit, learning.seen
    model = hash((done.line.learner.key, fit.sample.rows.as_set if fit else None))
    shuffled = loader is not None and not is_in_order(loader)
    trains = done.trained or in_training or any(batch.table is None for batch in batches)
    identity = ModelIdentity(model, "forward", 0 if trains else digest(outputs))
    turn = Turn(
        *(done.site, done.began, done.ended, learning, fit, seen, done.mode, identity),
        *(None, outputs, _labels(done), [batch.n for batch in batches], shuffled),
        drawn=shuffled and (loader.drop_last or repeats_rows(loader)),  # type: ignore[union-attr]
        names=done.line.names,
        unit=batches[0].unit,
    )
    if trains:
        return turn
    if (table := to_array([batch.table for batch in batches])) is None:
        return None
    turn.table = digest(table)
    same = last if last and last.table == turn.table else None
    turn.rows = _rows(done, table, turn.labels, loader, same)
    if turn.labels:
        turn.label_key = digest(turn.labels[0])
        alike = last is not None and last.label_key == turn.label_key
        turn.label_set = last.label_set if last and alike else set_digest(hash_rows(turn.labels[0]))
    return turn


def _labels(done: Pass) -> list[Array]:
    """Return each array that may be a pass's labels, once."""
    given = [b.labels if b.target is None else [b.target, *b.labels] for b in done.batches]
    found = [to_array(column) for column in zip(*given, strict=False)]
    wholes = (as_labels(whole, done.n) for whole in done.wholes)
    found += [to_array([whole.detach().clone()]) for whole in wholes if whole is not None]
    labels = [array for array in found if array is not None]
    return [a for i, a in enumerate(labels) if not any(np.array_equal(a, b) for b in labels[:i])]


def _rows(
    done: Pass, table: Array, labels: Sequence[Array], loader: Any, same: Turn | None
) -> Rows:
    rows = same.rows if same else None
    if rows and same and same.fit and done.fit and same.fit.sample is done.fit.sample:
        return rows
    rows = rows or rows_of(table, copied=is_worth_copying(table))
    if loader is not None:
        # A trainer may make a new dataset of the same rows for each look.
        names, start = done.learning.names, _name_of(loader, rows)
        room = len(names) < _MOST_NAMES or rows.in_order in names
        rows = named_by(loader, rows, names.setdefault(rows.in_order, start) if room else start)
    training = _is_trained_on(done, loader, rows, labels)
    done.learning.scored = done.learning.scored if training else rows.values
    return replace(rows, part=_TRAINING_ROWS if training else None)


def _name_of(loader: Any, rows: Rows) -> int:
    return hash((id(loader.dataset), len(rows), is_whole(loader) or id(loader.sampler))) % 2**62


def named_by(loader: Any, rows: Rows, start: int | None = None) -> Rows:
    """Return the rows with their loader's names, which outlast alterations at random."""
    start = _name_of(loader, rows) if start is None else start
    index = np.arange(start, start + len(rows), dtype=np.uint64)
    groups = rows.values if repeats_rows(loader) else None  # A row drawn twice counts once.
    return replace(rows, index=index, counts_up=False, groups=groups)


def _is_trained_on(done: Pass, loader: Any, rows: Rows, labels: Sequence[Array]) -> bool:
    """Whether the user asks for the training score. Rows with another name are a leak."""
    learning = done.learning
    if loader is not None and (loader in learning.loaders or learning.has_read(loader.dataset)):
        return True
    if done.fit is None:
        return False
    trained = done.fit.sample.rows
    # With few distinct rows, fresh ones are all found among the training rows too.
    telling = rows.collision * len(trained) < 1 or rows.as_set == trained.as_set
    stored = loader is not None and (
        loader in learning.begun or learning.has_stored(loader, done.n)
    )
    stored = stored or any(map(learning.has_labels, labels))
    if stored or (telling and share_among(rows.values, trained.values) == 1):
        return not any(map(_HELD_OUT.search, done.line.names))
    whole = getattr(getattr(loader, "dataset", None), "__dict__", {}).get("dataset")
    return whole is not None and learning.has_read(whole)


def prediction_of(line: PassSite, turn: Turn) -> Prediction | None:
    """Return a pass's outputs as the metrics that follow may be given them."""
    if (rows := turn.rows) is None or turn.outputs is None or turn.unit:
        return None
    fit = turn.fit if rows.part is None else None
    rows = replace(rows, part=_VALIDATION_ROWS) if fit and turn.for_validation else rows
    made = Prediction(turn.site, line.learner, "forward", rows, turn.outputs, label=line.label)
    last_batch = turn.sizes[-1] if len(turn.sizes) > 1 else None
    return replace(made, clues=line.clues, mode=turn.mode, fit=fit, last_batch=last_batch)


def note_look(turns: Sequence[Turn], *, stops: bool) -> None:
    """Take note of a run's latest look at held-out rows. Validation rows pick before others do."""
    first, turn = turns[0], turns[-1]
    if turn.rows is None or turn.rows.part or turn.seen <= first.seen:
        return
    learning = turn.learning
    sample = learning.watched[0] if learning.watched else None
    again = sample is not None and sample.rows.as_set == turn.rows.as_set
    sample = sample if sample and again else turn.sample
    if again or learning.watched is None or turn.for_validation:
        learning.watched = sample, range(first.seen, turn.seen)
    if stops:
        learning.stop_on(sample)
        turn.fit = turn.fit and replace(turn.fit, stopped_on=learning.stopped_on)


def let_go(turns: Sequence[Turn], any_metric: bool) -> None:
    """Keep only the scores of a line's turns, but for the last and those that are best in any.

    The rarer ones take long, and are worked out only where a library may report ``any_metric``.
    """
    held = [turn for turn in turns if turn.outputs is not None]
    every = forms_of(held[-1]) if held else []
    forms = [form for form in every if form.usual or (any_metric and held[-1].rows)]
    kept = set(held[-1:])
    kept |= {form.best(held) for form in forms if held[-1].rows}
    for turn in held:
        for form in forms:
            form.value(turn)
        if turn not in kept:
            turn.outputs, turn.labels = None, []
            turn.rows = turn.rows and held[-1].rows
