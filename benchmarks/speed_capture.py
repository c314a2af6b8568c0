"""Whole cells with watching on, card and training score included, against watching off."""

from functools import partial

import numpy as np
from harness import Case, cell, notebook_shell, seconds_of

from erm_magic.core.findings.overlap import check_overlap
from erm_magic.core.records.rows import sample_of

SETUP = """
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
X, y = make_classification({rows}, 20, n_informative=8, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
"""
SCORE = ".fit(X_train, y_train).score(X_test, y_test)"
CELLS = {
    "forest": f"RandomForestClassifier(random_state=0){SCORE}",
    "grid search": "GridSearchCV(DecisionTreeClassifier(), {'max_depth': [1, 2, 4], "
    f"'min_samples_leaf': [1, 5, 20]}}){SCORE}",
    "grid search of a pipeline": "GridSearchCV(make_pipeline(StandardScaler(), "
    f"LogisticRegression()), {{'logisticregression__tol': [0.1**k for k in range(10)]}}){SCORE}",
    "loop over 20 small models": f"[DecisionTreeClassifier(max_depth=3, random_state=k){SCORE} "
    "for k in range(20)]",
    "pure-Python loop": "def step(i):\n    return i % 7\nsum(step(i) for i in range(len(X) * 500))",
}


def timed(shell, state, source):
    cell(shell, f"%erm_watch {state}")()
    return seconds_of(shell, source)


def overlap_cases():
    import pandas as pd

    rng = np.random.default_rng(0)
    for n in (100_000, 1_000_000):
        X, y, cut = rng.normal(size=(n, 50)), rng.integers(0, 2, n), n * 4 // 5

        def ours(X=X, y=y, cut=cut):
            return check_overlap(sample_of(X[:cut], y[:cut]), sample_of(X[cut:], y[cut:]))

        def peer(X=X, cut=cut):
            hashes = pd.util.hash_pandas_object(pd.DataFrame(X, copy=False), index=False)
            return hashes[cut:].isin(hashes[:cut]).sum()

        yield Case(f"Overlap check, {n:,} × 50", ours, peer, "pandas row hashes")


def cases():
    target = 1 / 1.1
    with notebook_shell() as shell:
        for rows in (2000, 20_000):
            timed(shell, "on", SETUP.format(rows=rows))
            for name, source in CELLS.items():
                on, off = (partial(timed, shell, state, source) for state in ("on", "off"))
                wanted = None if "loop" in name else target
                yield Case(f"Watched {name}, {rows:,} rows", on, off, "unwatched", wanted, True)
    yield from overlap_cases()
