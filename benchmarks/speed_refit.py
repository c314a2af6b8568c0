"""Curves, bias and variance against scikit-learn and mlxtend; and the time of a diagnosis."""

from functools import partial
from importlib import import_module
from importlib.util import find_spec
from timeit import timeit

import numpy as np
from harness import Case
from mlxtend.evaluate import bias_variance_decomp
from sklearn import model_selection
from sklearn.datasets import make_friedman1
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import Lasso, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

import erm_magic as erm


def curve(name, function, model, data, target, **options):
    """Yield the comparison of defaults with defaults, and then at equal numbers of workers."""
    ours = partial(getattr(erm, function), model, *data, progress=False, **options)
    peer = partial(getattr(model_selection, function), model, *data, **options)
    yield Case(name, ours, peer, "scikit-learn", target)
    for n_jobs in (1, 2):
        both = (partial(work, n_jobs=n_jobs) for work in (ours, peer))
        yield Case(f"{name}, n_jobs={n_jobs}", *both, "scikit-learn", 1)


def over(name, model, param, values, data, target):
    return curve(
        name, "validation_curve", model, data, target, param_name=param, param_range=values
    )


def bias_variance(name, model, data, target, rounds):
    X_train, X_test, y_train, y_test = model_selection.train_test_split(
        *data, test_size=0.2, random_state=0
    )
    rows = model, X_train, y_train, X_test, y_test
    ours = partial(erm.bias_variance, *rows, rounds=rounds, scheme="bootstrap", progress=False)
    peer = partial(bias_variance_decomp, *rows, loss="mse", num_rounds=rounds, random_seed=0)
    yield Case(name, ours, peer, "mlxtend", target)
    yield Case(f"{name}, n_jobs=1", partial(ours, n_jobs=1), peer, "mlxtend", 1)


def scaled_ridge():
    model, data = make_pipeline(StandardScaler(), Ridge()), make_friedman1(1000, 8, random_state=0)
    yield from curve("Scaled ridge, learning curve, 1,000 × 8", "learning_curve", model, data, 10)
    yield from bias_variance("Scaled ridge, 200 resamples, 1,000 × 8", model, data, 20, 200)


def boosters():
    data = make_friedman1(3000, noise=1, random_state=0)
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    for library, name, options in (
        ("xgboost", "XGBRegressor", {"max_depth": 4, "n_jobs": 1}),
        ("lightgbm", "LGBMRegressor", {"verbose": -1, "n_jobs": 1}),
        ("catboost", "CatBoostRegressor", {"depth": 4, "learning_rate": 0.1, **quiet}),
    ):
        if find_spec(library):
            model, rounds = getattr(import_module(library), name)(**options), range(10, 101, 10)
            yield from over(f"{name}, 10 sizes, 3,000 × 10", model, "n_estimators", rounds, data, 5)


def cases():
    for rows, columns in ((500, 10), (20_000, 20)):
        data = make_friedman1(rows, columns, noise=1, random_state=0)
        size, small = f"{rows:,} × {columns}", rows == 500
        fastest, fast, other = (20, 10, 1.5) if small else (8, 8, 1.7)
        yield from over(
            f"Ridge, 30 alphas, {size}", Ridge(), "alpha", np.logspace(-3, 3, 30), data, fastest
        )
        yield from bias_variance(f"Ridge, 200 resamples, {size}", Ridge(), data, fastest, 200)
        yield from curve(
            f"Ridge, learning curve, {size}", "learning_curve", Ridge(), data, 10, shuffle=True
        )
        ks = range(1, 31, 1 if small else 2)
        yield from over(
            f"kNN, {len(ks)} values of k, {size}",
            KNeighborsRegressor(),
            "n_neighbors",
            ks,
            data,
            fast,
        )
        # Few and shallow trees on the large data, so that the peer takes seconds, not an hour.
        trees = np.arange(1, 11) * (10 if small else 1)
        shape = {} if small else {"max_depth": 4, "max_features": 0.3}
        for name, kind in (
            ("Forest", RandomForestRegressor),
            ("Boosting", GradientBoostingRegressor),
        ):
            model = kind(random_state=0, **shape)
            yield from over(f"{name}, 10 sizes, {size}", model, "n_estimators", trees, data, 4)
        tree = DecisionTreeRegressor(random_state=0)
        yield from curve(f"Tree, learning curve, {size}", "learning_curve", tree, data, other)
        yield from bias_variance(
            f"Tree, resamples, {size}", tree, data, other, 200 if small else 20
        )
        penalties = np.logspace(-3, 0, 10)
        yield from over(f"Lasso, 10 alphas, {size}", Lasso(), "alpha", penalties, data, 3)
        if small:
            yield from curve(f"SVR, learning curve, {size}", "learning_curve", SVR(), data, other)
    yield from scaled_ridge()
    yield from boosters()
    data = make_friedman1(600, noise=1, random_state=0)
    diagnosis = partial(erm.diagnose, Ridge(), *data, fixes=False, progress=False)
    yield Case(
        "Diagnosis of ridge without fixes, 600 × 10",
        timed(diagnosis),
        lambda: 2.0,
        "the limit",
        1,
        self_timed=True,
    )


def timed(work):
    return lambda: timeit(work, number=1)
