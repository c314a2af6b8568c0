"""Join a network's calls with the loaders' batches, the losses and the gradients around them."""

import sys
import weakref
from collections import deque
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from erm_magic.capture import facts
from erm_magic.capture.groups import Groups
from erm_magic.capture.loops import FEWEST_ROWS
from erm_magic.capture.models import Models
from erm_magic.capture.networks import tensors
from erm_magic.capture.networks.confirming import looks_of, records_of
from erm_magic.capture.networks.finishing import finished, let_go, note_look, prediction_of
from erm_magic.capture.networks.histories import Histories
from erm_magic.capture.networks.means import confirm_with_means
from erm_magic.capture.networks.passes import Batch, Feed, Pass, PassSite, Turn
from erm_magic.capture.networks.places import is_variable, labels_around, line_at, values_of
from erm_magic.capture.networks.positions import target_of
from erm_magic.capture.networks.sources import stored_labels
from erm_magic.capture.shown import Shown
from erm_magic.capture.surroundings import Surroundings
from erm_magic.capture.words import turn_of
from erm_magic.core.records.fits import Fit
from erm_magic.core.records.scores import CallSite, Record

# The outputs of earlier epochs take up to this many bytes. Then only their scores are kept.
_MOST_HELD = 24_000_000
_MOST_FEEDS, _MOST_AWAITED, _MOST_CARRIED, _MOST_LINES = 4, 64, 4, 200
# So many networks, or views of one batch, may be averaged.
_MOST_VIEWS = 32
# People try a new network on one batch of up to so many rows, to see that it runs.
_LARGEST_BATCH = 64


