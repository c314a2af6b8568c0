"""What every adapter must keep to, and each library's own rules of early stopping."""

import importlib
import inspect
import pkgutil
import subprocess
import sys

import pytest

from erm_magic.capture.adapters import LIBRARIES, adapter_of
from erm_magic.core.metrics import METRICS

# These came after the oldest scikit-learn that is supported.
RECENT = {"d2_brier_score"}
ENTRIES = [
    (library, entry) for library in sorted(LIBRARIES) for entry in adapter_of(library).watched
]


def functions_under(module):
    """Yield the qualified names of what a package, or a module, defines."""
    home = importlib.import_module(module)
    inside = pkgutil.iter_modules(getattr(home, "__path__", ()), f"{module}.")
    modules = [home, *(sys.modules[info.name] for info in inside if info.name in sys.modules)]
    if module == "sklearn":
        modules += [sys.modules["sklearn.model_selection._validation"]]
    if module == "pandas":
        modules += [sys.modules["pandas.core.groupby"]]
    for value in (value for one in modules for value in vars(one).values()):
        members = vars(value).values() if inspect.isclass(value) else [value]
        yield from (m.__qualname__ for m in members if inspect.isfunction(m))


@pytest.mark.parametrize(("library", "entry"), ENTRIES, ids=lambda e: getattr(e, "name", e))
def test_a_watched_call_exists_in_its_library(library, entry):
    pytest.importorskip(library)
    importlib.import_module("sklearn.model_selection")
    assert bool(entry.module) != bool(entry.applies)
    assert entry.rows is not None or not entry.learns
    if entry.module and entry.name not in RECENT:
        assert entry.name in set(functions_under(entry.module))


def test_scikit_learns_function_for_each_metric_is_watched():
    functions = {metric.stock for metric in METRICS.values()} - {""}
    assert functions <= {entry.name for entry in adapter_of("sklearn").watched}


