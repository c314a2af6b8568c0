"""A cell re-run over values and seeds: one table and one plot."""

import math
import statistics
from collections.abc import Iterator, Sequence

from erm_magic.core.results.report import Report
from erm_magic.core.results.sweep import Point, Spread, Sweep
from erm_magic.views.card import Block, Fold, Line, Row, Table, Title, Wording
from erm_magic.views.figure import picture
from erm_magic.views.numbers import count, decimals, nearest, span
from erm_magic.views.phrases import metric_name
from erm_magic.views.plots.sweep import MOST_LINES, draw, lines, setting_text

_MOST_ROWS, _MOST_LEADERS, _MOST_FOLDED = 8, 5, 60
# Digits beyond these only show rounding errors.
_MOST_DIGITS = 4


def word(report: Report) -> Wording:
    """Show each setting's train score, test score and gap."""
    sweep = report.sweep
    assert sweep is not None
    varied = any(point.test.low is not None for point in sweep.points)
    over = f" over {' and '.join(sweep.names)}" if sweep.names else ""
    context = f"{metric_name(sweep.metric)}{over}, {count(sweep.runs, 'run')}"
    models = sweep.models
    # The table stays open, since only some of the settings may leak.
    spoiled = any(finding.severity == "invalid" for finding in report.findings)
    blocks: list[Block] = [
        Title(models[0] if len(models) == 1 else count(len(models), "model"), context),
        _table(sweep, shown := _shown(sweep.points, _direction(sweep))),
    ]
    if varied:
        why = ", since a few runs are extreme" if sweep.statistic == "median" else ""
        text = (
            f"{sweep.statistic.capitalize()}s over seeds{why}; in brackets, the middle 80% of runs."
        )
        blocks.append(Line(text, quiet=True))
    if varied or len(sweep.points) > 1:
        alt = f"Train and test {context}"
        plot = picture(lambda ax: draw(report, ax), alt, size=(560, 220))
        blocks.append(Fold("", (plot,)) if spoiled else plot)
    blocks += map(Line, _remarks(sweep, spoiled=spoiled))
    if rest := [point for point in sweep.points if not any(point is p for p in shown)]:
        cut = [Line("to_frame() has all.", quiet=True)] * (len(rest) > _MOST_FOLDED)
        blocks.append(
            Fold(count(len(rest), "more row"), (_table(sweep, rest[:_MOST_FOLDED]), *cut))
        )
    return Wording(blocks, [*map(Line, _details(sweep, varied))])


def _table(sweep: Sweep, points: Sequence[Point]) -> Table:
    width = _usual_width(sweep.points)
    columns = {
        "model": [point.model for point in points] if len(sweep.models) > 1 else [],
        "runs": [count(len(point.seeds)) for point in points] if _uneven(sweep) else [],
        "test": [_text(point.test, point, width) for point in points],
        "": [_standing(point, sweep) for point in points],
        "train": [_text(point.train, point, width) for point in points],
        "gap": [_text(point.gap, point, width) for point in points],
    }
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    rows = (
        Row((*map(setting_text, point.settings), *cells), strong=point.best)
        for point, *cells in zip(points, *columns.values(), strict=True)
    )
    return Table((*sweep.names, *columns), tuple(rows))


def _uneven(sweep: Sweep) -> bool:
    return len({len(point.seeds) for point in sweep.points}) > 1


def _standing(point: Point, sweep: Sweep) -> str:
    if point.best:
        return "joint best" if sum(p.best for p in sweep.points) > 1 else "best"
    return point.standing or ""


def _direction(sweep: Sweep) -> int:
    """Return 1 if higher scores are better, -1 if lower ones are, and 0 if that is not known."""
    best = next((point.test.center for point in sweep.points if point.best), None)
    return 0 if best is None else 1 if any(p.test.center < best for p in sweep.points) else -1


