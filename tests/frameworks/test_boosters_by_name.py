"""Native boosters and their containers, handed to the functions and to ``%erm_bound``."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import erm_magic as erm

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 3))
AMOUNT = X[:, 0] + rng.normal(size=300) / 2
TWO, THREE = (AMOUNT > 0).astype(int), np.digitize(AMOUNT, [-0.5, 0.5])
FIT, TEST = slice(200), slice(200, None)


def value(report, metric):
    assert report.evaluations[0].metric == metric
    return pytest.approx(report.evaluations[0].value, rel=1e-5)


@pytest.mark.parametrize(
    ("objective", "y", "names"),
    [
        ("binary:logistic", TWO, {"error": "error_rate", "logloss": "log_loss", "auc": "roc_auc"}),
        ("binary:logitraw", TWO, {"auc": "roc_auc"}),
        ("multi:softprob", THREE, {"merror": "error_rate", "mlogloss": "log_loss"}),
        ("multi:softmax", THREE, {"merror": "error_rate", "mlogloss": "log_loss"}),
        ("reg:squarederror", AMOUNT, {"rmse": "rmse"}),
    ],
)
def test_xgboost_is_scored_as_it_scores_itself(objective, y, names):
    xgb = pytest.importorskip("xgboost")
    settings = {"objective": objective, "eval_metric": [*names], "nthread": 1}
    settings |= {"num_class": 3} if y is THREE else {}
    train, test, log = xgb.DMatrix(X[FIT], y[FIT]), xgb.DMatrix(X[TEST], y[TEST]), {}
    weighted = xgb.DMatrix(X[TEST], y[TEST], weight=np.arange(100) % 3 + 1)
    sets = [(test, "test"), (weighted, "weighted")]
    booster = xgb.train(settings, train, 3, evals=sets, evals_result=log, verbose_eval=False)
    for theirs, ours in names.items():
        for rows in [(test,), (X[TEST], y[TEST])]:
            assert value(erm.bound(booster, *rows, metric=ours), ours) == log["test"][theirs][-1]
        assert value(erm.bound(booster, weighted, metric=ours), ours) == log["weighted"][theirs][-1]
    (found,) = erm.bound(booster, test, train=train).evaluations
    assert found.metric == ("rmse" if y is AMOUNT else "accuracy")
    assert found.gap
    assert found.fit_known
    assert "overlap" in {
        f.code for f in erm.bound(booster, xgb.DMatrix(X, y), train=train).findings
    }
    with pytest.raises(erm.InputError, match="DMatrix holds no labels"):
        erm.bound(booster, xgb.DMatrix(X))


@pytest.mark.parametrize("objective", ["binary", "multiclass", "regression"])
def test_lightgbm_takes_frames_and_datasets(objective):
    lgb = pytest.importorskip("lightgbm")
    y, frame = THREE if objective == "multiclass" else TWO, pd.DataFrame(X, columns=[*"abc"])
    settings = {"objective": objective, "verbose": -1, "num_class": 3 if y is THREE else 1}
    booster = lgb.train(settings, train := lgb.Dataset(frame[FIT], y[FIT]), 5)
    out = booster.predict(frame[TEST])
    if objective == "regression":
        name, expected = "rmse", metrics.root_mean_squared_error(y[TEST], out)
    else:
        name, expected = (
            "accuracy",
            np.mean(y[TEST] == (out.argmax(1) if y is THREE else out > 0.5)),
        )
    for rows in [(frame[TEST], y[TEST]), (lgb.Dataset(frame[TEST], y[TEST]),)]:
        assert value(erm.bound(booster, *rows), name) == expected
    with pytest.raises(erm.InputError, match="free_raw_data=False"):
        erm.bound(booster, train)


@pytest.mark.parametrize("y", [TWO, np.array(["low", "mid", "high"])[THREE]])
def test_catboost_takes_pools(y):
    catboost = pytest.importorskip("catboost")
    frame = pd.DataFrame({"x": X[:, 0], "sign": np.where(X[:, 1] > 0, "plus", "minus")})
    train, test = (catboost.Pool(frame[part], y[part], ["sign"]) for part in (FIT, TEST))
    settings = {"iterations": 5, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
    settings["loss_function"] = "Logloss" if y is TWO else "MultiClass"
    classifier = catboost.CatBoostClassifier(**settings).fit(train)
    loss = metrics.log_loss(y[TEST], classifier.predict_proba(test))
    for model in (classifier, catboost.CatBoost(settings).fit(train)):
        assert value(erm.bound(model, test, train=train), "accuracy") == classifier.score(test)
        assert value(erm.bound(model, test, metric="log_loss"), "log_loss") == loss


def test_a_watched_booster_is_known_and_counts_as_one_look(run, shell):
    pytest.importorskip("xgboost")
    shell.user_ns.update(X=X, y=TWO)
    run("%erm_watch on")
    run(
        "import xgboost as xgb\n"
        "from sklearn.metrics import accuracy_score\n"
        "dtrain, dtest = xgb.DMatrix(X[:200], y[:200]), xgb.DMatrix(X[200:], y[200:])\n"
        "booster = xgb.train({'objective': 'binary:logistic', 'max_depth': 1}, dtrain, 3)\n"
        "accuracy_score(y[200:], booster.predict(dtest) > 0.5)"
    )
    for line in ("dtest", "X[200:] y[200:]", "dtest --train dtrain", "dtest --metric log_loss"):
        ran = run(f"%erm_bound booster {line}")
        (found,) = ran.value.evaluations
        assert (found.fit_known, found.candidates, ran.outputs) == (True, 1, []), line
        assert not ran.value.findings, line
