"""What the magics and the command line add to IPython, the functions and nbclient."""

import tempfile
from pathlib import Path

from harness import Case, cell, command, notebook_shell

EXAMPLE = Path(__file__).parents[1] / "examples" / "before.ipynb"
SETUP = """\
import erm_magic as erm
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier
X, y = make_classification(2 * n, random_state=0)
X_train, y_train, X_test, y_test = X[:n], y[:n], X[n:], y[n:]
model = LogisticRegression().fit(X_train, y_train)"""
SWEPT = "tree = DecisionTreeClassifier(max_depth=depth, random_state=seed).fit(X_train, y_train); "
SWEPT += "tree.score(X_train, y_train), tree.score(X_test, y_test)"


def cases():
    with tempfile.TemporaryDirectory() as folder:
        yield Case(
            "Start IPython and load the extension",
            command(folder, "ipython", "-c", "%load_ext erm_magic"),
            command(folder, "ipython", "-c", "pass"),
            "IPython alone",
            target=1 / 1.3,
        )
        yield Case(
            "erm-magic annotate examples/before.ipynb",
            command(folder, "erm-magic", "annotate", EXAMPLE, "-o", Path(folder, "after.ipynb")),
            command(folder, "jupyter-execute", EXAMPLE),
            "nbclient alone",
        )
    with notebook_shell() as shell:
        for n in (1000, 10_000):
            cell(shell, f"n = {n}\n{SETUP}")()
            yield Case(
                f"%erm_bound with --train, {n:,} rows",
                cell(shell, "r = %erm_bound model X_test y_test --train X_train y_train"),
                cell(shell, "r = erm.bound(model, X_test, y_test, train=(X_train, y_train))"),
                "erm.bound",
            )
            yield Case(
                f"Sweep of 20 trees with its card, {n:,} rows",
                cell(shell, f"%%erm_experiment --sweep depth=1,2,4,8 --repeat 5\n{SWEPT}"),
                cell(shell, f"for depth in (1, 2, 4, 8):\n  for seed in range(5):\n    {SWEPT}"),
                "a plain loop",
            )
