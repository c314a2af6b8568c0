"""``bias_variance`` and ``random_labels`` on rows that come in groups."""

import numpy as np
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestClassifier

import erm_magic as erm

GROUPS = np.arange(1200) // 10
TRAIN, TEST = slice(800), slice(800, None)
rng = np.random.default_rng(0)
X = rng.normal(size=(120, 3))[GROUPS] + rng.normal(0, 1e-3, (1200, 3))
LEVEL = rng.normal(size=120)[GROUPS]
SIDES = {"groups_train": GROUPS[TRAIN], "groups_test": GROUPS[TEST], "progress": False}


def rows(y):
    return X[TRAIN], y[TRAIN], X[TEST], y[TEST]


@pytest.mark.parametrize(("scheme", "groups"), [("halves", 40), ("bootstrap", 80)])
def test_the_variance_of_a_mean_is_that_of_its_groups(scheme, groups):
    options = {"scheme": scheme, "rounds": 600, "n_jobs": 1, **SIDES}
    found = erm.bias_variance(DummyRegressor(), *rows(LEVEL), **options).bias_variance
    assert found.variance == pytest.approx(LEVEL[TRAIN].var() / groups, rel=0.2)
    losses = (LEVEL[TEST][::10] - LEVEL[TRAIN].mean()) ** 2
    assert found.errors["risk"] == pytest.approx(losses.std(ddof=1) / 40**0.5, rel=0.05)


def test_shuffled_groups_show_that_a_forest_memorizes_them():
    forest = RandomForestClassifier(10, min_samples_leaf=5, bootstrap=False, random_state=0)
    real, shuffled = erm.random_labels(forest, *rows(LEVEL > 0), **SIDES).evaluations
    assert shuffled.train_value > 0.95
    assert "Each of 40 groups counts as one observation." in real.notes


@pytest.mark.parametrize("function", [erm.bias_variance, erm.random_labels])
def test_groups_on_both_sides_are_a_finding(function):
    sides = SIDES | {"groups_test": GROUPS[TEST] % 80}
    report = function(DummyRegressor(), *rows(LEVEL), **sides)
    assert ("non-iid-groups", "invalid") in [(f.code, f.severity) for f in report.findings]
    with pytest.raises(erm.InputError, match="groups_train has 5 rows"):
        function(DummyRegressor(), *rows(LEVEL), groups_train=range(5))


def test_the_magic_passes_the_groups_that_a_splitter_was_given(run, shell):
    shell.user_ns.update(X=X, y=LEVEL > 0, groups=GROUPS)
    ran = run("""%%erm_experiment --random-labels
from sklearn.model_selection import GroupShuffleSplit
from sklearn.tree import DecisionTreeClassifier
a, b = next(GroupShuffleSplit(test_size=40, random_state=0).split(X, y, groups))
DecisionTreeClassifier(min_samples_leaf=5).fit(X[a], y[a]).score(X[b], y[b])""")
    shuffled = ran.reports[0]["evaluations"][-1]
    assert shuffled["label"] == "shuffled labels"
    assert shuffled["train_value"] > 0.95
    assert "Each of 40 groups counts as one observation." in shuffled["notes"]


def test_a_variance_on_training_rows_is_a_finding():
    found = erm.bias_variance(DummyRegressor(), X, LEVEL, X[TEST], LEVEL[TEST], rounds=4)
    assert [(f.code, f.severity) for f in found.findings] == [("overlap", "invalid")]
    assert not erm.bias_variance(DummyRegressor(), *rows(LEVEL), rounds=4).findings
