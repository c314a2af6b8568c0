"""Which of the numbers that a loop left can confirm a metric on its turns.

Scores that count rows take few values, so single turns equal other statistics by chance. The
numbers that one expression made are therefore judged together, as a series.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from erm_magic.capture.shown import SHARP, Shown, nearest

# A series confirms a loop if it has a number for nearly all turns. Scores that hardly ever match by
# chance need only this share, as when every tenth turn prints five numbers.
_NEARLY_ALL, _FEWEST_HITS = 0.95, 0.2


class Series:
    """All of a cell's numbers, by the expression that made them."""

    def __init__(self, numbers: Iterable[Shown]) -> None:
        self._made = defaultdict[Hashable, list[Shown]](list)
        for number in numbers:
            self._made[_source(number)].append(number)

    def in_step(
        self,
        offered: Sequence[Shown],
        values: Sequence[float],
        means: Sequence[float],
        *,
        fine: bool,
    ) -> list[Shown]:
        """Return the numbers whose series follows the turns' ``values``, or gives their ``means``.

        ``fine`` says that the values are continuous.
        """
        kept, refused = set[Shown](), set[float]()
        for made in (self._made[source] for source in set(map(_source, offered))):
            if _follows(made, values, fine=fine):
                kept.update(made)
                continue
            kept.update(_summaries(made, values, means))
            refused.update(number.value for number in made if len(made) >= len(values))
        # A loop's variable repeats the last number of its series.
        repeats = {n for n in kept if len(self._made[_source(n)]) == 1 and n.value in refused}
        return [number for number in offered if number in kept and number not in repeats]


def _source(number: Shown) -> Hashable:
    return number.uses, number.displayed, number.looped


def _follows(made: Sequence[Shown], values: Sequence[float], *, fine: bool) -> bool:
    given, reach = np.array([(number.value, number.reach) for number in made]).T
    with_own_number = max(
        sum(
            min(turns, int((np.abs(given - unit * value) <= reach).sum()))
            for value, turns in Counter(values).items()
        )
        for unit in (1, 100)
    )
    sharp = [number for number in nearest(made, values) if number.resolution <= SHARP]
    enough = len(sharp) >= _FEWEST_HITS * min(len(made), len(values))
    return with_own_number >= _NEARLY_ALL * len(values) or (fine and enough)


def _summaries(
    made: Sequence[Shown], values: Sequence[float], means: Sequence[float]
) -> Iterable[Shown]:
    """Return the numbers that are the turns' means, or that all stand for chosen turns."""
    met, as_means = nearest(made, values), nearest(made, means)
    if len(made) < len(values):
        ends = min(values), max(values), values[-1]
        chosen = [n for n, value in met.items() if value in ends or n.resolution <= SHARP]
        return [*as_means, *(chosen if len(met) == len(made) else ())]
    every = len(means) > 1 and set(as_means.values()) == set(means)
    sure = every or not made[0].looped
    return [n for n in as_means if sure and n not in met and n.resolution <= SHARP]
