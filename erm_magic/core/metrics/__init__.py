"""Metrics: their names, their values on rows, and how each row moves them."""

from erm_magic.core.metrics.arrays import as_numbers, as_targets, factorize
from erm_magic.core.metrics.models import default_metric, is_search, predict_for
from erm_magic.core.metrics.names import resolve_metric
from erm_magic.core.metrics.scoring import guess_metric, score_constant, score_losses, score_rows
from erm_magic.core.metrics.table import METRICS, Linear, Metric, Scored

__all__ = [
    "METRICS",
    "Linear",
    "Metric",
    "Scored",
    "as_numbers",
    "as_targets",
    "default_metric",
    "factorize",
    "guess_metric",
    "is_search",
    "predict_for",
    "resolve_metric",
    "score_constant",
    "score_losses",
    "score_rows",
]
