"""The user's own model at any capacity and size, read from refits that were made beforehand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from erm_magic.core.api.diagnose import diagnose_stages
from erm_magic.core.api.lessons import lesson_report
from erm_magic.core.diagnosis.decomposition import WORTHWHILE
from erm_magic.core.diagnosis.labels import shown_values
from erm_magic.core.refit import Runner
from erm_magic.core.results.diagnosis import TERMS, Decomposition
from erm_magic.core.results.report import Report

_FIRST_ROWS = 400
_FIRST_SECONDS = 1.0
_ROUGH_ROWS = 2000
_COLUMNS = ("risk", *TERMS, "low", "high")


@dataclass(frozen=True)
class Surface:
    """A diagnosis of each of a parameter's values so far; an empty report where there is none.

    ``names`` stand for the values in all that is shown, and ``own`` is the place of the model's
    own. ``basis`` says what a provisional one rests on.
    """

    param: str | None
    values: Sequence[Any]
    names: list[str]
    own: int
    n: int
    reports: Sequence[Report] = ()
    basis: str = ""


def refinements(
    model: Any, X: Any, y: Any, blank: Surface, runner: Runner, **options: Any
) -> Iterator[Surface]:
    """Yield better and better surfaces: the model itself on a few rows, then every value."""
    own, n = blank.own, blank.n

    def stages(values: Sequence[Any], **more: Any) -> Iterator[tuple[Report, ...]]:
        found = diagnose_stages(model, X, y, param=blank.param, values=values, **options | more)
        return map(_on_one_floor, found)

    # A slow model may show only its curve in the first second, and then gets all the time it needs.
    for limit in (Runner(n_jobs=1, time_budget=_FIRST_SECONDS), runner):
        [first] = next(stages([blank.values[own]], max_rows=_FIRST_ROWS, runner=limit))
        if runner.stopped:
            return
        reports = [first if place == own else Report() for place in range(len(blank.values))]
        yield replace(blank, reports=reports, basis=f"one split of {min(n, _FIRST_ROWS):,} rows")
        if first.decomposition or not limit.stopped:
            break
    if n > 2 * _ROUGH_ROWS:
        rough = next(stages(blank.values, max_rows=_ROUGH_ROWS, runner=runner))
        if runner.stopped:
            return
        yield replace(blank, reports=rough, basis=f"one split of {_ROUGH_ROWS:,} rows")
    for stage, found in enumerate(stages(blank.values, runner=runner)):
        if runner.stopped and not found[own].decomposition:
            return
        basis = "some of the splits" if stage or n > 2 * _ROUGH_ROWS else "one split"
        yield replace(blank, reports=found, basis=basis)
    if not runner.stopped:
        yield replace(blank, reports=found)


def _on_one_floor(reports: tuple[Report, ...]) -> tuple[Report, ...]:
    """Give every value the lowest floor: what one of them can reach is not noise for another."""
    floor = min((r.decomposition.floor for r in reports if r.decomposition), default=0)

    def lowered(found: Decomposition) -> Decomposition:
        drop = found.floor - floor
        terms: dict[str, Any] = {"floor": floor, "approximation": found.approximation + drop}
        path = tuple(replace(stack, **terms) for stack in found.path)
        bands = found.bands | {
            name: (max(found.bands[name][0] + move, 0), max(found.bands[name][1] + move, 0))
            for name, move in (("floor", -drop), ("approximation", drop))
        }
        rivals = found.estimation, found.optimization, WORTHWHILE * found.risk
        if drop and found.finished and terms["approximation"] > max(rivals):
            terms["advice"] = "model"
        return replace(found, **terms, excess_risk=found.risk - floor, path=path, bands=bands)

    return tuple(
        replace(r, decomposition=lowered(r.decomposition)) if r.decomposition else r
        for r in reports
    )


def _terms_at(found: Decomposition | None, n: int) -> dict[str, float] | None:
    """Interpolate along the path. Every term gets the same weights, so they still add up."""
    if found is None or n < found.path[0].n:
        return None
    sizes = np.log([stack.n for stack in found.path])
    return {
        name: float(np.interp(np.log(n), sizes, [getattr(stack, name) for stack in found.path]))
        for name in _COLUMNS
    }


def value_names(model: Any, param: str | None, values: Sequence[Any]) -> list[str]:
    """Return a parameter's values as labels that are safe to save."""
    shown = shown_values(model, param, values)
    return [f"{value:g}" if isinstance(value, float) else str(value) for value in shown]


def view(surface: Surface, place: int, n: int) -> Report:
    """Return one value's diagnosis, with a lesson that holds every value's terms at n rows."""
    chosen, found = surface.reports[place], [report.decomposition for report in surface.reports]
    anchor = next(
        (r.curve for r in (surface.reports[surface.own], *surface.reports) if r.curve), None
    )
    if anchor is None:
        return chosen
    names, own = surface.names, found[surface.own]
    rows = [
        {"value": name, "place": i, **terms}
        for i, name in enumerate(names)
        if (terms := _terms_at(found[i], n))
    ]
    # The axes follow these, which no slider changes.
    usual = own.risk if own else max(anchor.test.mean)
    highest = min(max((d.risk for d in found if d), default=0), 5 * usual or np.inf)
    curves: dict[str, Any] = {"scale": [usual, highest, anchor.x[0]]}
    for key, decomposition in (("own", own), ("path", found[place])):
        if decomposition:
            for name in ("n", "measured", *_COLUMNS):
                curves[f"{key}_{name}"] = [getattr(stack, name) for stack in decomposition.path]
    if curve := chosen.curve:
        curves |= {"sizes": curve.x, "train": curve.train.mean, "test": curve.test.mean}
    settings: dict[str, Any] = {"model": anchor.model, "metric": anchor.metric, "n": n}
    settings |= {"param": surface.param, "names": names, "place": place, "own": surface.own}
    settings |= {"basis": surface.basis, "rows": surface.n, "own_risk": own.risk if own else None}
    values = _terms_at(found[place], n)
    report = lesson_report("own_model", settings, rows, values=values, curves=curves)
    return replace(chosen, lesson=report.lesson)
