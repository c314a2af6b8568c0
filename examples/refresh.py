"""Run the example notebooks and save their outputs: python examples/refresh.py [NOTEBOOK ...]"""

import sys
from pathlib import Path

import nbclient
import nbformat

from erm_magic import cli

HERE = Path(__file__).parent


def refresh(path):
    if path.name == "after.ipynb":
        if cli.main(["annotate", str(HERE / "before.ipynb"), "-o", str(path)]):
            raise SystemExit(1)
        return
    notebook = nbformat.read(path, 4)
    # With widget state saved, web pages show a dead widget in place of the explorer's picture.
    nbclient.NotebookClient(
        notebook,
        store_widget_state=False,
        record_timing=False,
        resources={"metadata": {"path": path.parent}},
    ).execute()
    nbformat.write(notebook, path)
    print(f"Wrote {path}.")


if __name__ == "__main__":
    # In reverse, so that before.ipynb comes ahead of after.ipynb.
    for path in sorted([*map(Path, sys.argv[1:])] or HERE.glob("*.ipynb"), reverse=True):
        refresh(path)
