"""Read a notebook as it was saved, and lay it out as a file or a web page."""

import copy
import json
import warnings
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from erm_magic.core.errors import InputError

_SUMMARY = '<section id="erm-summary" style="margin:12px 0 24px 72px"><h2>Summary</h2>{}</section>'
_FIRST_WITH_IDS = 5


def read_bytes(path: Path) -> bytes:
    """Return a file's content."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Pass an .ipynb file.") from None


def parse_notebook(content: bytes, path: Path) -> NotebookNode:
    """Return the notebook in format 4.

    It is not validated: that would rewrite cell ids, and editors save extra fields that do no harm.
    """
    try:
        saved = nbformat.reader.reads(json.dumps(json.loads(content)))
        notebook: NotebookNode = nbformat.convert(saved, 4)
        if not all(cell.cell_type and isinstance(cell.source, str) for cell in notebook.cells):
            raise ValueError("a cell has no source")
    except (ValueError, TypeError, AttributeError, KeyError, nbformat.ValidationError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"{path} is not a Jupyter notebook ({reason}). Pass an .ipynb file as Jupyter saves it."
        ) from None
    return notebook


def as_ipynb(notebook: NotebookNode) -> str:
    """Return the notebook's file, laid out as Jupyter does it."""
    return f"{nbformat.v4.writes(notebook)}\n"


def as_html(notebook: NotebookNode, title: str, summary: str | None = None) -> str:
    """Return the notebook as a web page, with the HTML of its summary at the top."""
    from nbconvert import HTMLExporter

    if summary:
        top = nbformat.v4.new_raw_cell(
            _SUMMARY.format(summary), metadata={"raw_mimetype": "text/html"}
        )
        if notebook.nbformat_minor < _FIRST_WITH_IDS:
            del top["id"]
        notebook = NotebookNode({**notebook, "cells": [top, *notebook.cells]})

    try:
        return str(HTMLExporter().from_notebook_node(notebook, {"metadata": {"name": title}})[0])
    except nbformat.ValidationError as error:
        raise InputError(
            f"Cannot make a web page of this notebook ({error.message}). "
            "Save it again in Jupyter, or leave out --html."
        ) from None


def check_page(notebook: NotebookNode) -> None:
    """Refuse, before it runs, a notebook of which no web page can be made."""
    bare = copy.deepcopy(notebook)
    for cell in bare.cells:
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
    with warnings.catch_warnings(action="ignore"):
        try:
            nbformat.validate(bare, relax_add_props=True)
        except nbformat.ValidationError:
            as_html(bare, "")  # The exporter, which is slow, has the last word.
