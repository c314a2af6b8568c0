"""Watched cells in the user's own terms: rarer metrics, declared functions and subgroups."""

import numpy as np
import pytest

SETUP = """
rng = np.random.default_rng(0)
D = pd.DataFrame({"a": rng.normal(size=900), "b": rng.normal(size=900)})
region = pd.Series(rng.choice(["north", "south", "east"], 900), name="region")
noise = np.where(region == "south", 0.6, 0.2) * rng.normal(size=900)
frame = D.assign(region=region, sales=np.exp(3 + 0.5 * D.a + noise), usual=np.exp(3 + 0.5 * D.a))
Da, Db, sa, sb = train_test_split(D, frame.sales, test_size=400, random_state=0)
model = PoissonRegressor().fit(Da, sa)
guess = model.predict(Db)
res = pd.DataFrame({"region": region[Db.index], "y": sb, "guess": guess})
clf = LogisticRegression().fit(Xa, ya)
said, chance = clf.predict(Xb), clf.predict_proba(Xb)[:, 1]
sex = np.array(["f", "m", "m"] * 40)[:100]
"""
CELLS = "tn, fp, fn, tp = confusion_matrix(yb, said).ravel()\n"
DIGITS = """
Ga, Gb, ga, gb = train_test_split(*load_digits(return_X_y=True), random_state=0)
proba = LogisticRegression(C=1e-5).fit(Ga, ga).predict_proba(Gb)
"""
BY_HAND = [
    ("wape", "", "got = abs(sb - guess).sum() / sb.sum()"),
    ("wape", "", "got = abs(sb - guess).sum() / sb.sum(); print(f'WAPE {got:.1%}'); del got"),
    ("smape", "", "got = np.mean(2 * abs(sb - guess) / (abs(sb) + abs(guess)))"),
    ("smape", "scale=1", "got = np.mean(abs(sb - guess) / (sb + guess))"),
    ("rmsle", "", "got = np.sqrt(np.mean((np.log1p(sb) - np.log1p(guess)) ** 2))"),
    ("rmsle", "", "got = np.sqrt(mean_squared_log_error(sb, guess)); print(got)"),
    ("median_absolute_error", "", "print(f'{np.median(abs(sb - guess)):.2f}')"),
    ("pinball", "alpha=0.8", "q, e = 0.8, sb - guess\ngot = np.maximum(q * e, (q - 1) * e).mean()"),
    ("poisson_deviance", "", "got = 2 * np.mean(sb * np.log(sb / guess) - sb + guess)"),
    ("tweedie_deviance", "power=1.2", "got = mean_tweedie_deviance(sb, guess, power=1.2)"),
    ("npv", "", CELLS + "got = tn / (tn + fn)"),
    ("fbeta", "beta=2", CELLS + "got = 5 * tp / (5 * tp + 4 * fn + fp)"),
    (
        "cohen_kappa",
        "",
        "e = yb.mean() * said.mean() + (1 - yb.mean()) * (1 - said.mean())\n"
        "got = (np.mean(yb == said) - e) / (1 - e)",
    ),
    (
        "sensitivity_at_specificity",
        "specificity=0.95",
        "fpr, tpr, _ = roc_curve(yb, chance)\ngot = tpr[fpr <= 0.05].max()",
    ),
    (
        "top_k_accuracy",
        "k=3",
        DIGITS + "#---\ntop3 = np.argsort(-proba, axis=1)[:, :3]\n"
        "got = (top3 == gb[:, None]).any(axis=1).mean()",
    ),
    (
        "interval_coverage",
        "",
        "low, high = 0.6 * guess, 1.5 * guess\n"
        "got = coverage = ((sb >= low) & (sb <= high)).mean()",
    ),
    ("interval_coverage", "", "width = 9.5\ngot = coverage = np.mean(np.abs(sb - guess) <= width)"),
    (
        "interval_coverage",
        "",
        "low = QuantileRegressor(quantile=0.1, alpha=0).fit(Da, sa).predict(Db)\n"
        "high = QuantileRegressor(quantile=0.9, alpha=0).fit(Da, sa).predict(Db)\n"
        "got = sb.between(low, high).mean()\nprint('coverage', got)",
    ),
]


@pytest.fixture
def cell(watch, shell):
    watch(SETUP)

    def cell(source):
        *_, ran = map(watch, source.split("#---"))
        ran.scores = [e for report in ran.reports for e in report["evaluations"]]
        ran.slices = {e["slice"]: e for e in ran.scores if e["slice"]}
        ran.got = shell.user_ns.get("got")
        return ran

    return cell


@pytest.mark.parametrize(("metric", "options", "source"), BY_HAND)
def test_a_rarer_metric_is_recognised_by_its_value(cell, metric, options, source):
    ran = cell(source)
    (score,) = (e for e in ran.scores if not e["summary_of"])
    assert (score["metric"], score["options"]) == (metric, options)
    assert score["interval"]
    assert ran.got is None or score["value"] == pytest.approx(ran.got)


