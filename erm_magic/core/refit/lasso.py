"""Lasso and elastic net at every alpha, from one Gram matrix."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.linear_model import enet_path

from erm_magic.core.refit.job import Answers, Overrides, TrainingSet, as_matrix


def alphas(
    model: Any, sample: TrainingSet, settings: Sequence[Overrides], _: str
) -> Answers | None:
    """Answer each alpha at which coordinate descent converges.

    Each starts from zero, as a plain fit does, and so takes the same steps. A warm start would
    save little beside the Gram matrix, and stop elsewhere within the solver's tolerance.
    """
    X, y = as_matrix(sample.X), as_matrix(sample.y)
    parts: list[Any] = [as_matrix(part) for part in sample.scored]
    if X is None or y is None or any(part is None for part in parts) or not _is_plain(model):
        return None
    if y.ndim > 1 or X.ndim != 2 or not 0 < X.shape[1] < len(X):
        return None
    centre, mean = np.ones(len(X)) @ X / len(X) * model.fit_intercept, y.mean()
    X, y = X - centre, y - mean * model.fit_intercept
    options = {"precompute": X.T @ X, "Xy": y @ X, "check_input": False, "return_n_iter": True}
    options |= {name: getattr(model, name) for name in ("l1_ratio", "positive", "tol", "max_iter")}
    found = {}
    with config_context(skip_parameter_validation=True):
        for j, setting in enumerate(settings):
            if isinstance(alpha := setting["alpha"], Real) and 0 < float(alpha) < np.inf:
                _, slopes, _, steps = enet_path(X, y, alphas=[alpha], copy_X=False, **options)
                if steps[0] < model.max_iter:
                    found[j] = slopes[:, 0]
    if not found:
        return None
    slopes = np.array(list(found.values()))
    intercepts = mean * model.fit_intercept - slopes @ centre
    return list(found), [slopes @ part.T + intercepts[:, None] for part in parts]


def _is_plain(model: Any) -> bool:
    """Whether it cycles through the columns, with options that a plain fit would accept."""
    flags = all(isinstance(flag, bool) for flag in (model.positive, model.fit_intercept))
    valid = flags and 0 <= model.l1_ratio <= 1 and model.tol >= 0
    return bool(valid and model.selection == "cyclic" and isinstance(model.precompute, bool))
