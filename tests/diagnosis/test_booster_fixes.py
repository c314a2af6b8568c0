"""Diagnoses of XGBoost, LightGBM and CatBoost, as people train them."""

import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import r2_score

import erm_magic as erm
from erm_magic.core.api.containers import rows_in
from erm_magic.core.diagnosis.stand_ins import stand_in

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(RNG.normal(size=(1300, 2)), columns=["a", "b"])
ROWS["kind"] = pd.Categorical(RNG.choice(["u", "v", "w"], 1300))
TARGET = 2 * ROWS.a * ROWS.b + ROWS.a + (ROWS.kind == "u") + 0.3 * RNG.normal(size=1300)
X, y, FRESH = ROWS[:300], TARGET[:300], (ROWS[300:], TARGET[300:])
NUMBERS = X[["a", "b"]].mask(X.a > 1.5)


def stopped_xgboost(xgb):
    options = {"max_depth": 1, "early_stopping_rounds": 3, "enable_categorical": True, "n_jobs": 1}
    return xgb.XGBRegressor(**options).fit(X, y, eval_set=[FRESH], verbose=False)


def stopped_lightgbm(lgb):
    settings = {"num_leaves": 2, "learning_rate": 0.5, "verbose": -1, "num_threads": 1}
    stop = [lgb.early_stopping(3, verbose=False)]
    return lgb.train(settings, lgb.Dataset(X, y), valid_sets=[lgb.Dataset(*FRESH)], callbacks=stop)


def categories_in_fit(cb):
    model = cb.CatBoostRegressor(5, depth=1, thread_count=1, allow_writing_files=False)
    return model.fit(X, y, cat_features=["kind"], verbose=0)


def categories_in_constructor(cb):
    options = {"cat_features": ["kind"], "use_best_model": True, "early_stopping_rounds": 2}
    return cb.CatBoostRegressor(5, depth=1, thread_count=1, **options)


@pytest.mark.parametrize(
    ("library", "make", "stops"),
    [
        ("xgboost", stopped_xgboost, True),
        ("lightgbm", stopped_lightgbm, True),
        ("catboost", categories_in_fit, False),
        ("catboost", categories_in_constructor, True),
    ],
)
def test_a_boosters_fixes_fit_on_the_rows_alone(library, make, stops, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    model = make(pytest.importorskip(library))
    capfd.readouterr()
    report = erm.diagnose(model, X, y, cv=2, n_jobs=1, progress=False)
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())
    assert [finding.code for finding in report.findings] == ["stand-in"] * stops
    assert report.decomposition.fixes[-1].keeps_model
    for fix in report.decomposition.fixes:
        scope = {"model": model}
        exec(fix.code, scope)
        assert r2_score(FRESH[1], clone(scope["candidate"]).fit(X, y).predict(FRESH[0])) > 0.6


@pytest.mark.parametrize("objective", ["binary:logistic", "reg:squarederror", "count:poisson"])
def test_a_native_xgboost_is_refitted_as_it_was_trained(objective):
    xgb = pytest.importorskip("xgboost")
    settings = {"objective": objective, "eta": 0.17, "max_depth": 3, "lambda": 4, "gamma": 0.1}
    data = xgb.DMatrix(NUMBERS, y > 0)
    booster = xgb.train(settings | {"nthread": 1}, data, 7)
    rows, labels = rows_in(data, None)
    refit = stand_in(booster).model.fit(rows, labels)
    found = refit.predict_proba(rows)[:, 1] if "binary" in objective else refit.predict(rows)
    np.testing.assert_allclose(found, booster.predict(data), rtol=1e-5)


@pytest.mark.parametrize(
    "settings",
    [
        {"objective": "reg:tweedie", "tweedie_variance_power": 1.1},
        {"objective": "reg:quantileerror", "quantile_alpha": 0.9},
        {"objective": "reg:pseudohubererror", "huber_slope": 5},
        {"num_parallel_tree": 3, "colsample_bynode": 0.5},
    ],
)
def test_a_native_xgboost_keeps_the_options_of_its_objective_and_its_forest(settings):
    xgb = pytest.importorskip("xgboost")
    data = xgb.DMatrix(NUMBERS, abs(y))
    booster = xgb.train(settings | {"nthread": 1}, data, 3)
    refit = stand_in(booster).model.set_params(n_jobs=1).fit(NUMBERS, abs(y))
    np.testing.assert_allclose(refit.predict(NUMBERS), booster.predict(data), rtol=1e-5)


def test_lightgbms_callbacks_need_no_xgboost(monkeypatch):
    lgb = pytest.importorskip("lightgbm")
    for name in ("xgboost", "xgboost.callback"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    assert not stand_in(lgb.LGBMRegressor(callbacks=[lgb.log_evaluation(0)])).stops


@pytest.mark.parametrize("objective", ["binary", "regression", "l1"])
def test_a_native_lightgbm_is_refitted_as_it_was_trained(objective):
    lgb = pytest.importorskip("lightgbm")
    settings = {"objective": objective, "eta": 0.17, "min_data": 7, "lambda_l2": 4, "max_bin": 31}
    booster = lgb.train(settings | {"verbose": -1}, lgb.Dataset(X, (y > 0) * 1), 7)
    refit = stand_in(booster).model.fit(X, (y > 0) * 1)
    found = refit.predict_proba(X)[:, 1] if objective == "binary" else refit.predict(X)
    np.testing.assert_allclose(found, booster.predict(X), rtol=1e-9)


def test_a_ranker_and_a_container_without_rows_are_refused():
    xgb = pytest.importorskip("xgboost")
    data = xgb.DMatrix(X, y > 0, enable_categorical=True)
    with pytest.raises(erm.InputError, match="built-in objective"):
        erm.diagnose(xgb.train({"objective": "rank:pairwise"}, data, 1), X, y > 0)
    with pytest.raises(erm.InputError, match="Pass the frame"):
        erm.diagnose(xgb.train({}, data, 1), data)


def test_the_magic_refits_a_native_booster_on_the_rows_of_its_container(shell, run):
    shell.user_ns.update(lgb=pytest.importorskip("lightgbm"), X=X, y=y, fresh=FRESH, r2=r2_score)
    ran = run(
        "%%erm_experiment --curve --n-jobs 1\n"
        "booster = lgb.train({'verbose': -1}, lgb.Dataset(X.copy(), y), 5)\n"
        "r2(fresh[1], booster.predict(fresh[0]))"
    )
    assert ran.reports[0]["curve"]["x"][-1] == 240
