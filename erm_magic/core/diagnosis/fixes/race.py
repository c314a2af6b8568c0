"""Race candidates against the user's model on its folds, and drop the losers early.

Every decision follows from the scores and the size of the data, and none from the clock.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from erm_magic.core.diagnosis.fixes.gains import luck_of_the_best
from erm_magic.core.diagnosis.fixes.leaderboard import TRAILING, Key, Leaderboard, Result
from erm_magic.core.diagnosis.losses import Losses
from erm_magic.core.diagnosis.splits import splits_testing, thinned
from erm_magic.core.records.columns import Floats
from erm_magic.core.records.rows import Positions
from erm_magic.core.refit import RefitJob, Runner, SeededSplit
from erm_magic.core.refit.rivals import Rival, refit_rivals

# The user's model is entrant 0.
OWN: Key = (0, 0)
Results = dict[tuple[Key, int], Result | None]

# The first look trains on a third of the rows, within these limits, and tests on so many or more.
_SCREEN_ROWS = 1000, 2000
_SCREEN_TESTS = 200
# So many test rows resolve a gain of a few percent, and more folds would only cost time.
_ENOUGH_TESTS = 10_000
# A gain of so many standard errors needs no second draw of the folds.
_SETTLED = 6.0
# How many entrants of each side, and settings of each entrant, go on after each round.
_PLACES, _PLACES_ON_LARGE_DATA, _RUNGS = (4, 3, 2), (2, 1), 3


class Entrant(NamedTuple):
    """A rival, whether it keeps the user's learner, and what makes it cheaper for a first look."""

    rival: Rival
    keeps_model: bool = True
    rough: Mapping[str, object] = {}


