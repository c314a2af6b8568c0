"""Watching must change nothing that the user can see, and keep nothing of theirs alive."""

import gc
import sys
import tracemalloc
import weakref

import pytest

ANALYSIS = """
import hashlib, pickle, random, warnings
import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
---
np.random.seed(1); random.seed(1)
X, y = make_classification(300, 5)
Xa, Xb, ya, yb = train_test_split(X, y)
calls = []
class Chatty(TransformerMixin, BaseEstimator):
    def fit(self, A, a=None):
        return self
    def transform(self, A):
        calls.append(len(A)); print("transform", len(A))
        return A
---
own = np.random.RandomState(3)
models = [
    DummyClassifier(strategy="uniform"),
    DummyClassifier(strategy="stratified", random_state=own),
    KNeighborsClassifier(algorithm="kd_tree"),
    RandomForestClassifier(5),
    make_pipeline(Chatty(), LogisticRegression(max_iter=2)),
    make_pipeline(StandardScaler(copy=False), LogisticRegression()),
]
[(m.fit(Xa, ya).score(Xb, yb), f1_score(yb, m.predict(Xb))) for m in models]
---
folds = KFold(3, shuffle=True, random_state=own)
print([cross_val_score(models[3], X, y, cv=cv) for cv in (folds, KFold(3, shuffle=True))])
print(cross_val_score(models[2], X, y, cv=folds.split(X)))
GridSearchCV(models[2], {"n_neighbors": [1, 3]}, cv=folds).fit(X, y).best_score_
---
print(calls, np.random.rand(), random.random(), own.rand(), len(warnings.filters) > 0)
print([hashlib.sha1(pickle.dumps(it)).hexdigest() for it in (*models, X, Xa, Xb, f1_score)])
sorted(name for name in globals() if not name.startswith("_")), sorted(Out)
"""


def seen(notebook):
    """Return each cell's streams and values, without our cards."""
    cells = []
    for cell in notebook.cells[1:]:
        streams = [
            "".join(o.text for o in cell.outputs if o.get("name") == name)
            for name in ("stdout", "stderr")
        ]
        others = [o.data for o in cell.outputs if "data" in o and "erm_magic" not in o.metadata]
        cells.append((streams, others))
    return cells


def test_a_watched_notebook_gives_the_same_outputs_pickles_and_random_numbers(execute):
    cells = ANALYSIS.split("\n---\n")
    plain, watched = (
        execute(first, *cells) for first in ("pass", "%load_ext erm_magic\n%erm_watch on")
    )
    assert sum("erm_magic" in o.get("metadata", {}) for c in watched.cells for o in c.outputs) == 2
    assert "ConvergenceWarning" in str(seen(plain))
    assert seen(watched) == seen(plain)


def test_models_and_data_are_freed(watch, shell):
    watch("A, B = Xa.copy(), Xb.copy(); m = RandomForestClassifier(3).fit(A, ya); p = m.predict(B)")
    watch("s = GridSearchCV(GaussianNB(), {'var_smoothing': [1, 2]}).fit(A, ya); f1_score(yb, p);")
    names = ("A", "B", "m", "p", "s", "s.best_estimator_")
    references = {name: weakref.ref(shell.ev(name)) for name in names}
    watch("del A, B, m, p, s")
    gc.collect()
    assert [name for name, reference in references.items() if reference() is not None] == []


def test_a_fault_of_ours_is_one_quiet_line(watch, run, monkeypatch):
    monkeypatch.setattr("erm_magic.capture.lineage.fingerprint", lambda *_: 1 / 0)
    ran = run("[GaussianNB().fit(Xa, ya).score(Xb, yb) for _ in range(3)][0] > 0.5")
    assert ran.value is True
    assert (ran.text + ran.stdout + ran.stderr).count("ZeroDivisionError") == 1


def test_tracing_and_profiling_keep_working(watch, run):
    ran = watch("""
import sys
lines = []
def tracer(frame, event, _):
    if frame.f_code.co_name == "_update_mean_variance":
        lines.append(event)
        return tracer
before = sys.gettrace()
sys.settrace(tracer)
GaussianNB().fit(Xa, ya).score(Xb, yb)
sys.settrace(before)
lines.count("return")""")
    assert (ran.value, len(ran.reports)) == (2, 1)
    ran = run("""
import cProfile, pstats
with cProfile.Profile() as profile:
    GaussianNB().fit(Xa, ya)
any(name == "_partial_fit" for _, _, name in pstats.Stats(profile).stats)""")
    assert ran.value is True
    assert ("profiler took over" in ran.text + ran.stdout + ran.stderr) == (
        sys.version_info < (3, 12)
    )


def test_memory_does_not_grow_with_the_number_of_evaluations(watch):
    loop = "for _ in range(250): accuracy_score(yb, rng.integers(0, 2, 100))"
    watch("rng = np.random.default_rng(0)")
    tracemalloc.start()
    try:
        sizes = []
        for _ in range(8):  # The results that the report keeps reach their limit halfway.
            count = watch(loop).reports[0]["evaluations"][0]["candidates"]
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert count == 2000
    assert sizes[7] - sizes[5] < 500 * 600  # Only a few hashes per model.


@pytest.mark.parametrize("place", [0, 700])
def test_the_best_of_a_very_long_loop_is_shown(watch, place):
    ran = watch(f"""
rng = np.random.default_rng(0)
for i in range(701):
    accuracy_score(yb, yb.copy() if i == {place} else rng.integers(0, 2, 100))""")
    best = next(e for e in ran.reports[0]["evaluations"] if e["standing"] == "best")
    assert (best["value"], best["candidates"]) == (1, 701)
    assert len(ran.outputs[0].data["text/html"]) < 30_000
