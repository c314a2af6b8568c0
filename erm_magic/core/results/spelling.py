"""Metrics and scores as people write them, for cards, plots and the messages of findings."""

import re
from collections.abc import Iterable

from erm_magic.core.results.evaluation import Baseline

_NAMES = {
    "brier": "Brier score",
    "cohen_kappa": "Cohen's kappa",
    "f1": "F1",
    "fbeta": "F-beta",
    "gamma_deviance": "Gamma deviance",
    "mae": "MAE",
    "mape": "MAPE",
    "mcc": "MCC",
    "mse": "MSE",
    "msle": "MSLE",
    "npv": "NPV",
    "pinball": "pinball loss",
    "poisson_deviance": "Poisson deviance",
    "r2": "R²",
    "rmse": "RMSE",
    "rmsle": "RMSLE",
    "roc_auc": "ROC AUC",
    "smape": "sMAPE",
    "top_k_accuracy": "top-k accuracy",
    "tweedie_deviance": "Tweedie deviance",
    "wape": "WAPE",
}
_BASELINES = {
    "majority class": "always guessing the majority class",
    "cheapest class": "always guessing the cheapest class",
    "commonest labels": "always guessing the commonest labels",
    "every label": "always guessing every label",
    "always positive": "always guessing positive",
    "always negative": "always guessing negative",
    "class frequencies": "guessing the class frequencies",
    "chance": "random guessing",
}
_AVERAGES = ("macro", "weighted", "micro", "samples")


def metric_name(metric: str) -> str:
    """Return a metric, or a phrase that holds one, as people write it.

    A name that ends in () is the user's own function, and stays as it is.

    >>> [metric_name(m) for m in ("f1_macro", "log_loss", "mse clipped at 4", "1 − roc_auc")]
    ['macro F1', 'log loss', 'MSE clipped at 4', '1 − ROC AUC']
    """
    return re.sub(r"\b\w+\b(?!\(\))", lambda word: _spelled(word[0]), metric)


def _spelled(name: str) -> str:
    base, _, average = name.rpartition("_")
    if base and average in _AVERAGES:
        return f"{average} {_spelled(base)}"
    name = name.removesuffix("_score")
    return _NAMES.get(name, name.replace("_", " "))


def figure(value: float) -> str:
    """Return a score to three digits, or to all of those before its point.

    >>> figure(0.77512), figure(51293.4), figure(3.31e15)
    ('0.775', '51,293', '3.31e+15')
    """
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value:.3g}"


def baseline_name(baseline: Baseline) -> str:
    """Return a baseline as something that one could do in place of the model."""
    if baseline.own:
        return baseline.name
    if baseline.guess:
        return f"always guessing {baseline.guess}"
    return _BASELINES.get(baseline.name) or re.sub("^predicting", "always guessing", baseline.name)


def look_name(unit: str, steps: Iterable[float]) -> str:
    """Return what a run's looks are counted as. One in the middle of an epoch is no epoch.

    >>> look_name("epoch", [1, 2]), look_name("epoch", [0.5, 1])
    ('epoch', 'evaluation')
    """
    return unit if all(step == round(step) for step in steps) else "evaluation"


def step_name(unit: str, step: float) -> str:
    """Return the name of a look of a training run.

    >>> step_name("round", 1200.0), step_name("epoch", 2.5)
    ('round 1,200', 'epoch 2.5')
    """
    return f"{unit} {round(step, 2):,.10g}"
