import pytest

PRELUDE = """
import numpy as np, pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.datasets import *
from sklearn.ensemble import *
from sklearn.feature_selection import f_classif
from sklearn.linear_model import *
from sklearn.metrics import *
from sklearn.model_selection import (
    GridSearchCV, GroupKFold, KFold, StratifiedKFold, TimeSeriesSplit, cross_val_score,
    train_test_split,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import *
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import *
from sklearn.tree import *
rng = np.random.default_rng(5)

def houses(n=600):
    df = pd.DataFrame({"area": rng.gamma(9, 10, n), "age": rng.integers(0, 90, n)})
    df["rooms"], df["district"] = rng.integers(1, 6, n), [f"d{i}" for i in rng.integers(0, 70, n)]
    return df.assign(price=(150 + 2 * df.area - df.age / 2) * rng.lognormal(0, 0.2, n))

def customers(n=800):
    df = pd.DataFrame({"months": rng.integers(1, 60, n), "calls": rng.poisson(2, n)})
    df["town"] = [f"t{i}" for i in rng.integers(0, 120, n)]
    leaves = df.calls - df.months / 12 + rng.normal(0, 3, n) > 0
    return df.assign(churn=np.where(leaves, "yes", "no"))

def demand(n=450):
    heat = rng.normal(20, 5, n)
    sold = 100 + rng.normal(0, 1, n).cumsum() + heat + rng.normal(0, 4, n)
    return pd.DataFrame({"heat": heat, "sold": sold}, pd.date_range("2021-01-01", periods=n))

def recordings(speakers=60, each=8):
    who = np.repeat(np.arange(speakers), each)
    voice = rng.normal(size=(speakers, 8))[who] + rng.normal(0, 0.4, (len(who), 8))
    df = pd.DataFrame(voice).add_prefix("f").assign(speaker=[f"s{i}" for i in who])
    return df.assign(ill=rng.integers(0, 2, speakers)[who])
"""


@pytest.fixture
def watch(run):
    """Run cells with watching on, and return the last. A line of --- ends a cell."""
    run(PRELUDE)
    run("%erm_watch on")

    def watch(source, **options):
        for cell in source.split("\n---\n"):
            ran = run(cell, **options)
            assert "could not" not in ran.text + ran.stdout + ran.stderr
        return ran

    return watch
