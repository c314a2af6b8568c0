"""The terms of known worlds, against plain refitting with other libraries."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate
from sklearn.linear_model import Lasso, LinearRegression, QuantileRegressor, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures
from sklearn.tree import DecisionTreeRegressor

from erm_magic import theory
from erm_magic.core.theory import solvers
from erm_magic.core.theory.families import FAMILIES, random_features
from erm_magic.core.theory.simulation import Simulator, set_up
from erm_magic.core.theory.trees import best_tree
from erm_magic.core.theory.worlds import TAILS, WORLDS, draw, truth_of

N, NOISE, DRAWS = 80, 0.3, 6


def terms(world, family, **asked):
    usual = {"capacity": None, "n": N, "noise": NOISE, "tails": "gaussian", "penalty": None}
    usual |= {"steps": None, "seed": 1, "draws": DRAWS}
    return Simulator().run(set_up(world, family, **usual | asked)).terms


def samples(world, n=N, draws=DRAWS, seed=1, tails="gaussian"):
    x, signal, noise = draw(WORLDS[world], tails, n=n, draws=draws, seed=seed)
    y = signal + NOISE * noise
    return x, y if WORLDS[world].dimension == 1 else 1.0 * (y > 0)


def midpoints(world):
    """Return a dense even grid, and the mean label at each of its points."""
    dimension = WORLDS[world].dimension
    side = np.linspace(-1, 1, 2 * (20_000 if dimension == 1 else 200) + 1)[1::2]
    x = np.stack(np.meshgrid(*[side] * dimension), axis=-1).reshape(-1, dimension)
    signal = WORLDS[world].target(*x.T)
    chance = [(1 + math.erf(s / NOISE / 2**0.5)) / 2 for s in signal]
    return x, signal if dimension == 1 else np.array(chance)


def polynomial(estimator):
    return make_pipeline(PolynomialFeatures(4, include_bias=False), estimator)


FEATURES = FunctionTransformer(lambda x: random_features(x, 7))
PEERS = {
    "polynomial": ({"capacity": 4}, polynomial(LinearRegression()), 1e-3),
    "ridge": ({"capacity": 4, "penalty": 0.5}, polynomial(Ridge(0.5)), 1e-3),
    "lasso": (
        {"capacity": 4, "penalty": 0.5},
        polynomial(Lasso(0.5 / (2 * N), tol=1e-12, max_iter=100_000)),
        1e-3,
    ),
    "least absolute": ({"capacity": 4}, polynomial(QuantileRegressor(alpha=0)), 1e-3),
    "tree": ({"capacity": 3}, DecisionTreeRegressor(max_depth=3, random_state=0), 0.005),
    "knn": ({"capacity": 4}, KNeighborsRegressor(4), 0.005),
    "random features": (
        {"capacity": 7, "penalty": 0.01},
        make_pipeline(FEATURES, Ridge(0.01, fit_intercept=False)),
        1e-3,
    ),
}


@pytest.mark.parametrize("world", ["sine", "step", "wave"])
@pytest.mark.parametrize("family", FAMILIES)
def test_terms_agree_with_refitting_every_sample(world, family):
    settings, peer, tolerance = PEERS[family]
    grid, truth = midpoints(world)
    bayes = NOISE**2 if grid.shape[1] == 1 else np.mean(truth * (1 - truth))
    fits, training = [], []
    for x, y in zip(*samples(world), strict=True):
        fits.append(peer.fit(x, y).predict(grid))
        training.append(np.mean((peer.predict(x) - y) ** 2))
    risks = bayes + ((np.array(fits) - truth) ** 2).mean(axis=1)
    expected = {
        "bayes": bayes,
        "risk": risks.mean(),
        "median_risk": np.median(risks),
        "variance": np.var(fits, axis=0, ddof=1).mean(),
        "empirical_risk": np.mean(training),
    }
    ours = terms(world, family, **settings)
    assert {name: ours[name] for name in expected} == pytest.approx(expected, rel=tolerance)


@pytest.mark.parametrize("world", ["sine", "step", "wave"])
@pytest.mark.parametrize("family", ["polynomial", "random features"])
def test_approximation_is_the_excess_risk_of_a_fit_to_the_whole_world(world, family):
    settings, peer, _ = PEERS[family]
    grid, truth = midpoints(world)
    excess = np.mean((peer.fit(grid, truth).predict(grid) - truth) ** 2)
    ours = terms(world, family, **settings)["approximation"]
    assert ours == pytest.approx(excess, rel=0.03, abs=1e-9)


@pytest.mark.parametrize("world", WORLDS)
def test_the_best_tree_improves_with_depth_and_is_no_worse_than_a_greedy_one(world):
    truth = truth_of(WORLDS[world], NOISE, "gaussian", rough=True)
    found = [truth.excess(best_tree(truth, depth)) for depth in range(1, 11)]
    assert np.diff(found).max() < 1e-12
    for depth in (1, 3, 7):
        greedy = DecisionTreeRegressor(max_depth=depth).fit(
            truth.nodes, truth.values, truth.weights
        )
        assert found[depth - 1] <= 1.01 * truth.excess(greedy.predict(truth.nodes)) + 1e-12
        assert len(np.unique(best_tree(truth, depth))) <= 2**depth


def test_a_tree_of_depth_two_finds_the_quadrants_of_xor():
    grid, truth = midpoints("xor")
    same_sign = grid.prod(axis=1) > 0
    expected = (truth[same_sign].var() + truth[~same_sign].var()) / 2
    assert terms("xor", "tree", capacity=2)["approximation"] == pytest.approx(expected, rel=0.01)


def test_the_best_tree_on_the_line_agrees_with_trying_every_three_cuts():
    x = np.linspace(-1, 1, 121)[1::2]
    y = WORLDS["bump"].target(x)
    cost = {(a, b): y[a:b].var() * (b - a) for a, b in itertools.combinations(range(61), 2)}
    least = min(
        sum(map(cost.get, itertools.pairwise((0, *cuts, 60))))
        for cuts in itertools.combinations(range(1, 60), 3)
    )
    assert terms("bump", "tree", capacity=2)["approximation"] == pytest.approx(least / 60, rel=0.03)


def test_approximation_of_a_line_has_its_closed_form():
    slope = 3 * (math.sin(3) - 3 * math.cos(3)) / 9
    square = integrate.quad(lambda x: (math.sin(3 * x) - slope * x) ** 2 / 2, -1, 1)[0]
    assert terms("sine", "polynomial", capacity=1)["approximation"] == pytest.approx(square, 1e-12)


def test_neighbours_keep_their_share_of_noise_with_endless_data():
    ours = terms("sine", "knn", capacity=4, n=10_000)
    assert ours["approximation"] == pytest.approx(NOISE**2 / 4)
    assert abs(ours["estimation"]) < 0.05 * ours["approximation"]


@pytest.mark.parametrize("tails", TAILS)
@pytest.mark.parametrize("world", ["cubic", "disc"])
def test_bayes_risk_is_the_loss_of_the_best_predictor_on_fresh_rows(world, tails):
    [x], [y] = samples(world, n=400_000, draws=1, tails=tails)
    signal, ours = WORLDS[world].signal(x), terms(world, "polynomial", tails=tails)
    if world == "cubic":
        assert ours["bayes"] == pytest.approx(np.mean((y - signal) ** 2), rel=0.1)
    else:
        assert ours["bayes_error_rate"] == pytest.approx(np.mean((signal > 0) != y), rel=0.02)


@pytest.mark.parametrize(("family", "penalty"), [("polynomial", 0), ("ridge", 0.5)])
@pytest.mark.parametrize("steps", [0, 1, 7, 200])
def test_optimization_error_agrees_with_taking_every_step(family, penalty, steps):
    grid, truth = midpoints("sine")
    prior, excess = penalty * np.diag([0, 1, 1, 1, 1]), []
    for x, y in zip(*samples("sine"), strict=True):
        design, w = x ** np.arange(5), np.zeros(5)
        hessian = design.T @ design + prior
        for _ in range(steps):
            w -= (hessian @ w - design.T @ y) / np.linalg.norm(hessian, 2)
        fits = grid ** np.arange(5) @ np.c_[w, np.linalg.solve(hessian, design.T @ y)]
        excess.append(np.subtract(*((fits.T - truth) ** 2).mean(axis=1)))
    ours = terms("sine", family, capacity=4, penalty=penalty, steps=steps)
    assert ours["optimization"] == pytest.approx(np.mean(excess), rel=1e-5)


@pytest.mark.parametrize("family", [name for name, f in FAMILIES.items() if "steps" in f.grids])
def test_every_optimizer_arrives_at_the_exact_minimizer(family):
    most = FAMILIES[family].grids["steps"][-1]
    early, late = (terms("sine", family, capacity=3, steps=steps) for steps in (1, most))
    assert abs(late["optimization"]) < 0.02 * abs(early["optimization"])


def test_stopping_early_can_help_and_keeps_its_sign():
    assert terms("sine", "polynomial", capacity=12, n=20, steps=1000)["optimization"] < -1


@pytest.mark.parametrize("penalty", [1e-5, 1e-2, 100])
@pytest.mark.parametrize("n", [8, 60])
def test_lasso_meets_its_optimality_conditions_on_ill_conditioned_powers(penalty, n):
    x, y = samples("sine", n=n)
    design = x ** np.arange(16)
    w = solvers.lasso(design, y, penalty)
    pull = 2 * np.einsum("dnp,dn->dp", design, y - np.einsum("dnp,dp->dn", design, w)) / penalty
    assert np.abs(pull[:, 0]).max() < 1e-4
    assert np.abs(pull).max() < 1 + 1e-3
    active = w[:, 1:] != 0
    assert pull[:, 1:][active] == pytest.approx(np.sign(w[:, 1:][active]), abs=1e-3)


@given(st.data(), st.sampled_from(list(WORLDS)), st.sampled_from(list(FAMILIES)))
def test_both_decompositions_add_up(data, world, family):
    blank = dict.fromkeys(["capacity", "noise", "penalty", "steps"])
    grids = set_up(world, family, **blank, n=9, tails="heavy", seed=0, draws=2).grids
    asked = {name: data.draw(st.sampled_from(grid), label=name) for name, grid in grids.items()}
    t = terms(world, family, **asked, tails=data.draw(st.sampled_from(TAILS)), draws=2)
    errors = t["bayes"] + t["approximation"] + t["estimation"] + t["optimization"]
    # Where two huge terms cancel, their last digits are all that floats can promise.
    slack = 1e-9 + 1e-15 * max(map(abs, t.values()))
    assert errors == pytest.approx(t["risk"], abs=slack)
    assert t["bayes"] + t["bias_squared"] + t["variance"] == pytest.approx(t["risk"], abs=slack)
    assert min(t["approximation"], t["variance"], t["risk"] - t["bayes"]) >= -1e-12


def test_a_larger_sample_holds_the_smaller_one():
    small, large = samples("disc", n=20, draws=2), samples("disc", n=50, draws=4)
    for part, whole in zip(small, large, strict=True):
        assert np.array_equal(part, whole[:2, :20])


def test_least_absolute_deviations_beat_least_squares_only_under_heavy_tails():
    def estimation(family, tails):
        return terms("cubic", family, capacity=3, n=200, tails=tails, draws=60)["estimation"]

    assert estimation("least absolute", "heavy") < estimation("polynomial", "heavy")
    assert estimation("least absolute", "gaussian") > estimation("polynomial", "gaussian")


def test_a_users_target_gets_noise_in_proportion():
    small = theory.decompose(lambda x: np.sin(3 * x)).lesson.values
    assert small == theory.decompose("sine").lesson.values
    large = theory.decompose(lambda x: 100 * np.sin(3 * x)).lesson.values
    assert large["risk"] == pytest.approx(1e4 * small["risk"])


def test_a_target_that_has_changed_is_not_remembered():
    slope = [1.0]

    def target(x):
        return slope[0] * x

    before = theory.decompose(target, capacity=0, noise=0.1).lesson.values["approximation"]
    slope[0] = 2.0
    after = theory.decompose(target, capacity=0, noise=0.1).lesson.values["approximation"]
    assert (before, after) == pytest.approx((1 / 3, 4 / 3))


@pytest.mark.parametrize("against", ["capacity", "n", "noise", "penalty", "steps"])
def test_each_row_of_the_table_is_the_decomposition_at_that_setting(against):
    settings = {"family": "ridge", "steps": 50, "n": 33, "against": against, "draws": 4}
    row = theory.decompose(**settings).lesson.to_rows()[2]
    alone = theory.decompose(**settings | {against: row.pop(against)})
    assert alone.lesson.values == pytest.approx(row)


def test_an_unstable_mean_is_flagged():
    assert "wild fits decide this mean" in " ".join(str(theory.decompose(capacity=12)).split())
    assert "wild" not in str(theory.decompose(capacity=3, n=100))
