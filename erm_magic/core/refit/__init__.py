"""One engine that refits clones of a model over splits, sizes and settings."""

from erm_magic.core.refit.engine import refit
from erm_magic.core.refit.job import (
    Overrides,
    Reader,
    RefitJob,
    RefitOutcome,
    SeededSplit,
    params_for,
    settings_for,
)
from erm_magic.core.refit.runner import Progress, Runner

__all__ = [
    "Overrides",
    "Progress",
    "Reader",
    "RefitJob",
    "RefitOutcome",
    "Runner",
    "SeededSplit",
    "params_for",
    "refit",
    "settings_for",
]
