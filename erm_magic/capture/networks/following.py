"""Join a network's calls with the loaders' batches, the losses and the gradients around them."""

import sys
import weakref
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from erm_magic.capture import facts
from erm_magic.capture.attribution import Prediction
from erm_magic.capture.groups import Groups
from erm_magic.capture.loops import FEWEST_ROWS
from erm_magic.capture.models import Models
from erm_magic.capture.networks import tensors
from erm_magic.capture.networks.confirming import confirm, looks_of, records_of
from erm_magic.capture.networks.finishing import finished, let_go
from erm_magic.capture.networks.learning import Learnings
from erm_magic.capture.networks.passes import Batch, Feed, Line, Pass, Turn
from erm_magic.capture.networks.places import labels_near, line_at
from erm_magic.capture.shown import Shown
from erm_magic.capture.surroundings import Surroundings
from erm_magic.core.records.fingerprints import hash_rows, set_digest
from erm_magic.core.records.fits import Fit
from erm_magic.core.records.scores import CallSite, Record
from erm_magic.core.records.tensors import table_of

# The outputs of earlier epochs take up to this many bytes. Then only their scores are kept.
_MOST_HELD = 24_000_000
_MOST_FEEDS, _MOST_AWAITED, _MOST_CARRIED, _MOST_LINES = 4, 64, 4, 200


