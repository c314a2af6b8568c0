"""Plain lists of right and wrong answers, as the evaluation of a language model leaves them."""

from collections.abc import Sequence
from numbers import Number
from typing import Any

import numpy as np

from erm_magic.core.errors import InputError
from erm_magic.core.metrics.arrays import Array, as_targets, is_binary
from erm_magic.core.tensors import joined


def is_answers(data: Any) -> bool:
    """Whether it is an array or a list of values, and so neither a model nor a list of those."""
    while isinstance(data, list | tuple) and data:
        data = data[0]
        if isinstance(data, Number | np.bool_ | None):
            return True
    return hasattr(data, "shape") and not hasattr(data, "predict")


def read_answers(lists: Sequence[Any]) -> tuple[list[Array], Array | None]:
    """Return whether each answer is wrong, and its question if those came a row each."""
    read = [_flat(joined(answers, "The list of answers")) for answers in lists]
    (first, questions), *others = read
    for values, groups in others:
        if len(values) != len(first):
            raise InputError(
                f"One list has {len(first):,} answers and another {len(values):,}. "
                "Pass answers to the same questions, in the same order."
            )
        if not np.array_equal(groups, questions):  # type: ignore[arg-type]
            raise InputError("The lists group their answers differently. Give them one shape.")
    return [values == 0 for values, _ in read], questions


def _flat(answers: Any) -> tuple[Array, Array | None]:
    questions = None
    rows = answers if isinstance(answers, list | tuple) else ()
    if rows and all(isinstance(row, list | tuple) or np.ndim(row) for row in rows):
        questions = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
        answers = [answer for row in rows for answer in row]
    values = as_targets(answers, "The list of answers")
    if values.ndim > 1:
        if questions is not None:
            raise InputError("The answers nest too deeply. Pass one list for each question.")
        questions, values = np.repeat(np.arange(len(values)), values.shape[1]), values.ravel()
    if not is_binary(values):
        raise InputError(
            "A list alone must hold only True and False, or 1 and 0, for right and wrong answers. "
            "Pass labels and predictions; per-row losses go to bound_losses (--losses), and fold "
            "scores to bound_cv (--cv)."
        )
    return values, questions
