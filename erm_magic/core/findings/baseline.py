"""Whether the model can be told from a constant prediction."""

from dataclasses import replace

from erm_magic.core.bounds.heldout import beats
from erm_magic.core.metrics import Linearization, Scored, score_constant
from erm_magic.core.records.units import Units
from erm_magic.core.results.evaluation import Baseline, Finding
from erm_magic.core.results.spelling import metric_name


def measure_baseline(scored: Scored, log_delta: float, units: Units) -> Baseline | None:
    """Return a constant's score on the same rows, and the verdict of a paired test."""
    if (found := score_constant(scored)) is None:
        return None
    name, constant = found
    assert scored.linear is not None
    assert constant.linear is not None
    # The question is about the classes seen, and a constant has no surprises in store.
    model = replace(scored, linear=replace(scored.linear, unseen=(0.0, 0.0)))
    steady = replace(constant, linear=Linearization(constant.value, constant.linear.influence))
    return Baseline(name, constant.value, beats(model, steady, log_delta, units))


def check_baseline(baseline: Baseline | None, scored: Scored) -> Finding | None:
    """Report a model that is not shown to beat the constant."""
    if baseline is None or baseline.beaten:
        return None
    lead = (scored.value - baseline.value) * (1 if scored.metric.higher_is_better else -1)
    advice = (
        "The lead may be luck: score more rows."
        if lead > 0
        else "Check the features and the labels, or try another model or metric."
    )
    if (scored.y_true == scored.y_true[0]).all():
        advice = "Every row has the same true value: score rows that differ."
    rows = "this one row" if scored.n == 1 else f"these {scored.n:,} rows"
    return Finding(
        "no-better-than-baseline",
        "warning",
        f"On {rows} the model is not shown to beat a constant ({baseline.name}: "
        f"{metric_name(scored.metric.name)} {round(baseline.value, 12) + 0:.3g}). {advice}",
        count=scored.n,
    )
