"""Whether a simulated learner underfits or overfits, and why.

The verdict goes by bias² and variance, which are what a picture of the fits shows. The four terms
can say otherwise: one neighbour has approximation error, and a heavy penalty estimation error.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

Regime = Literal["good", "balanced", "short", "mixed", "underfitting", "overfitting"]
Cause = Literal["steps", "neighbours", "class", "penalty", "greed", "rows"]
Terms = Mapping[str, float]
Settings = Mapping[str, Any]

# A fit is good if its excess risk is within half the noise, or 1% of a target's usual variance.
_SHARE_OF_NOISE, _SMALL_EXCESS = 0.5, 0.005
_NEAR_LOWEST = 1.1
_TRADE_OFFS = ("capacity", "penalty", "steps")
# Bias² or variance names the fault only if it is this many times the other.
_DOMINANT = 1.5
_WILD = 1.5
_NEAR_BAYES_RATE = 1.25
_CAUSES: dict[Cause, str] = {
    "class": "with {}, even the best in class cannot follow the truth",
    "neighbours": "averaging distant neighbours smooths the truth away",
    "penalty": "the penalty holds the fit back from the truth",
    "steps": "the optimizer stops before it gets near the truth",
    "greed": "choosing one cut at a time misses the best tree",
    "rows": "on so few rows, even the mean fit misses the truth",
}


def regime(terms: Terms, settings: Settings, sweep: Sequence[Terms]) -> Regime:
    """Judge one setting. It is "balanced" at the bottom of a U that its ``sweep`` traces."""
    excess = terms["risk"] - terms["bayes"]
    if excess <= max(_SHARE_OF_NOISE * terms["bayes"], _SMALL_EXCESS * settings["unit"] ** 2):
        return "good"
    if settings["against"] in _TRADE_OFFS:
        lowest, ends = min(sweep, key=lambda row: row["risk"]), (sweep[0], sweep[-1])
        near = _NEAR_LOWEST * lowest["risk"]
        is_u = len({*map(_varies, ends)}) == 2 and all(end["risk"] > near for end in ends)
        if is_u and terms["risk"] <= near:
            return "balanced"
        # Short of the bottom of a U, more flexibility still helps, so variance is not the fault.
        if is_u and _varies(terms) and terms["empirical_risk"] > lowest["empirical_risk"]:
            return "short"
    least, most = sorted([terms["bias_squared"], terms["variance"]])
    if most < _DOMINANT * least:
        return "mixed"
    return "overfitting" if _varies(terms) else "underfitting"


def _varies(terms: Terms) -> bool:
    return terms["variance"] > terms["bias_squared"]


def cause_of_bias(terms: Terms, settings: Settings) -> Cause:
    """Return what keeps the mean fit from the target."""
    if settings["family"] == "knn":
        return "neighbours"
    if terms["approximation"] >= terms["bias_squared"] / 2:
        return "class"
    # Wild exact fits can make the optimization error negative however early the stop.
    if settings["steps"] is not None and (
        not settings["penalty"]
        or terms["bias_squared"] > 2 * terms.get("exact_bias_squared", 0)
        or terms["optimization"] < -terms["risk"]
    ):
        return "steps"
    if settings["penalty"]:
        return "penalty"
    return "greed" if settings["family"] == "tree" else "rows"


def is_wild(terms: Terms) -> bool:
    """Return whether a few samples' fits lift the mean risk far above the typical one."""
    return terms["risk"] > _WILD * terms["median_risk"] and terms["risk"] > 1e-20


def explain(terms: Terms, settings: Settings, sweep: Sequence[Terms]) -> str:
    """Return the verdict and its cause in words."""
    verdict = _verdict(terms, settings, sweep)
    near = _NEAR_BAYES_RATE * terms.get("bayes_error_rate", -1)
    if verdict.startswith("Underfitting") and terms.get("error_rate", 1) <= near:
        return f"{verdict} The boundary is nearly right, but the fitted probabilities are not."
    return verdict


def _verdict(terms: Terms, settings: Settings, sweep: Sequence[Terms]) -> str:
    found, name = regime(terms, settings, sweep), settings["capacity_name"]
    if found == "good":
        return "A good fit: it stays close to the truth."
    if found == "balanced":
        knob = {"capacity": name, "steps": "number of steps"}.get(settings["against"], "penalty")
        knob = f"number of {knob}" if knob in ("neighbours", "features") else knob
        return f"Near the best trade-off: no other {knob} does much better on these rows."
    if found == "short":
        return "Short of the best trade-off: the fits disagree, yet a closer fit still does better."
    if found == "mixed":
        return "Bias and variance both count: the fits miss the truth, and also disagree."
    if found == "overfitting":
        return "Overfitting: each fit follows the accidents of its own sample."
    held = f"{name} {settings['capacity']}" if name in ("degree", "depth") else f"so few {name}"
    return f"Underfitting: {_CAUSES[cause_of_bias(terms, settings)].format(held)}."
