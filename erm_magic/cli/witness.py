"""The kernel's half of the gate: say of each cell how it was watched, and what was found.

This travels as payloads of the cell's reply, which ``%%capture`` and ``clear_output`` leave alone.
"""

from typing import TYPE_CHECKING, Any

from erm_magic.cli.launches import Launches

if TYPE_CHECKING:
    from erm_magic.core.results.report import Report
    from erm_magic.notebook.watcher import Cell

FINISHED, FOUND = "erm_magic.finished", "erm_magic.found"


class Testifier:
    """Listens to the extension in a kernel, also after the notebook has loaded it anew."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._loads = 0
        self._launches = Launches(shell.user_global_ns)

    def attach(self) -> None:
        """Testify to every later cell."""
        self._shell.events.register("pre_run_cell", self._listen)
        self._launches.listen()
        # The cards of the Python API pass through no magic.
        self._shell.display_formatter.mimebundle_formatter.for_type_by_name(
            "erm_magic.core.results.report", "Report", self._displayed
        )

    def _listen(self, _: object) -> None:
        magics = self._shell.magics_manager.registry.get("ErmMagics")
        if magics is not None and magics.on_report is None:
            magics.on_report, magics.watcher.on_finish = self._found, self._finished
            self._loads += 1

    def _finished(self, cell: "Cell") -> None:
        self._tell(
            FINISHED,
            code=cell.source,
            watched=[True] if cell.experiment else cell.watched,
            troubles=cell.troubles,
            launches=self._launches.taken(),
            load=self._loads,
        )

    def _found(self, report: "Report") -> None:
        for finding in report.findings:
            self._tell(FOUND, severity=finding.severity, code=finding.code, message=finding.message)

    def _displayed(self, report: "Report") -> object:
        self._found(report)
        return report._repr_mimebundle_()

    def _tell(self, kind: str, **fields: object) -> None:
        self._shell.payload_manager.write_payload({"source": kind, **fields}, single=False)
