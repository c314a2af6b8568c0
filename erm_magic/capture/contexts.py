"""Give a cell's records what is known around their rows: their frame, and what was declared."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from erm_magic.capture.cell import Subject
from erm_magic.capture.declarations import NONE, Declared, with_rows
from erm_magic.capture.frames import Found, Frames
from erm_magic.capture.lineage import Lineage
from erm_magic.capture.population import population
from erm_magic.capture.readings import Readings
from erm_magic.capture.scoring import merit
from erm_magic.core.records.context import Context
from erm_magic.core.records.fingerprints import digest
from erm_magic.core.records.rows import Positions, Sample, sorted_time_column
from erm_magic.core.records.scores import (
    CrossValidation,
    Folds,
    Holdout,
    Record,
    Search,
    Tally,
    main_of,
)

# Checking one set of rows takes about 20 ms, and more for more values. A cell may spend 100 ms.
_ALLOWANCE, _EACH = 1_000_000, 250_000
# Larger rows are not looked for in frames while watching, unless a column was declared.
_MOST_ROWS = 200_000
# In series that stand one after another, the dates step back on under this share of the rows.
_SERIES = 0.2


class Contexts:
    """Works out each context once, for the records of one cell or of one magic."""

    def __init__(
        self,
        namespace: Mapping[str, Any],
        lineage: Lineage,
        readings: Readings,
        declared: Mapping[str, str],
        *,
        thorough: bool,
    ) -> None:
        self._frames = Frames(namespace, thorough=thorough)
        self._lineage, self._readings, self._declared = lineage, readings, Declared(**declared)
        self._thorough, self._room = thorough, _ALLOWANCE
        self._columns: dict[Hashable, Any] = {}
        self._known: dict[Hashable, tuple[Sequence[Sample] | None, Context]] = {}

    def on_all(self, records: Sequence[Record]) -> list[Record]:
        """Return the records with their contexts. The best scores are the first to be afforded."""
        done = {
            record: self._beside(self._on(record))
            for record in sorted(records, key=_merit, reverse=True)
        }
        return [self._on_sources(done[record]) for record in records]

    def _on_sources(self, record: Record) -> Record:
        if not isinstance(record, CrossValidation) or not record.sources:
            return record
        return replace(record, sources=[[*map(self.on_folds, line)] for line in record.sources])

    def _on(self, record: Record) -> Record:
        if isinstance(record, Search):
            return replace(record, winner=self.on_folds(record.winner))
        return self.on_holdout(record) if isinstance(record, Holdout) else self.on_folds(record)

    def _beside(self, record: Record) -> Record:
        """Add the declared subgroups and baseline, and to a loop's parts their groups and times."""
        if (
            not isinstance(record, Holdout)
            or record.on_training_rows
            or self._declared == Declared()
        ):
            return record
        parts = [
            replace(p, sample=self._declared.on([p.sample], self._frames)[0][0])
            for p in record.parts
        ]
        return self._declared.beside(replace(record, parts=parts), self._frames, self._columns)

    def on_subject(self, subject: Subject) -> Subject:
        """Return the subject of refits with the groups and the times that were declared."""
        if self._declared == Declared():
            return subject
        rows = Sample(self._lineage.read(subject.X_train), self._lineage.labels(subject.y_train))
        (marked,), unmatched = self._declared.on([rows], self._frames)
        timed = self._declared.time not in (None, NONE) and "time" not in unmatched
        return replace(
            subject,
            groups=subject.groups if marked.labels.groups is None else marked.labels.groups,
            times=marked.rows.times if timed else None,
            settled=self._declared.settled,
        )

    def on_holdout(self, record: Holdout) -> Holdout:
        """Return the record with its context, and with the groups and times of its rows."""
        if record.out_of_fold:
            return replace(record, out_of_fold=self.on_folds(record.out_of_fold))
        if record.on_training_rows or isinstance(record.outcome, Tally):
            return record
        fit = record.fit
        marked, context = self._of([fit.sample, record.sample] if fit else [record.sample])
        if marked:
            record = replace(record, sample=marked[-1], fit=fit and replace(fit, sample=marked[0]))
        return replace(record, context=context)

    def on_folds(self, record: CrossValidation) -> CrossValidation:
        """Return the same for a cross-validation. Of a loop, the last fold stands for all."""
        folds = record.folds
        if record.turns:
            return replace(record, turns=[*record.turns[:-1], self.on_holdout(record.turns[-1])])
        if folds.sample is None:
            return record
        marked, context = self._of([folds.sample], digest(folds.first[1]) if folds.first else 1)
        sample = marked[0] if marked else folds.sample
        if _looks_ahead(folds) and sample.rows.times is None and self._declared.time is None:
            (sample,), context = _dated([sample], self._frames.holding([sample]), context, _SERIES)
        folds = replace(folds, sample=sample)
        return replace(record, folds=folds, context=context)

    def _of(
        self, samples: Sequence[Sample], fold: int | None = None
    ) -> tuple[Sequence[Sample] | None, Context]:
        """Return the samples if more is now known of their rows, and their context."""
        names = [
            (s.rows.in_order, s.labels.in_order, id(s.rows.columns), s.rows.groups is None)
            for s in samples
        ]
        weights = samples[-1].rows.weights
        key = *names, fold, weights is not None and digest(weights)
        if key not in self._known:
            marked, unmatched = self._declared.on(samples, self._frames)
            context = Context(
                settled=self._declared.settled,
                overheard=self._declared.groups in (None, NONE),
                unmatched=unmatched,
                thorough=self._thorough,
            )
            if len(samples) > 1 or fold:
                marked, context = self._surrounded(marked, context)
            self._known[key] = None if marked == list(samples) else marked, context
        return self._known[key]

    def _surrounded(self, samples: list[Sample], context: Context) -> tuple[list[Sample], Context]:
        if self._room <= 0 and not self._thorough:
            return samples, replace(context, affordable=False)
        kept = [s.inputs.columns for s in samples if s.inputs and s.inputs.columns]
        self._room -= _EACH + sum(len(c.at) * len(c.names) for c in kept)
        if not self._thorough and sum(map(len, samples)) > _MOST_ROWS:
            return samples, context
        found, rows = self._frames.holding(samples), [sample.rows for sample in samples]
        places = [side.place for side in rows if side.place is not None]
        split = len(places) == len(rows) > 1 and len({s.part and s.part.source for s in rows}) == 1
        # The order that a split or folds were given goes before that of a frame shuffled since.
        order = np.concatenate(places) if split else found[0][1] if found and rows[1:] else None
        whole = len(kept) == len(samples) and all(columns.whole for columns in kept)
        beside = self._frames.beside(found) if whole else None
        context = replace(
            context,
            order=found[0][1] if found and _is_unordered(order, samples) else order,
            beside=beside and self._lineage.store.hold(id(beside), beside),
            population=population(samples, self._frames),
            rankings=tuple(self._readings.rankings(samples)),
            groupings=tuple(self._readings.groupings(samples, found[0][1] if found else None)),
        )
        if self._declared.time is None and not rows[-1].in_time:
            return _dated(samples, found, context)
        return samples, context


