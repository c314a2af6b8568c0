"""Watching must change nothing that the user can see, and keep nothing of theirs alive."""

import gc
import os
import signal
import subprocess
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


STEPS = {
    "function": "FunctionTransformer(note)",
    "partial": "FunctionTransformer(functools.partial(note))",
    "bound method": "FunctionTransformer(Client().embed)",
    "disguised": "FunctionTransformer(functools.wraps(np.log)(lambda A: note(A)))",
    "callable object": "FunctionTransformer(Client())",
    "vectorized": "FunctionTransformer(np.vectorize(lambda v: calls.append(1) or v))",
    "argument": "FunctionTransformer(np.clip, kw_args=dict(a_min=Least(), a_max=9))",
    "subclass": "type('Own', (MaxAbsScaler,), {'transform': lambda self, A: note(A)})()",
    "in a union": "make_union(PCA(2), make_pipeline(FunctionTransformer(note)))",
    "in a column": "make_column_transformer((FunctionTransformer(note), [0]))",
}


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_no_code_of_the_users_runs_again_for_a_training_score(watch, shell, step):
    watch("""import functools
calls = []
def note(A):
    calls.append(len(A))
    return A
class Least:
    __array__ = lambda self, *_, **__: note(np.array([-9.0]))
class Client:
    embed = __call__ = lambda self, A: note(A)""")
    cell = f"calls.clear(); make_pipeline({step}, GaussianNB()).fit(Xa, ya).score(Xb, yb)"
    ran, watched = watch(cell), list(shell.ev("calls"))
    watch(f"%erm_watch off\n{cell}")
    assert watched == shell.ev("calls") != []
    assert ran.reports[0]["evaluations"][0]["train_value"] is None
    assert "--train" in ran.text


def test_a_training_score_prints_warns_and_draws_nothing(watch, shell):
    watch("import warnings\nfrom sklearn.dummy import DummyClassifier\nseen = []")
    cell = """np.random.seed(0)
with warnings.catch_warnings(record=True, action="always") as caught:
    DummyClassifier(strategy="uniform").fit(Xa, ya).score(Xb, yb)
    RandomForestClassifier(2, verbose=9).fit(Xa, ya).score(Xb, yb)
    make_pipeline(FunctionTransformer(np.sqrt), SimpleImputer(), SVC()).fit(Xa, ya).score(Xb, yb)
seen.append((len(caught), np.random.rand()))"""
    runs = [watch(cell), watch(f"%erm_watch off\n{cell}")]
    assert len({(ran.stdout.count("\n"), ran.stderr.count("\n")) for ran in runs}) == 1
    assert shell.ev("seen[0]") == shell.ev("seen[1]")
    assert runs[0].reports[0]["evaluations"][-1]["train_value"]


def test_row_objects_are_freed_and_lazy_inputs_are_read_once(watch, shell):
    watch("""
from sklearn.feature_extraction import DictVectorizer
class Row(dict):
    pass
class Lazy:
    shape, loads = Xa.shape, 0
    def __len__(self):
        return len(Xa)
    def __array__(self, *args, **kwargs):
        Lazy.loads += 1
        return Xa
rows = [Row(a=a, b=b) for a, b in X[:, :2]]
m = make_pipeline(DictVectorizer(sparse=False), GaussianNB()).fit(rows[:300], y[:300])
m.score(rows[300:], y[300:])""")
    row = weakref.ref(shell.ev("rows[0]"))
    loads = []
    for state in ("on", "off"):
        watch(f"%erm_watch {state}\nLazy.loads = 0\nGaussianNB().fit(Lazy(), ya).score(Xb, yb)")
        loads.append(shell.ev("Lazy.loads"))
    watch("del rows")
    gc.collect()
    assert (row(), loads[0]) == (None, loads[1])


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs timers")
@pytest.mark.parametrize("error", ["TimeoutError", "KeyboardInterrupt", "KeyError"])
def test_what_a_signals_handler_raises_always_reaches_the_users_code(run, watch, shell, error):
    watch(f"import signal\ndef ring(*_):\n    raise {error}\nSVC().fit(Xa, ya).score(Xb, yb)")
    run("import erm_magic.capture.lookups, erm_magic.capture.training_score")
    for place in ("lookups._value", "training_score._twin", "lineage.fingerprint"):
        target = f"erm_magic.capture.{place}"
        run(f"""
before, own, caught = signal.signal(signal.SIGUSR1, ring), {target}, False
{target} = lambda *_: signal.raise_signal(signal.SIGUSR1)
try:
    np.mean(SVC().fit(Xa + 1, ya).predict(Xb) == yb[:])
except {error}:
    caught = True
finally:
    {target} = own
    signal.signal(signal.SIGUSR1, before)""")
        assert shell.ev("caught"), target


@pytest.mark.skipif(sys.version_info < (3, 12), reason="needs sys.monitoring")
def test_the_next_owner_of_the_tool_id_hears_of_every_call(watch, shell):
    watch("def plain(): pass\nplain()\n%erm_watch off")
    monitoring, heard = sys.monitoring, []
    monitoring.use_tool_id(4, "next")
    try:
        monitoring.register_callback(4, monitoring.events.PY_START, lambda c, _: heard.append(c))
        monitoring.set_events(4, monitoring.events.PY_START)
        shell.user_ns["plain"]()
    finally:
        monitoring.set_events(4, 0)
        monitoring.register_callback(4, monitoring.events.PY_START, None)
        monitoring.free_tool_id(4)
    assert "plain" in [code.co_name for code in heard]


