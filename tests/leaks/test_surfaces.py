"""Declarations, honest scores and the checks' reach, on each surface."""

import gc
import json
import weakref
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer, r2_score, roc_auc_score
from sklearn.model_selection import cross_val_score, train_test_split

import erm_magic as erm
from erm_magic import cli
from erm_magic.core.records.columns import Columns

pytestmark = pytest.mark.filterwarnings("ignore")

ENCODED = """
df = houses()
df["level"] = df.groupby("district").price.transform("mean")
train, test = train_test_split(df, random_state=0)
cols = ["area", "level"]
model = Ridge().fit(train[cols], train.price)
"""
VOICES = """
df = recordings()
X, y = df.filter(like="f"), df.ill
Xa, Xb, ya, yb = train_test_split(X, y, shuffle=SHUFFLE, random_state=0)
model = KNeighborsClassifier(3).fit(Xa, ya)
model.score(Xb, yb)
"""


def found(ran):
    return {(f["code"], f["severity"]) for f in ran.reports[-1]["findings"]}


def score(ran):
    return ran.reports[-1]["evaluations"][0]


def encoded(n=600):
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"x": rng.normal(size=n), "key": rng.integers(0, n // 6, n)})
    df["y"] = df.x + rng.normal(size=n)
    return df.assign(level=df.groupby("key").y.transform("mean"))


def test_the_honest_score_is_that_of_means_from_the_training_rows(watch, shell):
    (report,) = watch(ENCODED + "model.score(test[cols], test.price)").reports
    train, test, model = (shell.user_ns[name] for name in ("train", "test", "model"))
    level = test.district.map(train.groupby("district").price.mean()).fillna(train.price.mean())
    right = r2_score(test.price, model.predict(test[["area"]].assign(level=level)))
    assert report["findings"][0]["honest_value"] == pytest.approx(right)
    assert "d1" not in json.dumps(report)
    summary = watch("del model\n%erm_watch report").value
    assert summary.findings[0].honest_value == pytest.approx(right)


def test_a_model_that_may_act_is_not_run_again(watch, shell):
    own = "calls = []\nclass Own(Ridge):\n def predict(self, X):\n  calls.append(1)\n"
    own += "  return super().predict(X)\n"
    ran = watch(own + ENCODED.replace("Ridge()", "Own()") + "model.score(test[cols], test.price)")
    assert ("target-leak", "invalid") in found(ran)
    assert shell.user_ns["calls"] == [1]


def test_the_function_and_the_diagnosis_see_a_leak_without_watching():
    df = encoded()
    X = df[["x", "key", "level"]]
    Xa, Xb, ya, yb = train_test_split(X, df.y, random_state=0)
    report = erm.bound(Ridge().fit(Xa, ya), Xb, yb, train=(Xa, ya))
    assert [f.code for f in report.findings] == ["target-leak"]
    assert report.findings[0].honest_value < report.evaluations[0].value - 0.05
    diagnosis = erm.diagnose(Ridge(), X, df.y, progress=False)
    assert [f.code for f in diagnosis.findings] == ["target-leak"]
    assert diagnosis.decomposition is None


def test_large_data_says_what_did_not_run_and_the_magic_runs_it(watch, shell):
    shell.user_ns["df"] = encoded(12_000).join(
        pd.DataFrame(np.zeros((12_000, 170))).add_prefix("z")
    )
    ran = watch(
        "Xa, Xb, ya, yb = train_test_split(df.drop(columns='y'), df.y, random_state=0)\n"
        "model = Ridge().fit(Xa, ya); model.score(Xb, yb)"
    )
    assert "Not checked: target means" in ran.text
    assert "no leak found" not in ran.text
    asked = watch("%erm_bound model Xb yb --train Xa ya").value
    assert asked.findings[0].code == "target-leak"
    assert not asked.evaluations[0].skipped


def test_a_sound_card_says_that_no_leak_was_found(watch):
    ran = watch(
        "Xa, Xb, ya, yb = train_test_split(*load_diabetes(return_X_y=True), random_state=0)\n"
        "Ridge().fit(Xa, ya).score(Xb, yb)"
    )
    assert "no leak found" in ran.text
    assert {"target means", "groups", "near copies", "order"} <= set(score(ran)["checked"])


def test_the_copies_of_columns_go_when_the_extension_does(watch, shell):
    before = {id(o) for o in gc.get_objects() if type(o) is Columns}
    watch(ENCODED + "model.score(test[cols], test.price)")
    new = [weakref.ref(o) for o in gc.get_objects() if type(o) is Columns and id(o) not in before]
    shell.extension_manager.reload_extension("erm_magic")
    gc.collect()
    assert new
    assert not any(reference() for reference in new)


def test_a_declaration_answers_the_question_about_groups(watch):
    assert ("non-iid-groups", "warning") in found(watch("SHUFFLE = True" + VOICES))
    ran = watch("%erm_watch on --groups speaker\n---\n" + VOICES)
    assert ("non-iid-groups", "invalid") in found(ran)
    assert score(ran)["interval"] is None
    ran = watch("%erm_watch on --groups none --time none\n---\n" + VOICES)
    assert not {code for code, _ in found(ran)} & {"non-iid-groups", "non-iid-time", "overlap"}


def test_declared_groups_give_the_interval_that_the_function_gives(watch, shell):
    ran = watch("%erm_watch on --groups speaker\n---\nSHUFFLE = False" + VOICES)
    df, model, Xb, yb = (shell.user_ns[name] for name in ("df", "model", "Xb", "yb"))
    right = erm.bound(model, Xb, yb, groups=df.speaker[Xb.index]).evaluations[0].interval
    assert score(ran)["interval"]["low"] == pytest.approx(right.low)
    assert "15 groups" in ran.text


@pytest.mark.parametrize(
    "column", ["df.index", "df.index.strftime('%Y-%m-%d')", "np.arange(450) - 99.5"]
)
def test_a_declared_time_decides_though_the_frame_is_shuffled(watch, column):
    cell = f"""%erm_watch on --time "the day"
df = demand(); df["the day"] = {column}
df = df.sample(frac=1, random_state=0).reset_index(drop=True)
rows = df.sort_values("the day") if SORT else df
Ridge().fit(rows[["heat"]][:300], rows.sold[:300]).score(rows[["heat"]][300:], rows.sold[300:])"""
    assert ("non-iid-time", "invalid") in found(watch("SORT = False\n" + cell))
    assert ("non-iid-time", "note") in found(watch("SORT = True\n" + cell))


def test_no_time_lifts_the_finding_on_a_dated_index(watch):
    cell = "a, b = train_test_split(demand(), random_state=0)\n"
    cell += "Ridge().fit(a[['heat']], a.sold).score(b[['heat']], b.sold)"
    assert ("non-iid-time", "invalid") in found(watch(cell))
    assert not found(watch("%erm_watch on --time none\n" + cell)) - {("test-reuse", "note")}


def test_a_column_that_is_not_found_is_said_and_nothing_is_proved(watch):
    ran = watch("%erm_watch on --groups speeker\nSHUFFLE = False" + VOICES)
    assert "--groups speeker was declared" in ran.text
    assert score(ran)["interval"]["guarantee"] == "approximate"


@pytest.mark.parametrize("line", ["off --groups a", "on --groups", "on --time [1]", "on --group a"])
def test_a_bad_declaration_is_refused_in_one_line(run, line):
    assert "\n" not in str(run(f"%erm_watch {line}", fails=True).error)


def test_refits_follow_the_declarations(watch, shell):
    watch("%erm_watch on --groups speaker\ndf = recordings(); X, y = df.filter(like='f'), df.ill")
    watch("%%erm_experiment --curve --out seen\nKNeighborsClassifier(1).fit(X, y);")
    # The labels are coin flips for each speaker, which only a speaker's own rows give away.
    assert max(shell.user_ns["seen"].curve.test.mean) < 0.7
    watch(
        "%erm_watch on --groups none --time t\ndf = pd.DataFrame({'t': rng.permutation(300) * 1.})"
    )
    watch("%%erm_experiment --curve --out seen\nKNeighborsRegressor(1).fit(df[['t']], df.t);")
    assert max(shell.user_ns["seen"].curve.test.mean) < 0  # Neighbours cannot extrapolate.


def test_the_command_line_takes_a_declaration(tmp_path, capsys):
    cell = """import numpy as np, pandas as pd
from sklearn.linear_model import Ridge
df = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["x", "y"])
df["shop's id"] = np.arange(200) % 20
Ridge().fit(df[["x"]][:150], df.y[:150]).score(df[["x"]][150:], df.y[150:])"""
    path = tmp_path / "shops.ipynb"
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell)]), path)
    assert cli.main(["annotate", str(path), "--groups", "shop's id", "--fail-on", "invalid"]) == 1
    assert "invalid: non-iid-groups" in capsys.readouterr().out


