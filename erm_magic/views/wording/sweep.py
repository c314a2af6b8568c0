"""A cell re-run over values and seeds: one table and one plot."""

from collections.abc import Iterator, Sequence

from erm_magic.core.results.report import Report
from erm_magic.core.results.sweep import Point, Spread, Sweep
from erm_magic.views.card import Block, Line, Row, Table, Title, Wording
from erm_magic.views.figure import picture
from erm_magic.views.numbers import count, decimals, nearest, span
from erm_magic.views.phrases import metric_name
from erm_magic.views.plots.sweep import MOST_LINES, draw, lines, setting_text

_MOST_ROWS = 16


def word(report: Report) -> Wording:
    """Show each setting's train score, test score and gap."""
    sweep = report.sweep
    assert sweep is not None
    varied = any(point.test.low is not None for point in sweep.points)
    over = f" over {' and '.join(sweep.names)}" if sweep.names else ""
    context = f"{metric_name(sweep.metric)}{over}, {count(sweep.runs, 'run')}"
    models = sweep.models
    blocks: list[Block] = [
        Title(models[0] if len(models) == 1 else count(len(models), "model"), context),
        _table(sweep),
    ]
    if varied:
        why = ", since a few runs are extreme" if sweep.statistic == "median" else ""
        text = (
            f"{sweep.statistic.capitalize()}s over seeds{why}; in brackets, the middle 80% of runs."
        )
        blocks.append(Line(text, quiet=True))
    blocks += map(Line, _remarks(sweep))
    if varied or len(sweep.points) > 1:
        blocks.append(picture(lambda ax: draw(report, ax), f"Train and test {context}"))
    return Wording(blocks, [*map(Line, _details(sweep, varied))])


def _table(sweep: Sweep) -> Table:
    points = _shown(sweep.points)
    columns = {
        "model": [point.model for point in points] if len(sweep.models) > 1 else [],
        "runs": [count(len(point.seeds)) for point in points] if _uneven(sweep) else [],
        "train": [_text(point.train, point) for point in points],
        "test": [_text(point.test, point) for point in points],
        "gap": [_text(point.gap, point) for point in points],
        "": [point.standing or "best" * point.best for point in points],
    }
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    rows = (
        Row((*map(setting_text, point.settings), *cells), strong=point.best)
        for point, *cells in zip(points, *columns.values(), strict=True)
    )
    return Table((*sweep.names, *columns), tuple(rows))


def _uneven(sweep: Sweep) -> bool:
    return len({len(point.seeds) for point in sweep.points}) > 1


def _shown(points: Sequence[Point]) -> list[Point]:
    """Return evenly spaced points, with both ends and the first of the best."""
    last = len(points) - 1
    kept = {round(i * last / (_MOST_ROWS - 1)) for i in range(_MOST_ROWS)}
    kept.add(next((i for i, point in enumerate(points) if point.best), 0))
    return [points[i] for i in sorted(kept)]


def _text(spread: Spread | None, point: Point) -> str:
    """Round a row's scores alike, to three digits of its test score or two of its spread."""
    if spread is None:
        return ""
    test = point.test
    sizes = [abs(test.center) / 10, (test.high or 0) - (test.low or 0)]
    # A training loss can be far smaller than the test loss.
    sizes += [max(abs(spread.center), 1e-4)] * (spread is point.train and spread.center != 0)
    places = max((decimals(size) for size in sizes if size), default=3)
    center, low, high = nearest(spread.center, places), spread.low, spread.high
    if low is None or high is None or (low == high and nearest(low, places) == center):
        return center
    return f"{center} ({span(low, high, places)})"


def _remarks(sweep: Sweep) -> Iterator[str]:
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
    if others := [point.standing for point in sweep.points if point.standing and not point.best]:
        tied, rest = (
            others.count("tied"),
            f"the other {len(others):,}" if others[1:] else "the other",
        )
        which = rest if tied == len(others) else f"{tied:,} of {rest}"
        yield (
            f"These runs cannot tell the best from {which}."
            if tied
            else f"Compared on the same rows, the best is better than {rest}."
        )
    if any(point.best for point in sweep.points):
        yield "The best was picked on these scores, which flatters it. Score it on fresh rows."
    if (shown := len(_shown(sweep.points))) < len(sweep.points):
        yield f"The table shows {shown} of {count(len(sweep.points), 'row')}; to_frame() has all."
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