def test_adapters_load_nothing_and_wait_for_their_library():
    script = """
import sys
from erm_magic.capture.adapters import LIBRARIES, CallTable, adapter_of
CallTable().refresh()
assert not [name for name in LIBRARIES if f"erm_magic.capture.adapters.{name}" in sys.modules]
list(map(adapter_of, LIBRARIES))
assert not {"numpy", *LIBRARIES} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


XGB = "m = xgboost.XGBClassifier(n_estimators=12, n_jobs=1, {}).fit(Xa, ya, verbose=0, {})"
LGB = "m = lightgbm.LGBMClassifier(n_estimators=12, n_jobs=1, verbose=-1, {}).fit(Xa, ya, {})"
CAT = (
    "m = catboost.CatBoostClassifier(12, verbose=0, thread_count=1, allow_writing_files=False, {})"
    ".fit(Xa, ya, {})"
)
NET = """m = keras.Sequential([keras.Input((6,)), keras.layers.Dense(1, activation="sigmoid")])
m.compile("adam", "binary_crossentropy", metrics=["accuracy"])
m.fit({}, epochs=2, verbose=0, callbacks=[keras.callbacks.{}])"""
SKORCH = """import torch
Xa, Xb = Xa.astype("f4"), Xb.astype("f4")
held = skorch.helper.predefined_split(skorch.dataset.Dataset(Xb, yb))
m = skorch.NeuralNetClassifier(torch.nn.Linear, module__in_features=6, module__out_features=2,
    criterion=torch.nn.CrossEntropyLoss, max_epochs=2, verbose=0, train_split=held,
    callbacks=[skorch.callbacks.{}]).fit(Xa, ya)"""
TEST, BOTH = "eval_set=[(Xb, yb)]", "eval_set=[(Xb, yb), (Xa, ya)]"
FITS = [
    ("xgboost", XGB.format("", TEST), False),
    ("xgboost", XGB.format("early_stopping_rounds=3", BOTH), False),
    ("xgboost", XGB.format("early_stopping_rounds=3", "eval_set=[[Xa, ya], [Xb, yb]]"), True),
    (
        "xgboost",
        XGB.format(
            "callbacks=[xgboost.callback.EarlyStopping(rounds=3, data_name='validation_0')]", BOTH
        ),
        True,
    ),
    (
        "xgboost",
        "A, B = xgboost.DMatrix(Xa, ya), xgboost.DMatrix(Xb, label=yb)\n"
        "m = xgboost.train({'nthread': 1}, A, 9, evals=[(B, 'b')], early_stopping_rounds=2)\n"
        "Xb = B",
        True,
    ),
    ("lightgbm", LGB.format("", TEST), False),
    ("lightgbm", LGB.format("n_iter_no_change=3", BOTH), True),
    ("lightgbm", LGB.format("", "eval_set=(Xb, yb), callbacks=[lightgbm.early_stopping(3)]"), True),
    ("lightgbm", LGB.format("early_stopping_round=3", "eval_set=[(Xa[:50], ya[:50])]"), False),
    (
        "lightgbm",
        "A = lightgbm.Dataset(Xa, ya)\nsettings = {'verbose': -1, 'early_stopping': 2}\n"
        "m = lightgbm.train(settings, A, 9, valid_sets=A.create_valid(Xb, yb))",
        True,
    ),
    ("catboost", CAT.format("", "eval_set=catboost.Pool(Xb, yb)"), True),
    ("catboost", CAT.format("use_best_model=False", TEST), False),
    ("catboost", CAT.format("use_best_model=False, od_type='Iter', od_wait=2", TEST), True),
    ("catboost", CAT.format("", "eval_set=[(Xb, yb), (Xa[:50], ya[:50])]"), False),
    ("keras", NET.format("Xa, ya, validation_data=[Xb, yb]", "EarlyStopping()"), True),
    ("keras", NET.format("Xa, ya, validation_data=(Xb, yb)", "EarlyStopping('loss')"), False),
    ("keras", NET.format("Xa, ya, validation_split=0.2", "EarlyStopping()"), False),
    (
        "keras",
        NET.format("np.r_[Xa, Xb], np.r_[ya, yb], validation_split=0.25", "ReduceLROnPlateau()"),
        True,
    ),
    ("skorch", SKORCH.format("EarlyStopping()"), True),
    ("skorch", SKORCH.format("EarlyStopping('train_loss')"), False),
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("library", "fit", "stops"), FITS, ids=[f"{f[0]}-{i}" for i, f in enumerate(FITS)]
)
def test_early_stopping_on_the_scored_rows_is_read_by_the_librarys_rules(
    watch, library, fit, stops
):
    pytest.importorskip(library)
    watch(f"import {library}" + ", skorch.helper" * (library == "skorch") + f"\n{fit}")
    (report,) = watch("accuracy_score(yb, np.ravel(m.predict(Xb)) > 0.5)").reports
    codes = {finding["code"] for finding in report["findings"]}
    assert ("selection-leak" in codes, "overlap" in codes) == (stops, False)
    assert report["evaluations"][0]["interval"]["guarantee"] == (
        "approximate" if stops else "proved"
    )


@pytest.mark.parametrize(
    ("library", "fit"),
    [
        ("xgboost", XGB.format("", "xgb_model=xgboost.XGBClassifier(n_estimators=2).fit(X, y)")),
        ("lightgbm", LGB.format("", "init_model=lightgbm.LGBMClassifier(verbose=-1).fit(X, y)")),
        ("xgboost", XGB.format("", "xgb_model=xgboost.XGBClassifier().fit(X, y).get_booster()")),
        ("lightgbm", LGB.format("", "init_model=lightgbm.LGBMClassifier().fit(X, y).booster_")),
        ("sklearn", "m = SGDClassifier().fit(X, y).partial_fit(Xa, ya)"),
    ],
    ids=["xgboost", "lightgbm", "xgboost's booster", "lightgbm's booster", "sklearn"],
)
def test_a_fit_remembers_the_one_that_it_builds_on(watch, library, fit):
    pytest.importorskip(library)
    (report,) = watch(f"import {library}\n{fit}\nm.score(Xb, yb)").reports
    assert report["evaluations"][0]["interval"] is None
    assert "earlier fit" in report["findings"][0]["message"]


def test_folds_that_build_on_an_unseen_fit_are_not_called_free_of_leaks(watch, tmp_path):
    pytest.importorskip("xgboost")
    (report,) = watch(f"""import xgboost
from sklearn.model_selection import KFold
saved, scores = None, []
for a, b in KFold(3, shuffle=True, random_state=0).split(X):
    m = xgboost.XGBClassifier(n_estimators=2).fit(X[a], y[a], xgb_model=saved)
    m.save_model(saved := {str(tmp_path / "model.json")!r})
    scores.append(m.score(X[b], y[b]))
print(sum(scores) / 3)""").reports
    assert [(e["folds"], e["leak_free"]) for e in report["evaluations"]] == [(3, False)]


def test_a_packages_thin_wrapper_counts_only_with_the_number_that_it_returns(
    watch, tmp_path, monkeypatch
):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "thin_wrappers.py").write_text(
        "from sklearn.metrics import cohen_kappa_score, confusion_matrix\n"
        "def table(guess, truth): return confusion_matrix(truth, guess).T\n"
        "def kappa(truth, guess): return cohen_kappa_score(truth, guess)\n"
        "def grade(truth, guess): return 7 * cohen_kappa_score(truth, guess)\n"
    )
    monkeypatch.syspath_prepend(folder)
    watch("import thin_wrappers as thin\np = SVC().fit(Xa, ya).predict(Xb)")
    assert (
        watch("thin.table(p, yb)").reports[0]["evaluations"][0]["summary_of"] == "confusion matrix"
    )
    ran = watch("thin.kappa(yb, p)")
    assert [e["value"] for e in ran.reports[0]["evaluations"]] == [ran.value]
    assert not watch("thin.grade(yb, p)").reports


def test_a_tensor_whose_type_says_it_is_numeric_as_tensorflows_do_is_sized():
    from types import SimpleNamespace

    from erm_magic.capture.arrays import cost_of

    assert cost_of(SimpleNamespace(shape=(3, 3), dtype=SimpleNamespace(is_numeric=True))) == 9