def test_a_balanced_design_and_a_reversed_series_are_not_condemned():
    a, b = (grid.ravel() for grid in np.meshgrid([0.5, 1, 2.5, 4, 8, 9.5, 12], np.arange(-20, 21)))
    y = pd.Series(np.random.default_rng(0).normal(size=400).cumsum())
    past = pd.DataFrame({"lag": y.shift(), "smooth": y.shift().ewm(span=5, adjust=False).mean()})
    splits = [
        train_test_split(np.c_[a, b], a + b, random_state=0),
        train_test_split(past[:0:-1].to_numpy(), y[:0:-1].to_numpy(), shuffle=False),
    ]
    for Xa, Xb, ya, yb in splits:
        report = erm.bound(Ridge().fit(Xa, ya), Xb, yb, train=(Xa, ya))
        assert not [f for f in report.findings if f.severity == "invalid"]


COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "constant": lambda rng, n: np.ones(n),
    "gaps": lambda rng, n: np.where(rng.random(n) < 0.5, np.nan, rng.random(n)),
    "empty": lambda rng, n: np.full(n, np.nan),
    "infinite": lambda rng, n: np.where(rng.random(n) < 0.1, np.inf, rng.random(n)),
    "huge": lambda rng, n: rng.normal(size=n) * 1e200,
    "counts": lambda rng, n: rng.poisson(8, n),
    "rare": lambda rng, n: rng.random(n) < 0.02,
    "rising": lambda rng, n: np.arange(n) / 7,
    "text": lambda rng, n: rng.integers(0, 30, n).astype(str),
    "dates": lambda rng, n: pd.to_datetime(rng.integers(0, 10**9, n), unit="s"),
}


