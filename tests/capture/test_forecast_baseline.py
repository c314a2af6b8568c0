import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import BernoulliNB

import erm_magic as erm

SERIES = """
rng = np.random.default_rng(0)
s = pd.Series(100 + rng.normal(size=420).cumsum(), pd.date_range("2020", periods=420))
F = pd.DataFrame({"noise": rng.normal(size=420), "week": s.shift(7), "day": s.shift()})[20:]
s, mae = s[20:], mean_absolute_error
def held_out(F, s, cut=300):
    return mae(s[cut:], Ridge().fit(F[:cut], s[:cut]).predict(F[cut:]))
def folded(F, s, cv=TimeSeriesSplit(4)):
    return cross_val_score(Ridge(), F, s, cv=cv, scoring="neg_mean_absolute_error")
def looped(F, s):
    for i, j in TimeSeriesSplit(4).split(F):
        print(mae(s[j], Ridge().fit(F[i], s[i]).predict(F[j])))
def backtest(F, s):
    parts = [Ridge().fit(F[:i], s[:i]).predict(F[i : i + 20]) for i in range(100, 400, 20)]
    return mae(s[100:], np.concatenate(parts))
def last(gap=0):
    folds = TimeSeriesSplit(4, gap=gap).split(s)
    return np.mean([(s.iloc[j] - s.iloc[i[-1]]).abs().mean() for i, j in folds])
"""
DAY, WEEK = "repeating the previous row", "repeating the value 7 rows back"
LAST, MEDIAN = "repeating the last training value", "predicting the median"
CASES = {
    "dated": ("held_out(F, s)", DAY, "(s - F.day)[300:].abs().mean()"),
    "arrays": ("held_out(F.values, s.values)", DAY, "(s - F.day)[300:].abs().mean()"),
    "few_rows": ("held_out(F, s, 340)", DAY, "(s - F.day)[340:].abs().mean()"),
    "scaled": ("held_out(F.values / 7 - 3, s)", DAY, "(s - F.day)[300:].abs().mean()"),
    "week_only": ("held_out(F[['week']], s, 100)", WEEK, "(s - F.week)[100:].abs().mean()"),
    "no_lag": ("held_out(F[['noise']], s)", MEDIAN, "(s[300:] - s[300:].median()).abs().mean()"),
    "folds": ("folded(F, s)", DAY, "(s - F.day)[80:].abs().mean()"),
    "folds_no_lag": ("folded(F[['noise']], s)", LAST, "last()"),
    "folds_with_gap": ("folded(F[['noise']], s, TimeSeriesSplit(4, gap=2))", LAST, "last(2)"),
    "loop": ("looped(F.values, s.values)", DAY, "(s - F.day)[80:].abs().mean()"),
    "loop_no_lag": ("looped(F[['noise']].values, s.values)", LAST, "last()"),
    "pooled": ("mae(s, cross_val_predict(Ridge(), F, s))", DAY, "(s - F.day).abs().mean()"),
    "backtest": ("backtest(F, s)", DAY, "(s - F.day)[100:].abs().mean()"),
    "stacked_series": (
        "P = pd.DataFrame({'shop': (k := np.arange(400) // 40), 's': s.values + 9 * k})\n"
        "P = P.assign(day=P.groupby('shop').s.shift()).dropna()\n"
        "a, b = P[P.index % 40 < 30], P[P.index % 40 >= 30]\n"
        "mae(b.s, Ridge().fit(a[['day']], a.s).predict(b[['day']]))",
        DAY,
        "(b.s - b.day).abs().mean()",
    ),
    "text_classes": (
        "sky = pd.Series(np.where(np.cumsum(rng.random(400) < 0.2) % 2, 'wet', 'dry'))\n"
        "W = pd.DataFrame({'before': sky.shift(fill_value='dry')})\n"
        "make_pipeline(OneHotEncoder(), BernoulliNB()).fit(W[:250], sky[:250])"
        ".score(W[250:], sky[250:])",
        DAY,
        "(sky == W.before)[250:].mean()",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_forecast_meets_the_naive_one_that_knew_as_much(name, watch, shell):
    cell, rival, value = CASES[name]
    watch(SERIES)
    (report,) = watch(cell).reports
    baseline = report["evaluations"][0]["baseline"]
    assert (baseline["name"], baseline["value"]) == (rival, pytest.approx(shell.ev(value)))
    assert not baseline["beaten"]  # Nothing forecasts a random walk.


@pytest.mark.parametrize("frame", ["pandas", "polars"])
def test_a_model_that_knows_more_than_yesterday_beats_it(frame):
    rng = np.random.default_rng(1)
    push = rng.normal(size=400)
    y = np.cumsum(push + rng.normal(0, 0.3, 400))
    X = pytest.importorskip(frame).DataFrame({"push": push[1:], "before": y[:-1]})
    model = LinearRegression().fit(X[:300], y[1:301])
    baseline = erm.bound(model, X[300:], y[301:], metric="mae").evaluations[0].baseline
    assert (baseline.name, baseline.beaten) == (DAY, True)
    assert baseline.value == pytest.approx(np.abs(np.diff(y[300:])).mean())


def test_a_recursive_forecast_is_not_set_against_rows_that_it_never_saw():
    y = pd.Series(np.random.default_rng(2).normal(size=300).cumsum())
    train = y.shift()[1:200].to_frame(), y[1:200]
    own = pd.DataFrame(np.linspace(y[199], y[199] + 1, 100))
    report = erm.bound(LinearRegression().fit(*train), own, y[200:], train=train, metric="mae")
    assert report.evaluations[0].baseline.name == MEDIAN


def test_rows_sorted_by_class_hold_no_lag():
    y, flag = np.arange(200) >= 100, np.arange(200)[:, None] >= 160
    report = erm.bound(BernoulliNB().fit(flag, y), flag, y)
    assert report.evaluations[0].baseline.name == "majority class"


def test_a_long_backtest_keeps_its_lags_though_its_training_rows_are_let_go(watch, shell):
    (report,) = watch("""
rng = np.random.default_rng(0)
s = rng.normal(size=6001).cumsum()
F, s = np.c_[s[:-1], rng.normal(size=(6000, 29))], s[1:]
parts = [Ridge().fit(F[:i], s[:i]).predict(F[i : i + 50]) for i in range(4000, 6000, 50)]
mean_absolute_error(s[4000:], np.concatenate(parts))""").reports
    baseline = report["evaluations"][0]["baseline"]
    assert baseline["name"] == DAY
    assert baseline["value"] == pytest.approx(shell.ev("np.abs(s - F[:, 0])[4000:].mean()"))


@pytest.mark.parametrize(("ordered", "severity"), [(True, "note"), (False, "warning")])
def test_a_narrow_lead_over_a_periods_own_mean_is_only_noted(ordered, severity):
    rng = np.random.default_rng(3)
    known = rng.normal(size=40)
    y = pd.Series(known + rng.normal(0, 2, 40))
    y = y.set_axis(pd.date_range("2020", periods=40)) if ordered else y
    report = erm.bound_predictions(y, known, metric="mse")
    assert report.evaluations[0].value < y.var(ddof=0)
    weak = [f.severity for f in report.findings if f.code == "no-better-than-baseline"]
    assert weak == [severity]
