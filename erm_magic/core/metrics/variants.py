"""The table's entries by any of their names, averaged over classes or with a setting."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from erm_magic.core.errors import InputError, got
from erm_magic.core.metrics import counts
from erm_magic.core.metrics.metric import UNIT, Metric
from erm_magic.core.metrics.table import METRICS
from erm_magic.core.metrics.transforms import COMPLEMENT

_ALIASES = {
    "auc": "roc_auc",
    "error": "error_rate",
    "sensitivity": "recall",
    "kappa": "cohen_kappa",
    "f_beta": "fbeta",
    "wmape": "wape",
    "medae": "median_absolute_error",
    "pinball_loss": "pinball",
    "quantile_loss": "pinball",
    "top_k": "top_k_accuracy",
    "coverage": "interval_coverage",
}
_SHORTHANDS = (
    (r"f(2|3|0\.5)(_[a-z]+)?", r"fbeta\2(\1)"),
    (r"top_?([1-9]\d*)(_accuracy)?", r"top_k_accuracy(\1)"),
    ("qwk", "cohen_kappa(quadratic)"),
)
_WITH_SETTING = re.compile(r"""([\w-]+)\(\s*(?:(\w+)\s*=\s*)?['"]?([\w.+-]+)['"]?\s*\)""")


def tabled(name: str) -> Metric | None:
    """Return the entry of that name, with the average and the setting that the name ends in.

    >>> tabled("pinball(alpha=0.9)"), tabled("f2_macro")
    (Metric(pinball, alpha=0.9), Metric(fbeta_macro, beta=2))
    """
    name = name.lower().removesuffix("_score")
    for short, whole in _SHORTHANDS:
        name = match.expand(whole) if (match := re.fullmatch(short, name)) else name
    if (match := _WITH_SETTING.fullmatch(name)) and (plain := tabled(match[1])):
        value: Any = match[3]
        with suppress(ValueError):
            value = float(value)
        return tuned(plain, value, match[2])
    name = name.replace("-", "_").removeprefix("neg_")
    name = _ALIASES.get(name, name)
    base, _, average = name.rpartition("_")
    if base in METRICS and average in METRICS[base].averages:
        return averaged(METRICS[base], average)
    return METRICS.get(name)


def tuned(metric: Metric, level: Any, keyword: str | None = None) -> Metric:
    """Return the metric with another value of its setting."""
    if (setting := metric.setting) is None:
        raise InputError(f"{metric.name} has no setting. Leave the brackets out.")
    if keyword not in (None, setting.name) or not setting.takes(level):
        example = next(value for value in setting.usual if value)
        raise InputError(
            f"The {setting.name} of {metric.name} must be {setting.wanted}; got "
            f"{f'{keyword}=' * bool(keyword)}{got(level)}. "
            f"Write {metric.name}({setting.name}={example!r})."
        )
    metric = replace(metric, level=level if isinstance(level, str | None) else float(level))
    return metric.tune(metric) if metric.tune else metric


def averaged(metric: Metric, average: str) -> Metric:
    """Return the metric averaged over the classes, or for ``samples`` over each row's labels."""
    allowed = () if metric.average else metric.averages
    if average not in allowed:
        fix = f"Use one of {', '.join(allowed)}." if allowed else "Leave it out."
        raise InputError(f"average={got(average)} does not apply to {metric.name}. {fix}")
    symmetric = metric.symmetric and average != "weighted"
    metric = replace(metric, name=f"{metric.base}_{average}", average=average, symmetric=symmetric)
    if average == "samples":
        loss = counts.row_shortfall
        return replace(metric, family="mean", loss=loss, loss_range=UNIT, transform=COMPLEMENT)
    return metric
