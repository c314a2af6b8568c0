"""What a finding's code means to whoever reads a report, a saved one included."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Meaning:
    """How a card treats the findings of one code.

    Attributes
    ----------
    heading
        Their kind in plain words, where the code itself will not do.
    spoils
        Whether a warning says that the number is not the model's score on new rows.
    leak
        Whether the scored rows shaped the model.
    few_words
        What a note shrinks to while watching. Its sentences are then folded.
    """

    heading: str | None = None
    spoils: bool = False
    leak: bool = False
    few_words: str | None = None


def _leak(heading: str, few_words: str | None = None) -> Meaning:
    return Meaning(heading, spoils=True, leak=True, few_words=few_words)


_MEANINGS = {
    "overlap": _leak("Leak", "some rows are duplicates"),
    "target-leak": _leak("Leak"),
    "preprocessing-leak": _leak("Leak", "small leak: preprocess after the split"),
    "selection-leak": _leak(
        "Tuned on these rows", "chosen on the validation rows: report a test score"
    ),
    "non-iid-groups": _leak("Shared groups"),
    "non-iid-time": _leak("Time order", "rows in time order"),
    "transform-refit-on-test": _leak("Refitted on test rows"),
    "shift": Meaning("Unlike rows", spoils=True),
    "training-mode": Meaning(spoils=True),
    "swapped-arguments": Meaning(spoils=True),
    "misaligned": Meaning("Wrong order", spoils=True),
    "metric-misuse": Meaning("Misused metric", spoils=True),
    "own-labels": Meaning("Wrong labels"),
    "no-better-than-baseline": Meaning("Weak model"),
    "heavy-tail": Meaning("Outliers"),
    "train-only": Meaning("Training score"),
    "not-converged": Meaning(few_words="fit unfinished: raise max_iter"),
}


def meaning(code: str) -> Meaning:
    """Return a code's meaning. One with no entry is a plain remark, headed by its own words."""
    return _MEANINGS.get(code, Meaning())
