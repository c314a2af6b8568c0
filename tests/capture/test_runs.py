import base64
import re
from xml.dom import minidom

import numpy as np
import pytest
from scipy import stats

import erm_magic as erm

LOOP = """
m, seen, trained = SGDClassifier(loss="log_loss", random_state=0), [], []
for epoch in range({epochs}):
    m.partial_fit(Xa, ya, classes=[0, 1])
    seen.append({score})
"""
ACCURACY = "accuracy_score(yb, m.predict(Xb))"


@pytest.mark.parametrize("epochs", [2, 6, 130])
@pytest.mark.parametrize("score", [ACCURACY, "m.score(Xb, yb)"])
def test_a_loop_of_epochs_gets_one_score_that_allows_for_them_all(watch, shell, epochs, score):
    (report,) = watch(LOOP.format(epochs=epochs, score=score)).reports
    (best,), run, seen = report["evaluations"], report["run"], shell.ev("seen")
    assert (best["value"], best["candidates"]) == (max(seen), run["count"])
    assert best["step"] == f"epoch {seen.index(max(seen)) + 1}"
    assert best["interval"]["guarantee"] == "approximate"
    assert run["count"] == epochs
    assert all(look["value"] == seen[int(look["step"]) - 1] for look in run["looks"])


def test_two_metrics_and_their_training_scores_make_a_picture_each(watch, shell):
    both = f"(log_loss(yb, m.predict_proba(Xb)), {ACCURACY}))\n    trained.append(m.score(Xa, ya)"
    ran = watch(LOOP.format(epochs=5, score=both))
    (report,) = ran.reports
    assert [(e["metric"], e["candidates"]) for e in report["evaluations"]] == [
        ("accuracy", 5),
        ("log_loss", 5),
    ]
    assert [look["train"] for look in report["run"]["looks"]] == pytest.approx(shell.ev("trained"))
    assert report["run"]["beside"]["metric"] == "log_loss"
    pictures = re.findall(r'by epoch"[^>]*base64,([^"]*)', ran.outputs[-1].data["text/html"])
    drawn = (minidom.parseString(base64.b64decode(picture)) for picture in pictures)
    assert [len(svg.getElementsByTagName("circle")) for svg in drawn] == [1, 1]


def test_a_later_score_counts_the_looks_once(watch):
    watch(LOOP.format(epochs=6, score=ACCURACY))
    ran = watch("f1_score(yb, m.predict(Xb))")
    assert ran.reports[0]["evaluations"][0]["candidates"] == 6
    assert "allowing for 6 epochs" in ran.text


def test_a_saved_run_opens_and_plots(watch, shell):
    ran = watch(LOOP.format(epochs=6, score=ACCURACY))
    report = erm.load_report(ran.reports[0])
    assert " ".join(repr(report).split()) == ran.text
    assert report.to_frame()["value"].tolist() == shell.ev("seen")
    assert report.plot().lines[-1].get_ydata() == [max(shell.ev("seen"))]


def test_a_warm_start_over_another_setting_is_no_run(watch):
    ran = watch("""
m = Lasso(warm_start=True)
for alpha in (30, 10, 1):
    print(m.set_params(alpha=alpha).fit(Ra, ra).score(Rb, rb))""")
    assert "run" not in ran.reports[0]
    assert len(ran.reports[0]["evaluations"]) == 3


