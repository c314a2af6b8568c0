"""One engine that refits clones of a model over splits, sizes and settings."""

from erm_magic.core.refit.engine import refit
from erm_magic.core.refit.job import (
    Job,
    Outcome,
    Reader,
    Rows,
    Setting,
    Split,
    params_for,
    settings_for,
)
from erm_magic.core.refit.runner import Progress, Runner

__all__ = [
    "Job",
    "Outcome",
    "Progress",
    "Reader",
    "Rows",
    "Runner",
    "Setting",
    "Split",
    "params_for",
    "refit",
    "settings_for",
]
