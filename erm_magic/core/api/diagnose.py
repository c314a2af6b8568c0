"""Where a model's risk comes from, and what to do next."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

from erm_magic.core.api.containers import rows_in
from erm_magic.core.api.studies import plan_study, report_of
from erm_magic.core.diagnosis.curves import (
    nothing_fitted,
    usable,
)
from erm_magic.core.diagnosis.fixes import Tried, try_fixes
from erm_magic.core.diagnosis.labels import variable_of
from erm_magic.core.diagnosis.readers import (
    asked_metric,
    units_of,
)
from erm_magic.core.diagnosis.splits import fold_count
from erm_magic.core.diagnosis.stand_ins import StandIn, stand_in
from erm_magic.core.diagnosis.study import Study
from erm_magic.core.records.rows import fingerprint
from erm_magic.core.refit import (
    Progress,
    Runner,
    settings_for,
)
from erm_magic.core.refit.progress import provisional_card
from erm_magic.core.results.evaluation import Finding
from erm_magic.core.results.report import Report
from erm_magic.core.signals import heeding_signals

_MAX_ROWS = 40_000
# From so many rows the first split takes seconds, and a sample gives a provisional card sooner.
_SLOW_ROWS, _GLIMPSE_ROWS = 5000, 1200
_PATIENCE = 1.0  # Seconds.
_PROVISIONAL = Finding(
    "provisional", "note", "Still refitting and trying fixes. This card will be replaced."
)
_SHUFFLED_TIME = Finding(
    "non-iid-time",
    "warning",
    "The rows carry times, and shuffled folds train on the future. That flatters flexible learners "
    "most, so the floor may be too low. Pass cv=TimeSeriesSplit().",
)


@heeding_signals(Exception)
def diagnose(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    metric: Any = None,
    cv: Any = None,
    groups: Any = None,
    fixes: bool = True,
    random_state: Any = 0,
    n_jobs: int | None = None,
    time_budget: float | None = None,
    max_rows: int | None = _MAX_ROWS,
    progress: Progress = True,
) -> Report:
    """Try changes to a model and return the code of those that work, with the reason why.

    Other settings and other learners race the model on the same folds. One is a fix if its gain
    is clear after allowing for all that were tried.

    The risk is split into a floor, and approximation, estimation and optimization error. All are
    estimates, from clones refitted at six sizes and from reference learners on the same folds.
    Structure that no reference learner finds counts as floor.

    Parameters
    ----------
    model, X, y
        A scikit-learn-compatible regressor, classifier or pipeline, fitted or not, and its data.
        Or a native booster, whose ``X`` may be a DMatrix, a Dataset or a Pool with the labels.
    metric : str or callable, optional
        By default what the model's ``score`` gives. Accuracy is decomposed as the error rate, R²
        and RMSE as the MSE, and any other score as one minus it. Where the model gives
        probabilities, ``"brier"`` is less noisy than the error rate. The card converts back.
    fixes : bool
        With False, no change is tried, which takes a fraction of the time.
    cv, groups, random_state, n_jobs, time_budget, max_rows, progress
        As in `learning_curve`.

    Returns
    -------
    Report
        With a ``decomposition`` and the learning ``curve``; only the curve if the run was stopped
        before one split had been measured, or if ``cv`` divides groups or copies of a row.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from sklearn.linear_model import Ridge
    >>> found = diagnose(Ridge(), *make_friedman1(300, noise=1, random_state=0)).decomposition
    >>> found.advice, found.fixes[0].low > 0
    ('model', True)
    """
    runner = Runner(n_jobs=n_jobs, time_budget=time_budget, progress=progress)
    X, y = rows_in(X, y)
    subject = stand_in(model)
    study = plan_study(subject, X, y, [{}], metric, cv, groups, random_state, max_rows)
    # With little time, a fix is worth more than the later splits of the decomposition.
    race_after = study.stages()[0 if time_budget else -1] if fixes and not study.leaks else None
    tried, is_slow = Tried(), study.data.size > _SLOW_ROWS
    with runner, provisional_card(wanted=progress is True and not study.leaks) as show:
        if show and is_slow:
            show(_worded(_glimpsed(study), subject, study, metric, None))
        if is_slow and fixes:
            runner.warm_up()
        for end in _measure(study, runner):
            if end == race_after and not runner.stopped:
                if show and runner.seconds > _PATIENCE:
                    show(_worded(report_of(study, 0, runner), subject, study, metric, None))
                try:
                    tried = try_fixes(subject, study, runner)
                except KeyboardInterrupt:  # Between two batches of refits.
                    runner.stopped = "interrupt"
    report = _worded(report_of(study, 0, runner), subject, study, metric, tried)
    if report.curve is None:
        raise nothing_fitted(model, usable(study.own[..., 0], study.sizes)[2])
    if fold_count(cv) is not None and groups is None and fingerprint(X).times is not None:
        return replace(report, findings=(*report.findings, _SHUFFLED_TIME))
    return report


def _glimpsed(study: Study) -> Report:
    """Return a rough diagnosis from a few rows of one split."""
    glimpse, runner = study.glimpse(_GLIMPSE_ROWS), Runner(n_jobs=1, time_budget=_PATIENCE)
    glimpse.measure(0, 1, runner)
    if runner.stopped == "interrupt":
        raise KeyboardInterrupt
    return report_of(glimpse, 0, runner)


def _worded(
    report: Report, subject: StandIn, study: Study, metric: Any, tried: Tried | None
) -> Report:
    """Add the fixes, and the user's names and units. Without ``tried``, it is provisional."""
    curve, found = report.curve and replace(report.curve, model=subject.name), report.decomposition
    if found is not None:
        units = units_of(asked_metric(subject.model, metric), study.metric, study.data.y)
        found = replace(found, model=subject.name, units=units, variable=variable_of(subject.given))
        found = replace(found, **(tried or Tried())._asdict())
    if tried is None:
        if found is None:
            return Report()
        return Report(decomposition=replace(found, finished=False), findings=(_PROVISIONAL,))
    findings = report.findings + subject.findings
    return replace(report, decomposition=found, curve=curve, findings=findings)


def diagnose_stages(
    model: Any,
    X: Any,
    y: Any,
    *,
    param: str | None = None,
    values: Any = None,
    metric: Any = None,
    cv: Any = None,
    groups: Any = None,
    random_state: Any = 0,
    max_rows: int | None = _MAX_ROWS,
    runner: Runner | None = None,
) -> Iterator[tuple[Report, ...]]:
    """Yield a diagnosis for each of a parameter's values: from one split first, then from more.

    The values share their splits and one reference panel. One that cannot be fitted gets a report
    with findings alone.
    """
    runner = runner or Runner()
    settings = [{}] if param is None else settings_for(model, param, values)
    subject = stand_in(model, may_stop=False)
    study = plan_study(subject, X, y, settings, metric, cv, groups, random_state, max_rows)
    with runner:
        for _ in _measure(study, runner):
            yield tuple(report_of(study, j, runner) for j in range(len(settings)))


def _measure(study: Study, runner: Runner) -> Iterator[int]:
    for start, end in pairwise([0, *study.stages()]):
        study.measure(start, end, runner)
        yield end
        if runner.stopped:
            return
