"""Leaks that are made by hand, and structure that nobody declared, read from the values themselves.

Signs in the rows are looked for once, whichever models were fitted to them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from erm_magic.core.findings.inspection import Inspection
from erm_magic.core.findings.signatures import (
    clumps,
    encodings,
    order,
    picking,
    preparation,
    target,
    twins,
    windows,
)
from erm_magic.core.findings.signatures.reading import ASK, table_of
from erm_magic.core.findings.signatures.table import Sign, Table
from erm_magic.core.findings.signatures.verdicts import finding_of
from erm_magic.core.records.columns import Floats
from erm_magic.core.records.context import Context
from erm_magic.core.results.evaluation import Finding


@dataclass(frozen=True)
class Detector:
    """One pattern to look for.

    Attributes
    ----------
    cause
        Of the signs with one cause, only the first that matters to the model is reported.
    needs
        What it cannot do without: ``all`` the rows, their ``order`` too, or a ``search`` of them.
    unless
        If a step was seen to learn this from the scored rows, its own finding says it all.
    """

    name: str
    find: Callable[[Table], Sign | None]
    cause: str
    needs: str = ""
    unless: str = ""


DETECTORS = (
    Detector("target as a feature", target.recoded, "target"),
    Detector("target means", encodings.target_means, "target", "all", unless="labels"),
    Detector("target means", encodings.grouped_labels, "target", "all"),
    Detector("windows", windows.window, "target", "all"),
    Detector("filling", preparation.filled_by_label, "target", "all"),
    Detector("target as a feature", target.formula, "target"),
    Detector("target as a feature", target.dominant, "target"),
    Detector("selection", picking.picked_on_all, "selection", "all", unless="labels"),
    Detector("selection", picking.too_even, "selection", "all", unless="labels"),
    Detector("scaling", preparation.scaled_on_all, "preparation", "all", unless="inputs"),
    Detector("filling", preparation.filled_on_all, "preparation", "all", unless="inputs"),
    Detector("shift", preparation.other_scale, "shift"),
    Detector("shift", order.sorted_folds, "shift"),
    Detector("groups", clumps.groups, "dependence", "all"),
    Detector("near copies", twins.near_copies, "dependence", "search", unless="rows"),
    Detector("order", order.shuffled_in_time, "dependence", "order", unless="rows"),
)
# A column that holds the labels makes any rows look alike, and so does another scale.
_MISLEADING = {"target", "shift"}


@dataclass(frozen=True)
class Reading:
    """The findings in a record's values, the checks that ran, and in words those that did not."""

    findings: tuple[Finding, ...] = ()
    checked: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class _Signs:
    found: tuple[tuple[str, Sign], ...] = ()
    classes: Floats | None = None
    checked: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()


# A record is assessed again for each summary, when its model and its columns may be gone.
# So it holds its reading itself: an interrupt can be lost in a weak dictionary's callback.
_READ = "_reading"


def read(case: Inspection) -> Reading:
    """Return what the record's values show."""
    if (known := vars(case.record).get(_READ)) is None:
        with np.errstate(all="ignore"):
            signs, findings = _signs(case), dict[str, Finding]()
            for cause, sign in signs.found:
                if cause not in findings and (finding := finding_of(sign, case, signs.classes)):
                    findings[cause] = finding
        known = Reading(tuple(findings.values()), signs.checked, signs.skipped)
        vars(case.record)[_READ] = known
    return known


def check(code: str) -> Callable[[Inspection], Iterator[Finding]]:
    """Return the check that yields the findings with this code."""
    return lambda case: (finding for finding in read(case).findings if finding.code == code)


def made_from_labels(case: Inspection) -> list[Finding]:
    """Return only the findings that show columns to be made or picked from these rows' labels."""
    if isinstance(table := table_of(case, case.context), str) or not table.whole:
        return []
    with np.errstate(all="ignore"):
        finders = encodings.target_means, preparation.filled_by_label, picking.too_even
        signs = filter(None, (find(table) for find in finders))
        return [found for sign in signs if (found := finding_of(sign, case, table.classes))]


def _signs(case: Inspection) -> _Signs:
    context = case.context
    if not context.affordable:
        return _Signs(skipped=(f"the columns of so many sets of rows in one cell, {ASK}",))
    key = case.record.metric.needs == "numbers", case.record.metric.family == "function"
    if key not in context.memo:
        table = table_of(case, context)
        context.memo[key] = _Signs(skipped=(table,)) if isinstance(table, str) else _look(table)
    signs: _Signs = context.memo[key]
    return signs


def _look(table: Table) -> _Signs:
    found: list[tuple[str, Sign]] = []
    lacking: dict[str, dict[str, None]] = {}
    for detector in DETECTORS:
        if reason := _obstacle(detector, table, table.context):
            lacking.setdefault(reason, {})[detector.name] = None
            continue
        settled = {cause for cause, sign in found if sign.rival is None}
        explained = detector.cause in ("dependence", "shift") and bool(_MISLEADING & settled)
        explained |= detector.unless in table.learned
        if detector.cause not in settled and not explained and (sign := detector.find(table)):
            found.append((detector.cause, sign))
    missed = {name for names in lacking.values() for name in names}
    checked = dict.fromkeys(d.name for d in DETECTORS if d.name not in missed)
    skipped = (f"{', '.join(names)} {reason}" for reason, names in lacking.items())
    return _Signs(tuple(found), table.classes, tuple(checked), tuple(skipped))


def _obstacle(detector: Detector, table: Table, context: Context) -> str | None:
    """Return why a detector cannot run, if it cannot."""
    too_many = detector.needs == "search" and len(table.train) > twins.MOST_SEARCHED_ROWS
    if (detector.needs and not table.whole) or (too_many and not context.thorough):
        return "on so many rows" + f", {ASK}" * (not context.thorough)
    if detector.cause == "dependence" and not table.seen:
        return "in folds that were not seen"
    unknown = table.in_order is None and not table.dated and "time" not in context.settled
    return "of the rows before the split" if detector.needs == "order" and unknown else None
