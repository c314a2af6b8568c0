"""The difference between two models on the same rows."""

from erm_magic.core.results.report import Report
from erm_magic.views.card import Block, Headline, Line, Strip, Title, Wording
from erm_magic.views.numbers import confidence, count, decimals, down, nearest, span, up
from erm_magic.views.phrases import metric_name


def word(report: Report) -> Wording:
    """Say which model is better, and by how much."""
    comparison = report.comparison
    assert comparison is not None
    (a, b), interval, value = comparison.names, comparison.interval, comparison.difference
    blocks: list[Block] = [
        Title(f"{a} − {b}", f"difference in {metric_name(comparison.metric)}, row by row")
    ]
    if interval is None:
        return Wording([*blocks, Headline(nearest(value), comparison.note)])
    low, high = interval.low, interval.high
    places = decimals(high - low)
    labels = down(low, places), up(high, places), "", "no difference"
    strip = Strip(value, low, high, (min(low, 0), max(high, 0)), reference=0, labels=labels)
    known = interval.guarantee != "proved" or all(e.fit_known for e in report.evaluations)
    label = interval.guarantee if known else "proved if neither model saw these rows"
    verdict = f"{comparison.winner} is better."
    if comparison.winner is None:
        verdict = "These rows cannot tell which is better."
    if comparison.lone_errors:
        only_a, only_b = comparison.lone_errors
        verdict += f" Only {a} is wrong on {count(only_a, 'row')}, and only {b} on {only_b:,}."
    text = f"{confidence(interval.delta)} interval {span(low, high)} ({label})"
    blocks += [Headline("+" * (value > 0) + nearest(value, places), text, strip), Line(verdict)]
    return Wording(blocks, [Line(f"The difference: {comparison.note}")])