@given(
    st.lists(st.sampled_from(sorted(COLUMNS)), min_size=1, max_size=5),
    st.sampled_from([20, 60, 300]),
    st.sampled_from([0, 2, 7]),
    st.integers(0, 99),
)
def test_columns_that_ignore_the_labels_are_no_target_leak(kinds, n, classes, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({f"c{i}": COLUMNS[kind](rng, n) for i, kind in enumerate(kinds)})
    y = pd.Series(rng.integers(0, classes, n) if classes else rng.normal(size=n))
    Xa, Xb, ya, yb = train_test_split(X, y, random_state=seed)
    model = (DummyClassifier() if classes else DummyRegressor()).fit(Xa, ya)
    report = erm.bound(model, Xb, yb, train=(Xa, ya))
    assert not [f for f in report.findings if f.code in ("target-leak", "non-iid-groups")]


def test_the_example_finds_each_mistake_and_none_once_it_is_mended():
    reports = erm.load_reports(Path(__file__).parents[2] / "examples/leaks.ipynb")
    grave = [{f.code for f in r.findings if f.severity != "note"} for r in reports]
    assert [*map(sorted, grave[::2])] == [["target-leak"]] * 3 + [
        ["preprocessing-leak"],
        ["non-iid-groups"],
    ]
    assert set().union(*grave[1::2]) <= {"no-better-than-baseline"}


def test_a_trait_that_settles_a_label_in_a_small_table_is_asked_about():
    X = np.random.default_rng(0).integers(0, 2, (100, 8))
    report = erm.bound(Ridge().fit(X[:70], X[:70, 2]), X[70:], X[70:, 2], train=(X[:70], X[:70, 2]))
    assert [f.severity for f in report.findings if f.code == "target-leak"] == ["warning"]


def test_odd_frames_and_groupings_disturb_nothing(watch):
    ran = watch("""df = houses().assign(tags=[[1]] * 600, none=None, span=pd.Timedelta(1, "D"))
df = df.assign(kind=df.district.astype("category"), gap=pd.array([1, None] * 300, "Int64"))
df["when"] = pd.date_range("2020", periods=600, tz="UTC")[rng.permutation(600)]
df["month"], df["band"] = pd.period_range("2000", periods=600, freq="M"), pd.cut(df.age, 3)
twice, deep, bare = pd.concat([df, df], axis=1), df.set_index(["district", "rooms"]), df[[]]
wide = pd.DataFrame(rng.normal(size=(600, 20))).convert_dtypes().assign(k=1, e=df.gap * pd.NA)
wide.corrwith(df.gap), wide.corr(), wide.corrwith(wide, axis=1), df.groupby("gap").price.mean()
---
deep.groupby(level=0).price.mean(), df.groupby(["band", df.age > 9], observed=False)["age"].size()
df.groupby(pd.Grouper(key="when", freq="MS")).price.sum(), df.price.groupby(lambda i: i % 2).max()
df[:0].groupby("age").price.sum(), df.groupby("age", as_index=False)["price"].mean()
---
a, b = train_test_split(df, random_state=0)
Ridge().fit(a[["area", "age"]], a.price).score(b[["area", "age"]], b.price)
---
%erm_watch on --groups kind --time month
a, b = deep[:400], deep[400:]
Ridge().fit(a[["area", "age"]], a.price).score(b[["area", "age"]], b.price)""")
    assert found(ran) >= {("non-iid-groups", "invalid"), ("non-iid-time", "note")}


def test_a_table_that_is_listed_by_town_is_no_series():
    rng = np.random.default_rng(0)
    town = np.repeat(np.arange(40), 15)
    X = pd.DataFrame(rng.normal(size=(40, 3))[town] + rng.normal(0, 0.3, (600, 3)))
    y = X[0] + X[1] + rng.normal(0, 0.5, 600)
    assert y.autocorr() > 0.7
    Xa, Xb, ya, yb = train_test_split(X, y, random_state=0)
    assert not erm.bound(Ridge().fit(Xa, ya), Xb, yb, train=(Xa, ya)).findings


def test_a_cross_validation_says_what_a_simple_model_gets_without_the_target(watch, shell):
    cell = "df = houses()\ncv = KFold(2, shuffle=True, random_state=0)\n"
    ran = watch(cell + "cross_val_score(Ridge(), df[['area', 'age', 'price']], df.price, cv=cv)")
    df, cv = shell.user_ns["df"], shell.user_ns["cv"]
    right = cross_val_score(Ridge(), df[["area", "age"]], df.price, cv=cv)
    (finding,) = ran.reports[-1]["findings"]
    assert "in one fold" in finding["message"]
    assert np.abs(right - finding["honest_value"]).min() < 0.01


def test_the_diagnosis_names_slips_before_it_blames_the_data():
    df, quick = encoded(), {"cv": 2, "n_jobs": 1, "progress": False}
    shuffled = erm.diagnose(Ridge(), df[["x"]], df.y.sort_values(), **quick)
    assert [f.code for f in shuffled.findings] == ["misaligned"]
    assert shuffled.decomposition is None
    zeros = erm.diagnose(Ridge(), df[["x"]], df.y.clip(0), metric="mape", **quick)
    assert "MAPE divides" in zeros.findings[0].message
    scorer = make_scorer(roc_auc_score)
    hard = erm.diagnose(DummyClassifier(), df[["x"]], df.y > 0, metric=scorer, **quick)
    assert "classes, not scores" in hard.findings[0].message


def test_a_card_sets_a_column_name_as_code_and_escapes_it():
    df = encoded().rename(columns={"level": "<b>level"})
    Xa, Xb, ya, yb = train_test_split(df.drop(columns="y"), df.y, random_state=0)
    card = erm.bound(Ridge().fit(Xa, ya), Xb, yb, train=(Xa, ya))._repr_mimebundle_()[0][
        "text/html"
    ]
    assert "<code>&lt;b&gt;level</code>" in card


def test_years_with_a_rough_trend_are_no_ids(watch):
    (report,) = watch("""
year = rng.integers(70, 83, 600)
level = np.array([0, 3, 0, 1, 6, 3, 5, 8, 5, 9, 14, 9, 13])[year - 70]
df = pd.DataFrame({"year": year, "weight": rng.normal(size=600)})
X = np.c_[pd.get_dummies(df.year), df.weight]
Xa, Xb, ya, yb = train_test_split(X, level + df.weight + rng.normal(size=600), random_state=0)
Ridge().fit(Xa, ya).score(Xb, yb)""").reports
    assert not report["findings"]
