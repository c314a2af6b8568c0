"""Keep the predictions that scikit-learn scores inside each fold of a validation or a search.

Only the hook of Python 3.12 and later hears them, and only in the cell's own thread. Whether they
are what the fold's score was made of is checked later, by computing it again.
"""

from types import FrameType
from typing import Any

# The names of scikit-learn's private functions that run one fold, and score it. If they move,
# intervals fall back on the folds' scores, and tests/capture/test_fold_predictions.py fails.
FOLD, _SCORING = "_fit_and_score", "_score"
# The predicted values that one cell keeps: 16 MB.
_MOST_VALUES = 2_000_000


class Overhearer:
    """Hears the folds of one cell. ``metrics`` are the names of the functions that score."""

    def __init__(self, metrics: set[str]) -> None:
        self._metrics, self._room = metrics, _MOST_VALUES
        self._folds: list[list[Any]] = []
        self._place: int | None = None

    def begin(self, folds: list[list[Any]]) -> None:
        """Add a fold, with no predictions yet, to those of the running call."""
        self._folds, self._place = folds, None
        folds.append([])

    def hear(self, frame: FrameType, fold: FrameType) -> None:
        """Keep what a metric's function was given, if the fold called it for its test rows."""
        if self._room < 0 or fold.f_code.co_name != FOLD or not self._is_test(frame, fold):
            return
        from erm_magic.capture.arrays import snapshot

        if (guess := snapshot(frame.f_locals.get(frame.f_code.co_varnames[1]))) is not None:
            self._room -= guess.size
            self._folds[-1].append(guess)
        if self._room < 0:  # No use is made of some folds without the others.
            self._folds.clear()

    def _is_test(self, frame: FrameType, fold: FrameType) -> bool:
        """A fold scores its test rows first, and perhaps its training rows from another line."""
        while (caller := frame.f_back) is not fold:
            if caller is None or caller.f_code.co_name in self._metrics:
                return False
            frame = caller
        if frame.f_code.co_name == _SCORING and self._place is None:
            self._place = fold.f_lasti
        return self._place == fold.f_lasti
