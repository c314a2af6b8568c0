"""The magics. Each docstring is a usage page."""

from dataclasses import replace
from typing import TYPE_CHECKING

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, line_magic, magics_class, no_var_expand
from traitlets import Float, List, Unicode

from erm_magic.notebook.arguments import quote, split
from erm_magic.notebook.output import say
from erm_magic.notebook.watcher import Watcher

if TYPE_CHECKING:
    from erm_magic.core.results.report import Report


@magics_class
class ErmMagics(Magics):
    """Intervals, checks and experiments for the scores in a notebook."""

    delta = Float(0.05, help="The chance that an interval misses: 0.05 gives 95%.").tag(config=True)
    mute = List(Unicode(), help="Codes of findings to leave off cards.").tag(config=True)

    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self.watcher = Watcher(shell, delta=lambda: self.delta, mute=self._muted)

    def _muted(self, report: "Report") -> "Report":
        return replace(
            report, findings=tuple(f for f in report.findings if f.code not in self.mute)
        )

    @no_var_expand
    @line_magic
    def erm_watch(self, line: str) -> "Report | None":
        """Annotate every cell."""
        match split(line):
            case ["on" | "off" as state]:
                self.watcher.watch(state == "on")
            case ["report"]:
                history = self.watcher.history()
                if report := history and history.summary(delta=self.delta):
                    return self._muted(report)
                say("no score was seen yet.")
            case _:
                raise UsageError(f"%erm_watch takes on, off or report; got {quote(line)}.")
        return None
