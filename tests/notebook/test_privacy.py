"""No text from a parameter, a cell of the data or an error reaches what a notebook saves."""

import json
import warnings

import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from IPython.utils.capture import capture_output
from sklearn.base import BaseEstimator, ClassifierMixin

pd = pytest.importorskip("pandas")

MARKER = "zq7xk"


class Client(ClassifierMixin, BaseEstimator):
    """Holds a key, and quotes it in a warning and, at one stage, in an error."""

    def __init__(self, key=None, fails=None, depth=1):
        self.key, self.fails, self.depth = key, fails, depth

    def fit(self, X, y):
        self._pass("fit")
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        self._pass("predict")
        return (X["x"].to_numpy() > 0) * 1

    def _pass(self, stage):
        warnings.warn(f"using {self.key}", stacklevel=1)
        if stage == self.fails or self.depth < 0:
            raise ValueError(f"refused {self.key}")


class Wrapped:
    def __init__(self, text):
        self.text = text

    def __repr__(self):
        return self.text


def names(text, holder):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=120), "who": [f"{text}{i // 3}" for i in range(120)]})
    y = (X.x + rng.normal(size=120) > 0) * 1

    def fail(*_, **__):
        raise ValueError(text)

    class Splitter:
        split = get_n_splits = fail

    secret = holder(text)
    model, broken = Client(secret).fit(X, y), Client(secret, "predict").fit(X, y)
    return locals() | {"Client": Client, "Wrapped": Wrapped, "key": Wrapped(text)}


FIT = "Client(secret).fit(X[:80], y[:80]).score(X[80:], y[80:])"
SEARCH = "search = GridSearchCV(Client(), {'key': [secret, text], 'depth': [1, 2]}).fit(X, y)"
CELLS = [
    FIT,
    f"{SEARCH}\nerm.bound_search(search, X, y, groups=X.who)",
    "cross_val_score(Client(secret), X, y, groups=X.who, cv=GroupKFold(3))",
    f"%erm_watch on --groups who\n{FIT}\n%erm_watch report",
    "%erm_bound model X y --train X y --groups X.who",
    "%erm_bound {key:model,f'https://{text}':model,(key,1):model} X y",
    "%erm_bound broken X y",
    "%erm_bound model X y --metric fail",
    "%erm_bound model X y --metric X",
    "%erm_bound model X y --delta key",
    "%erm_bound model X y --models X.who",
    "%erm_bound model X y --method key",
    "%erm_bound model X y --weights X.who",
    "%erm_bound model X y --labels X.who",
    "%erm_bound model X y --range key key --metric mse",
    "%erm_bound model X X.who",
    "%erm_bound y X.who",
    "%erm_bound X.who y --metric rmse",
    "%erm_bound y ([*y[1:], key])",
    "%erm_bound --losses X.who",
    "%erm_bound --cv X.who",
    "%erm_bound --risk key --n 100",
    "%erm_bound y X.who.astype(float)",
    "%erm_bound y fail()",
    "erm.bound(model, X, y, metric=partial(lambda a, b, key: a != b, key=secret))",
    "erm.compare(model, Client(text).fit(X, y), X, y)",
    "erm.validation_curve(model, X, y, param_name='key', param_range=[secret, text], n_jobs=1)",
    "erm.validation_curve(model, X, y, param_name='depth', param_range=[-1, 1], n_jobs=1)",
    "erm.learning_curve(broken, X, y, n_jobs=1)",
    "erm.learning_curve(model, X, y, cv=Splitter())",
    "erm.learning_curve(model, X, y, cv=key)",
    "erm.learning_curve(model, X, y, train_sizes=X.who[:3])",
    "erm.diagnose(model, X, y, groups=X.who, cv=2, n_jobs=1)",
    "erm.bias_variance(model, X, y, X.to_numpy()[:, 1:], y, n_jobs=1)",
    "erm.random_labels(broken, X, y, X, y, n_jobs=1)",
    f"%%erm_experiment --curve --random-labels --n-jobs 1\n{FIT}",
    f"%%erm_experiment --random-labels --metric fail --n-jobs 1\n{FIT}",
    f"%%erm_experiment --sweep secret=secret,text,key\n{FIT}",
    f"%%erm_experiment --sweep secret=X.who[:2]\n{FIT}",
    f"%%erm_experiment --sweep secret=X.to_numpy()[:2]\n{FIT}",
    f"%%erm_experiment --repeat X.who\n{FIT}",
]
IMPORTS = """\
import erm_magic as erm
from functools import partial
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
%erm_watch on"""
HOLDERS = [str, str.encode, np.str_, Wrapped, lambda t: [t], lambda t: (t, 1), lambda t: {t: t}]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("cell", CELLS)
@settings(max_examples=2, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(max_size=4).map(lambda rest: MARKER + rest), st.sampled_from(HOLDERS))
@example(MARKER, Wrapped)
def test_a_planted_marker_is_never_shown_or_saved(shell, cell, text, holder):
    shell.user_ns.update(names(text, holder))
    shell.run_cell(IMPORTS).raise_error()
    with capture_output() as captured:
        result = shell.run_cell(cell, store_history=True)
    saved = [(output.data, output.metadata) for output in captured.outputs]
    if hasattr(result.result, "to_dict"):
        saved.append(result.result._repr_mimebundle_())
    if error := result.error_in_exec:
        assert type(error).__name__ in ("InputError", "UsageError"), captured.stdout
        saved.append(str(error))
    assert saved
    assert MARKER not in json.dumps(saved, default=str)
