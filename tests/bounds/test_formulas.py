import itertools
import math

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import erm_magic as erm
from erm_magic.core.bounds import gaffke, growth, rademacher, tails

LOG_DELTA = math.log(0.05)
SHAPES = {
    "uniform": lambda rng, n: rng.random(n),
    "skewed": lambda rng, n: rng.random(n) ** 20,
    "tiny": lambda rng, n: 1e-7 * rng.random(n),
    "tiny with outliers": lambda rng, n: np.r_[1e-5 * rng.random(n), 0.5, 1],
    "near one": lambda rng, n: 1 - 1e-3 * rng.random(n) ** 5,
}


def dirichlet_tail(values, u):
    """P(flat Dirichlet mean of distinct values > u), by its closed form."""
    with mpmath.workdps(400):
        points, u = [mpmath.mpf(v) for v in values], mpmath.mpf(u)
        return sum(
            mpmath.fprod((x - u) / (x - y) for y in points if y != x) for x in points if x > u
        )


@pytest.mark.parametrize("delta", [0.99, 0.05, 1e-12])
@pytest.mark.parametrize("shape", SHAPES)
def test_gaffke_is_the_dirichlet_quantile(shape, delta):
    losses = SHAPES[shape](np.random.default_rng(0), 25) * (1 - 1e-9)
    bound = gaffke.gaffke(*gaffke.condense(losses), math.log(delta))
    tails_around = [dirichlet_tail([*losses, 1], bound + step) for step in (-1e-10, 1e-10)]
    assert tails_around[0] > delta > tails_around[1]


@pytest.mark.parametrize("shape", SHAPES)
def test_condensing_a_large_sample_does_not_move_gaffkes_bound(shape):
    losses = SHAPES[shape](np.random.default_rng(0), 1500)
    values, counts = gaffke.condense(losses)
    assert len(values) < 1000
    whole = gaffke.gaffke(*np.unique(losses, return_counts=True), LOG_DELTA)
    assert gaffke.gaffke(values, counts, LOG_DELTA) == pytest.approx(whole, abs=1e-9)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30), st.sampled_from([2, 10**6, 10**400]))
def test_gaffke_lies_between_the_mean_and_kl_and_grows_with_the_candidates(losses, models):
    def bound(**options):
        return erm.bound_losses(losses, loss_range=(0, 1), **options).evaluations[0].bound.value

    assert np.mean(losses) - 1e-12 <= bound() <= bound(method="kl") + 1e-9
    assert bound() <= bound(n_models=models) + 1e-9 <= 1 + 1e-9


@given(st.integers(0, 50), st.integers(1, 500), st.floats(1e-9, 0.4), st.integers(1, 10**400))
def test_class_bounds_are_monotone_and_ordered(errors, spare, delta, models):
    def bound(n=errors + spare, delta=delta, models=models, method=None):
        report = erm.bound_class(n=n, errors=errors, delta=delta, n_models=models, method=method)
        return report.evaluations[0].bound.value

    tight = bound() - 1e-12
    assert bound(n=2 * (errors + spare)) <= bound()
    assert tight <= bound(delta=delta / 2)
    assert tight <= bound(models=2 * models)
    assert tight <= bound(method="kl") <= bound(method="hoeffding") + 1e-12


def test_clopper_pearson_is_exact_where_the_beta_quantile_loses_digits():
    bound = tails.clopper_pearson(10, 5000, math.log(1e-300))
    assert float(mpmath.log10(mpmath.betainc(4990, 11, 0, 1 - bound, regularized=True))) == (
        pytest.approx(-300)
    )


def test_empirical_bernstein_follows_maurer_and_pontil():
    losses, log = np.random.default_rng(0).random(500), math.log(2 / 0.05)
    expected = losses.mean() + math.sqrt(2 * losses.var(ddof=1) * log / 500) + 7 * log / (3 * 499)
    report = erm.bound_losses(losses, loss_range=(0, 1), method="empirical-bernstein")
    assert report.evaluations[0].bound.value == pytest.approx(expected)


@pytest.mark.parametrize("vc_dim", [1, 10, 400, 500, 600, 900, 5000])
def test_sauers_bound_is_the_sum_of_binomials(vc_dim):
    expected = math.log(sum(math.comb(1000, i) for i in range(vc_dim + 1)))
    assert growth.vc_growth(vc_dim)(1000) == pytest.approx(expected, abs=1e-9)


@given(st.integers(0, 200), st.integers(1, 2000), st.integers(1, 30), st.floats(0.01, 0.99))
def test_the_quick_test_of_a_target_agrees_with_the_bound(k, spare, vc_dim, target):
    options = k, k + spare, growth.vc_growth(vc_dim), LOG_DELTA
    assert growth.certifies(*options, target) == (growth.hypergeometric(*options) <= target + 1e-12)


def test_the_uniform_deviation_exceeds_the_slack_at_every_count():
    tau = growth.vc_growth(3)
    slacks = [growth.hypergeometric(k, 333, tau, math.log(0.025)) - k / 333 for k in range(334)]
    assert max(slacks) <= growth.uniform_deviation(333, tau, LOG_DELTA) <= max(slacks) + 0.03


def test_rademacher_complexity_is_the_mean_over_all_signs():
    losses = np.random.default_rng(0).random((10, 6))
    signs = np.array(list(itertools.product([-1, 1], repeat=10)))
    estimate, margin = rademacher.complexity(losses, LOG_DELTA)
    assert abs(estimate - (signs @ losses).max(axis=1).mean() / 10) < margin < 0.01


def test_a_rademacher_bound_scales_with_the_range_and_ignores_row_order():
    losses = np.random.default_rng(0).random((2000, 6)) ** 3
    unit = erm.bound_rademacher(losses, loss_range=(0, 1))
    wide = erm.bound_rademacher(4 * losses[::-1], loss_range=(0, 4))
    assert wide.evaluations[0].bound.value == pytest.approx(4 * unit.evaluations[0].bound.value)
    assert wide.theory.excess_risk == pytest.approx(4 * unit.theory.excess_risk)


def test_excess_risk_is_twice_the_two_sided_deviation_plus_the_slack():
    theory = erm.bound_class(n=1000, risk=0.1, n_models=1000, optimization=0.01).theory
    assert theory.excess_risk == pytest.approx(2 * math.sqrt(math.log(2000 / 0.05) / 2000) + 0.01)


@pytest.mark.parametrize(
    ("risk", "target", "power", "models"),
    [(0.1, 0.11, 0.8, 1), (0.45, 0.5, 0.9, 1), (0.001, 0.02, 0.5, 1), (0.2, 0.9, 0.99, 1000)],
)
def test_the_plan_is_the_size_after_the_last_failure(risk, target, power, models):
    planned = erm.plan(risk=risk, target=target, power=power, n_models=models).plan
    sizes = np.arange(1, 2 * planned.n + 100)
    allowed = stats.binom.ppf(0.05 / models, sizes, target) - 1
    assert planned.n == sizes[stats.binom.cdf(allowed, sizes, risk) < power].max() + 1
    assert planned.most_errors == allowed[planned.n - 1]


@pytest.mark.parametrize("size", [{"vc_dim": 10}, {"n_models": 10**400}])
def test_the_sample_complexity_of_a_class_is_where_its_bound_reaches_the_target(size):
    planned = erm.plan(risk=0, target=0.05, **size).plan
    before, at = (
        erm.bound_class(n=n, errors=0, **size).evaluations[0].bound.value
        for n in (planned.n - 1, planned.n)
    )
    assert at <= 0.05 < before
    assert planned.n <= planned.textbook_n
