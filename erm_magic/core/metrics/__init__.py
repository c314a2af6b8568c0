"""Metrics: their names, their values on rows, and how each row moves them."""

from erm_magic.core.metrics.arrays import as_numbers, as_targets, factorize
from erm_magic.core.metrics.metric import Coded, Linearization, Metric, Scored
from erm_magic.core.metrics.model_scores import default_metric, scorer_sign, scoring_metric
from erm_magic.core.metrics.models import is_search, predict_for
from erm_magic.core.metrics.names import per_output, resolve_metric
from erm_magic.core.metrics.scoring import (
    baseline_predictions,
    guess_metric,
    score_constant,
    score_if_possible,
    score_losses,
    score_rows,
)
from erm_magic.core.metrics.table import LOSS, METRICS, UNNAMED

__all__ = [
    "LOSS",
    "METRICS",
    "UNNAMED",
    "Coded",
    "Linearization",
    "Metric",
    "Scored",
    "as_numbers",
    "as_targets",
    "baseline_predictions",
    "default_metric",
    "factorize",
    "guess_metric",
    "is_search",
    "per_output",
    "predict_for",
    "resolve_metric",
    "score_constant",
    "score_if_possible",
    "score_losses",
    "score_rows",
    "scorer_sign",
    "scoring_metric",
]
