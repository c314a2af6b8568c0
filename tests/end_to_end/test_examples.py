"""The example notebooks run in real kernels."""

from pathlib import Path

import nbclient
import nbformat
import pytest

import erm_magic as erm
from erm_magic.cli import main

ROOT = Path(__file__).parents[2]
NOTEBOOKS = [path for path in sorted(ROOT.glob("examples/*.ipynb")) if path.name != "after.ipynb"]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
def test_an_example_runs_and_shows_the_cards_that_it_was_saved_with(path, tmp_path):
    notebook = nbformat.read(path, 4)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert "could not annotate" not in nbformat.writes(notebook)
    assert len(erm.load_reports(notebook)) == len(erm.load_reports(path))


def test_after_is_before_annotated_with_its_three_mistakes_found(tmp_path):
    before, saved, fresh = (
        ROOT / "examples/before.ipynb",
        ROOT / "examples/after.ipynb",
        tmp_path / "a",
    )
    assert main(["annotate", str(before), "-o", str(fresh)]) == 0
    sources = [[cell.source for cell in nbformat.read(p, 4).cells] for p in (before, saved)]
    assert sources[0] == sources[1]
    for path in (saved, fresh):
        codes = {finding.code for report in erm.load_reports(path) for finding in report.findings}
        assert codes >= {"test-reuse", "overlap", "swapped-arguments"}
