import pytest

PRELUDE = """
import numpy as np, pandas as pd
from sklearn import metrics
from sklearn.compose import *
from sklearn.datasets import *
from sklearn.decomposition import PCA
from sklearn.ensemble import *
from sklearn.feature_selection import *
from sklearn.impute import SimpleImputer
from sklearn.linear_model import *
from sklearn.metrics import *
from sklearn.model_selection import (
    GridSearchCV, GroupKFold, GroupShuffleSplit, KFold, LeaveOneOut, PredefinedSplit,
    RandomizedSearchCV, RepeatedKFold, ShuffleSplit, StratifiedKFold, TimeSeriesSplit,
    cross_val_predict, cross_val_score, cross_validate, learning_curve, train_test_split,
)
from sklearn.naive_bayes import *
from sklearn.neighbors import *
from sklearn.pipeline import *
from sklearn.preprocessing import *
from sklearn.svm import SVC
from sklearn.tree import *
X, y = make_classification(400, 6, n_informative=4, class_sep=1.2, flip_y=0.08, random_state=1)
R, r = make_regression(300, 5, noise=25, random_state=1)
"""
SPLIT = """
Xa, Xb, ya, yb = train_test_split(X, y, random_state=0)
Ra, Rb, ra, rb = train_test_split(R, r, random_state=0)
"""


@pytest.fixture
def watch(run, tmp_path, monkeypatch):
    """Run a cell with watching on, in a shell that holds split data and the usual imports."""
    monkeypatch.chdir(tmp_path)  # CatBoost and Lightning write logs where they run.
    run(PRELUDE)
    run("%erm_watch on")
    run(SPLIT)

    def watch(source, **options):
        ran = run(source, **options)
        assert "could not" not in ran.text + ran.stdout + ran.stderr
        assert len(ran.reports) <= 1
        return ran

    return watch
