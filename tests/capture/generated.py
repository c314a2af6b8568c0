"""Small seeded notebooks: estimator × metric and options × spelling × container × split."""

import random
from dataclasses import dataclass

IMPORTS = """
import functools, random
import numpy as np, pandas as pd
import erm_magic as erm
from scipy import sparse
from sklearn import metrics
from sklearn.datasets import make_classification, make_regression
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge, SGDRegressor
from sklearn.model_selection import GroupShuffleSplit, ShuffleSplit, train_test_split
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler
from sklearn.tree import DecisionTreeClassifier
calls = []
def jitter(rows):
    calls.append(rows.shape[0])
    random.random(), np.random.rand()
    return rows
"""
DATA = {
    "binary": "X, y = make_classification({n}, 6, flip_y=0.25, random_state={seed})",
    "classes": "X, y = make_classification({n}, 8, n_informative=4, n_classes=3, flip_y=0.2, "
    "random_state={seed})",
    "numbers": "X, y = make_regression({n}, 5, noise=60, bias=900, random_state={seed})",
}
CLASSIFIERS = [
    "LogisticRegression()",
    "KNeighborsClassifier(7)",
    "DecisionTreeClassifier(min_samples_leaf=9, max_features='sqrt')",
    "RandomForestClassifier(6, min_samples_leaf=4)",
    "make_pipeline(MaxAbsScaler(), LogisticRegression())",
    "make_pipeline(FunctionTransformer(jitter), KNeighborsClassifier(9))",
]
REGRESSORS = [
    "Ridge(30)",
    "KNeighborsRegressor()",
    "ExtraTreesRegressor(5, max_features='sqrt')",
    "make_pipeline(FunctionTransformer(jitter), SGDRegressor(tol=None, max_iter=20))",
]
# Each is scikit-learn's function, its options, the same by hand, and what it takes of the model.
LABELS, CHANCES = "model.predict(B)", "model.predict_proba(B)[:, 1]"
METRICS = {
    "binary": [
        ("accuracy_score", "", "np.mean({p} == {t})", LABELS),
        ("zero_one_loss", "", "({p} != {t}).sum() / len({t})", LABELS),
        ("recall_score", "", "(({p} == 1) & ({t} == 1)).sum() / ({t} == 1).sum()", LABELS),
        ("precision_score", "pos_label=0", None, LABELS),
        ("fbeta_score", "beta=2", None, LABELS),
        ("matthews_corrcoef", "", None, LABELS),
        ("roc_auc_score", "", None, CHANCES),
        ("brier_score_loss", "", "np.mean(({p} - {t}) ** 2)", CHANCES),
    ],
    "classes": [
        ("accuracy_score", "", "sum({t} == {p}) / len({p})", LABELS),
        ("f1_score", "average='macro'", None, LABELS),
        ("precision_score", "average='macro', labels=[0, 2], zero_division=1", None, LABELS),
        ("recall_score", "average='weighted'", None, LABELS),
        ("cohen_kappa_score", "weights='linear'", None, LABELS),
    ],
    "numbers": [
        ("mean_squared_error", "", "np.square({t} - {p}).mean()", LABELS),
        ("root_mean_squared_error", "", "np.sqrt(metrics.mean_squared_error({t}, {p}))", LABELS),
        ("root_mean_squared_error", "", "(({t} - {p}) ** 2).mean() ** 0.5", LABELS),
        ("mean_absolute_error", "", "np.abs({p} - {t}).mean()", LABELS),
        ("mean_absolute_percentage_error", "", "np.mean(np.abs(({t} - {p}) / {t}))", LABELS),
        ("r2_score", "", "1 - (({t} - {p}) ** 2).sum() / (({t} - {t}.mean()) ** 2).sum()", LABELS),
        ("mean_pinball_loss", "alpha=0.2", None, LABELS),
    ],
}
SPELLINGS = [
    "p = {predict}\ngot = {on_p}",
    "got = {inline}\nprint(f'score: {{got:.4f}}')",
    "def judge(truth, guess):\n    return {on_arguments}\ngot = judge(b, {predict})",
    "def judge(model):\n    p = {predict}\n    return {on_p}\nkept = [judge(model)]\ngot = kept[0]",
    "p = {predict}\n---\nprint(round({on_p}, 5))\n---silent\ngot = {on_p}",
]
CONTAINERS = [
    "",
    "X, y = pd.DataFrame(X).add_prefix('f'), pd.Series(y)",
    "X = sparse.csr_array(X)",
    "X = X.astype('f4')",
]
TAKE = "take = lambda d, i: d.iloc[i] if hasattr(d, 'iloc') else d[i]\n"
TAKE += "A, B, a, b = take(X, i), take(X, j), take(y, i), take(y, j)"
SPLITS = [
    "A, B, a, b = train_test_split(X, y, random_state=1); groups = None",
    "A, B, a, b = X[:140], X[140:], y[:140], y[140:]; groups = None",
    "i, j = next(ShuffleSplit(1, test_size=0.4, random_state=0).split(X)); groups = None\n" + TAKE,
    "g = np.arange(len(y)) // 3\n"
    "i, j = next(GroupShuffleSplit(1, test_size=0.4, random_state=0).split(X, y, g))\n"
    "groups = g[j]\n" + TAKE,
]


@dataclass(frozen=True)
class Notebook:
    """Cells whose last one scores a model. ``again`` binds ``got``, if that cell did not."""

    cells: list[str]
    again: str
    metric: str


def generate(seed):
    rng = random.Random(seed)
    task = rng.choice(list(DATA))
    function, options, by_hand, predict = rng.choice(METRICS[task])
    formula = f"metrics.{function}({{t}}, {{p}}, {options})"
    formula = by_hand if by_hand and rng.random() < 0.7 else formula
    scoring = rng.choice(SPELLINGS).format(
        predict=predict,
        on_p=formula.format(t="b", p="p"),
        inline=formula.format(t="b", p=predict) if formula.count("{p}") == 1 else "None",
        on_arguments=formula.format(t="truth", p="guess"),
    )
    if "None" in scoring:
        scoring = f"p = {predict}\ngot = {formula.format(t='b', p='p')}"
    scoring, _, again = scoring.partition("\n---silent\n")
    cells = [
        f"random.seed({seed}); np.random.seed({seed})\n"
        + DATA[task].format(n=rng.randrange(220, 400), seed=seed)
        + f"\n{rng.choice(CONTAINERS)}",
        rng.choice(SPLITS),
        f"model = {rng.choice(REGRESSORS if task == 'numbers' else CLASSIFIERS)}.fit(A, a)",
        *scoring.split("\n---\n"),
    ]
    return Notebook(cells, again or "pass", f"functools.partial(metrics.{function}, {options})")
