"""Bounds against values that were computed independently, at high precision."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

import erm_magic as erm
from erm_magic.core.bounds import forests, growth, tails

CASES = json.loads(Path(__file__).with_name("reference_values.json").read_text())


def of_class(**options):
    return erm.bound_class(**options).evaluations[0].bound.value


def of_losses(values, counts, delta):
    return erm.bound_losses(np.repeat(values, counts), loss_range=(0, 1), delta=delta).evaluations[
        0
    ]


def paired(only_a_wrong, only_b_wrong, n, delta):
    rows = np.arange(n)
    a, b = rows < only_a_wrong, rows >= n - only_b_wrong
    report = erm.compare_predictions(np.zeros(n), a, b, metric="error_rate", delta=delta)
    return [report.comparison.interval.low, report.comparison.interval.high]


def hypergeometric(tau, k, n, ghost, delta):
    assert ghost == growth.GHOSTS * n
    return growth.hypergeometric(k, n, tau, math.log(delta))


def forest(bound):
    def compute(delta, gibbs=0, tandem=0, n1=1, n2=1):
        return bound(forests.OutOfBag(gibbs, tandem, n1, n2), math.log(delta))

    return compute


FORMULAS = {
    "clopper_pearson_upper": lambda k, **rest: of_class(errors=k, **rest),
    "clopper_pearson_lower": lambda k, n, delta: (
        erm.bound_class(errors=k, n=n, delta=2 * delta).evaluations[0].interval.low
    ),
    "clopper_pearson_upper_log_delta": tails.clopper_pearson,
    "finite_class_clopper_pearson": lambda k, M, **rest: of_class(errors=k, n_models=M, **rest),
    "hoeffding_upper": lambda mean, M, **rest: of_class(
        risk=mean, n_models=M, method="hoeffding", **rest
    ),
    "realizable_textbook": lambda M, **rest: of_class(
        risk=0, n_models=M, method="realizable", **rest
    ),
    "kl_upper": lambda mean, **rest: of_class(risk=mean, **rest),
    "gaffke_upper": lambda **inputs: of_losses(**inputs).bound.value,
    "gaffke_lower": lambda delta, **rest: of_losses(delta=2 * delta, **rest).interval.low,
    "paired_zero_one_interval": paired,
    "vc_hypergeometric": lambda k, ghost, **rest: of_class(errors=k, **rest),
    "linear_hypergeometric": lambda n_features, **rest: hypergeometric(
        growth.linear_growth(n_features, 2), **rest
    ),
    "tree_hypergeometric": lambda splits, n_features, n_classes, **rest: hypergeometric(
        growth.tree_growth(splits, n_features, n_classes), **rest
    ),
    "forest_first_order_published": forest(forests.first_order),
    "forest_tandem_published": forest(forests.tandem),
    "forest_combined": forest(forests.combined),
    "cv_fold_models": lambda mean, smallest_fold, M, delta: tails.averaged_kl(
        mean, smallest_fold, math.log(delta / M)
    ),
    "adaptive_reuse": lambda k, n, t, delta: tails.clopper_pearson(
        k, n, tails.adaptive_log_delta(n, t, delta)
    ),
    "planner_stable_n": lambda assumed_error, **rest: erm.plan(risk=assumed_error, **rest).plan.n,
}


@pytest.mark.parametrize("case", CASES, ids=[case["method"] for case in CASES])
def test_matches_the_reference(case):
    assert FORMULAS[case["method"]](**case["inputs"]) == pytest.approx(case["value"], abs=1e-9)
