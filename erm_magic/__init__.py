"""How good a model really is, whether the number can be trusted, and what to do next.

Every public name is imported on first use, so ``%load_ext erm_magic`` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from erm_magic import theory as theory
    from erm_magic.core.api.bias_variance import bias_variance as bias_variance
    from erm_magic.core.api.certificate import certify as certify
    from erm_magic.core.api.comparison import compare as compare
    from erm_magic.core.api.comparison import compare_predictions as compare_predictions
    from erm_magic.core.api.curves import learning_curve as learning_curve
    from erm_magic.core.api.curves import validation_curve as validation_curve
    from erm_magic.core.api.diagnose import diagnose as diagnose
    from erm_magic.core.api.folds import bound_cv as bound_cv
    from erm_magic.core.api.holdout import bound as bound
    from erm_magic.core.api.holdout import bound_losses as bound_losses
    from erm_magic.core.api.holdout import bound_predictions as bound_predictions
    from erm_magic.core.api.planning import plan as plan
    from erm_magic.core.api.random_labels import random_labels as random_labels
    from erm_magic.core.api.search import bound_search as bound_search
    from erm_magic.core.api.uniform import bound_class as bound_class
    from erm_magic.core.api.uniform import bound_rademacher as bound_rademacher
    from erm_magic.core.errors import InputError as InputError
    from erm_magic.core.results.report import Report as Report
    from erm_magic.core.results.saved import load_report as load_report
    from erm_magic.core.results.saved import load_reports as load_reports
    from erm_widgets import explore as explore

_HOMES = {
    "bias_variance": "erm_magic.core.api.bias_variance",
    "bound": "erm_magic.core.api.holdout",
    "bound_class": "erm_magic.core.api.uniform",
    "bound_cv": "erm_magic.core.api.folds",
    "bound_losses": "erm_magic.core.api.holdout",
    "bound_predictions": "erm_magic.core.api.holdout",
    "bound_rademacher": "erm_magic.core.api.uniform",
    "bound_search": "erm_magic.core.api.search",
    "certify": "erm_magic.core.api.certificate",
    "compare": "erm_magic.core.api.comparison",
    "compare_predictions": "erm_magic.core.api.comparison",
    "diagnose": "erm_magic.core.api.diagnose",
    "explore": "erm_widgets",
    "InputError": "erm_magic.core.errors",
    "learning_curve": "erm_magic.core.api.curves",
    "load_report": "erm_magic.core.results.saved",
    "load_reports": "erm_magic.core.results.saved",
    "plan": "erm_magic.core.api.planning",
    "random_labels": "erm_magic.core.api.random_labels",
    "Report": "erm_magic.core.results.report",
    "validation_curve": "erm_magic.core.api.curves",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "theory":
        return import_module("erm_magic.theory")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})


def load_ipython_extension(shell: "InteractiveShell") -> None:
    """Register the magics. Nothing is recorded until one of them is used."""
    from erm_magic.notebook.extension import load

    load(shell)


def unload_ipython_extension(shell: "InteractiveShell") -> None:
    """Remove the magics, the hooks and all that was recorded."""
    from erm_magic.notebook.extension import unload

    unload(shell)
