"""Cells for benchmarks/leaks.py. Each is run with LEAK true, and as its correction.

They find `df`, whose target is `y`, the numeric `features`, a `model` and a generator `rng`.
"""

from typing import NamedTuple


class Recipe(NamedTuple):
    """`code` is the finding that the mistake should get, and None for a cell that makes none.

    Where the correction scores other rows, `fair` scores the same ones without the mistake.
    """

    code: str | None
    cell: str
    target: str = "any"
    fair: str = ""


SPLIT = "train, test = train_test_split(df, random_state=seed)\n"
SCORE = "model.fit(train[features], train.y).score(test[features], test.y)"
KEYED = "df['key'] = rng.integers(0, len(df) // 6, len(df)).astype(str)\n" + SPLIT
GAPS = "df[varied] = df[varied].mask(rng.random(len(df)) < 0.25)\n"
NOISE = """df = df.sample(min(len(df), 150), random_state=seed)
df = df.join(pd.DataFrame(rng.normal(size=(len(df), 400)), df.index).add_prefix('n'))
features += [f'n{i}' for i in range(400)]
"""
LAGS = "df = df.assign(lag1=df.y.shift(1), lag2=df.y.shift(2))\nfeatures = ['lag1', 'lag2']\n"
FORWARD = "train, test = train_test_split(df.dropna(), shuffle=False)\n"


def encoded(statistic):
    return f"""{KEYED}known = df if LEAK else train
by = known.groupby('key').y
values = {statistic}
train, test = (p.assign(level=p.key.map(values).fillna(known.y.mean())) for p in (train, test))
features += ['level']
{SCORE}"""


def added(leaked, harmless="rng.normal(size=len(df))"):
    return f"df['new'] = {leaked} if LEAK else {harmless}\nfeatures += ['new']\n{SPLIT}{SCORE}"


def window(expression):
    return f"""{LAGS}past = df.y.shift(0 if LEAK else 3)
df['window'] = past.{expression}
features += ['window']
{FORWARD}{SCORE}"""


def repeated(noise, *, named):
    return f"""df = df.sample(min(len(df), 250), random_state=seed)
who = rng.permutation(np.repeat(np.arange(len(df)), 4))
df = df.iloc[who].reset_index(drop=True){".assign(who=who)" * named}
df[features] += rng.normal(0, {noise}, df[features].shape) * df[features].std().to_numpy()
held = (rng.permutation(who) if LEAK else who) % 4 == 0
train, test = df[~held], df[held]
{SCORE}"""


APART = """guess = test.y * 0.0
for k in range(5):
    kept, asked = train[who[train.index] % 5 != k], test[who[test.index] % 5 == k]
    guess[asked.index] = model.fit(kept[features], kept.y).predict(asked[features])
fair = (accuracy_score if hasattr(model, 'classes_') else r2_score)(test.y, guess)"""

RECIPES = {
    "plain split": Recipe(None, SPLIT + SCORE),
    "plain arrays": Recipe(
        None,
        "A, B, a, b = train_test_split(df[features].values, df.y.values, random_state=seed)\n"
        "model.fit(A, a).score(B, b)",
    ),
    "plain folds": Recipe(
        None,
        "cross_val_score(model, df[features], df.y, cv=KFold(3, shuffle=True, random_state=seed))",
    ),
    "plain forecast": Recipe(None, LAGS + FORWARD + SCORE, "series"),
    "target mean": Recipe("target-leak", encoded("by.mean()")),
    "target mean, smoothed": Recipe(
        "target-leak", encoded("(by.sum() + 5 * known.y.mean()) / (by.size() + 5)")
    ),
    "target median": Recipe("target-leak", encoded("by.median()"), "numbers"),
    "target recoded": Recipe("target-leak", added("7 - 2 * df.y")),
    "target in two parts": Recipe(
        "target-leak",
        "part = rng.normal(0, df.y.std(), len(df))\ndf['part'] = part\nfeatures += ['part']\n"
        + added("df.y - part"),
        "numbers",
    ),
    "target with a little noise": Recipe(
        "target-leak", added("df.y + rng.normal(0, 0.15 * df.y.std(), len(df))")
    ),
    "moving mean": Recipe("target-leak", window("rolling(7).mean()"), "series"),
    "exponential mean": Recipe("target-leak", window("ewm(span=8, adjust=False).mean()"), "series"),
    "moving deviation": Recipe("target-leak", window("rolling(5).std()"), "series"),
    "gaps filled per label": Recipe(
        "target-leak",
        f"{GAPS}by = df.y if LEAK else np.zeros(len(df))\n"
        "df[varied] = df[varied].fillna(df[varied].groupby(by).transform('mean')).fillna(0)\n"
        f"{SPLIT}{SCORE}",
        "classes",
    ),
    "gaps filled on all rows": Recipe(
        "preprocessing-leak",
        f"{GAPS}{SPLIT}fill = {{varied: (df if LEAK else train)[varied].mean()}}\n"
        f"train, test = train.fillna(fill), test.fillna(fill)\n{SCORE}",
    ),
    "standardised on all rows": Recipe(
        "preprocessing-leak",
        f"{SPLIT}known = (df if LEAK else train)[features]\n"
        "A, B = ((p[features] - known.mean()) / known.std().replace(0, 1) for p in (train, test))\n"
        "model.fit(A, train.y).score(B, test.y)",
    ),
    "picked by correlation": Recipe(
        "preprocessing-leak",
        f"{NOISE}{SPLIT}known = df if LEAK else train\n"
        f"features = list(known[features].corrwith(known.y).abs().nlargest(20).index)\n{SCORE}",
    ),
    "picked by a forest": Recipe(
        "preprocessing-leak",
        f"{NOISE}{SPLIT}known = df if LEAK else train\n"
        "weights = forest.fit(known[features], known.y).feature_importances_\n"
        f"features = [features[i] for i in np.argsort(-weights)[:20]]\n{SCORE}",
    ),
    "picked from noise, the rest dropped": Recipe(
        "preprocessing-leak",
        f"{NOISE}{SPLIT}known = df if LEAK else train\n"
        "features = list(known[features[-400:]].corrwith(known.y).abs().nlargest(20).index)\n"
        "A, B, a, b = train[features].values, test[features].values, train.y, test.y\n"
        "del df, known, train, test\nmodel.fit(A, a).score(B, b)",
    ),
    "ids on both sides": Recipe("non-iid-groups", repeated(0.1, named=True), fair=APART),
    "near copies, noise 0.03": Recipe("overlap", repeated(0.03, named=False), fair=APART),
    "near copies, noise 0.3": Recipe("overlap", repeated(0.3, named=False), fair=APART),
    "series shuffled": Recipe(
        "non-iid-time",
        LAGS + FORWARD.replace("False", "LEAK, random_state=seed") + SCORE,
        "series",
    ),
    "test rows unscaled": Recipe(
        "shift",
        f"{SPLIT}scaler = StandardScaler().fit(train[features].values)\n"
        "B = test[features].values if LEAK else scaler.transform(test[features].values)\n"
        "model.fit(scaler.transform(train[features].values), train.y).score(B, test.y)",
    ),
}
