"""Annotate the quickstart with an installed copy of the package, and check what comes out."""

import importlib.util
import json
import math
import subprocess
import sys
from pathlib import Path

from scipy.stats import binomtest

import erm_magic
import erm_widgets

for package in (erm_magic, erm_widgets):
    assert Path(package.__file__).is_relative_to(sys.prefix), package.__file__
assert not importlib.util.find_spec("pandas")

command = Path(sys.executable).with_name("erm-magic")
subprocess.run(
    [command, "annotate", "quickstart.ipynb", "--in-place", "--html", "q.html"], check=True
)

first = erm_magic.load_reports("quickstart.ipynb")[0].evaluations[0]
exact = binomtest(round(first.value * first.n), first.n).proportion_ci()
assert math.isclose(first.interval.low, exact.low), first
assert math.isclose(first.interval.high, exact.high), first
assert "erm-card" in Path("q.html").read_text(encoding="utf-8")

wanted = {"%erm_bound": "text/html", "%%erm_experiment": "text/html", "%erm_explore": "image/png"}
cells = json.loads(Path("quickstart.ipynb").read_bytes())["cells"]
for magic, mime in wanted.items():
    cell = next(c for c in cells if c["cell_type"] == "code" and magic in "".join(c["source"]))
    assert any(mime in output.get("data", ()) for output in cell["outputs"]), cell
assert "erm_magic: " not in json.dumps(cells, separators=",:")
print(f"The main job works from {sys.prefix}")
