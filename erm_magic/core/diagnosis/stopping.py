"""Early stopping for a booster that is refitted without the user's own validation rows."""

import inspect
import sys
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils.metaestimators import available_if

from erm_magic.core.inputs import count_rows, take_rows
from erm_magic.core.refit.boosters import library_of

HELD_BACK = 0.15


class StoppedEarly(BaseEstimator):  # type: ignore[misc]
    """A booster that holds back the last of its training rows, and keeps its best round on them.

    Refits get their rows mixed, with groups and copies side by side, so the last are a fair sample.
    """

    def __init__(self, estimator: Any, patience: int) -> None:
        self.estimator, self.patience = estimator, patience

    def __sklearn_tags__(self) -> Any:
        tags, classifies = super().__sklearn_tags__(), hasattr(self.estimator, "predict_proba")
        tags.estimator_type = "classifier" if classifies else "regressor"
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Fit on the first rows, and stop on the rest."""
        head, tail = np.split(np.arange(n := count_rows(X)), [n - max(1, round(HELD_BACK * n))])
        if hasattr(self.estimator, "predict_proba"):
            tail = tail[np.isin(y[tail], y[head])]
        fitted, held = clone(self.estimator), (take_rows(X, tail), y[tail])
        options: dict[str, Any] = {"eval_set": [held]}
        if (library := library_of(fitted)) == "xgboost":
            fitted.set_params(early_stopping_rounds=self.patience)
            options["verbose"] = False
        elif library == "lightgbm":
            if "eval_X" in inspect.signature(fitted.fit).parameters:
                options = {"eval_X": held[0], "eval_y": held[1]}
            stop = sys.modules["lightgbm"].early_stopping(self.patience, verbose=False)
            options["callbacks"] = [stop]
        else:
            options |= {"early_stopping_rounds": self.patience, "use_best_model": True}
        self.fitted_ = fitted.fit(take_rows(X, head), y[head], **options)
        if hasattr(fitted, "predict_proba"):
            self.classes_ = fitted.classes_
        return self

    def predict(self, X: Any) -> Any:
        """Predict at the best round."""
        return self.fitted_.predict(X)

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        """Return the probabilities at the best round."""
        return self.fitted_.predict_proba(X)
