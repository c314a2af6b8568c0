"""Intervals against SciPy's bootstrap, and a million rows against scikit-learn's bare score."""

import functools

import numpy as np
from harness import Case
from scipy import special, stats
from sklearn import metrics

import erm_magic as erm

LABELS = {
    "accuracy": metrics.accuracy_score,
    "error_rate": metrics.zero_one_loss,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "precision": metrics.precision_score,
    "recall": metrics.recall_score,
    "specificity": functools.partial(metrics.recall_score, pos_label=0),
    "f1": metrics.f1_score,
    "f1_macro": functools.partial(metrics.f1_score, average="macro"),
    "mcc": metrics.matthews_corrcoef,
    "cohen_kappa": metrics.cohen_kappa_score,
    "f2": functools.partial(metrics.fbeta_score, beta=2),
    "npv": functools.partial(metrics.precision_score, pos_label=0),
}
CHANCES = {
    "roc_auc": metrics.roc_auc_score,
    "average_precision": metrics.average_precision_score,
    "brier": metrics.brier_score_loss,
    "log_loss": metrics.log_loss,
    "mse": metrics.mean_squared_error,
    "rmse": metrics.root_mean_squared_error,
    "mae": metrics.mean_absolute_error,
    "r2": metrics.r2_score,
    "rmsle": metrics.root_mean_squared_log_error,
    "median_absolute_error": metrics.median_absolute_error,
    "pinball": metrics.mean_pinball_loss,
    "poisson_deviance": metrics.mean_poisson_deviance,
}


def rows(name, n):
    rng = np.random.default_rng(0)
    chance = special.expit(2 * rng.normal(size=n))
    y = (rng.random(n) < chance).astype(int)
    return y, (chance > 0.5).astype(int) if name in LABELS else chance


def cases():
    peers = LABELS | CHANCES
    for name in ("roc_auc", "f1", "f1_macro"):
        for n in (1000, 10_000):
            data = rows(name, n)
            yield Case(
                f"{name} interval, {n:,} rows",
                functools.partial(erm.bound_predictions, *data, metric=name),
                functools.partial(
                    stats.bootstrap,
                    data,
                    peers[name],
                    paired=True,
                    vectorized=False,
                    n_resamples=1000,
                    method="percentile",
                    rng=0,
                ),
                "scipy.stats.bootstrap",
                target=100,
            )
    for name, peer in peers.items():
        data = rows(name, 1_000_000)
        yield Case(
            f"{name} report, a million rows",
            functools.partial(erm.bound_predictions, *data, metric=name),
            functools.partial(peer, *data),
            "scikit-learn's score alone",
        )
    y, chance = rows("roc_auc", 1_000_000)
    by = np.arange(len(y)) % 8
    yield Case(
        "roc_auc of 8 subgroups, a million rows",
        functools.partial(erm.bound_predictions, y, chance, metric="roc_auc", by=by),
        lambda: [metrics.roc_auc_score(y[by == k], chance[by == k]) for k in range(8)],
        "scikit-learn's scores alone",
    )
