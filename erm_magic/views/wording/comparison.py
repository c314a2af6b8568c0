"""The difference between two models on the same rows."""

from erm_magic.core.results.bounds import Comparison
from erm_magic.core.results.report import Report
from erm_magic.views.card import Block, Headline, Line, Strip, Wording
from erm_magic.views.numbers import confidence, count, decimals, nearest, span
from erm_magic.views.phrases import label_of, metric_name


def word(report: Report) -> Wording:
    """Say which model is better, and by how much."""
    comparison = report.comparison
    assert comparison is not None
    (a, b), value = comparison.called or comparison.names, comparison.difference
    name, subject = f"{a} − {b}", f"difference in {metric_name(comparison.metric)}, row by row"
    if (interval := comparison.interval) is None:
        return Wording([Headline(nearest(value), "", None, name, subject), Line(comparison.note)])
    low, high = interval.low, interval.high
    strip = Strip(value, low, high, (min(low, 0), max(high, 0)), reference=0)
    known = interval.guarantee != "proved" or all(e.fit_known for e in report.evaluations)
    label = label_of(interval.guarantee) + " if neither model saw these rows" * (not known)
    text = f"{span(low, high)} ({confidence(interval.delta)}, {label})"
    number = "+" * (value > 0) + nearest(value, decimals(high - low))
    blocks: list[Block] = [Headline(number, text, strip, name, subject), Line(_verdict(comparison))]
    return Wording(blocks, [Line(f"The difference: {comparison.note}")])


def _verdict(comparison: Comparison) -> str:
    a, b = called = comparison.called or comparison.names
    verdict = "Too close to call: prefer the simpler, or score more rows."
    if comparison.winner is not None:
        verdict = f"{called[comparison.names.index(comparison.winner)]} is clearly better."
    if not comparison.lone_errors or not any(comparison.lone_errors):
        return verdict
    only_a, only_b = comparison.lone_errors
    rows = count(only_a + only_b, "row")
    return (
        f"{verdict} Of the {rows} that just one gets right, {a} has {only_b:,} and {b} {only_a:,}."
    )
