import atexit
import gc
import os
import random
import signal
import sys
from dataclasses import dataclass

import matplotlib
import nbclient
import nbformat
import numpy as np
import pytest
from hypothesis import settings
from IPython.core.interactiveshell import ExecutionResult, InteractiveShell
from IPython.utils.capture import RichOutput, capture_output
from traitlets.config import Config

matplotlib.use("Agg")
os.environ.setdefault("KERAS_BACKEND", "torch")
# Workers and kernels start after this. Each has a core, and further threads would only wait for it.
for threads in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(threads, "1")
settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")
# A test run in the background inherits an ignored SIGINT, and would pass that on to its children.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _private_jupyter(tmp_path_factory):
    """Keep the developer's profiles, kernels and settings out of the tests, and the reverse."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("IPYTHONDIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
            patch.setenv(name, str(tmp_path_factory.mktemp(name.lower())))
        yield


@pytest.fixture(autouse=True)
def _seeded():
    """Give models that a test leaves unseeded, as users do, the same start on every run."""
    random.seed(0)
    np.random.seed(0)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


@pytest.fixture
def shell(monkeypatch):
    """A new IPython shell in this process, with the extension loaded."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    # A shell collects garbage as it resets, which takes long among all that has been imported.
    gc.freeze()
    config = Config({"HistoryManager": {"enabled": False}})
    shell = InteractiveShell.instance(config=config, colors="nocolor")
    shell.display_formatter.active_types = shell.display_formatter.format_types
    shell.extension_manager.load_extension("erm_magic")
    yield shell
    shell.extension_manager.unload_extension("erm_magic")
    shell.reset()
    InteractiveShell.clear_instance()
    atexit.unregister(shell.atexit_operations)
    gc.unfreeze()


@dataclass
class Ran:
    """What one cell did. ``outputs`` are its displays; its last value is ``value``."""

    result: ExecutionResult
    stdout: str
    stderr: str
    outputs: list[RichOutput]

    @property
    def value(self):
        return self.result.result

    @property
    def error(self):
        return self.result.error_before_exec or self.result.error_in_exec

    @property
    def reports(self):
        """The saved report of each card that the cell displayed."""
        return [o.metadata["erm_magic"] for o in self.outputs if "erm_magic" in o.metadata]

    @property
    def text(self):
        """The plain text of all that the cell displayed, on one line."""
        return " ".join(" ".join(o.data.get("text/plain", "") for o in self.outputs).split())


@pytest.fixture
def run(shell):
    """Run a cell in ``shell``. It must succeed, unless ``fails=True``, when it must fail."""

    def run(source, *, fails=False):
        with capture_output() as captured:
            result = shell.run_cell(source, store_history=True)
        ran = Ran(result, captured.stdout, captured.stderr, captured.outputs)
        assert result.success != fails, ran.stdout + ran.stderr
        return ran

    return run


@pytest.fixture(scope="session")
def execute():
    """Run cells in a new kernel, and return the notebook. Options go to nbclient."""

    def execute(*sources, **options):
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(s) for s in sources])
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        return nbclient.NotebookClient(notebook, **{"timeout": 300, **options}).execute()

    return execute
