"""Which files the outputs may go to, and which they may replace."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

from nbformat import NotebookNode

from erm_magic.cli.files import parse_notebook
from erm_magic.cli.gate import reports_of
from erm_magic.cli.writing import real, refusing, rehearse
from erm_magic.core.errors import InputError

_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html)", re.IGNORECASE)
# Jupyter's random ids. Others, such as cell-1, recur in notebooks that have nothing in common.
_RANDOM_ID = re.compile(r"[0-9a-f-]{8,}")


def default_copy(source: Path) -> Path:
    """Return where the annotated copy goes unless another place is named."""
    return source.with_suffix(".annotated.ipynb")


def check_targets(
    source: Path, notebook: NotebookNode, targets: Mapping[str, Path], *, force: bool
) -> None:
    """Refuse targets, given by kind, that cannot be written or would destroy another file."""
    with refusing(source):
        taken = {_identity(source)}
    for kind, path in targets.items():
        with refusing(path):
            identity = _identity(path)
            if kind != "notebook" and identity in taken:
                raise InputError(f"{path} is named twice. Give each output a file of its own.")
            taken.add(identity)
            _check_writable(path)
            if force or not path.exists() or real(path) == real(source):
                continue
            if what := _stranger(kind, path, source, notebook):
                raise InputError(
                    f"{path} exists and is {what}. Name another file, or pass --force."
                )


def _identity(path: Path) -> object:
    """Return what is equal for all names of one file. A loop of links raises OSError."""
    try:
        found = path.stat()
    except FileNotFoundError:
        return real(path)
    return (found.st_dev, found.st_ino) if found.st_ino else real(path)


def _check_writable(path: Path) -> None:
    if not real(path).parent.is_dir():
        raise InputError(f"Cannot write {path}: its folder is missing. Create the folder first.")
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write {path}: it is not a regular file. Name a file.")
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"Cannot write {path}: it is read-only. Choose another place.")
    rehearse(path)


def _stranger(kind: str, path: Path, source: Path, notebook: NotebookNode) -> str | None:
    """Say what an existing file is, unless it is empty or could be this command's output."""
    content = path.read_bytes()
    if not content.strip():
        return None
    if kind == "html":
        return None if _PAGE.match(content) else "not a web page"
    if kind == "json":
        return None if _holds_reports(content) else "not a file of reports"
    try:
        old = parse_notebook(content, path)
    except InputError:
        return "not a notebook"
    if any(map(reports_of, old.cells)):
        return None
    shared = _shared_cells(old, notebook)
    # Unrelated notebooks share a cell of imports, so one cell is enough only under the copy's name.
    related = any(shared) if path == default_copy(source) else 2 * sum(shared) > len(shared)
    return None if related or not shared else "an unrelated notebook with no cards"


def _holds_reports(content: bytes) -> bool:
    try:
        saved = json.loads(content)
    except ValueError:
        return False
    match saved:
        case {"reports": list(reports)}:
            return all(isinstance(report, dict) and "format" in report for report in reports)
    return False


def _shared_cells(old: NotebookNode, new: NotebookNode) -> list[bool]:
    """Tell of each cell of ``old`` that is not blank whether ``new`` has it, edited or not."""
    texts = {cell.source for cell in new.cells}
    ids = set(filter(_RANDOM_ID.fullmatch, (str(cell.get("id")) for cell in new.cells)))
    return [c.source in texts or str(c.get("id")) in ids for c in old.cells if c.source.strip()]