def _shown(points: Sequence[Point], direction: int) -> list[Point]:
    """Return the leaders in their order, or else evenly spaced points with both ends."""
    last = len(points) - 1
    kept = {round(i * last / (_MOST_ROWS - 1)) for i in range(_MOST_ROWS)}
    if direction and len(points) > _MOST_ROWS:
        known = (i for i, point in enumerate(points) if not math.isnan(point.test.center))
        kept = {*sorted(known, key=lambda i: -direction * points[i].test.center)[:_MOST_LEADERS]}
    return [points[i] for i in sorted(kept)]


def _usual_width(points: Sequence[Point]) -> float:
    """Return how far a setting's runs usually spread, as a share of its score."""
    tests = (point.test for point in points if point.test.center)
    shares = [((t.high or 0) - (t.low or 0)) / abs(t.center) for t in tests]
    return statistics.median_high([share for share in shares if share > 0] or [0.0])


def _text(spread: Spread | None, point: Point, width: float) -> str:
    """Round a row's scores alike, to three digits of its test score or two of the usual spread."""
    if spread is None:
        return ""
    test = point.test
    sizes = [abs(test.center) / 10, abs(test.center) * width]
    # A training loss can be far smaller than the test loss.
    sizes += [max(abs(spread.center), 1e-4)] * (spread is point.train and spread.center != 0)
    places = max((decimals(size) for size in sizes if size), default=3)
    places = min(places, decimals(max(abs(test.center), 1e-4)) + _MOST_DIGITS - 2)
    center, low, high = (
        nearest(round(spread.center, places + _MOST_DIGITS), places),
        spread.low,
        spread.high,
    )
    if low is not None and high is not None:
        low, high = round(low, places + _MOST_DIGITS), round(high, places + _MOST_DIGITS)
    if low is None or high is None or (low == high and nearest(low, places) == center):
        return center
    return f"{center} ({span(low, high, places)})"


def _remarks(sweep: Sweep, *, spoiled: bool) -> Iterator[str]:
    if sweep.runs < sweep.planned:
        yield f"Stopped early, after {count(sweep.runs)} of {count(sweep.planned)} runs."
    if sweep.identical:
        yield (
            "Every seed gave identical scores, so no spread is shown. To vary the runs, "
            f"use random_state={sweep.seed_name} in the cell."
        )
    for name in sweep.inert:
        yield f"Changing {name} changed no score. Does the cell ignore it, or set it again?"
    if sweep.missing:
        yield f"Left out: {count(sweep.missing, 'score')} that came out as NaN."
    if sweep.warnings:
        yield f"The cell warned: {'; '.join(sweep.warnings)}"
    if not spoiled and any(point.best for point in sweep.points):
        standings = [point.standing for point in sweep.points]
        tied = standings.count("tied") + sum(point.best for point in sweep.points) - 1
        verdict = "The best is clearly ahead. " * ("worse" in standings and None not in standings)
        if tied:
            verdict = f"{count(tied, 'other')} may be as good as the best. "
        yield f"{verdict}Picking the best flatters its score: test it on fresh rows."
    if (drawn := len(lines(sweep))) > MOST_LINES and sweep.names:
        yield f"The plot shows the first {MOST_LINES} of {drawn} lines."


def _details(sweep: Sweep, varied: bool) -> Iterator[str]:
    if varied:
        yield (
            "The brackets show how runs vary from seed to seed. They are not confidence "
            "intervals: runs that share rows share their sampling error."
        )
    if any(point.gap for point in sweep.points):
        yield (
            "The gap is how much worse the test score is than the train score, run by run; "
            "for a metric of unknown direction, it is test minus train."
        )
    if any(point.standing for point in sweep.points):
        yield (
            "Tied or worse is a paired test against the best, on runs with the same seed and test "
            "rows. It allows for picking the best, and for rows that the seeds share."
        )
    if sweep.other_metrics:
        yield f"The cell also computed {', '.join(sweep.other_metrics)}. Choose with --metric."
    yield "The runs' own output is hidden. Store this report with --out; to_frame() lists each run."
