"""``train-only``, ``swapped-arguments``, ``own-labels``, ``not-converged`` and ``test-reuse``."""

from collections.abc import Iterator

from erm_magic.core.findings.inspection import Inspection
from erm_magic.core.results.evaluation import Evaluation, Finding
from erm_magic.core.results.spelling import figure, metric_name

# About what ten candidates do to an interval.
_CLEARLY_WIDER = 1.4
# Fewer models are a comparison, though a skewed interval on few rows may widen as much.
_FEWEST_PICKED = 5


def train_only(n: int, cell: int | None) -> Finding:
    """Return the note for a model that has been scored on its training rows alone."""
    message = "It says little about new rows. Score held-out rows, or cross-validate."
    return Finding("train-only", "note", message, n, cell)


def swapped_arguments(case: Inspection) -> Iterator[Finding]:
    """Yield a warning for predictions that were passed in the place of the truth."""
    if (record := case.holdout) and record.unswapped is not None:
        n = len(record.sample)
        message = (
            f"The predictions were passed first and the true values second, which changes "
            f"{metric_name(record.metric.name)}: it is {figure(record.unswapped)} on these {n:,} "
            f"rows, not {figure(record.outcome.value)}. Pass y_true first."
        )
        yield Finding("swapped-arguments", "warning", message, n, honest_value=record.unswapped)


def own_labels(case: Inspection) -> Iterator[Finding]:
    """Yield a finding for a model that was scored against its own predictions."""
    if (record := case.holdout) and record.against_itself:
        message = (
            f"The {len(record.sample):,} labels are this model's own predictions, so the score is "
            "perfect whatever the model. Pass the true labels."
        )
        yield Finding("own-labels", "invalid", message, len(record.sample))


def training_mode(case: Inspection) -> Iterator[Finding]:
    """Yield a warning for a network that was scored as it behaves while it trains."""
    if (record := case.holdout) and record.training_mode:
        message = (
            f"The network was scored with {record.training_mode} on, so this is not the score of "
            "the model that you will use. Call model.eval() first."
        )
        yield Finding("training-mode", "warning", message, len(record.sample))


def not_converged(case: Inspection) -> Iterator[Finding]:
    """Yield a note for an optimizer that used up its iterations."""
    budget = case.holdout.learner.stopped_at if case.holdout else None
    if budget:
        message = (
            f"The optimizer stopped at its limit of {budget:,} iterations, so the fit may be "
            "unfinished. Raise max_iter, or scale the inputs."
        )
        yield Finding("not-converged", "note", message, budget, case.fitted_in)


def check_reuse(
    evaluation: Evaluation, *, logged: int, fresh_rows: bool, cell: int | None
) -> Finding | None:
    """Return ``test-reuse`` if several models were scored on the evaluation's rows.

    So many of them were only ``logged`` by a library on its way to another.
    """
    count, interval, alone = evaluation.candidates, evaluation.interval, evaluation.alone
    if count < 2:
        return None
    noun = (
        "models, epochs or round" if evaluation.counted == "look" else evaluation.counted or "model"
    )
    scored = f"{count:,} {noun}s were scored on these {evaluation.n:,} rows"
    wider = (
        interval is not None
        and alone is not None
        and interval.high - interval.low >= _CLEARLY_WIDER * (alone.high - alone.low)
    )
    if wider and not fresh_rows and count - logged >= _FEWEST_PICKED:
        message = f"{scored}, which flatters the best. Test on fresh rows."
        return Finding("test-reuse", "warning", message, count, cell)
    message = f"{scored}, and the interval allows for picking the best. Fresh rows would narrow it."
    return Finding("test-reuse", "note", message, count, cell)