@dataclass(eq=False)
class Race:
    """One race. ``results`` holds what is known at full size, by candidate and split.

    The ``first`` splits are one draw of the folds. ``units`` gives a split's independent units,
    from its test rows and their losses. ``luck`` and ``tried`` describe the whole field.
    """

    job: RefitJob
    entrants: Sequence[Entrant]
    splits: Sequence[SeededSplit]
    first: int
    units: Callable[[int, Positions, Floats], Positions]
    results: Results = field(default_factory=dict)
    luck: float = 0.0
    tried: int = 0

    def run(self, keys: list[Key], runner: Runner) -> Leaderboard | None:
        """Return the last leaderboard at full size, or None if there is none."""
        screened, board, shrunk = self._screen(keys, runner), None, self._shrinks
        if screened is None:
            return None
        self.luck, self.tried = luck_of_the_best(screened.gains), len(screened.keys)
        places = _PLACES_ON_LARGE_DATA if self._is_large else _PLACES
        leaders = screened
        for number, end in enumerate(self._ends()):
            most = places[min(number, len(places) - 1)]
            keys = self._survivors(leaders, most, rough=not number, shrunk=shrunk and not number)
            if not keys or (board and self._is_settled(board, keys)):
                break
            self._measure(keys, dict(enumerate(self.splits[:end])), self.results, runner)
            board = self._leaderboard(keys, self.splits[:end], self.results) or board
            if board is None or runner.stopped:
                break
            leaders = board
        return board

    @property
    def _shrinks(self) -> bool:
        return len(self.splits[0].train) > 1.5 * _SCREEN_ROWS[0]

    @property
    def _is_large(self) -> bool:
        return self._reaching(_ENOUGH_TESTS) < self.first

    def _reaching(self, tests: int) -> int:
        return splits_testing(self.splits[: self.first], tests)

    def _ends(self) -> list[int]:
        """Return how many splits each round at full size has used when it ends."""
        last = max(2, self._reaching(_ENOUGH_TESTS)) if self._is_large else len(self.splits)
        ends = {1, 2} if self._shrinks else {self._reaching(_SCREEN_TESTS) + 1}
        return sorted({min(end, last) for end in (*ends, self.first, last)})

    def _screen(self, keys: list[Key], runner: Runner) -> Leaderboard | None:
        """Take a first look at every candidate: on few splits, with fewer rows or fewer trees."""
        splits, results = self.splits[: self._reaching(_SCREEN_TESTS)], dict(self.results)
        if self._shrinks:
            rows, results = int(np.clip(len(splits[0].train) // 3, *_SCREEN_ROWS)), {}
            splits = [thinned(split, rows, 2 * _SCREEN_ROWS[1]) for split in splits]
        self._measure(keys, dict(enumerate(splits)), results, runner, rough=True)
        if not self._shrinks:
            self.results |= {
                at: v for at, v in results.items() if not self.entrants[at[0][0]].rough
            }
        return None if runner.stopped else self._leaderboard(keys, splits, results)

    def _measure(
        self,
        keys: list[Key],
        splits: Mapping[int, SeededSplit],
        results: Results,
        runner: Runner,
        *,
        rough: bool = False,
    ) -> None:
        """Add the missing losses of these candidates and the user's model; None if one fails."""
        rungs: dict[int, dict[int, list[int]]] = {}
        for place in splits:
            for i, j in (key for key in (OWN, *keys) if (key, place) not in results):
                rungs.setdefault(place, {}).setdefault(i, []).append(j)
        due = {
            place: {i: self._rival(i, wanted, rough) for i, wanted in entrants.items()}
            for place, entrants in rungs.items()
        }
        for (i, place, at), outcome in refit_rivals(self.job, splits, due, runner).items():
            usable = not outcome.error and np.isfinite(outcome.test.losses).all()
            results[(i, rungs[place][i][at]), place] = outcome.test if usable else None

    def _rival(self, i: int, rungs: list[int], rough: bool) -> Rival:
        rival, _, cheaper = self.entrants[i]
        settings = [{**rival.settings[j], **(cheaper if rough else {})} for j in rungs]
        return rival._replace(settings=settings)

    def _leaderboard(
        self,
        keys: list[Key],
        splits: Sequence[SeededSplit],
        results: Results,
    ) -> Leaderboard | None:
        """Compare on the splits that all have run. A candidate that failed on one is out."""
        places = [
            place
            for place in range(len(splits))
            if results.get((OWN, place)) is not None and all((k, place) in results for k in keys)
        ]
        keys = [key for key in keys if all(results[key, place] is not None for place in places)]
        if not places or not keys:
            return None
        found: Any = [[results[key, place] for key in (OWN, *keys)] for place in places]
        tables = [np.array([result.losses for result in split]).T for split in found]
        units = [self.units(i, splits[i].test, t) for i, t in zip(places, tables, strict=True)]
        return Leaderboard(
            keys,
            np.array([self.entrants[i].keeps_model for i, _ in keys]),
            Losses([table[:, :1] - table[:, 1:] for table in tables], units),
            np.mean([[result.brier for result in split[1:]] for split in found], axis=0),
            float(np.mean([table[:, 0].mean() for table in tables])),
        )

    def _survivors(self, board: Leaderboard, most: int, *, rough: bool, shrunk: bool) -> list[Key]:
        """Return those that may yet be the best of all, or the best that keeps the model."""
        # A first look is unfair to some, so it only drops those that are far behind.
        kept, margin = list[Key](), TRAILING * (2 if rough else 1)
        for keeps_model in (True, False):
            rungs: dict[int, list[int]] = {}
            for i, j in board.contenders(keeps_model, margin):
                if i in rungs or len(rungs) < most:
                    rungs.setdefault(i, []).append(j)
            for i, best in rungs.items():
                # More rows bear more rounds, so the next setting goes along.
                beyond = [best[0] + 1] * (shrunk and (i, best[0] + 1) in board.keys)
                kept += [(i, j) for j in {*best[: min(_RUNGS, most)], *beyond}]
        return sorted(kept)

    def _is_settled(self, board: Leaderboard, keys: list[Key]) -> bool:
        """Whether a second draw of the folds could change neither the winner nor the verdict."""
        if len(board.gains.rows) < self.first:
            return False
        means, errors = board.summary
        best = int(np.argmax(means))
        side = board.keeps_model[best]
        rivals = {i for i, _ in keys if self.entrants[i].keeps_model == side}
        return len(rivals) == 1 and bool(means[best] > _SETTLED * errors[best])
