"""The words and the interval picture for one evaluation, shared by headlines and tables."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from erm_magic.core.results.evaluation import Bound, Evaluation
from erm_magic.core.results.spelling import baseline_name
from erm_magic.core.results.spelling import metric_name as metric_name
from erm_magic.views.card import Fact, Headline, Strip
from erm_magic.views.numbers import confidence, count, decimals, down, nearest, span, up

# A mark further from the interval than this many widths would squash it.
_FARTHEST_MARK = 4

Group = Sequence[Evaluation]


def name_of(evaluation: Evaluation) -> str:
    """Return the user's name for a model, or else its description."""
    return evaluation.label or evaluation.model


def metric_of(evaluation: Evaluation) -> str:
    """Return a score's metric with its options, and what it sums up if the number is ours."""
    ours = evaluation.summary_of and f"from the {evaluation.summary_of}"
    # An option that is too long or too private to show is saved as a hash.
    details = ", ".join(filter(None, (re.sub(r"…#\w+", "…", evaluation.options), ours)))
    return metric_name(evaluation.metric) + f" ({details})" * bool(details)


def rows_of(evaluation: Evaluation) -> str:
    """Return which rows a score is on."""
    rows = count(evaluation.n, "row") if evaluation.n else "rows"
    if evaluation.folds == 1:
        return f"{count(evaluation.n, 'test row') if evaluation.n else 'the rows'} of one split"
    if evaluation.kind in ("cv", "search"):
        return count(evaluation.folds or 0, "fold") + f" of {rows}" * bool(evaluation.n)
    kind = {"holdout": "held-out", "train": "training", "class": ""}[evaluation.kind]
    if evaluation.kind == "holdout" and (evaluation.interval is None or evaluation.unchecked):
        kind = ""
    elif evaluation.kind == "holdout" and evaluation.for_validation:
        kind = "validation"
    return count(evaluation.n, f"{kind} row".strip())


def after(evaluation: Evaluation) -> str:
    """Return how long a run had trained, which is the same whether users count from 0 or 1.

    A round keeps its number in the library's own log, which may start at 0.
    """
    unit, _, number = (evaluation.step or "").rpartition(" ")
    if unit == "round":
        return f"at {evaluation.step}"
    return f"after {number} {unit}{'s' * (number != '1')}"


def places_of(evaluation: Evaluation) -> int | None:
    """Return the decimal places that the evaluation's uncertainty warrants."""
    interval = evaluation.alone or evaluation.interval
    if interval is not None:
        # However wide that is, the user must know their own number again.
        return max(decimals(interval.high - interval.low), min(2, decimals(abs(evaluation.value))))
    return decimals(abs(evaluation.bound.value - evaluation.value)) if evaluation.bound else None


def guarantee_of(evaluation: Evaluation) -> str:
    """Return ``exact`` or ``approximate``, with the condition that could not be checked."""
    limits = evaluation.interval or evaluation.bound
    if limits is None:
        return ""
    if limits.guarantee == "proved" and not evaluation.fit_known:
        return "exact if the model never saw these rows"
    return label_of(limits.guarantee)


def label_of(guarantee: str) -> str:
    """Return a guarantee as a card says it: "proved" would sound like praise for the model."""
    return "exact" if guarantee == "proved" else guarantee


def allowing_for(evaluation: Evaluation) -> str:
    """Return the clause that names the number of candidates, if there are several."""
    noun = "setting" if evaluation.kind == "search" else evaluation.counted or "model"
    return f", allowing for {count(evaluation.candidates, noun)}" * (evaluation.candidates > 1)


def interval_of(evaluation: Evaluation, places: int | None = None) -> str:
    """Return the interval's ends, rounded outward."""
    interval = evaluation.interval
    if interval is None:
        return "withheld"
    return span(interval.low, interval.high, places_of(evaluation) if places is None else places)


def why_withheld(evaluations: Iterable[Evaluation]) -> list[str]:
    """Return the reason for the first missing interval, unless a finding gives it."""
    return [e.refusal for e in evaluations if e.refusal][:1]


def limit_of(evaluation: Evaluation) -> str:
    """Return the one-sided bound with its sign, such as ``≤ 0.35``."""
    bound, places = evaluation.bound, places_of(evaluation)
    assert bound is not None
    return (
        f"≤ {up(bound.value, places)}"
        if bound.side == "upper"
        else f"≥ {down(bound.value, places)}"
    )


def bound_of(bound: Bound, places: int | None) -> str:
    """Return a one-sided bound in words, rounded outward."""
    if bound.side == "upper":
        return f"at most {up(bound.value, places)}"
    return f"at least {down(bound.value, places)}"


