"""How often a hand-written statistic gets a card under the name of another.

Every cell prints one statistic under its own name, at two, three and all digits.
"""

import sys
from collections import Counter

from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

SETUP = """
import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import train_test_split
rng = np.random.default_rng({seed})
X = rng.normal(size=(600, 3))
amount = np.exp(3 + 0.2 * X[:, 0] + rng.uniform(0.05, 0.3) * rng.normal(size=600))
event = X[:, 1] + rng.normal(size=600) > 0.5
Xa, Xb, ra, y, ca, c = train_test_split(X, amount, event, random_state=0)
p, g = Ridge().fit(Xa, ra).predict(Xb), LogisticRegression().fit(Xa, ca).predict(Xb)
tn, fp, fn, tp = confusion_matrix(c, g).ravel()
"""
COMMON = {
    "mae": "np.mean(abs(y - p))",
    "mape": "np.mean(abs(y - p) / y)",
    "rmse": "np.mean((y - p) ** 2) ** 0.5",
    "precision": "tp / (tp + fp)",
    "f1": "2 * tp / (2 * tp + fp + fn)",
}
RARER = {
    "wape": "abs(y - p).sum() / y.sum()",
    "smape": "np.mean(2 * abs(y - p) / (y + p))",
    "rmsle": "np.mean((np.log1p(y) - np.log1p(p)) ** 2) ** 0.5",
    "median_absolute_error": "np.median(abs(y - p))",
    "npv": "tn / (tn + fn)",
    "fbeta": "5 * tp / (5 * tp + 4 * fn + fp)",
}
UNKNOWN = {
    "bias": "np.mean(y - p)",
    "nrmse": "np.mean((y - p) ** 2) ** 0.5 / y.mean()",
    "rmspe": "np.mean(((y - p) / y) ** 2) ** 0.5",
    "median_ape": "np.median(abs(y - p) / y)",
    "mape_of_forecast": "np.mean(abs(y - p) / p)",
    "huber": "np.mean(np.minimum((y - p) ** 2 / 2, abs(y - p)))",
    "fpr": "fp / (fp + tn)",
    "youden": "tp / (tp + fn) - fp / (fp + tn)",
    "gmean": "(tp / (tp + fn) * tn / (tn + fp)) ** 0.5",
}
KINDS = {"common": COMMON, "rarer": RARER, "not in the table": UNKNOWN}


def main(seeds=20):
    shell, tally = InteractiveShell.instance(), Counter()
    shell.display_formatter.active_types = shell.display_formatter.format_types
    for seed in range(seeds):
        with capture_output():
            shell.run_cell("%reload_ext erm_magic\n%erm_watch on")
            shell.run_cell(SETUP.format(seed=seed))
        for kind, name, formula in ((k, *item) for k in KINDS for item in KINDS[k].items()):
            for digits in (":.2f", ":.3f", ""):
                with capture_output() as shown:
                    shell.run_cell(f"print(f'{name} {{{formula}{digits}}}')")
                reports = [
                    o.metadata["erm_magic"] for o in shown.outputs if "erm_magic" in o.metadata
                ]
                found = {e["metric"] for report in reports for e in report["evaluations"]}
                tally[kind, "wrong" if found - {name} else "right" if found else "no card"] += 1
    print("| Statistic | Right | No card | Wrong |\n|---|--:|--:|--:|")
    for kind in KINDS:
        print(f"| {kind} |", *(f"{tally[kind, key]} |" for key in ("right", "no card", "wrong")))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
