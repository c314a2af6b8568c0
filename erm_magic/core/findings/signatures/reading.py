"""Put a record's two sides into one table, or say why that cannot be done."""

import numpy as np

from erm_magic.core.findings.inspection import Inspection
from erm_magic.core.findings.signatures.stacked import Stacked
from erm_magic.core.findings.signatures.table import Table, codes_of
from erm_magic.core.metrics.arrays import is_one_hot
from erm_magic.core.records.columns import Floats, is_coded
from erm_magic.core.records.context import Context
from erm_magic.core.records.fold_rows import has_independent_rows
from erm_magic.core.records.rows import Positions, Rows, Sample
from erm_magic.core.records.scores import CrossValidation

# No pattern can be told from chance on fewer rows.
_FEWEST_TRAINED, _FEWEST_SCORED = 12, 2
# More labels than this are measurements, or too many to give each a column.
_MOST_CLASSES = 200
# Under a metric that says nothing of it, whole numbers with up to this many values are classes.
_LIKELY_CLASSES = 20
ASK = "which %erm_bound with --train does"
_UNREAD = "the columns, which are too wide, or no longer at hand"


def table_of(case: Inspection, context: Context) -> Table | str:
    """Return the table, or else what was not checked and why."""
    folds = case.record.folds if isinstance(case.record, CrossValidation) else None
    first = folds.first if folds and case.whole else None
    sides = [case.whole] if case.whole else [case.train, case.test]
    samples = [side for side in sides if side is not None]
    if len(samples) < len(sides):
        return "the columns, since the training rows were not seen"
    read = [values for sample in samples if (values := _values(sample))]
    if len(read) < len(samples):
        return _UNREAD
    if len({(X.shape[1], y.shape[1]) for X, y, _ in read}) > 1:
        return "the columns, which differ between the two sides"
    X = Stacked([side[0] for side in read])
    labels = np.concatenate([side[1] for side in read])
    if first:
        train, test = (np.flatnonzero(np.isin(read[0][2], side)) for side in first)
    else:
        # Of folds that were not seen, the last fifth stands for the rows that some fold scored.
        cut = len(labels) * 4 // 5 if case.whole else len(read[0][0])
        train, test = np.split(np.arange(len(labels)), [cut])
    if len(train) < _FEWEST_TRAINED or len(test) < _FEWEST_SCORED:
        return "the columns, since the rows are too few"
    if (target := _target(labels, case)) is None:
        return "the columns, since there is no single target"
    trained, scored = samples[0].rows, samples[-1].rows
    assert trained.columns is not None
    return Table(
        X,
        target[0],
        train,
        test,
        trained.columns.names,
        target[1],
        context,
        whole=len(labels) == sum(map(len, samples)),
        folded=case.whole is not None,
        seen=case.whole is None or first is not None,
        random=scored.part is not None,
        last_block=_ends_in_blocks(case),
        grouped=scored.groups is not None,
        dated=scored.times is not None and (scored.dated or context.dated_by is not None),
        unapplied=_unapplied(trained, scored),
        learned=_learned(scored, folded=case.whole is not None),
    )


def _ends_in_blocks(case: Inspection) -> bool:
    record = case.record
    if not isinstance(record, CrossValidation) or len(record.turns) < len(record.scores):
        return False
    labels = np.concatenate([turn.sample.labels.values for turn in record.turns])
    changes = int(np.count_nonzero(labels[1:] != labels[:-1]))
    return has_independent_rows(record) and changes < len(np.unique(labels))


def _unapplied(trained: Rows, scored: Rows) -> tuple[str, ...]:
    applied = {step.name for step in scored.steps}
    return tuple(s.name for s in trained.steps if s.learns != "rows" and s.name not in applied)


def _learned(scored: Rows, *, folded: bool) -> frozenset[str]:
    """Scaling a training part once, ahead of its folds, counts as seen: it moves no score."""
    seen = {step.learns for step, rows in scored.steps.items() if rows.mean() > 0.5}
    ahead = folded and scored.part is not None and not scored.part.held_out
    return frozenset(seen | {"inputs"} if ahead else seen)


def _values(sample: Sample) -> tuple[Floats, Floats, Positions] | None:
    """Return the inputs and the labels of the rows of which both were kept, and their positions."""
    X, y = sample.inputs.columns if sample.inputs else None, sample.labels.columns
    if X is None or y is None or X.values is None or y.values is None:
        return None
    if len(X.at) == len(y.at) and np.array_equal(X.at, y.at):
        return X.values, y.values, X.at
    at, ours, theirs = np.intersect1d(X.at, y.at, assume_unique=True, return_indices=True)
    return X.values[ours], y.values[theirs], at


def _target(labels: Floats, case: Inspection) -> tuple[Floats, Floats | None] | None:
    """Return one column of labels, and their classes unless they are numbers."""
    one_hot = is_one_hot(labels)
    if not np.isfinite(labels).all() or (labels.shape[1] > 1 and not one_hot):
        return None
    y, text = labels[:, 0], is_coded(labels)[0]
    y = labels.argmax(axis=1).astype(np.float64) if one_hot else y
    metric = case.record.metric
    if not y.std() or (metric.needs == "numbers" and metric.family != "function"):
        return (y, None) if y.std() else None
    y = codes_of(y)[0].astype(np.float64) if text else y
    classes = np.unique(y)
    if metric.family == "function" and not text:
        return y, None if len(classes) > _LIKELY_CLASSES or (classes % 1).any() else classes
    return (y, classes) if len(classes) <= _MOST_CLASSES else None