@pytest.mark.parametrize(
    "source",
    [
        "print(f'{np.mean((np.log1p(sb) - np.log1p(guess)) ** 2):.2f}')",
        "print(np.mean(np.abs(sb - guess) <= 9.5))",
        "print('wape', np.mean(abs(sb - guess) ** 1.5))",
        "print(res.groupby('region').guess.mean(), (sb - guess).mean())",
    ],
)
def test_a_rough_or_unnamed_likeness_gets_no_card(cell, source):
    assert not cell(source).scores


def test_a_rounded_wape_does_not_pass_for_the_mape_that_rounds_alike(cell):
    source = "y_test = 300 + sb / 3\np = Ridge().fit(Da, 300 + sa / 3).predict(Db)\n"
    assert not cell(source + "print(f'WAPE {abs(y_test - p).sum() / y_test.sum():.1%}')").scores
    (score,) = cell(source + "print(f'MAPE {abs((y_test - p) / y_test).mean():.1%}')").scores
    assert score["metric"] == "mape"


LATE = "np.mean(3 * np.maximum(y - p, 0) + np.maximum(p - y, 0) ** 1.5)"


@pytest.mark.parametrize(
    "source",
    [
        f"def late(y, p): return {LATE}\ngot = late(sb, guess)",
        f"late = lambda y, p: {LATE}\n#---\ngot = late(list(sb), guess)",
        f"def late(y_pred, y):\n    p = y_pred\n    return {LATE}\ngot = late(guess, sb)",
        f"def late(p, y): return {LATE}\ngot = late(guess, sb)",
        f"def late(y, p, *, k=1):\n    y = y.values\n    return k * {LATE}\n"
        f"got = late(sb, guess, k=2)",
        "def late(y, p): return abs(y - p) ** 1.5\ngot = late(sb, guess).mean()",
        "def late(y, p): return mean_absolute_error(y, p) / y.std(ddof=1)\ngot = late(sb, guess)",
        "def late(y, p, weights): return np.average(abs(y - p) ** 1.5, weights=weights)\n"
        "got = late(sb, guess, np.arange(400) % 3)",
    ],
)
def test_a_declared_function_gets_a_card_wherever_it_is_called(cell, source):
    assert "not defined yet" in cell("%erm_watch on --metric late").text
    ran = cell(source)
    (score,) = ran.scores
    assert (score["metric"], score["value"]) == ("late", pytest.approx(ran.got))
    assert score["interval"]["low"] < ran.got < score["interval"]["high"]
    assert score["fit_known"]
    assert not score["higher_is_better"]
    assert "swapped" not in ran.text


def test_a_declared_function_prints_once_and_can_be_forgotten(cell, shell):
    source = (
        f"def late(y, p):\n    global runs\n    runs += 1\n    print('hi')\n    return {LATE}\n"
    )
    ran = cell(f"runs = 0\n{source}%erm_watch on --metric late\ngot = late(sb, guess)")
    assert (len(ran.scores), ran.stdout, shell.user_ns["runs"]) == (1, "hi\n", 1)
    assert not cell("%erm_watch on --metric none\nlate(sb, guess)").scores


def test_a_function_that_cannot_be_repeated_says_so(cell):
    source = (
        "def odd(y, p): return y[Db.index].mean() - p.mean()\n%erm_watch on --metric odd\n#---\n"
    )
    ran = cell(source + "odd(sb, guess)")
    assert not ran.scores
    assert "odd() fails or gives another number" in ran.text


@pytest.mark.parametrize("line", ["on --metric guess", "on --metric 1+2", "off --by region"])
def test_a_bad_declaration_is_refused(cell, run, line):
    assert type(run(f"%erm_watch {line}", fails=True).error).__name__ == "UsageError"


@pytest.mark.parametrize(
    "source",
    [
        "for name, g in res.groupby('region'):\n    print(name, mean_absolute_error(g.y, g.guess))",
        "for name, g in res.groupby('region'):\n"
        "    print(name, f'{abs(g.y - g.guess).mean():.2f}')",
        "res.groupby('region').apply(lambda g: mean_absolute_error(g.y, g.guess))",
        "res.groupby('region').apply(lambda g: (g.y - g.guess).abs().mean())",
        "res['error'] = abs(res.y - res.guess)\n#---\n"
        "res.groupby('region').error.agg(['mean', 'size'])",
        "abs(sb - guess).groupby(res.region).mean().round(2)",
        "for v in res.region.unique():\n    m = res.region == v\n"
        "    print(mean_absolute_error(sb[m], model.predict(Db[m])))",
        "for v in res.region.unique():\n    m = res.region == v\n"
        "    print(abs(sb[m] - model.predict(Db[m])).mean())",
        "{v: mean_absolute_error(sb[res.region == v], guess[res.region == v]) for v in {*region}}",
        "def error(g): return mean_absolute_error(g.y, g.guess)\n"
        "for column in ['region']:\n    for i, (v, g) in enumerate(res.groupby(column)):\n"
        "        error(g)",
        "[mean_absolute_error(*res.query('region == @v')[['y', 'guess']].T.values) for v "
        "in {*region}]",
        "import polars as pl\nfor (v,), g in "
        "pl.DataFrame(res.to_dict('list')).group_by('region'):\n"
        "    print(mean_absolute_error(g['y'], g['guess']))",
    ],
)
def test_a_loop_or_groupby_gets_the_table_that_by_gives(cell, source):
    if "polars" in source:
        pytest.importorskip("polars")
    ran = cell(source)
    asked = cell("r = %erm_bound sb guess --metric mae --by res.region\n#---\nr").value
    assert len(ran.slices) == len(ran.scores) == 3
    for e in asked.evaluations[1:]:
        own = ran.slices[e.slice]
        assert (own["n"], own["verdict"]) == (e.n, e.verdict)
        assert own["interval"]["high"] == pytest.approx(e.interval.high)
    assert "Really worse than the rest: south" in ran.text


