"""Run a notebook's cells in a kernel, with watching on."""

import logging
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from jupyter_client.kernelspec import NATIVE_KERNEL_NAME, KernelSpecManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError
from nbformat import NotebookNode, from_dict
from nbformat.v4 import new_code_cell, new_notebook
from tqdm import tqdm

from erm_magic.cli.gate import Ran
from erm_magic.core.errors import InputError
from erm_magic.core.results.report import METADATA_KEY

# Not %load_ext, after which the notebook's own %load_ext would print that it is already loaded.
_LOAD = "__import__('erm_magic').load_ipython_extension(get_ipython())"
_WITNESS = "__import__('erm_magic.cli.witness').cli.witness.Testifier(get_ipython()).attach()"


def run_watched(
    notebook: NotebookNode,
    *,
    folder: Path,
    kernel: str | None,
    timeout: float | None,
    allow_errors: bool,
    config: Mapping[str, Any],
    declared: Mapping[str, str | None],
    metrics: Sequence[str],
    witnessed: bool,
) -> tuple[list[Ran], NotebookNode | None]:
    """Replace the outputs and execution counts of the notebook's code cells, and nothing else.

    Return the cells that ran; if ``witnessed``, with the kernel's word on each. Return also
    the output that holds the notebook's summary, if anything was scored.
    """
    name = _choose_kernel(notebook.metadata, kernel)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    config = {**config, "thorough": True}
    settings = [f"%config ErmMagics.{key} = {value!r}" for key, value in config.items() if value]
    watch = "%erm_watch on" + "".join(f" --{k} {v!r}" for k, v in declared.items() if v)
    watch += "".join(f" --metric {name}" for name in metrics)
    # nbclient writes to metadata, so it works on a notebook of its own.
    scratch = new_notebook()
    scratch.cells = [new_code_cell("\n".join([_LOAD, *settings, *[_WITNESS] * witnessed, watch]))]
    scratch.cells += [from_dict({"metadata": {}, "outputs": [], **cell}) for cell in cells]
    client = NotebookClient(scratch, kernel_name=name, resources={"metadata": {"path": folder}})
    payloads: dict[int, Any] = {}

    def keep(cell_index: int, execute_reply: dict[str, Any], **_: object) -> None:
        if cell_index <= len(cells):  # The summary's cell is not the user's.
            payloads[cell_index] = execute_reply["content"].get("payload", ())

    with _started(client):
        client.on_cell_executed = keep
        client.timeout = None if timeout is None else math.ceil(timeout)
        client.allow_errors = allow_errors
        _run_cells(client)
        summary = _summary(client)
    for cell, ran in zip(cells, scratch.cells[1:], strict=True):
        cell.outputs, cell.execution_count = ran.outputs, ran.get("execution_count")
    return [Ran(cells[index - 1], said) for index, said in payloads.items()], summary


def _summary(client: NotebookClient) -> NotebookNode | None:
    """Ask for the report in a cell of our own. The notebook may have unloaded the extension."""
    cells = client.nb.cells
    cells.append(new_code_cell("%erm_watch report"))
    client.allow_errors, client.timeout = True, None
    with suppress(DeadKernelError):
        client.execute_cell(cells[-1], len(cells) - 1, store_history=False)
    return next((o for o in cells.pop().outputs if METADATA_KEY in o.get("metadata", ())), None)


@contextmanager
def _started(client: NotebookClient) -> Iterator[None]:
    """Start the kernel and run the first cell, which takes no execution count."""
    kernel = f"The kernel {client.kernel_name}"
    # The kernel echoes native libraries' output, which belongs in the notebook alone.
    with TemporaryFile("w+", errors="replace") as log, ExitStack() as stack:
        try:
            stack.enter_context(client.setup_kernel(stdout=log, stderr=log))
            client.execute_cell(client.nb.cells[0], 0, store_history=False)
        except CellExecutionError as error:
            raise InputError(
                f"{kernel} cannot load erm_magic ({error.ename}: {error.evalue}). "
                "Install it there, or choose another kernel with --kernel."
            ) from None
        except (RuntimeError, OSError) as error:
            log.seek(0)
            reason = log.read().strip().rpartition("\n")[2] or error
            raise InputError(
                f"{kernel} did not start ({reason}). Choose another with --kernel."
            ) from None
        yield


def _run_cells(client: NotebookClient) -> None:
    cells = client.nb.cells
    with tqdm(range(1, len(cells)), desc="Running", unit="cell", leave=False) as progress:
        for index in progress:
            cell = cells[index]
            try:
                client.execute_cell(cell, index)
            except CellExecutionError as error:
                reason = error.evalue.strip().partition("\n")[0]
                fix = "Mend it, or pass --allow-errors"
                raise _stopped(index, cell, f"raised {error.ename}: {reason}", fix) from None
            except CellTimeoutError:
                raise _stopped(index, cell, "ran out of time", "Raise --timeout") from None
            except DeadKernelError:
                fix = "Check whether it exits or runs out of memory"
                raise _stopped(index, cell, "killed the kernel", fix) from None
            except KeyboardInterrupt:
                # nbclient's abandoned task may fail as the kernel shuts down, and log a traceback.
                logging.getLogger("asyncio").disabled = True
                raise


def _stopped(index: int, cell: NotebookNode, what: str, fix: str) -> InputError:
    start = cell.source.strip().splitlines()[0][:40]
    return InputError(
        f"Code cell {index} (`{start}`) {what.rstrip('.: ')}. Nothing was written. {fix}."
    )


def _choose_kernel(metadata: NotebookNode, wanted: str | None) -> str:
    installed = KernelSpecManager().find_kernel_specs()
    if wanted:
        if wanted.lower() not in installed:
            raise InputError(f"There is no kernel {wanted}. Choose from {', '.join(installed)}.")
        return wanted
    spec = metadata.get("kernelspec") or {}
    language = spec.get("language") or (metadata.get("language_info") or {}).get("name") or "python"
    if "python" not in language.lower():
        raise InputError(f"This notebook is in {language}, and only Python can be annotated.")
    name = str(spec.get("name") or NATIVE_KERNEL_NAME)
    if name.lower() in installed:
        return name
    print(f"erm-magic: No kernel {name} here; using {NATIVE_KERNEL_NAME}.", file=sys.stderr)
    return str(NATIVE_KERNEL_NAME)
