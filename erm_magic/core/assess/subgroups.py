"""One score in each subgroup of the rows, with intervals that hold together."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from erm_magic.core.assess.evaluation import discounted
from erm_magic.core.assess.holdout import holdout_limits
from erm_magic.core.assess.own_baseline import against
from erm_magic.core.errors import InputError
from erm_magic.core.metrics import Scored
from erm_magic.core.metrics.arrays import Array
from erm_magic.core.metrics.scoring import score_part
from erm_magic.core.records.scores import Holdout
from erm_magic.core.results.evaluation import Evaluation, Verdict
from erm_magic.core.results.report import Report

# The approximate intervals were audited from this many rows up.
_FEWEST_ROWS = 30
# An interval this many times wider than that of the typical row's group shows little.
_WIDER = 2.0
_SHARED = """
    model label metric options limits higher_is_better candidates counted fit_known evidence
    summary_of
"""


@dataclass(frozen=True, eq=False)
class _Subgroup:
    """A subgroup's name and size, and its record unless the metric is undefined on its rows."""

    name: str
    n: int
    record: Holdout | None


def subgroups(
    record: Holdout, whole: Report, *, delta: float, method: str | None = None, table: int = 0
) -> tuple[Evaluation, ...]:
    """Return an evaluation for each of the record's subgroups, given the report on all its rows.

    Each interval spends δ/K, so all K hold at once with probability 1 − δ, whatever links them.
    """
    parts, (overall, *_) = list(_parts(record)), whole.evaluations
    count = len(parts) * overall.candidates
    doubted = overall.interval is None or overall.interval.guarantee != "proved"
    shared = {name: getattr(overall, name) for name in _SHARED.split()}
    found = []
    for part in parts:
        one, value = part.record, part.record.outcome.value if part.record else math.nan
        result = Evaluation(**shared, kind="holdout", value=value, n=part.n, slice=part.name)
        if one is not None:
            limits = discounted(holdout_limits(one, method), whole.findings, doubted=doubted)
            interval = limits.interval(delta, count)
            baseline = against(one, whole.findings, delta, count, doubted=doubted)
            result = replace(result, interval=interval, baseline=baseline)
        found.append(replace(result, test_set=table))
    if record.only_in_parts:  # No line of the card then says what the intervals rest on.
        told = {name: getattr(overall, name) for name in ("assumptions", "unchecked")}
        found[0] = replace(found[0], notes=overall.notes[:1], **told)
    independent = all(one.sample.units.codes is None for one in record.parts or [record])
    verdicts = _verdicts(found, independent=independent)
    if record.metric.takes_ends:  # More coverage is not better, so only a shortfall is named.
        verdicts = ["unclear" if verdict == "better" else verdict for verdict in verdicts]
    return tuple(replace(e, verdict=verdict) for e, verdict in zip(found, verdicts, strict=True))


def _parts(record: Holdout) -> Iterator[_Subgroup]:
    for turn in record.parts:
        assert turn.site.subgroup is not None
        known = turn if turn.scored is None or _is_defined(turn.scored) else None
        yield _Subgroup(" = ".join(turn.site.subgroup), len(turn.sample), known)
    if record.by is not None:
        for name, positions in zip(record.by.names, record.by.positions(), strict=True):
            yield _Subgroup(
                f"{record.by.column} = {name}", len(positions), _take(record, positions)
            )


def _take(record: Holdout, positions: Array) -> Holdout | None:
    if record.scored is None or (scored := _scored(record.scored, positions)) is None:
        return None
    # Only the sample's units are read, and independent rows are so in any part of it.
    sample = record.sample if record.sample.units.codes is None else record.sample.take(positions)
    theirs = record.rival and _scored(record.rival[1], positions)
    rival = (record.rival[0], theirs) if record.rival and theirs else None
    return replace(record, outcome=scored, sample=sample, rival=rival, run=None)


def _scored(whole: Scored, positions: Array) -> Scored | None:
    with suppress(InputError):
        return part if _is_defined(part := score_part(whole, positions)) else None
    return None


def _is_defined(scored: Scored) -> bool:
    """Whether the value is more than a convention, as a recall of 0 with no positive row is."""
    return scored.linear is None or max(scored.linear.unseen) < 1


def _verdicts(found: Sequence[Evaluation], *, independent: bool) -> list[Verdict | None]:
    """Set each subgroup against the mean of the others, in which each weighs by its rows.

    The margins of independent subgroups add in squares (Zou and Donner's recovery of variances).
    Those of subgroups that share patients or days simply add, which needs no independence.
    """
    bounded = {i: e.interval for i, e in enumerate(found) if e.interval}
    if len(found) < 2 or not bounded:
        return [None] * len(found)
    sizes, merits = np.array([(found[i].n, found[i].merit) for i in bounded]).T
    margins = np.array(
        [(found[i].value - one.low, one.high - found[i].value) for i, one in bounded.items()]
    )
    down, up = np.maximum(margins if found[0].higher_is_better else margins[:, ::-1], 0).T
    power, others = 2 if independent else 1, np.maximum(sizes.sum() - sizes, 1)

    def allowed(own: Array, theirs: Array) -> Array:
        terms = (sizes * theirs) ** power
        rest = np.maximum(terms.sum() - terms, 0) / others**power
        return np.asarray((own**power + rest) ** (1 / power) + 1e-9 * np.abs(merits).max())

    leads = (merits - (sizes @ merits - sizes * merits) / others) * (len(bounded) > 1)
    worse, better = -leads > allowed(up, down), leads > allowed(down, up)
    usual = np.quantile(down + up, 0.5, weights=sizes, method="inverted_cdf")
    small = (sizes < _FEWEST_ROWS) | ((down + up > _WIDER * usual) & (_WIDER * sizes < sizes.max()))
    words = np.select([worse, better, small], ["worse", "better", "small"], "unclear").tolist()
    known: dict[int, Verdict] = dict(zip(bounded, words, strict=True))
    return [known.get(i, "small" if e.n < _FEWEST_ROWS else None) for i, e in enumerate(found)]
