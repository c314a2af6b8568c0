"""How often the checks of columns find a planted leak, and how often they blame its correction.

    leaks.py [FOLDER] [--seeds FIRST COUNT] [--only WORD] [--alarms]

It runs watched cells on the data sets that come with scikit-learn and statsmodels, or on a folder's
CSV files. Their last column is the target; one whose name starts with `series` is a time series.
"""

import argparse
import warnings
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from leak_recipes import RECIPES
from sklearn import datasets, ensemble, linear_model, neighbors, pipeline, preprocessing

SETUP = """import numpy as np, pandas as pd
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import KFold, cross_val_score, train_test_split
from sklearn.preprocessing import StandardScaler"""
ALARMS = {"target-leak", "preprocessing-leak", "overlap", "non-iid-groups", "non-iid-time", "shift"}
MOST_ROWS, MOST_CLASSES = 1500, 10
TABLES = {"anes96": "vote", "fair": "affairs", "star98": "NABOVE", "ccard": "AVGEXP"}
TABLES |= {"modechoice": "choice", "statecrime": "murder", "engel": "foodexp", "randhie": "mdvis"}
SERIES = {"sunspots": "SUNACTIVITY", "co2": "co2", "nile": "volume", "macrodata": "unemp"}


def bundled():
    import statsmodels.api as sm

    for name in ("iris", "wine", "breast_cancer", "digits", "diabetes"):
        yield name, getattr(datasets, f"load_{name}")(as_frame=True).frame
    for name, target in (TABLES | SERIES).items():
        frame = getattr(sm.datasets, name).load_pandas().data.reset_index(drop=True)
        frame = frame[[*frame.columns.drop(target), target]]
        yield "series " * (name in SERIES) + name, frame


def prepared(name, frame):
    """Return the frame in its own order, its features and the kind of its target.

    Text stays in the frame, where it may be taken for an id, and is a feature if it has few values.
    """
    frame = frame.rename(columns={frame.columns[-1]: "y"}).dropna(subset="y")
    if name.startswith("series"):
        return frame[["y"]].iloc[:MOST_ROWS].astype(float), [], "series"
    text = [c for c in frame if frame[c].dtype.kind not in "biuf"]
    classes = "y" in text or (frame.y.nunique() <= MOST_CLASSES and frame.y.dtype.kind != "f")
    classes = classes or frame.y.nunique() == 2
    for column in text:
        if column == "y" or frame[column].nunique() <= MOST_CLASSES:
            frame[column] = frame[column].astype("category").cat.codes
    features = [c for c in frame.columns.drop("y") if frame[c].dtype.kind in "biuf"]
    frame[features] = frame[features].astype(float).fillna(-1)
    frame = frame.drop_duplicates(features)
    frame = frame.sample(min(len(frame), MOST_ROWS), random_state=0).sort_index()
    return frame.reset_index(drop=True), features, "classes" if classes else "numbers"


def learners(classes):
    forest = ensemble.RandomForestClassifier if classes else ensemble.RandomForestRegressor
    near = neighbors.KNeighborsClassifier if classes else neighbors.KNeighborsRegressor
    linear = linear_model.LogisticRegression(max_iter=40) if classes else linear_model.Ridge()
    scaled = [pipeline.make_pipeline(preprocessing.StandardScaler(), m) for m in (linear, near(3))]
    return [*scaled, *(forest(12, max_features=0.4, random_state=0) for _ in range(2))]


def watched(shell, cell, frame, features, kind, seed, *, turn, leak):
    """Return the report of one cell in a fresh session."""
    *models, forest = learners(kind == "classes")
    shell.user_ns.clear()
    shell.init_user_ns()
    shell.user_ns.update(df=frame.copy(), features=[*features], model=models[turn % 3])
    shell.user_ns.update(
        forest=forest, seed=seed, rng=np.random.default_rng([seed, turn]), LEAK=leak
    )
    shell.user_ns["varied"] = max(features, key=lambda c: frame[c].nunique(), default=None)
    with capture_output() as captured:
        shell.run_cell(f"%reload_ext erm_magic\n{SETUP}\n%erm_watch on", store_history=True)
        shell.run_cell(cell + ";", store_history=True).raise_error()
    if "could not" in str([output.data for output in captured.outputs]):
        raise RuntimeError(f"The recorder failed on:\n{cell}")
    return next(o.metadata["erm_magic"] for o in captured.outputs if "erm_magic" in o.metadata)


