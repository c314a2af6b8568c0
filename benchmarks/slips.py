"""False alarms and detection of the checks for slips in scoring: slips.py [RUNS [FIRST_SEED]]

Each run is one watched cell on data that scikit-learn or statsmodels bundles. RUNS clean runs are
made for classes and as many for numbers, and a twentieth as many of each slip.
"""

import sys
import warnings
from collections import Counter, defaultdict

import numpy as np
import statsmodels.api as sm
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from sklearn import datasets
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

CODES = ("misaligned", "metric-misuse", "shift")
# None of this data has a lag among its columns, so a naive forecast is a false alarm too.
NAIVE = "naive baseline"
SETUP = """import numpy as np, pandas as pd, erm_magic as erm
from sklearn.metrics import *
from sklearn.model_selection import train_test_split
def even(A, a):
    classes = pd.Series(np.arange(len(a))).groupby(np.asarray(a))
    at = classes.sample(np.bincount(a).min(), random_state=0)
    return getattr(A, "iloc", A)[at.values], getattr(a, "iloc", a)[at.values]"""
SPLIT = "A, B, a, b = train_test_split(X, y, **how)\n"
FIT = SPLIT + "p = m.fit(A, a).predict(B)\n"
CHANCES = SPLIT + "q = m.fit(A, a).predict_proba(B)\n"
LOG = SPLIT + "p = m.fit(A, np.log1p(a)).predict(B)\n"
CUT = "k = len(y) * 3 // 4; A, B, a, b = X[:k], X[k:], y[:k], y[k:]\n"
CUT_LOG = CUT + "p = m.fit(A, np.log1p(a)).predict(B)\n"
SUBGROUP = "g = np.asarray(B)[:, 0] >= np.median(np.asarray(B)[:, 0])\n"
AUC = "roc_auc_score(b, m.predict_proba(B)[:, 1])"
MAE = "mean_absolute_error(b, np.expm1(p))"
# A clean run of two classes also scores probabilities, so that the checks of those get their turn.
BINARY = f"""
if len(set(a)) == len(set(b)) == 2:
    {AUC}, log_loss(b, m.predict_proba(B)[:, 1])"""
CLEAN = {
    "classes": [
        FIT + "accuracy_score(b, p)" + BINARY,
        FIT + "print((b == p).mean())" + BINARY,
        FIT + SUBGROUP + "accuracy_score(b[g], m.predict(B[g]))" + BINARY,
        FIT + "o = np.argsort(p); accuracy_score(np.asarray(b)[o], p[o])" + BINARY,
        SPLIT + "m.fit(*even(A, a)).score(B, b)" + BINARY,
        SPLIT + "got = erm.bound(m.fit(*even(A, a)), B, b, train=even(A, a))" + BINARY,
    ],
    "numbers": [
        FIT + "r2_score(b, p); mean_absolute_percentage_error(b + 1, p + 1)",
        FIT + "print(np.sqrt(np.mean((b - p) ** 2)))",
        LOG + MAE,
        LOG + "r2_score(np.log1p(b), p)",
        CUT + "m.fit(A, a).score(B, b)",
        CUT_LOG + MAE,
        CUT + "got = erm.bound_predictions(b, m.fit(A, a).predict(B), metric='rmse')",
    ],
}
# The data, the code, the cell, and an expression for the right value.
RIGHT_MAE = "mean_absolute_error(b, p)"
SLIPS = {
    "Labels sorted": ("classes", 0, FIT + "accuracy_score(np.sort(b), p)", "accuracy_score(b, p)"),
    "Predictions sorted": ("numbers", 0, FIT + "mean_absolute_error(b, np.sort(p))", RIGHT_MAE),
    "No `expm1`, after a split": ("numbers", 1, LOG + RIGHT_MAE, MAE),
    "No `expm1`, rows sliced by hand": ("shuffled", 1, CUT_LOG + RIGHT_MAE, MAE),
    "No `expm1`, predictions alone": (
        "numbers",
        1,
        LOG + "got = erm.bound_predictions(b, p, metric='mae')",
        MAE,
    ),
    "AUC of classes": ("two", 1, FIT + "roc_auc_score(b, p)", AUC),
    "AUC of the wrong column": ("two", 1, CHANCES + "roc_auc_score(b, q[:, 0])", AUC),
    "MAPE with zeros": (
        "numbers",
        1,
        FIT + "mean_absolute_percentage_error(b - b.min(), p - b.min())",
        None,
    ),
    "Broadcasting": (
        "numbers",
        1,
        FIT + "c = np.asarray(b)[:, None]\nprint(np.abs(c - p).mean())",
        RIGHT_MAE,
    ),
    "Test rows rebalanced": (
        "uneven",
        2,
        FIT + "C, c = even(B, b); precision_score(c, m.predict(C))",
        "precision_score(b, p)",
    ),
    "Sorted by class, `shuffle=False`": (
        "sorted",
        2,
        "A, B, a, b = train_test_split(X, y, shuffle=False)\nm.fit(A, a).score(B, b)",
        None,
    ),
    "Sorted by class, sliced by hand": ("sorted", 2, CUT + "m.fit(A, a).score(B, b)", None),
}


def bundled(name, target, drop=()):
    frame = getattr(sm.datasets, name).load_pandas().data.select_dtypes("number").dropna()
    return frame.drop(columns=[target, *drop]), frame[target]


