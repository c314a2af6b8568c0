"""From measured losses to the four terms, their bands, the forecast and the advice."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from erm_magic.core.diagnosis.forecast import DRAWS, forecast
from erm_magic.core.diagnosis.losses import Losses
from erm_magic.core.diagnosis.panel import MEMBERS
from erm_magic.core.records.columns import Floats
from erm_magic.core.results.diagnosis import TERMS, Advice, Decomposition, Reference, Stack

# The limit is taken at this multiple of the rows: no data says anything about infinity.
HORIZON = 100
WORTHWHILE = 0.1
_ACTIONS: tuple[Advice, ...] = ("model", "data", "train", "none")
_NAMES = (*MEMBERS, "a blend of the reference learners")
# Standard errors by which a reference must win, allowing for there being seven.
_CLEAR = 2.5
_TINY = 1e-150  # The square of its reciprocal is still finite.
_BAND = 0.025, 0.975


@dataclass(frozen=True, eq=False)
class StudyLosses:
    """Losses on shared splits: the learner's, its longer-trained self's, and the panel's.

    ``ceiling`` is the greatest possible risk, and a risk up to ``negligible`` is rounding error.
    """

    n: int
    sizes: Floats
    own: Losses
    longer: Losses | None
    panel: Losses
    fixed_class: bool
    ceiling: float = np.inf
    negligible: float = 0.0


def decompose(evidence: StudyLosses, **fields: Any) -> Decomposition:
    """Return the decomposition at ``evidence.n`` rows; ``fields`` are its descriptive ones."""
    n, m = evidence.n, evidence.sizes[-1]
    smaller = np.geomspace(evidence.sizes[0], n, 9).round()
    rows = np.unique(np.append(smaller, (n * 2 ** np.arange(0.5, 4.1, 0.5)).round())).astype(int)
    points, draws = _stacks(evidence, rows)
    low, high = np.quantile(draws, _BAND, axis=1)
    low, high = np.minimum(low, points), np.maximum(high, points)
    # No error on n rows does not show that there is none.
    high[0] = np.maximum(high[0], 3 / n if evidence.ceiling <= 2 and not points[0].any() else 0)
    now, twice, four = np.searchsorted(rows, [n, 2 * n, 4 * n])
    places = {"risk": (0, now), **{term: (i, now) for i, term in enumerate(TERMS, 1)}}
    places |= {"2n": (0, twice), "4n": (0, four)}
    values = {name: float(points[place]) for name, place in places.items()}
    action = _advise(points[:, now], evidence.negligible)
    return Decomposition(
        n=n,
        **{name: values[name] for name in ("risk", *TERMS)},  # type: ignore[arg-type]
        excess_risk=values["risk"] - values["floor"],
        advice=_ACTIONS[action],
        forecast={name: values[name] for name in ("2n", "4n")},
        bands={name: (float(low[place]), float(high[place])) for name, place in places.items()},
        support=float(np.mean(_advise(draws[..., now], evidence.negligible) == action)),
        references=_references(evidence),
        measured=float(evidence.own.test[: len(evidence.panel.rows), -1].mean()),
        path=tuple(
            Stack(k, *points[:, i].tolist(), float(low[0, i]), float(high[0, i]), bool(k <= m))  # type: ignore[call-arg]
            for i, k in enumerate(rows.tolist())
        ),
        **fields,
    )


def measured_advice(found: Decomposition, evidence: StudyLosses) -> Advice:
    """Return the advice if a paired gain on the splits that finished backs it, or else "none"."""
    if found.advice == "model" and any(reference.wins for reference in found.references):
        return "model"
    if found.advice == "train" and evidence.longer is not None:
        gains, errors = evidence.own.minus(evidence.longer).summary()
        return "train" if gains[-1] > _CLEAR * errors[-1] else "none"
    return "none"


def _stacks(evidence: StudyLosses, rows: Floats) -> tuple[Floats, Floats]:
    """Return the risk and its terms by number of rows: the estimates, and plausible draws."""
    levels = _levels(evidence)
    risk, lifted, floor = levels.T[..., None]
    multiples = _multiples(evidence, evidence.own, levels[0, 2], rows)
    risk = risk * multiples
    if evidence.longer is not None:
        multiples = _multiples(evidence, evidence.longer, levels[0, 2], rows)
    lifted = lifted * multiples
    risk, lifted = (np.minimum(values, evidence.ceiling) for values in (risk, lifted))
    limit = lifted[:, -1:]
    floor = np.minimum(floor, limit)
    terms = np.broadcast_arrays(risk, floor, limit - floor, lifted - limit, risk - lifted)
    stacks = np.array(terms)[..., :-1]
    return stacks[:, 0], stacks[:, 1:]


def _multiples(evidence: StudyLosses, losses: Losses, floor: float, rows: Floats) -> Floats:
    """Return the risk at ``rows`` and at the horizon, over the last measured one."""
    sizes, rows = evidence.sizes, np.append(rows, HORIZON * evidence.n)
    curves = forecast(sizes, losses, floor, fixed_class=evidence.fixed_class)
    draws, means = curves.at(rows / sizes[-1]), losses.test.mean(axis=0)
    if means[-1] > 0:
        inside = rows < sizes[-1]
        draws[:, inside] = np.interp(np.log(rows[inside]), np.log(sizes), means / means[-1])
    return np.vstack([draws.mean(axis=0), draws])


def _levels(evidence: StudyLosses) -> Floats:
    """Return the last measured risk of the learner, of its longer-trained self and of the panel.

    The first row holds the estimates, and the others plausible draws, which move together.
    """
    rng, own, panel = np.random.default_rng(0), evidence.own, evidence.panel
    three = zip(own.rows, (evidence.longer or own).rows, panel.rows, strict=False)
    paired = Losses([np.column_stack([a[:, -1] for a in split]) for split in three], panel.units)
    means, level = paired.test.mean(axis=0), own.test[:, -1].mean()
    # The other two were measured on fewer splits, so they keep their ratio to the learner.
    levels = means * (level / means[0] if means[0] > 0 else 1)
    levels[0] = level
    if len(panel.tested) == len(own.tested):
        levels[2] = means[2]
    # The blend speaks for the panel, unless a member is better by more than a standard error.
    over_blend, doubt = panel.minus(panel).summary()
    levels[2] = max(levels[2] - np.max(over_blend - doubt), 0)
    relative = paired.covariance(np.diag(1 / np.where(means > _TINY, means, np.inf)))
    noise = rng.multivariate_normal(np.zeros(3), relative, DRAWS, check_valid="ignore")
    # Cross-validation understates its own error, and the references have errors of their own.
    noise = 1.2 * noise - np.outer(rng.exponential(0.12, DRAWS), [0, 0, 1])
    if evidence.longer is None:
        noise[:, 1] = noise[:, 0]
    return np.asarray(levels * np.exp(np.vstack([np.zeros(3), noise])))


def _references(evidence: StudyLosses) -> tuple[Reference, ...]:
    ahead, errors = evidence.own.minus(evidence.panel).summary()
    risks = evidence.panel.test[: len(evidence.own.rows)].mean(axis=0)
    wins = ahead > np.maximum(_CLEAR * errors, 0.02 * risks + evidence.negligible)
    found = map(Reference, _NAMES, risks.tolist(), wins.tolist())
    return tuple(sorted(found, key=lambda reference: reference.risk))


def _advise(stack: Floats, negligible: float) -> Any:
    """Return the place in ``_ACTIONS`` of the largest term above the floor, if it is worthwhile."""
    risk, gains = stack[0], stack[2:]
    worthwhile = (gains.max(axis=0) >= WORTHWHILE * risk) & (risk > negligible)
    return np.where(worthwhile, gains.argmax(axis=0), _ACTIONS.index("none"))[()]