def claim_of(evaluation: Evaluation) -> str | None:
    """Return the one-sided bound as a sentence."""
    bound, places = evaluation.bound, places_of(evaluation)
    if bound is None:
        return None
    whose = "this learner's mean" if (evaluation.folds or 0) > 1 else "the true"
    claim = f"{whose} {metric_name(evaluation.metric)} is {bound_of(bound, places)}"
    if bound.vacuous:
        return f"The bound is vacuous, no better than a guess: {claim}."
    return f"With {confidence(bound.delta)} confidence {claim}."


def lead_of(evaluation: Evaluation, model: str = "the model") -> str | None:
    """Return how the model compares with the user's own baseline."""
    if (baseline := evaluation.baseline) is None or (lead := baseline.lead) is None:
        return None
    places = decimals(lead.high - lead.low)
    if lead.low > 0:
        verdict = f"{span(lead.low, lead.high, places)} better"
    elif lead.high < 0:
        verdict = f"{span(-lead.high, -lead.low, places)} worse"
    else:
        verdict = f"between {up(-lead.low, places)} worse and {up(lead.high, places)} better"
    label = f"{confidence(lead.delta)}, {guarantee_of(replace(evaluation, interval=lead))}"
    return f"Row by row, {model} is {verdict} than {baseline.name} ({label})."


def headline_of(evaluation: Evaluation, subject: str) -> Headline:
    """Return a score's one line: its value, its interval and what it is of."""
    value, text = nearest(evaluation.value, places_of(evaluation)), ""
    if interval := evaluation.interval:
        text = (
            f"{interval_of(evaluation)} ({confidence(interval.delta)}, {guarantee_of(evaluation)})"
        )
    strip = strip_of(evaluation, axis_of([evaluation]))
    return Headline(value, text, strip, metric_of(evaluation), subject)


def facts_of(evaluation: Evaluation, *, alone: bool, reused: bool = False) -> tuple[Fact, ...]:
    """Return the training score, the baseline and the checks. A table has its own of the first.

    The count of models is left to the warning on rows that are ``reused``.
    """
    return tuple(_facts(evaluation, alone, reused))


def _facts(e: Evaluation, alone: bool, reused: bool) -> Iterator[Fact]:
    places, axis = places_of(e), Strip(e.value, None, None, axis_of([e]))
    if alone and e.train_value is not None:
        mark = "train" * bool(e.interval and axis.holds(e.train_value))
        yield Fact(f"train {nearest(e.train_value, places)}{_gap(e)}", mark)
    if baseline := e.baseline:
        mark = "baseline" * bool(e.interval and axis.holds(baseline.value))
        yield Fact(f"{baseline_name(baseline)} gets {nearest(baseline.value, places)}", mark)
    if e.interval and e.candidates > 1 and e.kind != "search" and not reused:
        yield Fact(allowing_for(e).replace(", allowing", "allows"))
    if e.unstable:
        yield Fact("unstable over the folds, so the interval is wider")
    if e.leak_free:
        yield Fact("no leak found")
    yield from (Fact(text.partition(",")[0]) for text in e.unchecked)


def _gap(e: Evaluation) -> str:
    """Return what to conclude from the training score."""
    if e.gap is None or e.gap.significant is None or e.interval is None:
        return ""
    if e.gap.significant:
        return f", overfits by {nearest(e.gap.value, places_of(e))}"
    own = e.alone or e.interval
    return ", no real gap" if e.gap.value <= (own.high - own.low) / 2 else ", gap may be chance"


def axis_of(evaluations: Iterable[Evaluation]) -> tuple[float, float]:
    """Return an axis that holds the intervals, and the marks that are near enough to them."""
    ends: list[float] = []
    marks: list[float] = []
    for e in evaluations:
        ends += [e.value, *((e.interval.low, e.interval.high) if e.interval else ())]
        marks += [] if e.train_value is None else [e.train_value]
        marks += [e.baseline.value] if e.baseline else []
    ends = [end for end in ends if math.isfinite(end)] or [0.0]
    low, high = min(ends), max(ends)
    reach = _FARTHEST_MARK * (high - low)
    near = [mark for mark in marks if low - reach <= mark <= high + reach]
    return min([low, *near]), max([high, *near])


def strip_of(evaluation: Evaluation, axis: tuple[float, float]) -> Strip | None:
    """Return the picture of the interval, the training score and the baseline."""
    if (interval := evaluation.interval) is None:
        return None
    reference = evaluation.baseline.value if evaluation.baseline else None
    return Strip(
        evaluation.value, interval.low, interval.high, axis, evaluation.train_value, reference
    )
