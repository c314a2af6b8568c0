"""Read a notebook as it was saved, and write files that are never half-written."""

import json
import os
import shutil
import tempfile
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from erm_magic.core.errors import InputError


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


def check_targets(source: Path, copy: Path, *others: Path | None) -> None:
    """Refuse, before anything runs, files that cannot be written or would replace one another."""
    taken = {source.resolve(), copy.resolve()}
    for path in filter(None, others):
        if path.resolve() in taken:
            raise InputError(f"{path} is named twice. Give each output a file of its own.")
        taken.add(path.resolve())
    for path in filter(None, (copy, *others)):
        if path.exists() and not path.is_file():
            raise InputError(f"Cannot write {path}: it is not a regular file. Name a file.")
        folder = path.resolve().parent
        if not (folder.is_dir() and os.access(path if path.exists() else folder, os.W_OK)):
            raise InputError(
                f"Cannot write {path}: it is read-only, or its folder is missing. "
                "Choose another place."
            )


def as_ipynb(notebook: NotebookNode) -> str:
    """Return the notebook's file, laid out as Jupyter does it."""
    return f"{nbformat.v4.writes(notebook)}\n"


def as_html(notebook: NotebookNode, title: str) -> str:
    """Return the notebook as a web page."""
    from nbconvert import HTMLExporter

    try:
        return str(HTMLExporter().from_notebook_node(notebook, {"metadata": {"name": title}})[0])
    except nbformat.ValidationError as error:
        raise InputError(
            f"Cannot make a web page of this notebook ({error.message}). "
            "Save it again in Jupyter, or leave out --html."
        ) from None


def write_atomically(path: Path, text: str) -> None:
    """Replace the file in one step, keeping its permissions and any link to it."""
    target = path.resolve()
    with tempfile.TemporaryDirectory(prefix=".erm-magic-", dir=target.parent) as folder:
        draft = Path(folder, "draft")
        with draft.open("wb") as stream:
            stream.write(text.encode(errors="backslashreplace"))
            stream.flush()
            os.fsync(stream.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
