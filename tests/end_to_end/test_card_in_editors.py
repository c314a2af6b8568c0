"""The card as JupyterLab and Notebook 7 really show it."""

import copy
import io
import re

import nbformat
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import erm_magic as erm

SETUP = """\
%load_ext erm_magic
from sklearn.datasets import make_classification
from sklearn.tree import DecisionTreeClassifier
X, y = make_classification(400, 6, flip_y=0.1, random_state=0)
def tree(depth):
    return DecisionTreeClassifier(max_depth=depth, random_state=0).fit(X[:300], y[:300])"""
HOSTILE = "<i>$a$</i> and $b$ 模型"
CELLS = [
    SETUP,
    "%%erm_experiment\ntree(2).score(X[300:], y[300:])",
    "%erm_bound tree(None) X[200:] y[200:] --train X[:300] y[:300]",
    f"%erm_bound {{{HOSTILE!r}: tree(1), 'deep': tree(5)}} X[300:] y[300:]",
    "%%erm_experiment --sweep depth=1,2,4\ntree(depth).score(X[300:], y[300:])",
]


@pytest.fixture(scope="module")
def saved(execute):
    # The last output survives only in a trusted notebook, which shows that trust is what we think.
    return execute(*CELLS, "%%html\n<svg class='trusted'></svg><p class='witness'>end</p>")


def contrast(element):
    """Return the WCAG contrast between an element's background and its strongest ink."""
    rgb = np.asarray(Image.open(io.BytesIO(element.screenshot())).convert("RGB")) / 255
    linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    light = linear @ (0.2126, 0.7152, 0.0722) + 0.05
    ground = np.median(light)
    return max(light.max() / ground, ground / light.min())


@pytest.mark.parametrize(
    ("app", "theme", "trusted"),
    [
        ("lab", "light", True),
        ("lab", "light", False),
        ("lab", "dark", True),
        ("lab", "dark", False),
        ("notebook", "light", True),
        ("notebook", "dark", False),
    ],
)
def test_saved_cards_are_whole_and_legible(open_notebook, saved, app, theme, trusted):
    page = open_notebook(copy.deepcopy(saved), app=app, theme=theme, trusted=trusted).page
    expect(page.locator(".witness")).to_have_count(1)
    assert page.locator("svg.trusted").count() == trusted
    cards = page.locator(".erm-card")
    expect(cards).to_have_count(4)
    page.wait_for_function(
        "[...document.querySelectorAll('.erm-card img')].every(image => image.naturalWidth > 0)"
    )
    first, leaky, candidates, sweep = cards.all()
    for card in (first, candidates, sweep):
        expect(card.locator("img").first).to_be_visible()
    for card in cards.all():
        assert card.evaluate("card => card.scrollWidth <= card.clientWidth")
        assert card.evaluate("card => getComputedStyle(card).borderLeftStyle") == "solid"
    for text in (
        first.get_by_text("(95%, exact)"),
        first.locator("summary"),
        leaky.get_by_text("Leak"),
    ):
        assert contrast(text.first) >= 4.5
    expect(candidates).to_contain_text(HOSTILE)
    assert candidates.locator("i, mjx-container").count() == 0

    method = first.get_by_text(re.compile("Clopper.Pearson", re.IGNORECASE)).first
    expect(method).to_be_hidden()
    first.locator("summary").click()
    expect(method).to_be_visible()


@pytest.mark.parametrize("app", ["lab", "notebook"])
def test_run_all_shows_cards_saves_their_reports_and_stops_at_an_error(open_notebook, saved, app):
    editor = open_notebook([*CELLS, "%%erm_experiment\n1 / 0", "print('never')"], app=app)
    editor.run_all()
    expect(editor.page.locator(".jp-OutputArea-output").last).to_contain_text("ZeroDivisionError")
    expect(editor.page.locator(".erm-card")).to_have_count(4)
    notebook = editor.save()
    nbformat.validate(notebook)
    assert erm.load_reports(notebook) == erm.load_reports(saved)
    assert [len(cell.outputs) for cell in notebook.cells[-2:]] == [1, 0]


def test_an_edited_cell_replaces_its_run_in_a_summary_that_fits_a_narrow_window(open_notebook):
    cells = [f"{SETUP}\n%erm_watch on", "tree(None).score(X[200:], y[200:])"]
    cells += ["[tree(d).score(X[300:], y[300:]) for d in (1, 3)]", "%erm_watch report"]
    editor = open_notebook(cells)
    page, cards = editor.page, editor.page.locator(".erm-card")
    editor.run_all()
    expect(cards).to_have_count(3)
    expect(cards.last).to_contain_text("Leak (cell 2)")
    page.locator(".jp-Cell .cm-content").nth(1).fill("tree(2).score(X[300:], y[300:])")
    editor.command("notebook:run-cell")
    page.locator(".jp-Cell .cm-content").last.click()
    editor.command("notebook:run-cell")
    expect(cards.last).to_contain_text("allowing for 3 models")
    expect(cards.last).not_to_contain_text("Leak")
    page.set_viewport_size({"width": 640, "height": 1400})
    page.evaluate("jupyterapp.shell.collapseLeft()")
    page.wait_for_function(
        "[...document.querySelectorAll('.erm-card div')].every(d => d.scrollWidth <= d.clientWidth)"
    )
