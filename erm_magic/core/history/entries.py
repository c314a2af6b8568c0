"""A cell's results, grouped into tables, and which of them are worth keeping."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from erm_magic.core.assess import assess
from erm_magic.core.history.ledger import TestSetUsage
from erm_magic.core.history.loops import with_inherited_leaks
from erm_magic.core.records.fits import Tuning
from erm_magic.core.records.runs import Run
from erm_magic.core.records.scores import Holdout, Record, Search, Usage, main_of
from erm_magic.core.results.evaluation import Evaluation, Finding
from erm_magic.core.results.report import Report

_MOST_ROWS_KEPT = 3_000_000
# A held-out row takes as much room as this many of a fold's predictions, at least.
_VALUES_A_ROW = 4
# The first few multiples of this lie evenly around a circle, however few they are.
_GOLDEN = 0.618034


@dataclass(frozen=True, eq=False)
class Entry:
    """One result of a cell. It is assessed when shown, so that all candidates are counted.

    Attributes
    ----------
    score
        The result without any interval.
    usage
        The looks at its rows; None for a training score.
    findings
        Those that depend on the rest of the notebook.
    """

    record: Record
    score: Evaluation
    usage: TestSetUsage | None
    tunings: tuple[Tuning, ...] = ()
    findings: tuple[Finding, ...] = ()

    @property
    def run(self) -> Run | None:
        """The training run of which it is a look."""
        return self.record.run

    @property
    def aside(self) -> bool:
        """Whether it gives the card only a curve, and findings on its rows."""
        return self.run is not None and self.run.aside

    def assess(self, delta: float, *, declared: bool = False) -> Report:
        """Return the entry's report, as the count of looks at its rows stands now.

        ``declared`` adds what the user has said of those rows to ``%erm_bound``.
        """
        looks, record, cell = self.usage or TestSetUsage(candidates=1), self.record, self.score.cell
        said = looks.declared if declared else Usage()
        count, adaptive = max(looks.candidates, said.candidates), looks.adaptive or said.adaptive
        usage = Usage(count, adaptive, self.tunings, looks.longest_run[0])
        report = assess(
            with_inherited_leaks(record), looks.rivals.with_luck(usage, record), delta=delta
        )
        found = (*report.findings, *self.findings)
        causes = sorted((f for f in found if f.spoils), key=lambda f: f.severity != "invalid")
        # A threshold may be one row's own score, whose digits are not saved.
        threshold = None if isinstance(record, Search) else record.threshold
        (result,) = report.evaluations
        result = replace(
            result,
            counted=result.counted or looks.counted,
            cell=cell,
            spoiled_by=causes[0].code if causes else None,
            for_validation=isinstance(record, Holdout) and record.for_validation,
            threshold=None if threshold is None else float(f"{threshold:.4g}"),
            scored_as=self.score.scored_as,
            sweep_of=self.score.sweep_of,
            turn=self.score.turn,
            step=result.step or self.score.step,
        )
        found = tuple(replace(f, cell=f.cell or cell) for f in found)
        return replace(report, evaluations=(result,), findings=found)


def tables(entries: Iterable[Entry]) -> list[list[Entry]]:
    """Group entries by their rows and metric."""
    found: dict[Hashable, list[Entry]] = defaultdict(list)
    for entry in entries:
        found[entry.usage, entry.score.metric, entry.score.options].append(entry)
    return list(found.values())


def leading(entries: Sequence[Entry], most: int, fewest: int = 1) -> list[Entry]:
    """Return, in order, as many entries as fit: the best of each table first."""
    places = {e: place for table in tables(entries) for place, e in enumerate(_by_worth(table))}
    chosen: set[Entry] = set()
    rows = 0
    for entry in sorted(entries, key=lambda entry: -places[entry])[::-1][:most]:
        rows += _rows_held(entry.record)
        if rows <= _MOST_ROWS_KEPT or len(chosen) < fewest:
            chosen.add(entry)
    return [entry for entry in entries if entry in chosen]


def _by_worth(table: list[Entry]) -> list[Entry]:
    """Order a table by merit. After its best, a curve needs thresholds from all over its range."""
    best, *rest = ranked = sorted(table, key=lambda entry: -entry.score.merit)
    cut = [e for e in rest if isinstance(e.record, Holdout) and e.record.threshold is not None]
    if len(cut) < len(table) / 2:
        return ranked
    return [best, *(rest[i] for i in sorted(range(len(rest)), key=lambda i: i * _GOLDEN % 1))]


def _rows_held(record: Record) -> int:
    if not isinstance(record, Holdout):
        folds = main_of(record).folds
        return sum(guess.size for fold in folds.outputs for guess in fold) // _VALUES_A_ROW
    looks = max(1, len(record.run.whole)) if record.run else 1
    return looks * len(record.sample) + (record.train.n if record.train else 0)
