"""Try changes to a model on the folds of its diagnosis, and keep those that clearly help."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline

from erm_magic.core.diagnosis.columns import learner_inputs
from erm_magic.core.diagnosis.fixes.families import other_families
from erm_magic.core.diagnosis.fixes.gains import gain_limits
from erm_magic.core.diagnosis.fixes.ideas import Idea, Problem, changed, code, fronts, words
from erm_magic.core.diagnosis.fixes.leaderboard import (
    WORTHWHILE,
    Key,
    Leaderboard,
    Result,
    result_reader,
)
from erm_magic.core.diagnosis.fixes.race import OWN, Entrant, Race
from erm_magic.core.diagnosis.fixes.source import built
from erm_magic.core.diagnosis.fixes.tuning import own_ideas
from erm_magic.core.diagnosis.learners import final_step, longer_training, steps_before
from erm_magic.core.diagnosis.stand_ins import StandIn, tolerant
from erm_magic.core.diagnosis.study import Study
from erm_magic.core.refit import RefitJob, Runner
from erm_magic.core.refit.quiet import caught_warnings
from erm_magic.core.refit.rivals import Rival
from erm_magic.core.results.diagnosis import Fix

# Sparse columns are made dense for other learners while the table stays under 400 MB.
_DENSE_CELLS, _DENSE_COLUMNS = 50_000_000, 500
_DENSE = {"sparse_threshold": 0, "sparse_output": False}


class Tried(NamedTuple):
    """The fixes, best first; how many candidates ran; and the best one, if none is a fix."""

    fixes: tuple[Fix, ...] = ()
    tried: int = 0
    closest: Fix | None = None


def try_fixes(stand_in: StandIn, study: Study, runner: Runner) -> Tried:
    """Race the candidates at the study's largest size, with what it has measured there."""
    with caught_warnings():
        ideas, entrants = zip(*_entrants(_problem(stand_in, study), study), strict=True)
    splits = [split._replace(train=split.train[: study.sizes[-1]]) for split in study.splits]
    # The job only carries the data. Its model's type keeps the race's pace apart from the study's.
    job = RefitJob(Tried(), study.data.X, study.data.y, entrants[0].rival.reader)
    race = Race(job, entrants, splits, study.first, study.units)
    known = [(i, outcome) for i, outcome in enumerate(study.own[:, -1, 0]) if outcome]
    race.results |= {(OWN, i): None if o.error else Result(o.test) for i, o in known}
    board = race.run(_candidates(ideas, stand_in), runner)
    if board is None:
        return Tried(tried=race.tried)
    every = list(_as_fixes(board, race.luck, ideas, stand_in))
    least = WORTHWHILE * board.risk + study.negligible
    clear = [fix.low > study.negligible and fix.gain > least for fix in every]
    own, other = ([every[k] for k in board.ranked(side) if clear[k]][:1] for side in (True, False))
    if fixes := [fix for fix in other if not own or fix.gain > own[0].gain] + own:
        return Tried(tuple(fixes), race.tried)
    closest = max(every, key=lambda fix: fix.gain)
    return Tried((), race.tried, closest if closest.gain > least else None)


def _problem(stand_in: StandIn, study: Study) -> Problem:
    data, model = study.data, stand_in.model
    assert data.y is not None
    # The first split alone decides, so the candidates are the same however far the study got.
    exhausted = any(o.exhausted or o.warned for o in study.own[0, :, 0] if o)
    problem = Problem(
        stand_in,
        learner_inputs(steps_before(model), data),
        study.metric,
        rows=study.sizes[-1],
        classes=0 if data.classes is None else len(data.classes),
        outputs=data.y.size // len(data.y),
        spread=1.0 if data.classes is not None else float(np.std(data.y.astype(float))) or 1.0,
        longer=longer_training(final_step(model)[1], exhausted=exhausted),
    )
    width, pipelines = problem.inputs.width, fronts(model, wrapped=True)
    if problem.inputs.sparse and width <= min(_DENSE_COLUMNS, _DENSE_CELLS // data.size):
        names = [name for _, pipeline in pipelines for name in pipeline[:-1].get_params()]
        # A column transformer that never stacks sparsely makes its encoders' output dense too.
        for last, value in _DENSE.items():
            if dense := {name: value for name in names if name.endswith(f"__{last}")}:
                return replace(problem, dense=dense)
    return problem


def _entrants(problem: Problem, study: Study) -> Iterator[tuple[Idea, Entrant]]:
    """Yield the user's model, and then each idea that can be built and scored."""
    stand_in, shared = problem.stand_in, dict[str, Any]()
    yield (
        Idea(),
        Entrant(Rival(None, stand_in.model, [{}], result_reader(stand_in.model, study.metric))),
    )
    ideas: list[Idea] = []
    # A learner of the user's own may bear a known name and lack its parameters.
    for source in (own_ideas, other_families):
        with suppress(Exception):
            ideas += source(problem)
    for idea in ideas:
        with suppress(Exception):
            model = tolerant(built(code(idea, {}, stand_in), stand_in.given))
            reader, front = result_reader(model, study.metric), None
            steps = sum(len(p) - 1 for _, p in fronts(stand_in.given, wrapped=bool(idea.family)))
            if type(model) is Pipeline and (steps := min(steps, len(model) - 1)):
                front = shared.setdefault(repr((steps, idea.front)), model[:steps])
                model = model[steps:] if steps < len(model) - 1 else model[-1]
            prefix = final_step(model)[0]
            rungs = [{prefix + k: v for k, v in rung.items()} for rung in idea.rungs]
            rough = {prefix + k: v for k, v in idea.rough.items()}
            rival = Rival(front, model, rungs, reader, one_thread=bool(idea.family))
            yield idea, Entrant(rival, not idea.family, rough)


def _candidates(ideas: tuple[Idea, ...], stand_in: StandIn) -> list[Key]:
    """Return each distinct candidate that differs from the user's model."""
    found: dict[str, Key] = {}
    for i, idea in enumerate(ideas):
        for j, rung in enumerate(idea.rungs):
            setting = changed(idea, rung, stand_in)
            if setting or idea.family or idea.steps or idea.front:
                found.setdefault(repr((idea.family, idea.steps, idea.front, setting)), (i, j))
    return list(found.values())


def _as_fixes(
    board: Leaderboard, luck: float, ideas: tuple[Idea, ...], stand_in: StandIn
) -> Iterator[Fix]:
    limits = (values.tolist() for values in gain_limits(board.gains, luck))
    for (i, j), gain, low, high in zip(board.keys, *limits, strict=True):
        made = ideas[i], ideas[i].rungs[j], stand_in
        high = max(min(high, board.risk), gain)
        yield Fix(words(*made), code(*made), not ideas[i].family, gain, low, high, board.risk)