class Networks:
    """Follows the passes of one cell after another. ``clock`` counts the calls of networks."""

    def __init__(self, models: Models, groups: Groups) -> None:
        self.clock = 0
        self._reported: list[Shown] = []
        self._models, self._groups, self._histories = models, groups, Histories()
        self._feeds: list[Feed] = []
        self._open: dict[Hashable, Pass] = {}
        self._lines: dict[Hashable, PassSite] = {}
        self._series: dict[Hashable, PassSite] = {}
        self._turn_of: dict[Hashable, tuple[tuple[str, str], ...]] = {}
        self._scored: Turn | None = None
        self._turns: dict[PassSite, list[Turn]] = {}
        self._awaited: dict[int, tuple[Pass, Batch]] = {}
        self._latest: Batch | None = None
        self._unoffered: deque[tuple[PassSite, Turn]] = deque(maxlen=_MOST_VIEWS)
        self._trained: Turn | None = None
        self._held = 0

    def add(self, fact: facts.BatchFact) -> None:
        """Take in a fact about what goes on around a network's call."""
        match fact:
            case facts.Iterating(loader, iterator):
                feed = Feed(loader, weakref.ref(iterator))
                live = (f for f in self._feeds if f.iterator() not in (None, iterator))
                self._feeds = [feed, *live][:_MOST_FEEDS]
            case facts.Fed(iterator, batch):
                fed = (f for f in self._feeds if iterator is None or f.iterator() is iterator)
                if (found := next(fed, None)) is not None:
                    found.batch = None if batch is None else tensors.named_parts(batch)
                    found.is_exhausted = found.is_exhausted or batch is None
                    found.calls.clear()
                    found.fetched += 1
                    self._feeds.remove(found)
                    self._feeds.insert(0, found)
            case facts.Compared(target) if self._latest and tensors.is_plain(target):
                if self._latest.target is None and tensors.may_be_labels(target, self._latest.n):
                    self._latest.target = target.detach().clone()
            case facts.Differentiated(loss) if self._awaited and loss.grad_fn is not None:
                self._learn(loss)

    def report(self, fact: facts.Reported, around: Surroundings) -> None:
        """Take in the numbers that a library gave."""
        clues = around.clues
        self._reported += [
            Shown(value, 0.0, clues, displayed=True, looped=True, at=self.clock)
            for value in fact.values
        ]
        if fact.stops:
            # A library may stop at the last batch, before the loader says that it was the last.
            for place in [at for at, one in self._open.items() if one.ended == self.clock]:
                self._settle(place)
            if self._scored and self._scored.ended == self.clock:
                self._scored.learning.stop_on(self._scored.sample)

    def forwarded(self, fact: facts.Forwarded, site: CallSite, around: Surroundings) -> None:
        """Take in a call of a network."""
        result, self._latest = tensors.output_in(fact.output), None
        if result is None or tensors.is_being_traced(result):
            return
        output, inputs, labels = tensors.rows_of_call(fact.arguments, result)
        if not inputs:
            return
        learns = result.grad_fn is not None
        feed = self._feed(inputs[0], with_labels=bool(labels), learns=learns)
        spread = target_of(output, fact.arguments, feed.batch if feed else None)
        if spread is None and not tensors.is_one_answer(output):
            return
        self.clock += 1
        running = self._pass(fact.model, feed, inputs[0], site, around, learns=learns)
        if running is None:
            return
        labels = labels if labels or spread else labels_around(running, output.shape[0], around)
        batch = running.batch_of(output, inputs, labels, spread, learns=learns)
        self._latest = None if spread or (batch.table is None and labels) else batch
        running.add(batch, self.clock)
        # A gradient on the inputs themselves explains or attacks the network.
        if learns and not (inputs[0].requires_grad and inputs[0].is_leaf):
            self._awaited[tensors.number_behind(result)] = running, batch
            if len(self._awaited) > _MOST_AWAITED:
                del self._awaited[next(iter(self._awaited))]

    def _feed(self, first: Any, *, with_labels: bool, learns: bool) -> Feed | None:
        """Return the loader that a call's rows came from, given its ``first`` input."""
        n = first.shape[0]
        for feed in self._feeds:
            batch, is_running = feed.batch or [], feed.is_running
            if is_running and with_labels and learns and not feed.is_ahead:
                feed.is_ahead = feed.fetched > 1 and not tensors.holds(batch, first)
            feed.fetched = 0
            # The batches that were read ahead outlast their loader.
            ahead = feed.is_ahead and learns and any(p.feed is feed for p in self._open.values())
            if ahead or (is_running and (feed.is_ahead or tensors.has_rows(batch, n))):
                return feed
        return None

    def _pass(
        self,
        model: Any,
        feed: Feed | None,
        first: Any,
        site: CallSite,
        around: Surroundings,
        *,
        learns: bool,
    ) -> Pass | None:
        """Return the pass that a call belongs to: its line's running one, or a new one."""
        place: tuple[Hashable, ...] = id(model), site.frames
        # Each further call on one batch, as on a flipped copy, makes a pass of its own.
        if feed and not feed.is_ahead:
            feed.calls[place] = count = min(feed.calls.get(place, 0) + 1, _MOST_VIEWS)
            place = *place, count
        running = self._open.get(place)
        same = running and running.model() is model and running.feed is feed
        if running and same and (feed or self._is_next_batch(running, first, around)):
            running.is_known = running.is_known and bool(feed)
            return running
        self._settle(place)
        loader = feed.loader if feed else None
        rows, learns = first if loader is None else loader, learns and vars(model).get("training")
        learning = self._histories.of(model, site.cell or 0, learns_from=rows if learns else None)
        if learning is None or site.cell is None:
            return None
        key = id(model), site.frames, first.shape[0] if loader is None else id(loader.dataset)
        if key not in self._lines:
            if len(self._lines) >= _MOST_LINES:
                del self._lines[next(iter(self._lines))]
            self._lines[key] = line_at(model, loader, first, site, around)
        if not learns and (run := (learning.run, site.frames)) not in self._turn_of:
            self._turn_of[run] = turn_of(around, "")
        site = replace(site, turn=self._turn_of.get((learning.run, site.frames), ()))
        self._open[place] = running = Pass(
            *(self._lines[key], site, weakref.ref(model), learning, feed, weakref.ref(first)),
            *(self.clock, None, learning.fit, learning.seen),
        )
        running.is_known = learning.knows(rows)
        if not (running.is_known and sys.modules["torch"].is_grad_enabled()):
            running.mode = tensors.left_on(model)
        if loader is None:
            running.wholes = values_of(running.line.whole_texts, around)
        elif tensors.is_in_order(loader):
            running.wholes = stored_labels(loader)
        return running

    def _is_next_batch(self, running: Pass, first: Any, around: Surroundings) -> bool:
        """Whether a call with no loader is on the next batch that was cut by hand."""
        before = running.first_input()
        if running.ended != self.clock - 1 or before is first:
            return False
        if running.trained or running.learning.stepped or not running.batches:
            return running.trained or not running.learning.stepped
        size, last = running.batches[0].n, running.batches[-1].n
        # Only the last batch is shorter, and whole sets of rows have names of their own.
        sets = len(running.batches) == 1 and size > 1 and (before, *running.given)
        return first.shape[0] <= size + 1 >= last >= size - 1 and not any(
            is_variable(part, around) for part in sets or ()
        )

    def _learn(self, loss: Any) -> None:
        numbers = {*self._awaited}
        for number in tensors.reached_by(loss, numbers):
            running, batch = self._awaited.pop(number)
            learning = running.learning
            if running.feed and not (running.trained or running.is_known):
                learning.begins(running.feed.loader)
            if running.feed:
                running.feed.learners.add(learning)
            model, again = running.model(), running.trained
            if model is not None and not (learning.stepped or running.is_known):
                learning.version = tensors.weights_version(model)
            running.trained = learning.stepped = True
            learning.seen += batch.n
            target = batch.labels[0] if batch.target is None and batch.labels else batch.target
            if batch.table is not None and running.is_known:
                learning.check(batch.table)
            elif batch.table is not None and target is not None and not learning.is_full:
                learning.add(batch.table, target)
                if running.feed is None and running.n == batch.n:
                    learning.remember(running.first_input())
            batch.table = None
            if model is not None and not again:
                self._histories.trained[id(model)] = model

    def settle(self) -> None:
        """Finish the passes that have ended, and offer their outputs to the metrics that follow."""
        self._settle(None)
        trained, self._trained = self._trained, None
        for labels in trained.labels if trained else ():
            self._models.met_in_training.add(self._models.lineage.labels(labels).in_order, 0)
        while self._unoffered:
            if made := prediction_of(*self._unoffered.popleft()):
                self._models.keep(made)

    def _settle(self, place: Hashable) -> None:
        """Finish the pass at one place, and any whose loader has ended or that had none."""
        awaited = {running for running, _ in self._awaited.values()}
        for key, running in list(self._open.items()):
            if running.feed:
                over = not running.feed.is_running
            else:
                over = place is None or running not in awaited
            if over or key == place:
                self._finish(self._open.pop(key), awaited=running in awaited)
            if key == place and running in awaited:  # Its place has moved on, with no gradient.
                self._awaited = {k: v for k, v in self._awaited.items() if v[0] is not running}

    def _finish(self, done: Pass, *, awaited: bool = False) -> None:
        if done.n < FEWEST_ROWS or (turn := finished(done, self._scored)) is None:
            return
        # A network that is about to take its first step is not being scored.
        is_untried = done.fit is None and awaited and done.mode is not None
        if is_untried and turn.rows and done.n <= _LARGEST_BATCH and len(done.batches) == 1:
            return
        self._scored, self._trained = (turn, self._trained) if turn.rows else (self._scored, turn)
        # One place may call a network on several sets of rows in turn.
        rows: Hashable = done.line if turn.drawn else turn.label_set
        rows = turn.rows.as_set if turn.rows and not done.feed else rows
        key = done.site.frames, done.learning.run, rows, not turn.rows
        if key not in self._series:
            self._series[key] = replace(done.line)
        turns = self._turns.setdefault(self._series[key], [])
        turns.append(turn)
        note_look(turns, stops=done.line.stops)
        self._held += turn.size
        if self._held > _MOST_HELD:
            for some in self._turns.values():
                let_go(some, bool(self._reported))
            self._held = 0
        if turn.rows and not is_untried:
            self._unoffered.append((done.line, turn))

    def fit_of(self, model: Any, cell: int) -> Fit | None:
        """Return the training that was seen to lead to a network's present weights."""
        learning = self._histories.of(model, cell)
        return learning.fit if learning else None

    def close(self, cell: int) -> None:
        """Finish all passes, and note the weights that training has left."""
        for feed in filter(None, (running.feed for running in self._open.values())):
            feed.batch = None
        self.settle()
        self._histories.close(cell)
        self._feeds, self._lines, self._series, self._awaited = [], {}, {}, {}
        self._latest, self._scored, self._turn_of = None, None, {}

    def scores(self, numbers: Sequence[Shown], cell: int) -> tuple[list[Record], set[Shown]]:
        """Return the records of the passes that the numbers confirm, and those numbers."""
        own, labels_of, numbers = (
            self._turns,
            self._models.lineage.labels,
            [*self._reported, *numbers],
        )
        for turn in (turn for turns in own.values() for turn in turns[-1:]):
            turn.site = replace(turn.site, cell=cell)
        lines, found, claimed = confirm_with_means(own, numbers, cell)
        used = {member for line, _ in found for member in (line, *line.members)}
        # A number may be worked out from the counts in a later cell.
        unused = [line for line in own if own[line][-1].rows and line not in used]
        self._turns = {line: own[line][-1:] for line in unused[-_MOST_CARRIED:]}
        self._reported, self._held = [], 0
        made = (
            records_of(line, lines[line], form, labels_of, self._groups) for line, form in found
        )
        # A pass whose score was never shown may still have picked the best epoch.
        quiet = (looks_of(line, own[line], labels_of, self._groups) for line in unused)
        return [record for records in (*quiet, *made) for record in records], claimed
