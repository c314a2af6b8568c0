"""What watching adds to hard cells, in CPU time and peak memory (Linux): cost.py [NAME ...]

The allowance is 1.25 times the time (1.5 on Python 3.11) plus 0.2 s, and 100 MB.
"""

import contextlib
import gc
import io
import re
import sys
import time
from pathlib import Path

from cost_cells import CELLS
from IPython.core.interactiveshell import InteractiveShell

SETUP = """%load_ext erm_magic
import tempfile
import numpy as np, pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.metrics import accuracy_score, f1_score
from sklearn.model_selection import LeaveOneOut, cross_val_score, train_test_split
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
rng = np.random.default_rng(0)
%erm_watch on
X = rng.normal(size=(200, 3))
Ridge().fit(X[:99], X[:99, 0]).score(X[99:], X[99:, 0])"""
FACTOR = 1.25 if sys.version_info >= (3, 12) else 1.5
ROUNDS = 3


def run(shell, source):
    with contextlib.redirect_stdout(io.StringIO()):
        shell.run_cell(source, store_history=True).raise_error()


def megabytes(key):
    return int(re.search(rf"{key}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(shell, data, cell, state):
    run(shell, f"A = B = None\n%reload_ext erm_magic\n{data}\n%erm_watch {state}")
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    memory, start = megabytes("VmRSS"), time.process_time()
    run(shell, cell)
    return time.process_time() - start, megabytes("VmHWM") - memory


def main(*names):
    shell = InteractiveShell.instance()
    run(shell, SETUP)
    print("| Cell | Unwatched, s | Watched, s | Allowed, s | More MB |\n|---|--:|--:|--:|--:|")
    for name in (name for name in CELLS if not names or any(part in name for part in names)):
        runs = [
            [measure(shell, *CELLS[name], state) for state in ("off", "on")] for _ in range(ROUNDS)
        ]
        plain, watched = (
            list(map(min, zip(*side, strict=True))) for side in zip(*runs, strict=True)
        )
        allowed, more = FACTOR * plain[0] + 0.2, max(0, watched[1] - plain[1])
        seconds = f"**{watched[0]:.2f}**" if watched[0] > allowed else f"{watched[0]:.2f}"
        memory = f"**{more:.0f}**" if more > 100 else f"{more:.0f}"
        print(f"| {name} | {plain[0]:.2f} | {seconds} | {allowed:.2f} | {memory} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
