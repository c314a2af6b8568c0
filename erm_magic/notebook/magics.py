"""The magics. Each docstring is a usage page."""

import dis
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from types import FrameType
from typing import TYPE_CHECKING, Any

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import (
    Magics,
    cell_magic,
    line_magic,
    magics_class,
    needs_local_scope,
    no_var_expand,
)
from IPython.display import display
from traitlets import Bool, Enum, Float, List, TraitError, Unicode, validate
from traitlets.config import Config

import erm_magic as erm
from erm_magic.notebook import bound, declaring, experiment, explore
from erm_magic.notebook.arguments import parse, quote, usage_errors
from erm_magic.notebook.output import say
from erm_magic.notebook.program import Program
from erm_magic.notebook.watcher import Watcher

if TYPE_CHECKING:
    from erm_magic.core.results.report import Report


@magics_class
class ErmMagics(Magics):
    """Intervals, checks and experiments for the scores in a notebook."""

    delta = Float(0.05, help="The chance that an interval misses: 0.05 gives 95%.").tag(config=True)
    mute = List(Unicode(), help="Codes of findings to leave off cards.").tag(config=True)
    thorough = Bool(False, help="Check data of any size while watching.").tag(config=True)
    detail = Enum(
        ["brief", "full"], "brief", help="How much a watched cell's card leaves unfolded."
    ).tag(config=True)

    def __init__(self, shell: InteractiveShell) -> None:
        # `load` applies the configuration, which may hold a value that was refused.
        super().__init__(shell, config=Config())
        self.watcher = Watcher(
            shell,
            delta=lambda: self.delta,
            mute=self._muted,
            thorough=lambda: self.thorough,
            brief=lambda: self.detail == "brief",
        )
        # The command line's gate hears of each report before it is muted or hidden.
        self.on_report: Callable[[Report], None] | None = None

    @validate("delta")
    def _check_delta(self, proposal: dict[str, float]) -> float:
        if not 0 < (delta := proposal["value"]) < 1:
            raise TraitError(f"delta must lie strictly between 0 and 1; got {delta:g}. Try 0.05.")
        return delta

    @no_var_expand
    @needs_local_scope
    @line_magic
    def erm_bound(self, line: str, local_ns: dict[str, Any]) -> "Report":
        """Put an interval and a bound on a score.

        Usage::

          %erm_bound model X_test y_test                          held-out rows
          %erm_bound model X_test y_test --train X_train y_train  adds train score, gap, overlap
          %erm_bound y_test y_pred --metric f1                    predictions from any framework
          %erm_bound y_test net(X_test)                           logits, as tensors of any kind
          %erm_bound net test_loader --train train_loader         a network and its batches
          %erm_bound booster dtest                                a native booster and its rows
          %erm_bound correct --groups question                    one True or False per row
          %erm_bound correct --vs other_correct                   two such lists, row by row
          %erm_bound model X_test y_test --vs other               paired comparison
          %erm_bound y_test y_pred --vs other_pred                the same, of predictions
          %erm_bound model X_val y_val --models 200               it was the best of 200
          %erm_bound [first, second] X_val y_val                  candidates, in a list or dict
          %erm_bound search                                       a fitted *SearchCV
          %erm_bound --cv scores                                  cross-validation scores
          %erm_bound forest --train X_train y_train               certificate without a test set
          %erm_bound --losses per_row --range 0 1                 your own losses
          %erm_bound --loss-matrix losses --range 0 1             Rademacher bound for a class
          %erm_bound --risk 0.1 --n 1000 --models 1000            from numbers, a loss in [0, 1]
          %erm_bound --errors 100 --n 1000 --vc 10                from counts, 0-1 loss
          %erm_bound --risk 0.05 --target 0.07 --power 0.8        test rows needed
          %erm_bound                                              the last score seen

        Options::

          --delta 0.05       the chance that the interval misses
          --metric NAME      f1, roc_auc, rmse, wape, pinball(0.9), ...; a scoring name; a function
          --method NAME      clopper-pearson, gaffke, kl, hoeffding, empirical-bernstein, realizable
          --adaptive         with --models: they were tried one after another
          --weights W        a weight for each row
          --groups G         a group for each row; rows of one group may be dependent
          --by COLUMN        one row per subgroup, with intervals that hold together
          --baseline OTHER   your own predictions, model, column or constant, compared row by row
          --ordered          the rows follow each other in time
          --costs MATRIX     the cost of each (true, predicted) pair
          --clip CAP         cap each row's loss, for a proved bound
          --test-size SHARE  with --cv, the share of rows in each test fold
          --optimization E   how far training may have stopped from the best empirical risk
          --pos-label LABEL, --average NAME, --labels LIST   as in scikit-learn

        Arguments are Python expressions; put parentheses around one that has spaces.
        ``report = %erm_bound ...`` returns the Report.
        """
        with usage_errors(bound.OPTIONS):
            scope, shown = (
                self._scope(local_ns),
                not _next_step(sys._getframe(2)).startswith("STORE"),
            )
            report = bound.bound_line(line, scope, self.watcher, delta=self.delta, shown=shown)
        return self._answer(report)

    @no_var_expand
    @cell_magic
    def erm_experiment(self, line: str, cell: str) -> Any:
        """Run the cell as usual, and put a card under it.

        Options::

          --out NAME            store the Report in this variable
          --delta 0.05          the chance that an interval misses

        Re-run the cell, and end in one table and one plot::

          --sweep degree=1,3,9  over the values of one or two variables
          --repeat N            N times each, with `seed` and the global random state set
          --seed NAME           call that variable NAME
          --test a b            variables that hold test scores, in a cell with no estimator
          --train a b           those that hold the matching train scores
          --metric NAME         the metric to show

        Afterwards the namespace holds the last run, as after a loop. The seed variable and the
        global random state are restored.

        Refit clones of the cell's model::

          --curve               a learning curve
          --diagnose            why the score is not better, and what to try next
          --random-labels       the same model on shuffled labels
          --n-jobs N, --time-budget SECONDS
        """
        __tracebackhide__ = True
        shell = self.watcher.shell
        asked = experiment.read_experiment(line, shell.user_ns)
        with self.watcher.experiment(asked, cell) as running:
            if not asked.reruns:
                return Program(shell, cell, number=running.number).run({})
            from erm_magic.notebook.sweeps import Sweeper

            with usage_errors(experiment.OPTIONS):
                sweeper = Sweeper(self.watcher, running, asked, cell)
            sweeper.run()
        return None

    @no_var_expand
    @line_magic
    def erm_watch(self, line: str) -> "Report | None":
        """Put a card under every cell that scores a model.

        Usage::

          %erm_watch on         watch from this line onward
          %erm_watch off        stop, and keep what was seen
          %erm_watch report     for each test set the result to report, all models, open findings
          %erm_watch forget 12  drop the runs of cell [12] from it; they still count as looks

        With ``on``, declare columns once, for the checks, the intervals and the refits::

          --groups COLUMN    rows that share it belong together, and future rows will have new ones
          --time COLUMN      the rows' time, of which the model is to predict later ones
          --groups none      future rows come from the same groups
          --time none        the order of the rows does not matter
          --by COLUMN        add a table of these subgroups to each held-out score
          --baseline COLUMN  compare each held-out score with these predictions
          --metric FUNCTION  watch your own functions of labels and predictions, and call them again

        Defaults for all cards::

          %config ErmMagics.delta = 0.01
          %config ErmMagics.mute = ["overfit"]
          %config ErmMagics.detail = "full"    open as much as %erm_bound does
          %config ErmMagics.thorough = True    check data of any size, whatever that costs
        """
        words, given = parse(line, declaring.OPTIONS)
        if given and words != ["on"]:
            option = next(iter(given))
            raise UsageError(f"--{option.name} goes with on. Write %erm_watch on {option.usage}.")
        match words:
            case ["on" | "off" as state]:
                declaring.declare(self.watcher, given)
                self.watcher.watch(state == "on")
            case ["report"]:
                history = self.watcher.caught_up()
                if history and (report := history.summary(delta=self.delta)):
                    return self._answer(report)
                say("no score was seen yet. Run %erm_watch on, then the cells that score models.")
            case ["forget", *cells]:
                _forget(self.watcher, cells)
            case []:
                say(f"watching is {'on' if self.watcher.watching else 'off'}.")
            case _:
                raise UsageError(f"%erm_watch takes on, off, report or forget; got {quote(line)}.")
        return None

    @no_var_expand
    @needs_local_scope
    @line_magic
    def erm_explore(self, line: str, local_ns: dict[str, Any]) -> Any:
        """Take the risk apart with sliders.

        Usage::

          %erm_explore                              synthetic worlds, where the truth is known
          %erm_explore model X y --param max_depth  your own model; clones of it are refitted

        Where a synthetic world starts::

          --view NAME, --world NAME, --family NAME, --tails NAME, --against NAME, --split NAME
          --degree D (or --capacity), --n ROWS, --noise SD, --penalty P, --steps K, --seed S

        For your own model::

          --param NAME, --values LIST   the parameter on the slider, and its values
          --metric NAME, --cv FOLDS, --groups G, --random-state S
          --n-jobs N, --time-budget SECONDS, --fixes False

        ``explorer = %erm_explore ...`` returns the widget.
        """
        with usage_errors(explore.OPTIONS):
            arguments, options = explore.read_line(line, self._scope(local_ns))
            widget = erm.explore(*arguments, **options)
        if _discards_result(sys._getframe(2)):
            display(widget)
        return widget

    def _scope(self, local_ns: dict[str, Any]) -> dict[str, Any]:
        return {**self.watcher.shell.user_ns, **local_ns}

    def _muted(self, report: "Report") -> "Report":
        if self.on_report:
            self.on_report(report)
        kept = tuple(finding for finding in report.findings if finding.code not in self.mute)
        return replace(report, findings=kept)

    def _answer(self, report: "Report") -> "Report":
        report = self._muted(report)
        # Above this frame are the magic, IPython's run_line_magic and the user's code.
        if _discards_result(sys._getframe(3)):
            self.watcher.show(report)
        return report


def _forget(watcher: Watcher, words: list[str]) -> None:
    history = watcher.caught_up()
    known = history.cells if history else []
    choice = f"Choose from {', '.join(map(str, known))}." if known else "It has none yet."
    numbers = re.sub(r"[][,]", " ", " ".join(words)).split()
    if not numbers or not all(map(str.isdecimal, numbers)):
        raise UsageError(f"forget takes the numbers of cells that the report has runs of. {choice}")
    cells = sorted({*map(int, numbers)})
    for cell in set(cells) - set(known):
        raise UsageError(f"The report has no run of cell {cell}. {choice}")
    assert history is not None
    history.forget(cells)
    names = "cell" + "s" * (len(cells) > 1) + " " + ", ".join(map(str, cells))
    say(f"the report leaves out the runs of {names}. They still count as looks at their rows.")


def _discards_result(frame: FrameType) -> bool:
    """Tell whether a magic is a bare statement that IPython will not display, as in a loop."""
    return _next_step(frame) == "POP_TOP"


def _next_step(frame: FrameType) -> str:
    following = (step for step in dis.get_instructions(frame.f_code) if step.offset > frame.f_lasti)
    return next(following).opname
