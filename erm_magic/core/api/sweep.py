"""Sum up the runs of a cell over settings and seeds."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from erm_magic.core.assess.seeds import RunRows, is_worse
from erm_magic.core.bounds.limits import share
from erm_magic.core.findings import is_invalid
from erm_magic.core.results.evaluation import Finding
from erm_magic.core.results.report import Report
from erm_magic.core.results.sweep import Point, Setting, Spread, Sweep

_Statistic = Literal["mean", "median"]
_MIDDLE = (0.1, 0.9)
_MOST_WARNINGS = 3


@dataclass(frozen=True)
class RunScore:
    """A test score from one run. ``higher_is_better`` is None when the metric is unknown."""

    model: str
    metric: str
    test: float
    train: float | None = None
    higher_is_better: bool | None = None
    rows: RunRows | None = None


@dataclass(frozen=True)
class SweepRun:
    """One finished run of the cell."""

    settings: tuple[Setting, ...]
    seed: int | None
    scores: tuple[RunScore, ...]
    findings: tuple[Finding, ...] = ()
    warnings: tuple[str, ...] = ()


def summarize_runs(
    runs: Sequence[SweepRun],
    *,
    names: Sequence[str],
    planned: int,
    metric: str | None = None,
    seed_name: str = "seed",
    delta: float = 0.05,
) -> Report:
    """Return the table of train score, test score and gap for each combination of settings.

    ``metric`` is by default the first that the cell computed.
    """
    metrics = list(dict.fromkeys(score.metric for run in runs for score in run.scores))
    metric = metric or metrics[0]
    groups = _group(runs, metric)
    direction = next(iter(groups.values()))[0][1].higher_is_better
    tests = [np.array([score.test for _, score in group]) for group in groups.values()]
    statistic: _Statistic = "median" if any(map(_heavy_tailed, tests)) else "mean"
    points = [_point(*key, group, statistic, direction) for key, group in groups.items()]
    repeated = [point for point in points if len(point.seeds) > 1]
    first_findings = {(f.code, f.severity): f for run in reversed(runs) for f in run.findings}
    points = list(_mark_best(points, direction))
    if not is_invalid(list(first_findings.values())):
        points = _ranked(points, list(groups.values()), delta, median=statistic == "median")
    sweep = Sweep(
        names=tuple(names),
        metric=metric,
        statistic=statistic,
        points=tuple(points),
        runs=len(runs),
        planned=planned,
        seed_name=seed_name,
        identical=bool(repeated) and all(_constant(point) for point in repeated),
        inert=tuple(name for axis, name in enumerate(names) if _inert(points, axis)),
        missing=sum(int(np.isnan(values).sum()) for values in tests),
        other_metrics=tuple(name for name in metrics if name != metric),
        warnings=tuple(dict.fromkeys(w for run in runs for w in run.warnings))[:_MOST_WARNINGS],
    )
    if sweep.identical:
        sweep = replace(sweep, points=tuple(map(_without_spread, sweep.points)))
    return Report(sweep=sweep, findings=tuple(first_findings.values()))


_Group = list[tuple[int | None, RunScore]]


def _group(runs: Sequence[SweepRun], metric: str) -> dict[tuple[tuple[Setting, ...], str], _Group]:
    """Follow each model through the runs: by its place, or by its class if their number varies."""
    scored = [[score for score in run.scores if score.metric == metric] for run in runs]
    by_place = len({len(scores) for scores in scored}) == 1
    entries = []
    names: dict[tuple[str, int], set[str]] = defaultdict(set)
    for run, scores in zip(runs, scored, strict=True):
        kinds = ["" if by_place else _kind(score.model) for score in scores]
        for place, score in enumerate(scores):
            key = kinds[place], kinds[:place].count(kinds[place])
            names[key].add(score.model)
            entries.append((run, key, score))
    shared = [_shared_name(seen) for seen in names.values()]
    unique = (f"{m} #{i}" if shared.count(m) > 1 else m for i, m in enumerate(shared, 1))
    models = dict(zip(names, unique, strict=True))
    groups: dict[tuple[tuple[Setting, ...], str], _Group] = defaultdict(list)
    for run, key, score in entries:
        groups[run.settings, models[key]].append((run.seed, score))
    return groups


def _kind(model: str) -> str:
    return " → ".join(step.partition("(")[0] for step in model.split(" → "))


def _shared_name(names: set[str]) -> str:
    """Name a model whose parameters, or even whose class, change from run to run."""
    choices = names if len(names) == 1 else set(map(_kind, names))
    return next(iter(choices)) if len(choices) == 1 else "model"


def _heavy_tailed(values: NDArray[np.float64]) -> bool:
    """Tell whether a few runs drag the mean well away from the bulk."""
    if np.isinf(values).any():
        return True
    values = values[~np.isnan(values)]
    if len(values) < 4:
        return False
    lower, median, upper = np.quantile(values, (0.25, 0.5, 0.75))
    pull = abs(values.mean() - median)
    return bool(upper > lower and pull > max((upper - lower) / 2, abs(median) / 10))


def _point(
    settings: tuple[Setting, ...],
    model: str,
    group: _Group,
    statistic: _Statistic,
    higher_is_better: bool | None,
) -> Point:
    seeds, scores = zip(*group, strict=True)
    pairs = [(score.train, score.test) for score in scores if score.train is not None]
    gaps = [train - test if higher_is_better else test - train for train, test in pairs]
    return Point(
        settings=settings,
        model=model,
        test=_spread((score.test for score in scores), statistic),
        train=_spread((train for train, _ in pairs), statistic) if pairs else None,
        gap=_spread(gaps, statistic) if pairs else None,
        seeds=seeds,
        test_scores=tuple(score.test for score in scores),
        train_scores=tuple(score.train for score in scores),
    )


def _spread(scores: Iterable[float], statistic: _Statistic) -> Spread:
    values = np.fromiter(scores, float)
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return Spread(float(values[0]) if len(values) else np.nan)
    # Observed scores as the ends: nothing is interpolated, so an infinite one does no harm.
    low = np.quantile(values, _MIDDLE[0], method="lower")
    high = np.quantile(values, _MIDDLE[1], method="higher")
    with np.errstate(all="ignore"):
        center = np.median(values) if statistic == "median" else values.mean()
    return Spread(float(center), float(low), float(high))


def _constant(point: Point) -> bool:
    return len(set(zip(point.test_scores, point.train_scores, strict=True))) == 1


def _without_spread(point: Point) -> Point:
    train, gap = (spread and Spread(spread.center) for spread in (point.train, point.gap))
    return replace(point, test=Spread(point.test.center), train=train, gap=gap)


def _inert(points: Sequence[Point], axis: int) -> bool:
    """Tell whether the scores stay the same along one name, whatever else is held fixed."""
    outcomes = defaultdict(list)
    for point in points:
        others = point.settings[:axis] + point.settings[axis + 1 :]
        for seed, *scores in zip(point.seeds, point.test_scores, point.train_scores, strict=True):
            outcomes[others, point.model, seed].append(tuple(scores))
    compared = [scores for scores in outcomes.values() if len(scores) > 1]
    return bool(compared) and all(len(set(scores)) == 1 for scores in compared)


def _ranked(
    points: list[Point], groups: Sequence[_Group], delta: float, *, median: bool
) -> list[Point]:
    """Return the points with the verdict of a paired test against the first of the best."""
    runs = [
        {seed: s.rows or RunRows(np.array([s.test])) for seed, s in group if not np.isnan(s.test)}
        for group in groups
    ]
    best = next((own for own, point in zip(runs, points, strict=True) if point.best), None)
    if best is None:
        return points
    sign, log_delta = 1 if groups[0][0][1].higher_is_better else -1, share(delta, len(points))
    ranked = []
    for point, own in zip(points, runs, strict=True):
        seeds = [seed for seed in best if seed in own]
        a, b = ([side[seed] for seed in seeds] for side in (best, own))
        if point.best:
            point = replace(point, standing="best")
        elif (worse := is_worse(a, b, log_delta, sign=sign, median=median)) is not None:
            point = replace(point, standing="worse" if worse else "tied")
        ranked.append(point)
    return ranked if any(point.standing and not point.best for point in ranked) else points


def _mark_best(points: Sequence[Point], higher_is_better: bool | None) -> Sequence[Point]:
    centers = {point.test.center for point in points if not np.isnan(point.test.center)}
    if higher_is_better is None or len(centers) < 2:
        return points
    best = max(centers) if higher_is_better else min(centers)
    return [replace(point, best=point.test.center == best) for point in points]
