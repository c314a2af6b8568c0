"""Captions, against their own numbers and against the curves in their pictures."""

import re

import numpy as np
import pytest

from erm_magic import load_report, theory
from erm_magic.core.api.lessons.decomposition import survey
from erm_magic.core.theory.families import FAMILIES
from erm_magic.core.theory.simulation import Simulator, set_up
from erm_magic.core.theory.worlds import WORLDS
from erm_magic.views.wording.lesson import caption


def extremes(world, family):
    """Yield a report at both ends and in the middle of each of the family's own sliders."""
    usual = dict.fromkeys(["capacity", "noise", "penalty", "steps"])
    usual |= {"n": 30 * WORLDS[world].dimension, "tails": "gaussian", "seed": 0, "draws": 6}
    simulator = Simulator()
    for name, grid in set_up(world, family, **usual).grids.items():
        for value in (grid[0], grid[len(grid) // 2], grid[-1]) * (name not in ("n", "noise")):
            setup = set_up(world, family, **usual | {name: value})
            yield survey(simulator, setup, against=name, split="errors", carry_on=lambda *_: False)


@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_caption_agrees_with_its_numbers(world, family):
    for report in extremes(world, family):
        said, v, s = caption(report).sentence, report.lesson.values, report.lesson.settings
        excess = v["risk"] - v["bayes"]
        claims = {
            "A good fit": excess <= max(v["bayes"] / 2, 0.005),
            "Overfitting": v["variance"] > excess / 2 and v["empirical_risk"] < v["risk"],
            "Underfitting": v["bias_squared"] > excess / 2 and v["empirical_risk"] > v["risk"] / 5,
            "both count": min(v["bias_squared"], v["variance"]) > excess / 3,
            "Near the best": v["risk"] <= 1.1 * min(report.lesson.table["risk"]),
            "Short of the best": v["risk"] > min(report.lesson.table["risk"]),
        }
        assert sum(words in said for words in claims) == 1
        claims |= {
            "cannot follow": v["approximation"] > excess / 4 and family != "knn",
            "the penalty holds": s["penalty"] > 0 and v["approximation"] < excess / 2,
            "optimizer stops": s["steps"] is not None,
            "Stopping early helps": v["optimization"] < 0 and s["steps"] is not None,
        }
        assert all(holds for words, holds in claims.items() if words in said), (said, s)
        risk, bayes, training = (
            float(number.replace(",", ""))
            for number in re.search(
                r"risk is (\S+), where (\S+) is .* error is (\S+?)\.( |$)", said
            ).groups()[:3]
        )
        expected = v["median_risk" if "typical sample" in said else "risk"]
        assert (risk, bayes, training) == pytest.approx(
            (expected, v["bayes"], v["empirical_risk"]), rel=0.006, abs=1e-11
        )


def test_a_fit_that_more_steps_improve_is_not_said_to_overfit():
    now, later = (theory.decompose(capacity=5, n=15, steps=t, against="steps") for t in (100, 300))
    assert later.lesson.values["risk"] < now.lesson.values["risk"]
    assert caption(now).sentence.startswith("Short of the best")


@pytest.mark.parametrize(
    ("settings", "words", "flat"),
    [
        ({"family": "knn", "capacity": 1}, "Overfitting", False),
        ({"family": "knn", "capacity": 30}, "Underfitting: averaging distant neighbours", True),
        ({"family": "ridge", "penalty": 1e4}, "Underfitting: the penalty", True),
        ({"family": "lasso", "penalty": 100}, "Underfitting: the penalty", True),
        ({"capacity": 0}, "Underfitting: with degree 0", True),
        ({"capacity": 15, "steps": 0}, "Underfitting: the optimizer", True),
    ],
)
def test_a_flat_line_underfits_and_a_line_through_every_point_overfits(settings, words, flat):
    report = theory.decompose(**settings, draws=10)
    curves = report.lesson.curves
    assert (np.ptp(curves.get("found", curves["exact"])) < 0.05) == flat
    assert words in caption(report).sentence


@pytest.mark.parametrize("penalty", [0, 0.001, 3])
def test_double_descent_says_exact_only_when_it_is(penalty):
    report = theory.double_descent(penalty=penalty, draws=4)
    exact = report.lesson.table["train"][-1] < 1e-15
    assert ("fitted exactly" in caption(report).caution) == exact


@pytest.mark.parametrize("n", [1, 3, 6, 12, 32, 128])
def test_the_basic_identity_holds_as_printed(n):
    said = caption(theory.basic_inequality(n=n)).sentence
    numbers = re.search(r"is (\S+) = (\S+) on the sample .* of (\S+)\. That", said).groups()
    total, empirical, discrepancy = map(float, numbers)
    assert total == pytest.approx(empirical + discrepancy, abs=1e-12)


@pytest.mark.parametrize("family", ["polynomial", "ridge"])
def test_a_report_saved_without_the_exact_fits_figures_is_still_worded(family):
    saved = theory.decompose(family=family, capacity=15, steps=30).to_dict()
    for name in ("exact_median_risk", "exact_bias_squared"):
        del saved["lesson"]["values"][name], saved["lesson"]["table"][name]
    assert "Underfitting: the optimizer" in str(load_report(saved))
