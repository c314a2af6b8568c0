"""The search for fixes.

python benchmarks/fixes.py race [TEXT [SEED]] | coverage [RUNS] | adult FILE

race      against RandomizedSearchCV on 5,000 rows, one worker each: true risk and CPU time
coverage  how often the best fix's interval holds the true gain of its code, refitted on all rows
adult     the wall time of a whole diagnosis of the UCI Adult data, on all cores
"""

import sys
import time
import warnings

import numpy as np
from scipy.stats import loguniform, randint
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import RandomizedSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import erm_magic as erm
from erm_magic.core.api.studies import plan_study
from erm_magic.core.diagnosis.fixes import try_fixes
from erm_magic.core.diagnosis.fixes.source import built
from erm_magic.core.diagnosis.stand_ins import stand_in
from erm_magic.core.refit import Runner

FRESH = 20_000
RACES = {
    "boosting": (
        HistGradientBoostingRegressor(random_state=0),
        {
            "learning_rate": loguniform(0.01, 0.3),
            "max_iter": randint(50, 400),
            "max_leaf_nodes": randint(4, 64),
            "min_samples_leaf": randint(5, 60),
        },
    ),
    "forest": (
        RandomForestClassifier(random_state=0),
        {
            "n_estimators": randint(50, 200),
            "max_depth": [4, 8, 16, None],
            "max_features": ["sqrt", 0.1, 0.5],
            "min_samples_leaf": randint(1, 10),
        },
    ),
    "SVM": (
        make_pipeline(StandardScaler(), SVC()),
        {
            "svc__C": loguniform(0.1, 100),
            "svc__gamma": loguniform(1e-3, 1),
            "svc__kernel": ["rbf", "sigmoid"],
            "svc__class_weight": [None, "balanced"],
        },
    ),
}
SMALL = (
    DecisionTreeRegressor(random_state=0),
    Ridge(),
    DecisionTreeClassifier(random_state=0),
    KNeighborsClassifier(1),
)


def world(model, rows, seed):
    """Return training rows and fresh ones."""
    if is_classifier(model):
        shape = {"n_informative": 6, "n_clusters_per_class": 4, "flip_y": 0.05}
        X, y = make_classification(rows + FRESH, 12, **shape, random_state=seed)
    else:
        X, y = make_friedman1(rows + FRESH, noise=1, random_state=seed)
    return (X[:rows], y[:rows]), (X[rows:], y[rows:])


def risk(model, train, fresh):
    guess = clone(model).fit(*train).predict(fresh[0])
    return np.mean(guess != fresh[1] if is_classifier(model) else (guess - fresh[1]) ** 2)


def search(model, X, y):
    """Return the fixes alone, with the model's own refits and none for the decomposition."""
    subject = stand_in(model)
    study = plan_study(subject, X, y, [{}], None, None, None, 0, None)
    return try_fixes(subject, study, Runner(n_jobs=1)).fixes


def timed(work, *arguments):
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def race(text="", seed=0):
    print("| Model | Its risk | Best fix | Best that keeps it | Random search | Time, over its |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, (model, space) in RACES.items():
        if text not in name:
            continue
        train, fresh = world(model, 5000, int(seed))
        fixes, ours = timed(search, model, *train)
        peer = RandomizedSearchCV(model, space, n_iter=30, refit=False, random_state=0)
        theirs = timed(peer.fit, *train)[1]
        sides = fixes, [fix for fix in fixes if fix.keeps_model]
        models = [model, *(built(side[0].code, model) if side else model for side in sides)]
        models.append(clone(model).set_params(**peer.best_params_))
        risks = " | ".join(f"{risk(m, train, fresh):.4g}" for m in models)
        print(f"| {name} | {risks} | {ours / theirs:.2f} ({ours:.0f} s) |", flush=True)


def coverage(runs=100):
    found = []
    for seed in range(int(runs)):
        model = SMALL[seed % len(SMALL)]
        train, fresh = world(model, 400, seed)
        for fix in search(model, *train)[:1]:
            gain = risk(model, train, fresh) - risk(built(fix.code, model), train, fresh)
            found.append((gain < fix.low, gain > fix.high, gain > 0))
    below, above, helps = np.sum(found, axis=0)
    print(f"{len(found)} fixes, {helps} help. True gain below the interval {below}, above {above}.")


def adult(path):
    import pandas as pd

    frame = pd.read_csv(path, header=None, skipinitialspace=True).rename(columns=str)
    words = OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")
    columns = make_column_transformer(words, remainder=StandardScaler())
    model = make_pipeline(columns, LogisticRegression(max_iter=1000))
    start = time.perf_counter()
    report = erm.diagnose(model, frame.iloc[:, :-1], frame.iloc[:, -1], progress=False)
    print(f"{time.perf_counter() - start:.1f} s: {report.decomposition.fixes[0].change}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"race": race, "coverage": coverage, "adult": adult}[sys.argv[1]](*sys.argv[2:])
