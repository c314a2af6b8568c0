"""The mean outputs of several passes over the same rows: ensembles, and test-time augmentation."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
from scipy import special

from erm_magic.capture.blends import joint_fit
from erm_magic.capture.networks.confirming import confirm
from erm_magic.capture.networks.forms import Form
from erm_magic.capture.networks.passes import PassSite, Turn
from erm_magic.capture.shown import Shown
from erm_magic.capture.source import Uses
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.records.fingerprints import digest
from erm_magic.core.records.learners import Learner
from erm_magic.core.records.scores import ModelIdentity

# A cell with more passes over one set of rows, at one time or in all, is comparing them.
_MOST_MEMBERS, _MOST_PASSES = 30, 400


def confirm_with_means(
    lines: Mapping[PassSite, list[Turn]], numbers: Sequence[Shown], cell: int
) -> tuple[dict[PassSite, list[Turn]], list[tuple[PassSite, Form]], set[Shown]]:
    """Return the lines with their means, and what `confirm` finds among them.

    A mean often gets as many rows right as one of its members. The number is then the mean's if
    they ran side by side, unless each member has a number of its own.
    """
    means = _means_of(lines) if numbers else {}
    every = {**lines, **means}
    found, claimed = confirm(every, numbers, cell)
    shown = {line for line, _ in found}
    first = {
        mean: turns
        for mean, turns in means.items()
        if mean.interleaved and not shown.isdisjoint(mean.members)
        if len(mean.members) == 1 or not shown.issuperset(mean.members)
    }
    return every, *(confirm(first | every, numbers, cell) if first else (found, claimed))


def _means_of(lines: Mapping[PassSite, Sequence[Turn]]) -> dict[PassSite, list[Turn]]:
    """Return a line for the mean of the outputs, and one for that of the probabilities."""
    alike: dict[Hashable, dict[PassSite, Sequence[Turn]]] = defaultdict(dict)
    for line, turns in lines.items():
        last = turns[-1]
        if last.rows and last.labels and last.outputs is not None and not (last.drawn or last.unit):
            alike[last.label_key, last.outputs.shape][line] = turns
    return {line: turns for some in alike.values() for line, turns in _means(some)}


def _means(lines: Mapping[PassSite, Sequence[Turn]]) -> Iterator[tuple[PassSite, list[Turn]]]:
    if sum(map(len, lines.values())) > _MOST_PASSES:
        lines = {line: turns[-_MOST_MEMBERS:] for line, turns in lines.items()}
    # The passes that each line made with the same weights, from the last back.
    stages = ([[*same] for _, same in groupby(t[::-1], lambda t: t.seen)] for t in lines.values())
    groups = [_distinct(stage) for stage in zip(*stages, strict=False)][::-1]
    if not 1 < len(groups[-1]) <= _MOST_MEMBERS:
        return
    groups = [group for group in groups if _can_be_averaged(group)]
    for by_chance in (False, True) if groups else ():
        line = _line(list(lines), groups[-1])
        yield line, [_mean(line, group, by_chance=by_chance) for group in groups]


def _distinct(stage: Sequence[Sequence[Turn]]) -> list[Turn]:
    return list({turn.identity.outputs: turn for turns in stage for turn in turns}.values())


def _can_be_averaged(group: Sequence[Turn]) -> bool:
    floats = all(t.outputs is not None and t.outputs.dtype.kind == "f" for t in group)
    return floats and len(group) > 1 and len({turn.label_key for turn in group}) == 1


def _line(lines: Sequence[PassSite], group: Sequence[Turn]) -> PassSite:
    kinds = {line.learner.name for line in lines}
    name = next(iter(kinds)) if len(kinds) == 1 else "networks"
    networks = len({turn.learning.run for turn in group})
    name = f"Mean of {networks} {name}" if networks > 1 else f"{name}, mean of {len(group)} passes"
    keys = Counter(line.learner.key for line in lines)
    return replace(
        lines[-1],
        learner=Learner(name, "Blend", (("members", hash((frozenset(keys.items()), name))),)),
        label=None,
        clues=Uses().union(*(line.clues for line in lines)),
        members=tuple(lines),
        interleaved=_are_interleaved(group),
    )


def _are_interleaved(group: Sequence[Turn]) -> bool:
    """Whether the passes went through the batches together, or were single calls in a row."""
    began, ended = [turn.began for turn in group], [turn.ended for turn in group]
    return max(began) < min(ended) or max(ended) - min(began) < len(group)


def _mean(line: PassSite, group: Sequence[Turn], *, by_chance: bool) -> Turn:
    outputs = np.array([turn.outputs for turn in group], float)
    mean = _mean_chance(outputs) if by_chance else outputs.mean(axis=0)
    first = min(group, key=lambda turn: turn.began)
    fit, alone = first.fit, all(turn.learning.run == first.learning.run for turn in group)
    if not alone:
        fit = joint_fit(fit, [turn.fit for turn in group])
    if fit is not None:
        fit = replace(fit, run=hash((line.learner.key, fit.run)))
    rows = next((t.rows for t in group if t.rows and t.rows.part is None), first.rows)
    # One network is averaged with its dropout on by design.
    modes = {turn.mode for turn in group} - {None, "dropout" if alone else None}
    model = hash((line.learner.key, first.identity.fit))
    return replace(
        first,
        ended=max(turn.ended for turn in group),
        fit=fit,
        mode=next(iter(modes), None),
        identity=ModelIdentity(model, "forward", digest(mean)),
        rows=first.rows if first.rows and first.rows.part is None else rows,
        outputs=mean,
        values={},
    )


def _mean_chance(logits: Array) -> Array:
    """Return the logits of the mean probabilities."""
    if logits.ndim == 2:
        return np.asarray(special.logit(special.expit(logits).mean(axis=0).clip(1e-15, 1 - 1e-15)))
    return np.asarray(np.log(special.softmax(logits, axis=2).mean(axis=0).clip(1e-300)))