def corrected(shell, recipe, clean):
    """Return the score without the mistake that has just been made."""
    if not recipe.fair:
        return clean["evaluations"][0]["value"]
    with capture_output():
        shell.run_cell("%erm_watch off")
        shell.run_cell(recipe.fair).raise_error()
    return shell.user_ns["fair"]


class Results:
    def __init__(self):
        self.found, self.clean = defaultdict(list), []
        self.errors = defaultdict(list)

    def add_clean(self, data, recipe, report):
        grave = (f for f in report["findings"] if f["severity"] != "note")
        self.clean.append((data, recipe, [f for f in grave if f["code"] in ALARMS]))

    def add_leaky(self, name, report, right):
        shown = report["evaluations"][0]["value"]
        # Copies of a row share its name too, if it has one, and either finding says what is wrong.
        codes = ("overlap", "non-iid-groups") if RECIPES[name].fair else (RECIPES[name].code,)
        found = [f for f in report["findings"] if f["code"] in codes]
        found = [f for f in found if f["severity"] != "note" or f["code"] == "preprocessing-leak"]
        self.found[name].append((bool(found), abs(shown - right) > 0.05))
        if found and found[0]["honest_value"] is not None:
            self.errors[name].append((abs(shown - right), abs(found[0]["honest_value"] - right)))

    def show(self, *, alarms):
        print("| Mistake | Found | Where it mattered | Score off by | Honest score off by |")
        print("|---|--:|--:|--:|--:|")
        for name in (name for name in RECIPES if name in self.found):
            found, moved = np.array(self.found[name]).T
            errors = np.median(self.errors[name], axis=0) if self.errors[name] else ()
            off = " | ".join(f"{error:.3f}" for error in errors) or " | "
            share = f"{found[moved].sum()}/{moved.sum()}"
            print(f"| {name} | {found.sum()}/{len(found)} | {share} | {off} |")
        for severity in ("invalid", "warning"):
            runs = sum(any(f["severity"] == severity for f in found) for *_, found in self.clean)
            print(f"{runs} of {len(self.clean):,} clean runs had a finding that is {severity}")
        kinds = Counter((d, f["code"], f["severity"]) for d, _, found in self.clean for f in found)
        for kind, count in kinds.most_common():
            print(" ", count, *kind)
        for data, recipe, found in self.clean if alarms else ():
            for finding in found:
                print(f"{data}, {recipe}: {finding['message'][:150]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--seeds", nargs=2, type=int, default=(1000, 5))
    parser.add_argument("--only", default="")
    parser.add_argument("--alarms", action="store_true", help="print each false alarm")
    options, results = parser.parse_args(), Results()
    warnings.simplefilter("ignore")
    shell = InteractiveShell.instance()
    shell.history_manager.enabled = False
    shell.display_formatter.active_types = shell.display_formatter.format_types
    files = sorted(options.folder.glob("*.csv")) if options.folder else ()
    tables = ((f.stem, pd.read_csv(f)) for f in files) if options.folder else bundled()
    for number, (data, frame) in enumerate(tables):
        frame, features, kind = prepared(data, frame)
        for seed in range(options.seeds[0], sum(options.seeds)):
            for turn, (name, recipe) in enumerate(RECIPES.items(), number + seed):
                fits = recipe.target == kind or (recipe.target == "any" and kind != "series")
                if fits and options.only in f"{data} {name}":
                    given = shell, recipe.cell, frame, features, kind, seed
                    results.add_clean(data, name, clean := watched(*given, turn=turn, leak=False))
                    if recipe.code:
                        leaky = watched(*given, turn=turn, leak=True)
                        results.add_leaky(name, leaky, corrected(shell, recipe, clean))
    results.show(alarms=options.alarms)


if __name__ == "__main__":
    main()
