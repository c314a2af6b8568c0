"""What has been seen since loading, in bounded memory. It joins the facts into records."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import starmap
from types import FrameType
from typing import Any, NamedTuple

from erm_magic.capture import facts, log_facts, validations
from erm_magic.capture.arrays import rows_in, snapshot
from erm_magic.capture.backlog import LONG_LOOP, Backlog
from erm_magic.capture.calls import Call, Watched
from erm_magic.capture.cell import CellState, Recording
from erm_magic.capture.cell_numbers import numbers_of, numbers_printed
from erm_magic.capture.cell_scores import CellScores, Observed, with_own_training_scores
from erm_magic.capture.contexts import Contexts
from erm_magic.capture.expressions import MEETS
from erm_magic.capture.groups import Groups
from erm_magic.capture.handwritten import Reconciler
from erm_magic.capture.hindsight import reviewed
from erm_magic.capture.lineage import Lineage
from erm_magic.capture.logs import Logs
from erm_magic.capture.lookups import scope_of
from erm_magic.capture.loops import gather
from erm_magic.capture.matching import as_reported
from erm_magic.capture.measuring import Pairer
from erm_magic.capture.memory import PerFit
from erm_magic.capture.models import Models
from erm_magic.capture.networks.following import Networks
from erm_magic.capture.operands import Operands
from erm_magic.capture.predictions import Prediction
from erm_magic.capture.purity import is_pure
from erm_magic.capture.readings import Readings
from erm_magic.capture.runs import gather_runs
from erm_magic.capture.scoring import is_corner, unless_slow
from erm_magic.capture.silence import unwarned
from erm_magic.capture.source import Flow
from erm_magic.capture.subgroup_loops import SubgroupLoops
from erm_magic.capture.subjects import Subjects, with_test_groups
from erm_magic.capture.surroundings import Surroundings
from erm_magic.capture.training_score import Allowance, predict_unnoticed
from erm_magic.capture.trials import by_trial, next_trial
from erm_magic.capture.words import turn_of
from erm_magic.core.records.rows import Sample
from erm_magic.core.records.scores import (
    CallSite,
    CrossValidation,
    Folds,
    Holdout,
    Tally,
)
from erm_magic.core.records.searches import FoldLog

_MOST_LOGS, _MOST_NUMBERS = 8, 5000


class _Running(NamedTuple):
    cell: CellState
    scores: CellScores
    operands: Operands
    subjects: Subjects
    subgroups: SubgroupLoops


class Session:
    """Takes the facts of each cell in turn."""

    def __init__(self, flow: Flow) -> None:
        self.models, self.groups = Models(Lineage()), Groups()
        self.searches: PerFit[Folds] = PerFit()
        self._logs: dict[int, FoldLog] = {}
        self.pairer, self._flow = Pairer(self.models, self._logs), flow
        self._validated: deque[Observed] = deque(maxlen=4)
        self._running: _Running | None = None
        self.declared: Mapping[str, str] = {}
        self._readings = Readings()
        self.networks = Networks(self.models, self.groups)

    def begin(self, cell: CellState) -> None:
        """Make this the running cell, unless it is already."""
        if self._running is None or self._running.cell is not cell:
            operands = Operands(self._flow, self.models.predictions)
            subjects, loops = Subjects(self.models, cell), SubgroupLoops(cell.source)
            self._running = _Running(cell, CellScores(), operands, subjects, loops)
            self.models.allowance = Allowance()

    @property
    def _now(self) -> _Running:
        assert self._running is not None
        return self._running

    def prepare(self, call: Call, watched: Watched) -> None:
        """Read a call's rows as it begins, unless they are one more batch of a long loop."""
        scores, frames = self._now.scores, self._site(call.callers).frames
        if watched.learns and call.name != "partial_fit":
            scores.calls_since_fit.clear()
        scores.calls_since_fit[frames] += 1
        call.folds = FoldLog() if watched.inside != "nothing" else None
        repeats = watched.inside == "nothing" and scores.calls_since_fit[frames] > LONG_LOOP
        repeats = repeats and (watched.learns or not self._now.subgroups.reached(call.callers))
        if repeats and watched.learns:
            self.models.learns_unseen(call.owner, 1)
        elif not repeats and not scores.goes_through_batches(frames):
            data = call.positional(watched.rows or 0)
            call.source = self.models.read(data, call.owner, learns=watched.learns)

    def counts(self, fact: facts.Fact, call: Call, backlog: Backlog) -> bool:
        """Count a score and say so, if a long loop needs no more of it than that."""
        site = self._site(call.callers, steered=call.steered)
        return isinstance(fact, facts.Measured) and self._now.scores.counts(fact, site, backlog)

    @unwarned()
    def add(self, fact: facts.Fact, call: Call) -> None:
        """Take in one fact about a call that the user made."""
        if isinstance(fact, facts.BatchFact):
            self.networks.add(fact)
            return
        cell, around = self._now.cell, Surroundings(call.callers, self._now.cell, self._flow)
        site = self._site(call.callers, steered=call.steered)
        if not isinstance(fact, facts.Forwarded):
            self.networks.settle()
        if isinstance(fact, facts.Predicted | facts.Measured | facts.Counted | facts.Validated):
            site = replace(site, turn=turn_of(around, cell.source))
        match fact:
            case facts.Forwarded():
                self.networks.forwarded(fact, site, around)
            case facts.Reported():
                self.networks.report(fact, around)
            case facts.Split(arrays, parts) if all(map(rows_in, arrays)):
                self.models.lineage.add_split(arrays, parts)
            case facts.Folded():
                self._folded(fact, call, around)
            case facts.Wrapped():
                self.models.inputs.wrapped(fact)
                self._now.subjects.wrapped(fact)
            case facts.Sliced():
                self.models.inputs.sliced(fact)
            case facts.Loaded():
                self.models.loaded(fact)
            case facts.Transformed():
                self.models.steps.transformed(fact, cell.number)
            case facts.Fitted():
                self.models.fitted(fact, cell.number)
                self._now.subjects.fitted(fact)
                self._readings.fitted(fact, cell.number)
            case facts.Ranked():
                self._readings.ranked(fact, cell.number)
            case facts.Grouped():
                self._readings.grouped(fact, cell.number)
            case facts.Predicted():
                if made := self._predicted(fact, site, around):
                    self._now.operands.after_prediction(around, made, fact.output)
            case facts.Measured():
                self._measured(fact, site, around, wrapped=call.wrapped)
            case facts.Counted():
                self._counted(fact, site, around)
            case log_facts.Logged() | log_facts.LoggedFolds():
                logs = Logs(self.models, self.groups, site, around)
                self._now.scores.records += logs.records(fact, self._now.scores.records)
            case log_facts.Used():
                self.models.unread.put(fact.data, (id(fact.model), fact.stops), changing=True)
            case log_facts.Suggested():
                self._now.scores.trial = next_trial(self._now.scores.trial, fact)
            case facts.Validated() if fact.source and rows_in(fact.y) == len(fact.source.rows):
                self._validation(fact, call.folds, site, around)

    @unwarned()
    def printed(self, text: str, frames: Sequence[FrameType]) -> None:
        """Take in text that the user's code has printed."""
        work, around = self._now, Surroundings(frames, self._now.cell, self._flow)
        if not around.places or len(work.scores.printed) > _MOST_NUMBERS:
            return
        numbers = numbers_printed(text, around)
        work.scores.printed += [replace(number, at=self.networks.clock) for number in numbers]
        if MEETS in around.uses and not all(map(work.scores.is_latest_score, numbers)):
            site = replace(self._site(frames), turn=turn_of(around, work.cell.source))
            scopes = [(scope_of(frame), source) for frame, source, _, _ in around.places]
            work.operands.note(site, around.uses, scopes)

    @unwarned()
    def end(self, last_value: Any) -> Recording:
        """Return the cell's records, with those that its numbers confirm."""
        work, cell = self._now, self._now.cell
        self._running = None
        self.networks.close(cell.number)
        numbers = numbers_of(cell, self._flow, work.scores, work.operands, last_value)
        # A fold loop's variables hold only its last fold.
        moments = [m for m in work.operands.moments if m.site.frames or not work.scores.splitting]
        reconciler = Reconciler(self.models, self.pairer, self.groups, cell)
        records = reconciler.reconcile(
            work.scores.records,
            [*self._validated, *work.scores.observed],
            moments,
            numbers,
            partial(self.networks.scores, cell=cell.number),
        )
        self._validated.extend(
            s for s in work.scores.observed if isinstance(s.record, CrossValidation) and not s.pair
        )
        records = work.subgroups.gather(records)
        records = gather(with_own_training_scores(gather_runs(by_trial(records, numbers), numbers)))
        records = [record for record in records if not work.scores.lacks_folds(record)]
        contexts, subject = self.contexts(cell.namespace), work.subjects.last(self.groups)
        found = tuple(contexts.on_all([as_reported(record, numbers) for record in records]))
        subject = subject and with_test_groups(contexts.on_subject(subject), found)
        return Recording(found, subject=subject)

    def contexts(self, namespace: Mapping[str, Any], *, thorough: bool = False) -> Contexts:
        """Return what finds the frames, among these variables, that records' rows came from."""
        lineage = self.models.lineage
        thorough = thorough or lineage.thorough
        return Contexts(namespace, lineage, self._readings, self.declared, thorough=thorough)

    def _site(self, frames: Sequence[FrameType], *, steered: bool = False) -> CallSite:
        places = tuple((f.f_code.co_filename, f.f_lineno, f.f_lasti) for f in frames)
        cell, scores = self._now.cell, self._now.scores
        trial, subgroup = scores.trial if steered else None, self._now.subgroups.reached(frames)
        return CallSite(cell.number, places, scores.splitting, steered, trial, subgroup)

    def _folded(self, fact: facts.Folded, call: Call, around: Surroundings) -> None:
        log, n = call.folds, rows_in(fact.X)
        if log is None:
            number = self._now.cell.passes.get(id(fact.splitter), -1)
            self._now.scores.splitting = number, n
            log = self._logs.setdefault(number, FoldLog())
            for old in list(self._logs)[:-_MOST_LOGS]:
                del self._logs[old]
        if fact.groups is not None and n and not log.sizes:
            own = call.source and len(call.source.rows) == n
            rows = call.source.rows if own else self.models.lineage.read(fact.X)
            log.groups = self.groups.add(rows, fact.groups, log, around.marks)
        log.add(fact.train, fact.test, fact.splitter)

    def _predicted(
        self, fact: facts.Predicted, site: CallSite, around: Surroundings
    ) -> Prediction | None:
        with self._now.cell.printout.muted():
            if fact.output is None and fact.source and is_pure(fact.model):
                fact = replace(
                    fact, output=predict_unnoticed(fact.model, fact.method, fact.source.given)
                )
            made = self.models.predicted(fact, site)
        if made is not None:
            grouped = self.groups.lead_to(made.rows, lambda: around.given)
            made = replace(
                made, label=around.label_of(fact.model), clues=around.clues, grouped=grouped
            )
            self.models.keep(made)
            self._now.subjects.predicted(fact, made)
        return made

    def _measured(
        self, fact: facts.Measured, site: CallSite, around: Surroundings, *, wrapped: bool
    ) -> None:
        scores = self._now.scores
        own = self._predicted(fact.predicted, site, around) if fact.predicted else None
        if fact.predicted and not own:
            return
        if not (found := list(self.pairer.measured(fact, own, around.origin, site))):
            scores.missed(fact, site)
        for pair, scored, changes in found:
            pair = replace(
                pair,
                for_validation=around.names_validation(fact.truth),
                named_test=any(map(around.names_test, (fact.truth, fact.guess))),
            )
            whole = scores.has_room_for(site, scored.metric, scored.value, scored.n)
            outcome = scored if self.models.lineage.thorough else unless_slow(scored)
            if whole and pair.is_nameless:
                pair = self.pairer.named(pair, around, fact.guess)
            record = pair.record(
                outcome if whole else Tally(scored.metric, scored.value), self.groups
            )
            record = replace(record, **changes) if isinstance(record, Holdout) else record
            record = replace(record, summary_of=fact.summary_of)
            record = reviewed(record, pair, self.models, fact.guess)
            report = fact.values is None and (not fact.summary_of or is_corner(pair, scored))
            scores.add(
                Observed(record, around.clues, pair, report, wrapped and bool(fact.values)), fact
            )
            self._now.subjects.scored(pair, scored)

    def _counted(self, fact: facts.Counted, site: CallSite, around: Surroundings) -> None:
        if found := self.pairer.counted(fact, site):
            pair = replace(
                found[0],
                for_validation=around.names_validation(fact.y),
                named_test=around.names_test(fact.y),
            )
            record, label = pair.record(found[1], self.groups), around.label_of(fact.model)
            self._now.scores.records.append(replace(record, evidence="observed", label=label))

    def _validation(
        self, fact: facts.Validated, log: FoldLog, site: CallSite, around: Surroundings
    ) -> None:
        work, sample = self._now, Sample(fact.source.rows, self.models.lineage.labels(fact.y))
        groups = (
            log.groups if log.groups is not None else self.groups.add(sample.rows, fact.groups, log)
        )
        sample = self.groups.on(sample)[0].declare(groups=groups, weights=snapshot(fact.weights))
        label = around.label_of(fact.model)
        log.stopped_on = tuple(filter(None, starmap(self.models.inputs.sample, fact.stopped_on)))
        if fact.predicted:
            if made := validations.out_of_fold_predictions(fact, sample, log, site):
                self.models.keep(replace(made, label=label, clues=around.clues))
        elif fact.results:
            for record in validations.cross_validations(fact, sample, log, site):
                work.scores.add(Observed(replace(record, label=label), around.clues))
                work.subjects.validated(fact, record)
        else:
            self.searches.put(
                fact.model, folds := log.folds(fact.model.n_splits_, sample, snapshot(fact.y))
            )
            work.scores.records += validations.searches(fact, folds, site)
