"""The code in the README and the docs runs, links lead somewhere, and examples are saved whole."""

import re
from pathlib import Path

import nbformat
import pytest

ROOT = Path(__file__).parents[2]
CODE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NOTEBOOKS = sorted(ROOT.glob("examples/*.ipynb"))
OUR_FAULT = "could not annotate"


def name(path):
    return path.name


def blocks(page):
    return CODE.findall(page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=name)
def test_a_pages_code_runs_from_top_to_bottom(page, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for block in blocks(page):
        assert OUR_FAULT not in run(block).text


def test_the_readmes_cells_get_the_cards_that_it_shows(run):
    _, leaky, mended = (run(block).text for block in blocks(ROOT / "README.md"))
    assert all(shown in leaky for shown in ("Leak", "bmi_risk", "0.654", "0.147"))
    assert all(shown in mended for shown in ("R² 0.44", "0.24 to 0.64", "no leak found"))


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name)
def test_links_to_headings_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)#([\w-]+)\)", page.read_text(encoding="utf-8")):
        text = (page.parent / (file or page.name)).read_text(encoding="utf-8").lower()
        headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
        assert anchor in {re.sub(r"[^\w -]", "", line).replace(" ", "-") for line in headings}


@pytest.mark.parametrize("page", PAGES + NOTEBOOKS, ids=name)
def test_links_to_files_lead_somewhere(page):
    targets = re.findall(r"\]\((?!\w+:)([\w./-]+\.\w+)[#)]", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("path", NOTEBOOKS, ids=name)
def test_an_example_is_saved_small_and_with_its_outputs(path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    assert "widgets" not in notebook.metadata
    assert path.stat().st_size < 1_000_000