FITS = {
    "xgboost": """import xgboost as xgb
A, B = xgb.DMatrix(Xa, ya), xgb.DMatrix(Xb, yb)
m = xgb.train({"subsample": 0.5, "nthread": 1}, A, 9, evals=[(B, "b")])
state = m.save_raw(), m.predict(B).tobytes()""",
    "lightgbm": """import lightgbm as lgb
m = lgb.train({"num_threads": 1}, lgb.Dataset(Xa, ya), 9, valid_sets=[lgb.Dataset(Xb, yb)])
state = m.model_to_string(), sorted(vars(m))""",
    "catboost": """import catboost
m = catboost.CatBoostClassifier(9, verbose=0, thread_count=1, allow_writing_files=False)
state = m.fit(Xa, ya, eval_set=(Xb, yb)).get_leaf_values().tobytes(), sorted(vars(m))""",
    "keras": """import keras
keras.utils.set_random_seed(0)
layers = [keras.layers.BatchNormalization(), keras.layers.Dropout(0.3), keras.layers.Dense(1)]
m = keras.Sequential([keras.Input((6,)), *layers])
m.compile("adam", "mse")
for _ in range(2):
    m.fit(Xa, ya, epochs=2, validation_data=(Xb, yb), verbose=0)
state = [w.tobytes() for w in m.get_weights()], np.random.random(), sorted(vars(m))""",
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("library", FITS)
def test_reading_a_log_changes_neither_the_model_nor_what_is_printed(watch, shell, library):
    pytest.importorskip(library)
    watched, state = watch(FITS[library]), shell.ev("state")
    assert watched.reports[0]["evaluations"][0]["interval"]
    watch("%erm_watch off")
    plain = watch(FITS[library])
    untimed = [re.sub(r"[\d.]+ seconds", "", ran.stdout) for ran in (watched, plain)]
    assert (shell.ev("state"), untimed[1], plain.stderr) == (state, untimed[0], watched.stderr)


def test_catboosts_table_gives_the_interval_of_its_real_folds(watch, shell, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # It writes the folds' models to files.
    pytest.importorskip("catboost")
    ran = watch("""import catboost
settings = dict(loss_function="RMSE", iterations=1, thread_count=1, allow_writing_files=False)
pool = catboost.Pool(R, r)
_, models = catboost.cv(pool, settings, shuffle=False, verbose=0, return_models=True)""")
    parts = "zip(models, np.split(R, 3), np.split(r, 3))"
    scores = shell.ev(f"[root_mean_squared_error(b, m.predict(B)) for m, B, b in {parts}]")
    margin = stats.t.ppf(0.975, 2) * np.std(scores, ddof=1) * np.sqrt(1 / 3 + 1 / 2)
    interval = ran.reports[0]["evaluations"][0]["interval"]
    assert interval["high"] == pytest.approx(np.mean(scores) + margin)


def test_a_boosters_best_round_has_the_number_that_its_library_gives(watch, shell):
    pytest.importorskip("xgboost")
    ran = watch("""import xgboost
m = xgboost.XGBClassifier(n_estimators=40, early_stopping_rounds=5)
m.fit(Xa, ya, eval_set=[(Xb, yb)], verbose=False);
%config ErmMagics.detail = 'full'""")
    assert f"at round {shell.ev('m.best_iteration')}" in ran.text
    assert "best after" not in ran.text


KERAS = """
import keras
def network():
    net = keras.Sequential([keras.Input((6,)), keras.layers.Dense(1, "sigmoid")])
    net.compile(keras.optimizers.SGD(0.1), "binary_crossentropy", metrics=["accuracy"])
    return net
"""


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("reset", "leaks"),
    [
        ("pass", True),
        ("net.set_weights(net.get_weights())", True),
        ("net.set_weights(start)", False),
        ("net.load_weights('start.weights.h5')", False),
        ("net.layers[0].set_weights(start)", False),
    ],
)
def test_keras_weights_that_are_set_back_carry_no_rows_into_the_next_fold(watch, reset, leaks):
    pytest.importorskip("keras")
    watch(
        KERAS + "net = network()\nstart = net.get_weights()\nnet.save_weights('start.weights.h5')"
    )
    (report,) = watch(f"""
for a, b in KFold(3).split(X):
    {reset}
    net.fit(X[a], y[a], verbose=0)
    net.evaluate(X[b], y[b], verbose=0)""").reports
    assert ("overlap" in {finding["code"] for finding in report["findings"]}) == leaks


@pytest.mark.filterwarnings("ignore")
def test_a_logged_accuracy_gets_a_baseline_and_a_standing(watch, shell):
    pytest.importorskip("keras")
    watch(KERAS)
    watch("SVC().fit(Xa, ya).score(Xb, yb)")
    # It guesses one class, in every epoch. The first is the best, and its weights are gone.
    (report,) = watch("""
net = network()
net.set_weights([np.zeros((6, 1)), np.array([-50.0])])
net.fit(Xa, ya, epochs=2, validation_data=(Xb, yb), verbose=0);""").reports
    (score,) = report["evaluations"]
    assert score["baseline"]["value"] == pytest.approx(shell.ev("np.bincount(yb).max() / 100"))
    assert "no-better-than-baseline" in {finding["code"] for finding in report["findings"]}
    summary = watch("%erm_watch report").value
    assert [e.standing for e in summary.evaluations] == ["best", "worse"]


def test_another_metric_says_when_it_was_best_if_that_differs(watch, shell):
    pytest.importorskip("xgboost")
    ran = watch("""
from xgboost import XGBClassifier
m = XGBClassifier(n_estimators=30, eval_metric=["error", "logloss"])
log = m.fit(Xa, ya, eval_set=[(Xb, yb)], verbose=False).evals_result()["validation_0"]""")
    rounds = {int(np.argmin(values)) for values in shell.ev("log").values()}
    assert len(rounds) == 2
    assert all(f"at round {best}" in ran.text.partition("▸")[0] for best in rounds)


def test_rounds_that_were_only_logged_count_as_one_model_towards_a_warning(watch):
    pytest.importorskip("xgboost")
    watch("import xgboost")
    watch("xgboost.XGBClassifier(n_estimators=60).fit(Xa, ya, eval_set=[(Xb, yb)], verbose=0);")
    reuse = []
    for depth in range(1, 5):
        (report,) = watch(
            f"DecisionTreeClassifier(max_depth={depth}).fit(Xa, ya).score(Xb, yb)"
        ).reports
        reuse += [f["severity"] for f in report["findings"] if f["code"] == "test-reuse"]
    assert reuse == ["note", "note", "note", "warning"]
    assert report["evaluations"][0]["candidates"] == 64


@pytest.mark.filterwarnings("ignore")
def test_two_networks_that_get_as_many_test_rows_right_are_two_models(watch):
    pytest.importorskip("keras")
    watch(KERAS + "X_test, _, y_test, _ = train_test_split(Xb, yb, random_state=0)")
    for bias in (-50.0, -60.0):  # Both guess one class.
        (report,) = watch(f"""
net = network()
net.set_weights([np.zeros((6, 1)), np.array([{bias}])])
net.fit(Xa, ya, verbose=0)
net.evaluate(X_test, y_test, verbose=0)[1]""").reports
    score = next(e for e in report["evaluations"] if e["metric"] == "accuracy")
    assert (score["candidates"], score["for_validation"]) == (2, False)