class Networks:
    """Follows the passes of one cell after another. ``clock`` counts the calls of networks."""

    def __init__(self, models: Models, groups: Groups) -> None:
        self.clock = 0
        self._reported: list[Shown] = []
        self._models, self._groups, self._learnings = models, groups, Learnings()
        self._feeds: list[Feed] = []
        self._open: dict[Hashable, Pass] = {}
        self._lines: dict[Hashable, Line] = {}
        self._series: dict[Hashable, Line] = {}
        self._scored: Turn | None = None
        self._turns: dict[Line, list[Turn]] = {}
        self._awaited: dict[int, tuple[Pass, Batch]] = {}
        self._latest: Batch | None = None
        self._trained: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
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
                    found.batch, found.is_exhausted = batch, found.is_exhausted or batch is None
                    self._feeds.sort(key=lambda feed: feed is not found)
            case facts.Compared(target) if self._latest and tensors.is_plain(target):
                if self._latest.target is None and tensors.may_be_labels(target, self._latest.n):
                    self._latest.target = target.detach().clone()
            case facts.Differentiated(loss) if self._awaited and loss.grad_fn is not None:
                self._learn(loss)

    def report(self, fact: facts.Reported, around: Surroundings) -> None:
        """Take in the numbers that a library gave."""
        clues = around.clues
        self._reported += [Shown(v, 0.0, clues, displayed=True, at=self.clock) for v in fact.values]

    def forwarded(self, fact: facts.Forwarded, site: CallSite, around: Surroundings) -> None:
        """Take in a call of a network."""
        output, self._latest = tensors.output_in(fact.output), None
        if output is None or tensors.is_being_traced(output):
            return
        n, given = output.shape[0], list(tensors.named_parts(fact.arguments))
        inputs = [
            t
            for name, t in given
            if t.shape[0] == n and t.numel() and not tensors.is_label_name(name)
        ]
        if not inputs:
            return
        feed = next((f for f in self._feeds if f.is_running and tensors.has_rows(f.batch, n)), None)
        self.clock += 1
        running = self._pass(fact.model, feed, inputs[0], site, around)
        if running is None:
            return
        labels = [
            t for name, t in given if tensors.is_label_name(name) and tensors.may_be_labels(t, n)
        ]
        labels = labels or (
            tensors.labels_in(feed.batch, n) if feed else labels_near(running.line, around, n)
        )
        learns = output.grad_fn is not None
        # The loader's rows are the same whatever the loop then does to them.
        own = (feed and tensors.inputs_in(feed.batch, n)) or inputs
        # One batch of each epoch shows whether its rows are the same as before.
        table = None if learns and running.is_known and (running.n or not feed) else table_of(own)
        copies = [tensor.detach().clone() for tensor in labels]
        batch = Batch(n, table, tensors.copy_of_output(output), copies)
        self._latest = None if table is None and labels else batch
        running.add(batch, self.clock)
        # A gradient on the inputs themselves explains or attacks the network.
        if learns and not (inputs[0].requires_grad and inputs[0].is_leaf):
            self._awaited[tensors.number_of(output.grad_fn)] = running, batch
            if len(self._awaited) > _MOST_AWAITED:
                del self._awaited[next(iter(self._awaited))]

    def _pass(
        self, model: Any, feed: Feed | None, first: Any, site: CallSite, around: Surroundings
    ) -> Pass | None:
        """Return the pass that a call belongs to: its line's running one, or a new one."""
        place = id(model), site.frames
        running = self._open.get(place)
        if running and running.model() is model and running.feed is feed:
            # With no loader, calls in a row on other rows are the batches of one pass.
            goes_on = running.ended == self.clock - 1 and running.first_input() is not first
            if feed or (goes_on and (running.trained or not running.learning.stepped)):
                running.is_known = running.is_known and bool(feed)
                return running
        self.settle(place)
        if (weights := tensors.weights_key(model)) is None or site.cell is None:
            return None
        learning, loader = (
            self._learnings.of(model, weights, site.cell),
            feed.loader if feed else None,
        )
        key = *place, len(first) if loader is None else id(loader.dataset)
        if key not in self._lines:
            if len(self._lines) >= _MOST_LINES:
                del self._lines[next(iter(self._lines))]
            self._lines[key] = line_at(model, loader, first, site, around)
        self._open[place] = running = Pass(
            *(self._lines[key], site, weakref.ref(model), learning, feed, weakref.ref(first)),
            *(self.clock, None, learning.fit, learning.seen),
        )
        running.is_known = learning.knows(first if loader is None else loader)
        if not (running.is_known and sys.modules["torch"].is_grad_enabled()):
            running.mode = tensors.left_on(model)
        return running

    def _learn(self, loss: Any) -> None:
        numbers = {*self._awaited}
        for number in tensors.reached_by(loss, numbers):
            running, batch = self._awaited.pop(number)
            learning, labels = running.learning, [batch.target, *batch.labels]
            running.trained = learning.stepped = True
            learning.seen += batch.n
            target = next((tensor for tensor in labels if tensor is not None), None)
            if batch.table is not None and running.is_known:
                learning.check(batch.table)
            elif batch.table is not None and target is not None and not learning.is_full:
                learning.add(batch.table, target)
                if running.feed is None and running.n == batch.n:
                    learning.remember(running.first_input())
            batch.table = None
            if (model := running.model()) is not None:
                self._trained[id(model)] = model

    def settle(self, place: Hashable = None, *, ending: bool = False) -> None:
        """Finish the pass at one place, and any whose loader has ended or that had none."""
        awaited = {running for running, _ in self._awaited.values()}
        for key, running in list(self._open.items()):
            over = (
                not running.feed.is_running
                if running.feed
                else running not in awaited or place is None
            )
            if over or ending or key == place:
                self._finish(self._open.pop(key))

    def _finish(self, done: Pass) -> None:
        if done.n < FEWEST_ROWS or (turn := finished(done, self._scored)) is None:
            return
        self._scored = turn if turn.rows else self._scored
        labels = hash_rows(turn.labels[0]) if turn.rows and turn.labels else None
        # One place may call a network on several sets of rows in turn.
        key = (
            done.site.frames,
            done.learning.run,
            done.line if turn.drawn else labels is None or set_digest(labels),
            not turn.rows,
        )
        if key not in self._series:
            self._series[key] = replace(done.line)
        self._turns.setdefault(self._series[key], []).append(turn)
        self._held += turn.size
        if self._held > _MOST_HELD:
            for some in self._turns.values():
                let_go(some)
            self._held = 0
        # A network that is about to take its first step is not being scored.
        about_to_learn = done.fit is None and any(p is done for p, _ in self._awaited.values())
        if turn.rows and turn.outputs is not None and not (about_to_learn and done.mode):
            training, line = turn.rows.part is not None, done.line
            made = Prediction(done.site, line.learner, "forward", turn.rows, turn.outputs)
            made = replace(made, label=line.label, clues=line.clues, mode=turn.mode)
            self._models.keep(replace(made, fit=None if training else turn.fit))

    def fit_of(self, model: Any, cell: int) -> Fit | None:
        """Return the training that was seen to lead to a network's present weights."""
        weights = tensors.weights_key(model)
        return None if weights is None else self._learnings.of(model, weights, cell).fit

    def close(self, cell: int) -> None:
        """Finish all passes, and note the weights that training has left."""
        self.settle(ending=True)
        for model in list(self._trained.values()):
            self._learnings.of(model, tensors.weights_key(model), cell)
        self._trained.clear()
        self._feeds, self._lines, self._series, self._awaited = [], {}, {}, {}
        self._latest = self._scored = None

    def scores(self, numbers: Sequence[Shown], cell: int) -> tuple[list[Record], set[Shown]]:
        """Return the records of the passes that the numbers confirm, and those numbers."""
        lines, labels_of = self._turns, self._models.lineage.labels
        for turn in (turn for turns in lines.values() for turn in turns[-1:]):
            turn.site = replace(turn.site, cell=cell)
        found, claimed = confirm(lines, [*self._reported, *numbers], cell)
        # A number may be worked out from the counts in a later cell.
        unused = [line for line in lines if lines[line][-1].rows and line not in dict(found)]
        self._turns = {line: lines[line][-1:] for line in unused[-_MOST_CARRIED:]}
        self._reported, self._held = [], 0
        made = (
            records_of(line, lines[line], form, labels_of, self._groups) for line, form in found
        )
        # A pass whose score was never shown may still have picked the best epoch.
        quiet = (looks_of(line, lines[line], labels_of, self._groups) for line in unused)
        return [record for records in (*quiet, *made) for record in records], claimed
