"""Match a cell's numbers with the rarer metrics too, on terms that add no matches by chance.

A rarer metric is only tried on a number that the source makes from both arrays. Unless the source
also has its name, the number must be too precise to be chance. Where it has, the metric is a rival
of the common ones, and so stops a rounded WAPE from passing for a MAPE.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from erm_magic.capture.cell import CellState
from erm_magic.capture.expressions import COMPARES, OTHER_STATISTIC
from erm_magic.capture.matching import TRIED, Match, Suspect, match
from erm_magic.capture.series import Series
from erm_magic.capture.shown import Shown, nearest
from erm_magic.capture.source import Uses
from erm_magic.capture.surroundings import numbers_among
from erm_magic.core.metrics import METRICS, Metric
from erm_magic.core.metrics.variants import tuned

_RARER = [(metric, re.compile(metric.words)) for metric in METRICS.values() if metric.words]
# Five digits: twenty such tries meet another statistic by chance once in a thousand cells.
_UNNAMED = 1e-4
# The rows that may be scored for them, with a charge for each attempt: about 25 ms.
_MOST_ROWS = 750_000
_MOST_LEVELS = 6
# A lower number in the source is more likely a threshold than a specificity.
_LEAST_SPECIFICITY = 0.7


def match_all(
    suspects: Sequence[Suspect], numbers: Sequence[Shown], series: Series, cell: CellState
) -> Iterator[list[Match]]:
    """Yield each line's matches in each metric, common or rarer."""
    ends = [*{s.line: s for s in reversed(suspects)}.values(), *suspects[-1:]]
    ties = {u: any(s.is_tied_to(u) for s in ends) for u in {number.uses for number in numbers}}
    tied, uses = [n for n in numbers if ties[n.uses]], Uses().union(*filter(ties.get, ties))
    names = named_in(" ".join([cell.source, *filter(str.isidentifier, uses)])) if tied else []
    left = list(numbers)
    if names:
        found, taken = _matched(suspects, tied, series, _variants(names, ends, uses, cell))
        left = [number for number in left if number not in taken]
        yield from found
    common = list(match([s for s in suspects if not s.is_band], left, series))
    yield from common
    met = nearest(left, [one.scored.value for line in common for one in line])
    if precise := [n for n in left if ties[n.uses] and n not in met and _is_precise(n)]:
        # Many shares of the same rows are equal to the last digit, and a quantile is one row's own
        # error, so those need their name.
        others = (m for m, _ in _RARER if m not in names and not (m.hit_or_miss or m.quantile))
        yield from _matched(suspects, precise, series, _variants(others, ends, uses, cell))[0]


def named_in(text: str) -> list[Metric]:
    """Return the rarer metrics whose names the text has."""
    text = text.lower()
    return [metric for metric, words in _RARER if words.search(text)]


def _is_precise(number: Shown) -> bool:
    """Whether it has many digits. A round 0.2 is many statistics of a few rows, to the last one."""
    is_round = math.isclose(float(f"{number.value:.3g}"), number.value, rel_tol=1e-9)
    return number.resolution * number.among <= _UNNAMED and not is_round


def _variants(
    metrics: Iterable[Metric], suspects: Sequence[Suspect], uses: Uses, cell: CellState
) -> list[Metric]:
    """Return the metrics that suit some pair, at their usual settings and those in the source."""
    suited = [m for m in metrics if any(_suits(m, suspect) for suspect in suspects)]
    given = numbers_among(uses, cell.namespace) if any(m.setting for m in suited) else set()
    found = []
    for metric in suited:
        if (setting := metric.setting) is None:
            found.append(metric)
            continue
        own, usual = sorted(filter(setting.takes, given)), setting.usual
        if metric.quantile:  # A false-positive rate names a specificity too.
            shares = {round(max(level, 1 - level), 9) for level in own}
            own, usual = [level for level in sorted(shares) if level >= _LEAST_SPECIFICITY], ()
        elif metric.hit_or_miss and (own := [k for k in own if k > 1]):
            usual = ()
        found += (tuned(metric, level) for level in dict.fromkeys([*own[:_MOST_LEVELS], *usual]))
    return found


def _suits(metric: Metric, suspect: Suspect) -> bool:
    if metric.takes_ends or suspect.is_band:
        return metric.takes_ends and suspect.is_band
    if metric.needs == "labels":
        return not suspect.is_continuous
    if metric.needs == "scores":
        return suspect.is_continuous and suspect.pair.guess.ndim == 1 + metric.hit_or_miss
    made = suspect.pair.prediction
    return made is None or made.classes is None


def _matched(
    suspects: Sequence[Suspect], numbers: Sequence[Shown], series: Series, metrics: Sequence[Metric]
) -> tuple[list[list[Match]], set[Shown]]:
    """Return the matches that no rival shares, and the numbers that no common metric may have."""
    kept, taken = list[list[Match]](), set[Shown]()
    for metric in metrics:
        pairs = [suspect for suspect in suspects if _suits(metric, suspect)]
        offered = [
            replace(n, uses=n.uses - {OTHER_STATISTIC}) if metric.quantile else n
            for n in numbers
            if n not in taken
        ]
        made = Series(offered) if metric.quantile else series
        for line in match(pairs, offered, made, [metric], _MOST_ROWS // len(metrics)):
            shown = [one for one in line if one.number]
            if all(_has_equal(one) for one in shown):
                continue  # Metrics with equal values resolve in the table's order.
            taken.update(nearest(numbers, [one.scored.value for one in line]))
            kept += [line] * (not all(_has_rival(one, metrics) for one in shown))
        # A loop has so many values that some are always near. Its whole series decides.
        turns = Counter(suspect.line for suspect in pairs)
        taken.update(n for s in pairs if turns[s.line] == 1 for n in _contested(s, metric, numbers))
    return kept, taken


def _has_equal(found: Match) -> bool:
    rivals = filter(None, map(found.suspect.score, TRIED))
    return any(abs(rival.value - found.scored.value) <= 1e-12 for rival in rivals)


def _has_rival(found: Match, metrics: Sequence[Metric]) -> bool:
    """Whether the number is also the rounding of another value."""
    number, value = found.number, found.scored.value
    if number is None or not number.tolerance:
        return False
    rivals = filter(None, map(found.suspect.score, (*TRIED, *metrics)))
    return any(abs(r.value - value) > 1e-12 and number.unit_for(r.value) for r in rivals)


def _contested(suspect: Suspect, metric: Metric, numbers: Sequence[Shown]) -> Iterable[Shown]:
    """Return the rounded numbers that are as likely this metric as they are a common one."""
    rounded = [n for n in numbers if n.tolerance and COMPARES not in n.uses]
    if (scored := suspect.known(metric)) and (near := nearest(rounded, [scored.value])):
        return () if _has_equal(Match(suspect, scored, None)) else near
    return ()
