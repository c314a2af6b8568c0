"""A model's name shows its settings, and nothing that may be private."""

import enum
import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import SVC

from erm_magic.core.naming import describe, describe_value


class Remote(BaseEstimator):
    def __init__(self, key=None, heat=0.0):
        self.key, self.heat = key, heat

    def fit(self, X, y):
        return self


class Loud:
    def __repr__(self):
        raise AssertionError("asked for its text")

    __str__ = __format__ = __repr__


def test_scikit_learn_still_declares_its_options_where_we_read_them():
    assert describe(SVC(kernel="poly", gamma="auto")) == "SVC(gamma='auto', kernel='poly')"
    forest = RandomForestClassifier(criterion="entropy", max_features=None)
    assert describe(forest) == "RandomForestClassifier(criterion='entropy', max_features=None)"


def test_free_text_in_a_library_class_is_hidden():
    imputer = SimpleImputer(strategy="constant", fill_value="Ann")
    assert describe(imputer) == "SimpleImputer(fill_value=<str>, strategy='constant')"
    assert describe(CountVectorizer(vocabulary=("Ann", "Bo"))) == "CountVectorizer"
    assert describe(SVC(gamma="poly")) == "SVC(gamma=<str>)"


def test_a_subclass_has_the_options_of_its_base_and_cannot_add_any():
    class Mine(SVC):
        _parameter_constraints = {"key": SVC._parameter_constraints["kernel"]}  # noqa: RUF012

        def __init__(self, kernel="rbf", key=None):
            self.kernel, self.key = kernel, key

    assert describe(Mine("poly", "poly")) == "Mine(kernel='poly', key=<str>)"


@given(
    st.recursive(
        st.text().map("SECRET{}".format).flatmap(lambda s: st.sampled_from([s, np.str_(s)])),
        lambda inner: st.tuples(st.integers(), inner) | st.lists(inner) | st.builds(Remote, inner),
        max_leaves=4,
    )
)
def test_no_text_of_the_users_reaches_a_name(value):
    models = make_pipeline(Remote(value), SVC(kernel=value))
    assert "SECRET" not in describe(models) + describe_value(value, models, "svc__kernel")


@pytest.mark.parametrize("base", [object, int, float, str, tuple])
def test_no_object_is_asked_for_its_text(base):
    value = type("Own", (Loud, base), {})()
    assert describe_value(value) == "<Own>"
    assert describe(Remote((1, value), value)) == "Remote"


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (np.float32(0.1), "0.1"),
        (np.True_, "True"),
        (None, "None"),
        ((np.int64(8), 0.1 + 0.2), "(8, 0.3)"),
        (tuple(range(50)), "<tuple>"),
        ([1, 2], "<list>"),
        (np.arange(3), "<ndarray>"),
        (np.datetime64("1980-01-01", "ns"), "<datetime64>"),
        (2**200, "<int>"),
        (b"key", "<bytes>"),
        (enum.IntEnum("Who", "ANN").ANN, "<Who>"),
        (np.log1p, "log1p"),
        (Ridge, "Ridge"),
        (functools.partial(print, "key"), "<partial>"),
        (MLPClassifier((8, 4)), "MLPClassifier(hidden_layer_sizes=(8, 4))"),
        ("passthrough", "passthrough"),
        ("poly", "<str>"),
    ],
)
def test_a_value_without_an_owner(value, text):
    assert describe_value(value) == text


def test_a_nested_name_finds_its_estimator():
    columns = ColumnTransformer([("fill", SimpleImputer(), [0])])
    model = Pipeline([("pre", columns), ("last", BaggingClassifier(SVC()))])
    assert describe_value("median", model, "pre__fill__strategy") == "median"
    assert describe_value("poly", model, "last__estimator__kernel") == "poly"
    assert describe_value("poly", model, "last__kernel") == "<str>"
    assert describe_value("poly", model, "last__kernel", among={"last": SVC()}) == "poly"
    assert describe_value("poly", model, "no__such__kernel") == "<str>"


@pytest.mark.parametrize(
    ("library", "kind", "name", "option"),
    [
        ("xgboost", "XGBClassifier", "booster", "dart"),
        ("xgboost", "XGBClassifier", "tree_method", "hist"),
        ("xgboost", "XGBRegressor", "grow_policy", "lossguide"),
        ("xgboost", "XGBClassifier", "objective", "multi:softprob"),
        ("lightgbm", "LGBMClassifier", "boosting_type", "dart"),
        ("catboost", "CatBoostRegressor", "loss_function", "MAE"),
        ("catboost", "CatBoostClassifier", "grow_policy", "Depthwise"),
    ],
)
def test_a_boosters_own_words_are_shown(library, kind, name, option):
    model = getattr(pytest.importorskip(library), kind)()
    assert describe_value(option, model, name) == option
    assert describe_value("hunter2", model, name) == "<str>"
    assert describe_value(option, model, "api_key") == "<str>"
