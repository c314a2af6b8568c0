"""A training run: its picture, what it shows, and which model the user is left with."""

from collections.abc import Iterator
from functools import partial

from erm_magic.core.results.report import Report
from erm_magic.core.results.run import Look, TrainingRun
from erm_magic.core.results.spelling import metric_name, step_name
from erm_magic.views.card import Block, Line, Picture, Wording
from erm_magic.views.numbers import count, decimals, nearest, span
from erm_magic.views.plots.run import PANEL_WIDTH, sketch

# Two points are no curve.
_FEWEST_DRAWN = 3
_PAIRED = "Looks are compared with the best one on the same rows or folds, allowing for"
_UNPAIRED = (
    "Only each look's score is known, so looks are compared as if on other rows, which tells fewer "
    "apart. That allows for"
)


def word(report: Report) -> Wording:
    """Word the run. Its best look is the card's headline, unless the user's own score is."""
    run = report.run
    assert run is not None
    runs = [run, run.beside] if run.beside else [run]
    blocks: list[Block] = []
    if run.count >= _FEWEST_DRAWN:
        # Each metric is a picture of its own, so that a narrow window stacks them.
        blocks += (
            Picture(
                partial(_svg, one),
                f"{metric_name(one.metric)} by {run.unit}",
                PANEL_WIDTH,
                "image/svg+xml",
            )
            for one in runs
        )
    several = len({e.label or e.model for e in report.evaluations}) > 1
    telling = next((one for one in runs if one.trend != "unclear"), None)
    if telling is not None:
        blocks.append(Line(f"{run.model}: " * several + _verdict(telling)))
    leads = not several and any(e.step and e.metric == run.metric for e in report.evaluations)
    facts = [] if leads else [f"{run.model}: " * (several and not telling) + _best(run)]
    facts += (*(() if report.brief else _ties(run)), *_held(run))
    folded = " · ".join(_ties(run)) * report.brief
    blocks += [Line(" · ".join(facts), quiet=True)] * bool(facts)
    method = (
        f"The band is the interval of each {run.counted} alone. "
        f"{_PAIRED if run.paired else _UNPAIRED} all {run.count:,}."
    )
    return Wording(blocks, [Line(folded)] * bool(folded) + [Line(method)] * (run.tied is not None))


def _svg(run: TrainingRun) -> bytes:
    return sketch([run]).encode()


def _score(run: TrainingRun, value: float) -> str:
    low, high = run.best.low, run.best.high
    return nearest(value, None if low is None or high is None else decimals(high - low))


def _at(run: TrainingRun, look: Look) -> str:
    return step_name(run.unit, look.step)


def _verdict(run: TrainingRun) -> str:
    name, last = metric_name(run.metric), run.looks[-1]
    if run.trend == "improving":
        return (
            f"Still improving at {_at(run, last)}: held-out {name} has not "
            "levelled off. Train longer."
        )
    change = f"held-out {name} went from {_score(run, run.best.value)} to {_score(run, last.value)}"
    if run.trend == "overfitting":
        return (
            f"Overfitting since {_at(run, run.best)}: {change} while the "
            "training score improved. Stop there, regularize, or add rows."
        )
    if last.train is None:
        return f"Worse since {_at(run, run.best)}: {change}. Stop there."
    return (
        f"Worse since {_at(run, run.best)}: {change}, and the training score did not improve "
        "either. Try a lower learning rate."
    )


def _best(run: TrainingRun) -> str:
    ends = f" ({span(run.interval.low, run.interval.high)})" if run.interval else ""
    return (
        f"best {metric_name(run.metric)} {_score(run, run.best.value)}{ends} on "
        f"{count(run.n, 'row')}, at {_at(run, run.best)}"
    )


def _ties(run: TrainingRun) -> Iterator[str]:
    if run.tied == run.count - 1:
        yield f"every {run.counted} may be as good as the best"
    elif run.tied and run.tied_span and run.trend != "improving":
        first, final = (step_name("", step).strip() for step in run.tied_span)
        others = count(run.tied, f"other {run.counted}")
        yield f"{others} may be as good (within {first} to {final})"
    elif run.tied == 0 and run.trend != "improving":
        yield f"all other {run.counted}s are worse"
    if run.gap_from is not None:
        yield f"the gap to training opens at {step_name(run.unit, run.gap_from)}"


def _held(run: TrainingRun) -> Iterator[str]:
    last = run.looks[-1]
    if run.folds or _score(run, (run.held or last).value) == _score(run, run.best.value):
        return
    if run.held is None:
        score = _score(run, last.value)
        yield f"unless you kept the best, you hold the last {run.counted}: {score}"
    else:
        which = f"the last {run.counted}" if run.held.step == last.step else _at(run, run.held)
        yield f"the model that you hold is {which}, not the best: {_score(run, run.held.value)}"