def test_data_too_large_to_hash_says_so_and_erm_bound_checks_it(watch, monkeypatch):
    monkeypatch.setattr("erm_magic.capture.lineage._MOST_ROWS", 200)
    ran = watch("Z = X + 1\nm = SVC().fit(Z, y)\nm.score(Z[250:], y[250:])")
    assert "too large to check" in ran.text
    assert watch("%erm_bound m Z[250:] y[250:]").value.findings[0].code == "overlap"
    watch("%config ErmMagics.thorough = True")
    ran = watch("SVC().fit(X + 2, y).score(X[250:] + 2, y[250:])")
    assert ran.reports[0]["findings"][0]["code"] == "overlap"


def test_a_time_zone_raises_no_warning_and_a_setting_shows_no_secret(watch):
    ran = watch("""import warnings
from sklearn.base import BaseEstimator, ClassifierMixin
class Remote(ClassifierMixin, BaseEstimator):
    def __init__(self, url=None):
        self.url = url
    def fit(self, A, a):
        self.classes_ = np.unique(a)
        return self
    def predict(self, A, token=None):
        return np.asarray(A)[:, 0] > 0
A = pd.DataFrame(X, index=pd.date_range("2021", periods=400, tz="Asia/Tokyo"))
with warnings.catch_warnings(action="error"):
    m = GridSearchCV(Remote(), {"url": ["hidden-1", "hidden-2"]}).fit(A[:300], y[:300])
    accuracy_score(y[300:], m.best_estimator_.predict(A[300:], token="hidden-3"))""")
    assert len(ran.reports[0]["evaluations"]) == 2
    assert "hidden" not in str(ran.reports) + str([output.data for output in ran.outputs])


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="only Python 3.11 uses the profiler")
def test_a_profiler_that_gives_way_again_is_noticed(watch, run):
    ran = run("""import sys
ours = sys.getprofile()
sys.setprofile(None)
GaussianNB().fit(X, y).score(Xb, yb)
sys.setprofile(ours)""")
    assert "profiler took over" in ran.text


def test_a_function_that_scores_by_hand_frees_its_variables_on_return(watch, shell):
    watch("""import gc, weakref
class Handle:
    pass
def judge():
    handle = Handle()
    p = Ridge().fit(Ra, ra).predict(Rb)
    print(((p - rb) ** 2).mean())
    return weakref.ref(handle)
gc.disable()
alive = judge()() is not None
gc.enable()""")
    assert shell.ev("alive") is False


def test_a_patched_library_method_runs_only_when_the_user_calls_it(watch, shell):
    watch("""from unittest.mock import patch
calls, stock = [], LogisticRegression.decision_function
def counted(self, A):
    calls.append(len(A))
    return stock(self, A)
with patch.object(LogisticRegression, "decision_function", counted):
    LogisticRegression().fit(Xa, ya).score(Xb, yb)""")
    assert shell.ev("calls") == [100]


def test_a_list_of_classes_and_an_address_as_a_key_are_not_saved(watch):
    ran = watch("""names = np.array(["hidden-a", "hidden-b"])
models = {"db://me:hidden@host": GaussianNB(), "linear": LogisticRegression()}
for model in models.values():
    f1_score(names[yb], model.fit(Xa, names[ya]).predict(Xb), labels=names, average="macro")""")
    assert [e["label"] for e in ran.reports[0]["evaluations"]].count("linear") == 1
    assert "hidden" not in str(ran.reports) + ran.text


def test_several_metrics_of_more_rows_than_history_keeps_are_all_shown(watch, monkeypatch):
    monkeypatch.setattr("erm_magic.core.history.entries._MOST_ROWS_KEPT", 100)
    ran = watch("p = Ridge().fit(Ra, ra).predict(Rb)\nr2_score(rb, p), mean_absolute_error(rb, p)")
    assert {e["metric"] for e in ran.reports[0]["evaluations"]} == {"r2", "mae"}


FINALIZERS_INSIDE_A_FIT = """
import gc
import numpy as np
from IPython.core.interactiveshell import InteractiveShell

class Litter:
    def __init__(self):
        self.circle = self
    def __del__(self):
        pass

def step():
    pass

def litter():
    for _ in range(5000):
        Litter()
        step()
        yield

class Model:
    def fit(self, X, y):
        for _ in litter():
            pass
    def predict(self, X):
        pass

X, y = np.eye(50), np.arange(50) % 2
shell = InteractiveShell.instance(user_ns=dict(globals()))
shell.run_cell("%load_ext erm_magic\\n%erm_watch on")
shell.run_cell("for k in range(1, 12): gc.set_threshold(k); Model().fit(X, y)").raise_error()
"""


def test_finalizers_that_run_inside_a_fit_do_not_crash_the_interpreter():
    # The debugging allocator overwrites freed memory, so that any use of it crashes.
    environment = os.environ | {"PYTHONMALLOC": "debug", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", FINALIZERS_INSIDE_A_FIT]
    assert subprocess.run(command, env=environment, check=False).returncode == 0


def test_a_lookup_that_overflows_when_it_is_tried_again_raises_no_warning(watch, recwarn):
    watch("guess = Ridge().fit(Ra, np.log1p(ra + 1000)).predict(Rb)")
    ran = watch("guess = np.expm1(guess)\nnp.abs(guess - 1000 - rb).mean(), r2_score(rb, guess)")
    assert ran.reports
    assert not [w for w in recwarn if w.category is RuntimeWarning]


def test_a_lookup_that_the_user_never_ran_raises_no_warning(watch, recwarn):
    ran = watch("""frame = pd.DataFrame(X)
mask = frame[0] > 0
frame = frame[100:]
def hits(truth, guess, frame=None):
    return np.mean(truth == guess) if frame is None else np.mean(frame[mask] == guess)
p = GaussianNB().fit(Xa, ya).predict(Xb)
print(hits(yb, p))""")
    assert ran.reports
    assert not recwarn