def _is_unordered(order: Positions | None, samples: Sequence[Sample]) -> bool:
    """Whether a split kept the rows as they came, so that only their frame can show a shuffle."""
    return order is None or np.array_equal(order, np.arange(sum(map(len, samples))))


def _looks_ahead(folds: Folds) -> bool:
    """Whether the splitter takes the rows to be in time order, as TimeSeriesSplit does."""
    if not folds.dependent or folds.sample is None or folds.first is None:
        return False
    train, test = folds.first
    # A split by groups may test the last rows too, but it leaves no rows out.
    plain = folds.sample.rows.groups is None or len(train) + len(test) < folds.n
    return plain and bool(train.max() < test.min())


def _dated(
    samples: list[Sample], found: Found, context: Context, back: float = 0
) -> tuple[list[Sample], Context]:
    """Return the samples with the dates that sort the frame that they came from, if any do."""
    for source, at in found:
        if column := sorted_time_column(source.data, back):
            parts = np.split(column[1][at], np.cumsum([len(s) for s in samples])[:-1])
            dated = [
                with_rows(s, times=t, dated=False) for s, t in zip(samples, parts, strict=True)
            ]
            return dated, replace(context, dated_by=str(source.names[column[0]]))
    return samples, context


def _merit(record: Record) -> float:
    record = main_of(record)
    value = record.outcome.value if isinstance(record, Holdout) else record.value
    return merit(value, record.metric)