def load():
    own = {
        n: getattr(datasets, f"load_{n}")(return_X_y=True, as_frame=True)
        for n in ("iris", "wine", "digits", "breast_cancer", "diabetes")
    }
    fair, visits = bundled("fair", "affairs"), bundled("randhie", "mdvis")
    uneven = [
        (X, (y > cut).astype(int))
        for (X, y), cut in ((fair, 0), (visits, 4), (own["diabetes"], 200))
    ]
    votes, party = bundled("anes96", "vote"), bundled("anes96", "PID")
    two = [*uneven, own["breast_cancer"], (votes[0], votes[1].astype(int))]
    classes = [*two, own["iris"], own["wine"], own["digits"], (party[0], party[1].astype(int))]
    named = {
        "macrodata": "realinv",
        "engel": "foodexp",
        "grunfeld": "invest",
        "cancer": "cancer",
        "star98": "NABOVE",
        "sunspots": "SUNACTIVITY",
        "nile": "volume",
    }
    numbers = [own["diabetes"], fair, visits, *(bundled(*pair) for pair in named.items())]
    kinds = {"classes": classes, "numbers": numbers, "two": two, "uneven": uneven}
    return kinds | {"shuffled": numbers, "sorted": classes}


def draw(data, kind, seed):
    """Return the variables of one run: its rows, its model and its split."""
    rng = np.random.default_rng(seed)
    X, y = data[kind][rng.integers(len(data[kind]))]
    at = np.sort(rng.permutation(len(y))[: rng.choice([100, 400, 1500])])
    at = rng.permutation(at) if kind == "shuffled" else at
    at = at[np.argsort(y.to_numpy()[at])] if kind == "sorted" else at
    X, y = X.iloc[at], y.iloc[at]
    if rng.random() < 0.3:  # A weak model: one column, which may say nothing.
        X = X.iloc[:, [rng.integers(X.shape[1])]]
    numeric = kind in ("numbers", "shuffled")
    models = (
        [Ridge(), KNeighborsRegressor(), DecisionTreeRegressor(random_state=0)]
        if numeric
        else [
            LogisticRegression(),
            KNeighborsClassifier(),
            GaussianNB(),
            DecisionTreeClassifier(random_state=0),
        ]
    )
    how = {"test_size": rng.choice([0.1, 0.25, 0.5]), "random_state": seed}
    stratified = not numeric and rng.random() < 0.5 and y.value_counts().min() > 1
    X, y = (X.to_numpy(), y.to_numpy()) if rng.random() < 0.5 else (X, y)
    model = make_pipeline(StandardScaler(), models[rng.integers(len(models))])
    return {"X": X, "y": y, "m": model, "how": how | {"stratify": y if stratified else None}}


def findings(shell, variables, cell):
    """Run the cell with nothing remembered. Return None if it fails, or gets no card."""
    with capture_output() as captured:
        shell.run_line_magic("reload_ext", "erm_magic")
        shell.run_line_magic("erm_watch", "on")
        shell.push(variables | {"got": None})
        ran = shell.run_cell(cell, store_history=True)
    reports = [o.metadata["erm_magic"] for o in captured.outputs if "erm_magic" in o.metadata]
    reports += [shell.user_ns["got"].to_dict()] if shell.user_ns["got"] else []
    found = [f for report in reports for f in report["findings"] if f["code"] in CODES]
    baselines = [e["baseline"] or {"name": ""} for report in reports for e in report["evaluations"]]
    found += [{"code": NAIVE, "message": b["name"]} for b in baselines if "repeating" in b["name"]]
    return found if ran.success and reports else None


def false_alarms(shell, data, runs, first):
    print("| Clean runs | Runs |", " | ".join(f"`{code}`" for code in CODES), f"| {NAIVE} |")
    for kind, cells in CLEAN.items():
        counts, seed = Counter(), first
        while counts["runs"] < runs:
            found = findings(shell, draw(data, kind, seed), cells[seed % len(cells)])
            counts.update({"runs", *(f["code"] for f in found)} if found is not None else ())
            for finding in found or ():
                print(kind, seed, seed % len(cells), finding["message"], file=sys.stderr)
            seed += 1
        print(f"| {kind} |", " | ".join(str(counts[key]) for key in ("runs", *CODES, NAIVE)), "|")


def detection(shell, data, runs, first):
    print("| Slip | Named | With a value | Over the right one: least, median, most |")
    for name, (kind, code, cell, right) in SLIPS.items():
        seen = defaultdict(list)
        for seed in range(first, first + runs):
            if (found := findings(shell, draw(data, kind, seed), cell)) is None:
                continue
            own = [f["honest_value"] for f in found if f["code"] == CODES[code]]
            seen["named"].append(bool(own))
            if own and own[0] is not None and (true := shell.ev(right)):
                seen["ratios"].append(own[0] / true)
        ratios = np.quantile(seen["ratios"], [0, 0.5, 1]) if seen["ratios"] else ()
        named, spread = f"{sum(seen['named'])}/{len(seen['named'])}", map("{:.2f}".format, ratios)
        print(f"| {name} | {named} | {len(seen['ratios'])} | {', '.join(spread)} |", flush=True)


def main(runs=1000, first=200_000):
    warnings.simplefilter("ignore")
    shell, data = InteractiveShell.instance(), load()
    shell.display_formatter.active_types = shell.display_formatter.format_types
    shell.run_cell(SETUP)
    false_alarms(shell, data, runs, first)
    detection(shell, data, runs // 20, first)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
