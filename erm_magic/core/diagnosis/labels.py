"""A parameter's values in a form that is safe to show and to save."""

import math
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from erm_magic.core.naming import describe_value
from erm_magic.core.results.diagnosis import Value


def shown_values(model: Any, param: str | None, values: Sequence[Any]) -> list[Value]:
    """Return numbers as they are, and other values as text that tells them apart.

    >>> from sklearn.svm import SVC
    >>> shown_values(SVC(), "gamma", [0.5, "scale", "a key", "another"])
    [0.5, 'scale', '<str> (#3)', '<str> (#4)']
    """
    shown = [_shown(model, param, value) for value in values]
    counts = Counter(shown)
    return [
        f"{value} (#{place})" if isinstance(value, str) and counts[value] > 1 else value
        for place, value in enumerate(shown, 1)
    ]


def variable_of(model: Any) -> str:
    """Return the latest of the user's variables that holds the model, or "" if none does."""
    held = list(vars(sys.modules["__main__"]).items())
    names = [name for name, value in held if value is model and not name.startswith("_")]
    return "model" if "model" in names else "".join(names[-1:])


def _shown(model: Any, param: str | None, value: Any) -> Value:
    plain = value.item() if isinstance(value, np.number | np.bool_) else value
    if (
        plain is None
        or type(plain) in (bool, int)
        or (type(plain) is float and math.isfinite(plain))
    ):
        return plain  # type: ignore[no-any-return]
    return describe_value(plain, model, param)
