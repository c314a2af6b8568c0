"""JupyterLab and Notebook 7 on loopback, in headless Chromium."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import nbformat
import pytest
from nbformat.sign import NotebookNotary
from playwright.sync_api import Page, expect, sync_playwright

PATIENCE_SECONDS = 120
BROWSERS = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="session")
def chromium():
    path = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, BROWSERS)), None)
    assert path, "No Chromium on PATH. Install it, or set CHROMIUM to its executable."
    return path


# Playwright runs an event loop in this thread for as long as it lives, which other tests mind.
@pytest.fixture(scope="module")
def context(chromium, tmp_path_factory):
    """A browser whose profile caches the editors' compiled scripts from one page to the next."""
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with sync_playwright() as playwright:
        context = playwright.chromium.launch_persistent_context(
            tmp_path_factory.getbasetemp() / "profile",
            executable_path=chromium,
            args=["--disable-gpu"],
            viewport={"width": 1400, "height": 1400},
        )
        context.set_default_timeout(PATIENCE_SECONDS * 1000)
        yield context
        context.close()


@dataclass
class Server:
    url: str
    token: str
    root: Path
    settings: Path


@pytest.fixture(scope="session")
def server(chromium, tmp_path_factory):
    root, settings, runtime = map(tmp_path_factory.mktemp, ("notebooks", "settings", "runtime"))
    token = secrets.token_hex()
    command = [
        *(
            sys.executable,
            "-m",
            "jupyterlab",
            "--no-browser",
            "--allow-root",
            "--expose-app-in-browser",
        ),
        *("--ip=127.0.0.1", "--port=0", f"--ServerApp.root_dir={root}"),
        "--JupyterNotebookApp.expose_app_in_browser=True",
        "--LabApp.news_url=None",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    environment = os.environ | {
        "JUPYTER_TOKEN": token,
        "JUPYTER_RUNTIME_DIR": str(runtime),
        "JUPYTERLAB_SETTINGS_DIR": str(settings),
        "JUPYTERLAB_WORKSPACES_DIR": str(runtime / "workspaces"),
    }
    log = runtime / "server.log"
    with (
        log.open("w") as stream,
        subprocess.Popen(command, env=environment, stderr=stream) as process,
    ):
        try:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while "is running at" not in log.read_text() or not any(
                runtime.glob("jpserver-*.html")
            ):
                assert process.poll() is None, log.read_text()
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(0.1)
            [info] = runtime.glob("jpserver-*.json")
            yield Server(json.loads(info.read_text())["url"], token, root, settings)
        finally:
            process.terminate()


@dataclass
class Editor:
    """A notebook that is open in the browser."""

    page: Page
    path: Path

    def command(self, name):
        """Run one of the editor's commands, such as ``docmanager:save``, to its end."""
        self.page.evaluate("async name => { await jupyterapp.commands.execute(name) }", name)

    def run_all(self):
        self.page.wait_for_function(
            "jupyterapp.shell.currentWidget?.sessionContext?.kernelDisplayStatus === 'idle'"
        )
        self.command("notebook:run-all-cells")

    def save(self):
        """Save the notebook, and return it as it is on disk."""
        self.command("docmanager:save")
        return nbformat.read(self.path, 4)


@pytest.fixture
def open_notebook(context, server):
    """Open a notebook, or a list of cell sources, in ``app`` "lab" or "notebook"."""

    def configure(plugin, values):
        path = server.settings / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))

    def open_notebook(notebook, *, app="lab", theme="light", trusted=False):
        if isinstance(notebook, list):
            notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, notebook)])
        name = secrets.token_hex(4)
        # The name in the metadata keeps one test's signature from trusting another's notebook.
        notebook.metadata.title = name
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        path = server.root / f"{name}.ipynb"
        nbformat.write(notebook, path)
        if trusted:
            NotebookNotary().sign(nbformat.read(path, 4))
        configure("apputils-extension/themes", {"theme": f"JupyterLab {theme.title()}"})
        configure("apputils-extension/notification", {"fetchNews": "false"})
        configure("notebook-extension/tracker", {"windowingMode": "none"})
        route = f"lab/workspaces/{name}/tree" if app == "lab" else "notebooks"
        page = context.new_page()
        page.goto(f"{server.url}{route}/{path.name}?token={server.token}")
        page.wait_for_selector(f"body[data-jp-theme-name='JupyterLab {theme.title()}'] .jp-Cell")
        page.wait_for_selector("#jupyterlab-splash", state="detached")
        return Editor(page, path)

    yield open_notebook
    for page in context.pages[1:]:  # The first is blank, and keeps the browser open.
        page.close()
    sessions, headers = f"{server.url}api/sessions", {"Authorization": f"token {server.token}"}
    for session in context.request.get(sessions, headers=headers).json():
        context.request.delete(f"{sessions}/{session['id']}", headers=headers)
