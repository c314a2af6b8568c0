"""The explorer's frames against pyplot's, and its first pictures against their allowances."""

import io
import json
import os
import secrets
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from itertools import product
from pathlib import Path

import matplotlib
import nbformat
from harness import Case
from playwright.sync_api import sync_playwright
from pyplot_explorer import plt, redraw
from sklearn.datasets import load_digits, make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.svm import SVC

import erm_magic as erm
from erm_magic import theory
from erm_magic.core.theory.families import FAMILIES

SLIDERS = ("capacity", "n", "noise", "steps")
INTERACT = f"""\
import sys; sys.path.insert(0, {str(Path(__file__).parent.resolve())!r})
import ipywidgets, pyplot_explorer
%matplotlib inline
ipywidgets.interact(
    pyplot_explorer.show, degree=(0, 15), n=(10, 1000, 10), noise=(0, .5, .05), steps=(1, 1000)
);"""
# Press a key on a slider, and wait until all the pictures of the next frame have loaded.
PRESS = """(handle, [key, pictures]) => new Promise(resolve => {
    const start = performance.now();
    const loaded = () => {
        if (--pictures) return;
        document.removeEventListener('load', loaded, true);
        resolve((performance.now() - start) / 1000);
    };
    document.addEventListener('load', loaded, true);
    handle.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true}));
})"""


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def frames(name, **settings):
    """Return the seconds of a frame at each position of a slider, none of them seen before."""
    explorer = erm.explore(**settings)
    slider, times = explorer.controls[name], []
    for index in sorted(set(range(len(slider.options))) - {slider.index}):
        times.append(seconds(partial(setattr, slider, "index", index)))
    explorer.cancel()
    explorer.wait().close()
    return times


def slowest_frame(family):
    settings = {"family": family, "n": 1000}
    return max(max(frames("capacity", world=world, **settings)) for world in ("sine", "disc"))


def pyplot_frame(lesson):
    """Draw as the inline backend does. The numbers are given, where our frames compute theirs."""
    figure = redraw(lesson)
    figure.savefig(io.BytesIO(), format="png", bbox_inches="tight")
    plt.close(figure)


def first_picture(model, X, y):
    start = time.perf_counter()
    explorer = erm.explore(model, X, y)
    while explorer.busy and not explorer.report.lesson:
        time.sleep(0.01)
    elapsed = time.perf_counter() - start
    explorer.cancel()
    explorer.wait().close()
    return elapsed


@contextmanager
def jupyterlab(chromium):
    """Yield a function that runs one cell in a new notebook, and returns its page."""
    token = secrets.token_hex()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        root = Path(folder)
        command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--port=0"]
        command += [
            "--ip=127.0.0.1",
            "--expose-app-in-browser",
            f"--IdentityProvider.token={token}",
        ]
        command += [f"--ServerApp.root_dir={root}", "--LabApp.news_url=None"]
        command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
        homes = ("JUPYTER_RUNTIME_DIR", "JUPYTERLAB_WORKSPACES_DIR", "JUPYTERLAB_SETTINGS_DIR")
        environment = os.environ | dict.fromkeys(homes, folder)

        def run(name, source):
            notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)])
            notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
            nbformat.write(notebook, root / f"{name}.ipynb")
            page = browser.new_page(viewport={"width": 1400, "height": 1000})
            page.set_default_timeout(120_000)
            page.goto(f"{url}lab/workspaces/{name}/tree/{name}.ipynb?token={token}")
            status = "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus"
            page.wait_for_function(f"{status} === 'idle'")
            page.evaluate("async () => { await jupyterapp.commands.execute('runmenu:run-all') }")
            page.wait_for_selector(".jp-OutputArea img")
            return page

        with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as server:
            try:
                while server.poll() is None and not any(root.glob("jpserver-*.html")):
                    time.sleep(0.1)
                url = json.loads(next(root.glob("jpserver-*.json")).read_text())["url"]
                browser = playwright.chromium.launch(executable_path=chromium)
                yield run
            finally:
                server.terminate()


def latency(page, pictures):
    """Move every slider up twice, then all back; return the median seconds on the way up."""
    # New samples, so that no frame of the last round is remembered.
    for button in page.get_by_role("button", name="Resample").all():
        button.click()
    handles, times = page.locator(".noUi-handle").all() * 2, []
    for key, order in (("ArrowRight", handles), ("ArrowLeft", handles[::-1])):
        for handle in order:
            page.wait_for_timeout(250)
            times.append(handle.evaluate(PRESS, [key, pictures]))
    return statistics.median(times[: len(handles)])


def cases():
    matplotlib.use("Agg")
    peer = partial(seconds, partial(pyplot_frame, theory.decompose(steps=100).lesson))
    for name, steps in product(SLIDERS, (None, 100)):
        for label, pick in (("median", statistics.median), ("slowest", max)):
            ours = partial(
                lambda pick, **given: pick(frames(**given)), pick, name=name, steps=steps
            )
            title = f"{name} slider from {steps or 'exact'} steps, {label} frame"
            yield Case(title, ours, peer, "pyplot", 7, self_timed=True)
    for family in FAMILIES:
        name, ours = f"{family}, slowest frame at n = 1,000", partial(slowest_frame, family)
        yield Case(name, ours, lambda: 0.3, "the allowance", 1, self_timed=True)
    for model, data in (
        (SVC(), load_digits(return_X_y=True)),
        (RandomForestRegressor(), make_friedman1(2000, random_state=0)),
        (HistGradientBoostingRegressor(), make_friedman1(100_000, random_state=0)),
    ):
        name = f"first picture, {type(model).__name__} on {len(data[1]):,} rows"
        ours = partial(first_picture, model, *data)
        yield Case(name, ours, lambda: 2.0, "the allowance", 1, self_timed=True)
    if chromium := shutil.which("chromium"):
        with jupyterlab(chromium) as run:
            ours = partial(latency, run("ours", "%load_ext erm_magic\n%erm_explore --steps 100"), 2)
            peer = partial(latency, run("peer", INTERACT), 1)
            yield Case(
                "slider to picture in JupyterLab", ours, peer, "interact", 5, self_timed=True
            )
