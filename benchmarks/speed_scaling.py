"""Ten times the rows, against the same work on the smaller input. It may cost 15 times as much."""

from functools import partial

from harness import Case
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression, Ridge

import erm_magic as erm


def works(n):
    X, y = make_classification(2 * n, 20, n_informative=8, flip_y=0.1, random_state=n)
    train, test = (X[:n], y[:n]), (X[n:], y[n:])
    model, rival = (LogisticRegression().fit(X[:rows], y[:rows]) for rows in (n, 200))
    few = X[: n // 20], y[: n // 20]
    return {
        **{
            f"bound with train, {metric}": partial(
                erm.bound, model, *test, train=train, metric=metric
            )
            for metric in ("accuracy", "f1_macro", "roc_auc", "brier", "log_loss")
        },
        "compare": partial(erm.compare, model, rival, *test),
        "certify": partial(erm.certify, model, *train),
        "learning_curve": partial(erm.learning_curve, Ridge(), *train, progress=False),
        "bias_variance": partial(erm.bias_variance, Ridge(), *train, *test, progress=False),
        "diagnose, on a twentieth": partial(erm.diagnose, model, *few, progress=False),
    }


def cases():
    small, large = works(20_000), works(200_000)
    for name in small:
        yield Case(f"{name}, 200,000 rows", large[name], small[name], "20,000 rows", 1 / 15)