def test_a_loop_takes_on_what_is_known_of_all_the_rows(cell):
    loop = "for s in 'fm':\n    print(accuracy_score(yb[sex == s], said[sex == s]))"
    ran = cell("print(accuracy_score(yb, said))\n" + loop)
    assert list(ran.slices) == ["sex = f", "sex = m"]
    assert {(e["model"], e["candidates"], e["fit_known"]) for e in ran.scores} == {
        ("LogisticRegression", 1, True)
    }
    ran = cell(
        "said = LogisticRegression().fit(X, y).predict(Xb)\naccuracy_score(yb, said)\n#---\n" + loop
    )
    assert [e["interval"] for e in ran.scores] == [None, None]
    assert "overlap" in ran.text


def test_named_masks_and_several_metrics_get_a_table_each(cell):
    ran = cell(
        "for name, m in {'women': sex == 'f', 'tall': Xb[:, 0] > 0}.items():\n"
        "    print(name, clf.score(Xb[m], yb[m]), f1_score(yb[m], said[m]))"
    )
    assert [(e["metric"], e["slice"]) for e in ran.scores] == [
        (metric, f"group = {name}") for metric in ("accuracy", "f1") for name in ("women", "tall")
    ]


@pytest.mark.parametrize(("groups", "rows"), [(80, 80), (201, 0)])
def test_a_long_loop_gets_all_of_its_table_or_none(cell, groups, rows):
    source = f"shop = np.arange(400) % {groups}\nfor s in range({groups}):\n"
    ran = cell(source + "    mean_absolute_error(sb[shop == s], model.predict(Db[shop == s]))")
    assert len(ran.slices) == len(ran.scores) == rows


@pytest.mark.parametrize(
    "source",
    [
        "for c in (0, 1):\n    print(f1_score(yb == c, said == c))",
        "fold = np.arange(400) % 4\nfor k in range(4):\n"
        "    print(LogisticRegression().fit(X[fold != k], y[fold != k]).score(X[fold == "
        "k], y[fold == k]))",
        "long = pd.concat([res.assign(m='a'), res.assign(m='b', guess=res.guess + 1)])\n"
        "for m, g in long.groupby('m'):\n    print(mean_absolute_error(g.y, g.guess))",
    ],
)
def test_classes_folds_and_models_are_no_subgroups(cell, source):
    ran = cell(source)
    assert ran.scores
    assert not ran.slices


def test_declared_columns_reach_every_held_out_score(cell, shell):
    ran = cell("%erm_watch on --by region --baseline usual\n#---\nmean_absolute_error(sb, guess)")
    rows = shell.user_ns["frame"].loc[shell.user_ns["sb"].index]
    assert ran.scores[0]["baseline"]["value"] == pytest.approx(
        np.mean(abs(rows.sales - rows.usual))
    )
    assert {k: e["n"] for k, e in ran.slices.items()} == {
        f"region = {k}": n for k, n in rows.region.value_counts().items()
    }
    assert "--by region was not found" in cell("clf.score(Xb, yb)").text
    assert not cell("%erm_watch on --by none\nmean_absolute_error(sb, guess)").slices


def test_the_magic_names_things_as_they_were_typed(cell):
    line = "r = %erm_bound yb said --by sex --baseline ya[:100] --metric f0.5\n#---\nr"
    whole, first, _ = cell(line).value.evaluations
    assert (whole.baseline.name, whole.options, first.slice) == ("ya", "beta=0.5", "sex = f")
    line = "r = %erm_bound model Db sb --by (Db.a > 0) --metric pinball(alpha=0.9)\n#---\nr"
    assert cell(line).value.evaluations[2].slice == "a = True"


def test_a_table_of_numbers_confirms_a_rarer_error_that_the_cell_does_not_name(cell):
    ran = cell("""table = pd.DataFrame({"y": sb, "p": guess, "part": np.arange(len(sb)) % 4})
#---
table.groupby("part").apply(lambda d: (d.y - d.p).abs().sum() / d.y.sum()).round(3)""")
    assert [e["metric"] for e in ran.slices.values()] == ["wape"] * 4
