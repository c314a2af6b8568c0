"""Watching hears each fold's predictions, and every way to the same folds gets one interval."""

import sys

import numpy as np
import pytest
from scipy import stats

HEARS = sys.version_info >= (3, 12)
hearing = pytest.mark.skipif(not HEARS, reason="Only sys.monitoring hears inside the folds.")
MSE = "scoring='neg_mean_squared_error'"
GRID = "{'alpha': [0.1, 3, 10, 300]}"
FRESH = "%reload_ext erm_magic\n%erm_watch on"


def best(ran):
    found = (ran.reports[0] if ran.reports else ran.value.to_dict())["evaluations"]
    return next((e for e in found if e["standing"] == "best"), found[0])


def ends(interval):
    return pytest.approx((interval["low"], interval["high"]), rel=1e-9)


@hearing
@pytest.mark.parametrize(
    "call",
    [
        f"cross_val_score(Ridge(), R, r, {MSE})",
        "cross_validate(Ridge(), pd.DataFrame(R), pd.Series(r), return_train_score=True)",
        "cross_val_score(SVC(), X, np.array(['no', 'yes'])[y], scoring='roc_auc')",
        "cross_val_score(GaussianNB(), X, y + (X[:, 0] > 1), scoring='neg_log_loss')",
        "cross_validate(GaussianNB(), X, y, scoring=['f1', 'roc_auc', 'neg_brier_score'])",
        f"cross_val_score(GridSearchCV(Ridge(), {GRID}, cv=4), R, r, {MSE})",
        f"GridSearchCV(Ridge(), {GRID}, return_train_score=True).fit(R, r)",
        "GridSearchCV(Ridge(), {'alpha': [-1, 3, 10]}).fit(R, r)",
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_the_folds_predictions_are_heard(watch, call):
    found = watch(call).reports[0]["evaluations"]
    assert {e["interval"]["method"] for e in found} == {"fold-rows"}


@pytest.mark.parametrize(
    "call",
    [
        "import joblib\nwith joblib.parallel_config('threading'):\n"
        "    cross_val_score(Ridge(), R, r, n_jobs=2)",
        "cross_val_score(Ridge(), R, r, cv=TimeSeriesSplit())",
        "cross_val_score(Ridge(), R[:30], r[:30], cv=10)",
        "cross_val_score(Ridge(), R, r, cv=GroupKFold(), groups=np.arange(300) // 3)",
        "cross_val_score(Ridge(), R, r, scoring=lambda m, X, y: r2_score(y, m.predict(X)) ** 2)",
    ],
)
def test_without_independent_rows_that_were_heard_the_folds_own_spread_decides(watch, call):
    assert best(watch(call))["interval"]["method"] == "corrected-t"


def test_predictions_beyond_a_cells_room_are_not_kept(watch, monkeypatch):
    monkeypatch.setattr("erm_magic.capture.overhearing._MOST_VALUES", 500)
    watch("pass")
    found = watch("for a in (1, 2, 3): cross_val_score(Ridge(a), R, r)").reports[0]["evaluations"]
    assert [e["interval"]["method"] == "fold-rows" for e in found] == [HEARS, False, False]


@hearing
def test_the_interval_is_that_of_all_rows_widened(watch, shell):
    watch("big, target = make_regression(20_000, 3, noise=1, random_state=0)")
    interval = best(watch(f"s = -cross_val_score(Ridge(), big, target, {MSE})"))["interval"]
    losses, scores = shell.ev("(cross_val_predict(Ridge(), big, target) - target) ** 2, s")
    error = np.sqrt(1.7 * max(losses.var() / 20_000, scores.var(ddof=1) / 5))
    expected = stats.norm.interval(0.95, losses.mean(), error)
    assert (interval["low"], interval["high"]) == pytest.approx(expected, abs=0.1 * error)


@pytest.mark.parametrize(
    ("model", "data", "scoring", "function"),
    [
        ("GaussianNB()", "X, y", "scoring='accuracy'", "accuracy_score"),
        pytest.param("Ridge()", "R, r", MSE, "mean_squared_error", marks=hearing),
    ],
)
def test_one_learner_on_the_same_folds_gets_one_interval(
    watch, run, model, data, scoring, function
):
    ways = [
        f"cross_val_score({model}, A, b, cv=KFold(), {scoring})",
        f"GridSearchCV({model}, {{}}, cv=KFold(), {scoring}).fit(A, b)",
        f"{function}(b, cross_val_predict({model}, A, b, cv=KFold()))",
        "for i, j in KFold().split(A):\n"
        f"    {function}(b[j], {model}.fit(A[i], b[i]).predict(A[j]))",
    ]
    found = []
    for way in ways:
        run(f"{FRESH}\nA, b = {data}")
        found.append(best(watch(way))["interval"])
    assert [(one["low"], one["high"]) for one in found] == [ends(found[0])] * len(ways)


def test_fold_accuracies_with_their_rows_get_the_watched_interval(watch, run):
    watched = best(watch("s = cross_val_score(GaussianNB(), X[:303], y[:303])"))["interval"]
    asked = best(run("%erm_bound --cv s --metric accuracy --n 303"))["interval"]
    assert (asked["low"], asked["high"]) == ends(watched)


def test_a_loop_of_validations_is_the_search_of_its_settings(watch, run):
    searched = watch(f"g = GridSearchCV(Ridge(), {GRID}, {MSE}).fit(R, r)")
    asked = run("%erm_bound g")
    run(FRESH)
    looped = watch(f"for a in (0.1, 3, 10, 300): cross_val_score(Ridge(a), R, r, {MSE})")
    for ran in (asked, looped):
        interval = best(ran)["interval"]
        assert (interval["low"], interval["high"]) == ends(best(searched)["interval"])
    settings = searched.reports[0]["selection"]["settings"]
    rows = sorted(looped.reports[0]["evaluations"], key=lambda e: e["value"])
    assert [e["standing"] for e in rows] == [s["standing"] for s in settings]
    assert [e["standing"] for e in rows][::3] == ["best", "worse"]


def test_validations_are_ranked_only_on_the_same_folds(watch):
    loop = "for k, m in enumerate([SVC(), SVC(C=1.1), SVC(C=1e-4)]):\n    "
    same = watch(loop + "cross_val_score(m, X, y)")
    standings = [e["standing"] for e in same.reports[0]["evaluations"]]
    assert sorted(standings[:2]) + standings[2:] == ["best", "tied", "worse"]
    assert "Too close to call: C=1.0 may be as good" in " ".join(same.text.split())
    other = watch(loop + "cross_val_score(m, X, y, cv=KFold(shuffle=True, random_state=k))")
    assert {e["standing"] for e in other.reports[0]["evaluations"]} == {None}


def test_a_selection_of_columns_pays_for_every_candidate(watch):
    loop = "for i in range(12): cross_val_score(GaussianNB(), np.c_[X, np.full(400, i)], y)"
    winner = best(watch(loop))  # They score alike, so their own luck is none.
    assert winner["candidates"] == 12
    assert winner["interval"]["low"] < winner["alone"]["low"] - 0.01


def test_many_trials_of_three_folds_get_a_useful_interval_and_standings(watch):
    pytest.importorskip("optuna")
    ran = watch("""import optuna
optuna.logging.disable_default_handler()
def objective(trial):
    model = SVC(C=trial.suggest_float("C", 1e-4, 100, log=True))
    return cross_val_score(model, X, y, cv=3).mean()
study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
study.optimize(objective, n_trials=30)""")
    winner = best(ran)
    assert winner["candidates"] == 30
    assert winner["interval"]["high"] - winner["interval"]["low"] < 0.2
    assert {e["standing"] for e in ran.reports[0]["evaluations"]} == {"best", "tied", "worse"}


def test_pooled_predictions_of_many_folds_give_their_number(watch):
    ran = watch("accuracy_score(y, cross_val_predict(GaussianNB(), X, y, cv=40))")
    assert ran.reports[0]["evaluations"][0]["folds"] == 40
