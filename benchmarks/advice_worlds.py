"""Worlds and learners whose true decomposition can be computed by brute force.

The rule of the diagnosis was tuned with ``DEVELOPMENT`` in view. ``HELD_OUT`` was written after
the rule was fixed; whoever tunes the rule on it must write a new set.
"""

import tempfile
import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from joblib import Memory
from scipy.special import expit
from sklearn import discriminant_analysis as da
from sklearn import ensemble as en
from sklearn import linear_model as lm
from sklearn import naive_bayes, neighbors, neural_network, svm, tree
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.kernel_approximation import RBFSampler
from sklearn.kernel_ridge import KernelRidge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    KBinsDiscretizer,
    PolynomialFeatures,
    SplineTransformer,
    StandardScaler,
)

TEST_ROWS = 4000
DRAWS = 16


@dataclass(frozen=True)
class World:
    """Inputs, the mean of y given them, and the noise's scale (None for binary labels)."""

    inputs: Callable
    mean: Callable
    noise: float | None = None

    def sample(self, rng, n):
        X = self.inputs(rng, n)
        if self.noise is None:
            return X, (rng.random(n) < self.mean(X)).astype(int)
        return X, self.mean(X) + self.noise * rng.normal(size=n)

    def risks(self, predicted, mean):
        """Return the expected loss of predictions in each metric, free of label noise."""
        squared = np.mean((predicted - mean) ** 2)
        if self.noise is not None:
            return {"mse": squared + self.noise**2}
        wrong = np.where(predicted > 0.5, 1 - mean, mean)
        return {"brier": squared + np.mean(mean * (1 - mean)), "error_rate": wrong.mean()}


@dataclass(frozen=True)
class Scenario:
    """A learner on n rows. ``longer`` lifts its budget; ``limit`` rows stand in for plenty."""

    name: str
    world: World
    n: int
    model: object
    longer: dict = field(default_factory=dict)
    limit: int = 40_000

    def data(self, seed):
        return self.world.sample(np.random.default_rng([self.n, seed]), self.n)

    def learner(self, seed, **params):
        model = clone(self.model).set_params(**params)
        seeded = [name for name in model.get_params() if name.endswith("random_state")]
        return model.set_params(**dict.fromkeys(seeded, seed))


def brute_force(scenario):
    """Return the true terms, in each metric, from fresh training sets."""
    world, n = scenario.world, scenario.n
    rng = np.random.default_rng(zlib.crc32(scenario.name.encode()))
    X = world.inputs(rng, TEST_ROWS)
    mean = world.mean(X)

    def risk(rows, draws, **params):
        found = []
        for seed in range(draws):
            model = scenario.learner(seed, **params).fit(*world.sample(rng, rows))
            predicted = model.predict(X) if world.noise else model.predict_proba(X)[:, 1]
            found.append(world.risks(predicted, mean))
        return {metric: float(np.mean([f[metric] for f in found])) for metric in found[0]}

    with warnings.catch_warnings(action="ignore"):
        now, twice, four = risk(n, DRAWS), risk(2 * n, DRAWS // 2), risk(4 * n, DRAWS // 4)
        longer = risk(n, DRAWS, **scenario.longer) if scenario.longer else now
        limit = risk(scenario.limit, 1, **scenario.longer)
    return {
        metric: {
            "risk": now[metric],
            "floor": float(bayes),
            "approximation": limit[metric] - float(bayes),
            "estimation": longer[metric] - limit[metric],
            "optimization": now[metric] - longer[metric],
            "2n": twice[metric],
            "4n": four[metric],
        }
        for metric, bayes in world.risks(mean, mean).items()
    }


@Memory(Path(tempfile.gettempdir()) / "erm-magic-truths", verbose=0).cache(ignore=["scenario"])
def _remembered(description, scenario):
    return brute_force(scenario)


def truth(scenario):
    """Return ``brute_force(scenario)``, computed once per machine."""
    sample = [part.tolist() for part in scenario.data(0)]
    return _remembered(repr((scenario.model, scenario.longer, scenario.limit, sample)), scenario)


def uniform(d):
    return lambda rng, n: rng.uniform(-1, 1, (n, d))


def normal(d, shared=0.0):
    """Return a sampler of standard normal features, any two with correlation ``shared``."""
    own, common = np.sqrt(1 - shared), np.sqrt(shared)
    return lambda rng, n: own * rng.normal(size=(n, d)) + common * rng.normal(size=(n, 1))


def index(X):
    """Return a fixed projection with alternating signs, of unit length."""
    return X @ (-1.0) ** np.arange(X.shape[1]) / np.sqrt(X.shape[1])


def poly(degree, model):
    return make_pipeline(PolynomialFeatures(degree, include_bias=False), model)


WAVE = World(uniform(2), lambda X: np.sin(4 * X[:, 0]) + X[:, 1] ** 2, 0.3)
STEPS = World(uniform(6), lambda X: 2.0 * (X[:, 0] > 0.2) + (X[:, 1] * X[:, 2] > 0), 0.5)
PLANE = World(normal(8, 0.4), index, 0.4)
WIDE = World(normal(70, 0.2), lambda X: 2 * index(X), 1.0)
BENT = World(normal(7), lambda X: np.abs(index(X)) * 2 + X[:, 0], 0.4)
NOISY = World(uniform(3), lambda X: X[:, 0] + X[:, 1] ** 2, 1.0)
BOARD = World(uniform(3), lambda X: expit(6 * np.sin(3 * X[:, 0]) * np.sin(3 * X[:, 1])))
SLOPE = World(normal(4, 0.3), lambda X: expit(2.5 * index(X) - 0.5))
SPHERE = World(normal(6), lambda X: expit(1.5 * ((X**2).sum(1) - 5.3)))
MANY = World(normal(45), lambda X: expit(5 * index(X)))


def sgd(epochs, rate):
    return lm.SGDRegressor(max_iter=epochs, tol=None, eta0=rate)


def mlp(kind, steps):
    return kind(hidden_layer_sizes=(12,), solver="lbfgs", max_iter=steps)


_BOOST = en.GradientBoostingRegressor(n_estimators=6, max_features=0.5)
DEVELOPMENT = [
    Scenario("wave, line", WAVE, 300, lm.LinearRegression()),
    Scenario("wave, splines", WAVE, 500, make_pipeline(SplineTransformer(8), lm.Ridge(0.01))),
    Scenario("wave, degree 8", WAVE, 160, poly(8, lm.Ridge(1e-3))),
    Scenario("wave, full tree", WAVE, 500, tree.DecisionTreeRegressor()),
    Scenario("wave, 40 neighbours", WAVE, 250, neighbors.KNeighborsRegressor(40)),
    Scenario("wave, SVR", WAVE, 500, svm.SVR(C=3), limit=5000),
    Scenario("wave, short MLP", WAVE, 400, mlp(neural_network.MLPRegressor, 5), {"max_iter": 500}),
    Scenario("steps, ridge", STEPS, 400, lm.Ridge()),
    Scenario("steps, stump", STEPS, 400, tree.DecisionTreeRegressor(max_depth=1)),
    Scenario("steps, neighbours", STEPS, 400, neighbors.KNeighborsRegressor(8)),
    Scenario("steps, forest", STEPS, 300, en.ExtraTreesRegressor(12)),
    Scenario("plane, ridge", PLANE, 400, lm.Ridge()),
    Scenario("plane, few rows", PLANE, 40, lm.LinearRegression()),
    Scenario("plane, two components", PLANE, 400, make_pipeline(PCA(2), lm.Ridge())),
    Scenario("plane, elastic net", PLANE, 400, lm.ElasticNet(0.2)),
    Scenario("plane, short SGD", PLANE, 400, sgd(1, 0.004), {"max_iter": 100}),
    Scenario("plane, cubic", PLANE, 450, poly(3, lm.Ridge())),
    Scenario("plane, short boosting", PLANE, 400, _BOOST, {"n_estimators": 60}),
    Scenario("plane, tree", PLANE, 400, tree.DecisionTreeRegressor(min_samples_leaf=5)),
    Scenario("wide, least squares", WIDE, 200, lm.LinearRegression()),
    Scenario("wide, heavy ridge", WIDE, 300, lm.Ridge(300)),
    Scenario("wide, lasso", WIDE, 200, lm.Lasso(0.02)),
    Scenario("wide, depth 3", WIDE, 400, tree.DecisionTreeRegressor(max_depth=3)),
    Scenario("bent, Huber", BENT, 500, lm.HuberRegressor()),
    Scenario("bent, neighbours", BENT, 300, neighbors.KNeighborsRegressor(3)),
    Scenario("bent, forest", BENT, 300, en.RandomForestRegressor(12, max_features=0.5)),
    Scenario("bent, SVR", BENT, 200, svm.SVR(), limit=6000),
    Scenario("noisy, one neighbour", NOISY, 400, neighbors.KNeighborsRegressor(1)),
    Scenario("noisy, full tree", NOISY, 300, tree.DecisionTreeRegressor()),
    Scenario("noisy, quadratic", NOISY, 400, poly(2, lm.Ridge())),
    Scenario("noisy, 60 neighbours", NOISY, 600, neighbors.KNeighborsRegressor(60)),
    Scenario("board, LDA", BOARD, 400, da.LinearDiscriminantAnalysis()),
    Scenario("board, neighbours", BOARD, 300, neighbors.KNeighborsClassifier(15)),
    Scenario("slope, LDA", SLOPE, 500, da.LinearDiscriminantAnalysis()),
    Scenario("slope, logistic", SLOPE, 300, lm.LogisticRegression()),
    Scenario("slope, stump", SLOPE, 500, tree.DecisionTreeClassifier(max_depth=1)),
    Scenario("slope, one neighbour", SLOPE, 500, neighbors.KNeighborsClassifier(1)),
    Scenario("sphere, logistic", SPHERE, 400, lm.LogisticRegression()),
    Scenario("sphere, naive Bayes", SPHERE, 400, naive_bayes.GaussianNB()),
    Scenario("sphere, tree", SPHERE, 400, tree.DecisionTreeClassifier(min_samples_leaf=5)),
    Scenario(
        "sphere, short MLP", SPHERE, 600, mlp(neural_network.MLPClassifier, 3), {"max_iter": 300}
    ),
    Scenario("many, logistic", MANY, 150, lm.LogisticRegression()),
    Scenario("many, QDA", MANY, 500, da.QuadraticDiscriminantAnalysis(reg_param=0.1)),
    Scenario("many, naive Bayes", MANY, 200, naive_bayes.GaussianNB()),
]


def skewed(d):
    return lambda rng, n: rng.lognormal(0, 0.6, (n, d))


def mixed(rng, n):
    """Return four flags and three measurements."""
    return np.c_[rng.random((n, 4)) < [0.5, 0.3, 0.2, 0.6], rng.normal(size=(n, 3))]


def _rules(X):
    return np.where(X[:, 0] > 0, 2 * X[:, 4], -X[:, 5]) + 1.5 * X[:, 1] * X[:, 3]


def _spiral(X):
    return expit(5 * np.sin(np.arctan2(X[:, 1], X[:, 0]) + 5 * np.hypot(X[:, 0], X[:, 1])))


RATIO = World(skewed(5), lambda X: 3 * X[:, 0] / (1 + X[:, 1]) + np.log(X[:, 2]), 0.4)
RULES = World(mixed, _rules, 0.6)
PEAK = World(uniform(4), lambda X: 3 * np.exp(-3 * ((X[:, :3] - 0.2) ** 2).sum(1)), 0.25)
CHIRP = World(uniform(1), lambda X: np.sin(5 * (X[:, 0] + 1) ** 2), 0.35)
DECAY = World(normal(30, 0.5), lambda X: X @ (2 * (-0.8) ** np.arange(30)), 1.2)
SUM = World(skewed(12), lambda X: X.sum(1) / 2, 0.7)
SPIRAL = World(uniform(2), _spiral)
CORNER = World(uniform(8), lambda X: 0.08 + 0.84 * ((X[:, 0] > -0.3) & (X[:, 1] < 0.4)))
FLAGS = World(mixed, lambda X: expit(X @ [1.5, -2, 1, 0, 2, -1, 0]))
SADDLE = World(normal(10), lambda X: expit(2.5 * (X[:, 0] ** 2 - X[:, 1] ** 2) + X[:, 2]))
FACTOR = World(normal(35, 0.3), lambda X: expit(X @ np.cos(np.arange(35))))


def adam(kind, epochs):
    return kind(hidden_layer_sizes=(16,), learning_rate_init=0.01, max_iter=epochs)


def bins(count, model):
    return make_pipeline(KBinsDiscretizer(count, strategy="uniform", encode="onehot-dense"), model)


def scaled(model):
    return make_pipeline(StandardScaler(), model)


_SLOW_TREES = en.HistGradientBoostingClassifier(max_iter=5, max_depth=3)
_SLOW_SGD = lm.SGDClassifier("log_loss", learning_rate="constant", eta0=0.001, max_iter=2, tol=None)
HELD_OUT = [
    Scenario("ratio, Bayesian ridge", RATIO, 450, lm.BayesianRidge()),
    Scenario("ratio, bagged trees", RATIO, 200, en.BaggingRegressor(n_estimators=8)),
    Scenario("ratio, neighbours", RATIO, 250, scaled(neighbors.KNeighborsRegressor(12))),
    Scenario("ratio, Adam", RATIO, 400, adam(neural_network.MLPRegressor, 3), {"max_iter": 300}),
    Scenario("rules, PLS", RULES, 350, PLSRegression(3)),
    Scenario("rules, quadratic", RULES, 600, poly(2, lm.Ridge())),
    Scenario("rules, depth 2", RULES, 500, tree.DecisionTreeRegressor(max_depth=2)),
    Scenario("rules, kernel", RULES, 150, KernelRidge(0.3, kernel="rbf", gamma=0.2), limit=4000),
    Scenario("peak, splines", PEAK, 500, make_pipeline(SplineTransformer(), lm.Ridge())),
    Scenario(
        "peak, features", PEAK, 200, make_pipeline(RBFSampler(n_components=150), lm.Ridge(0.01))
    ),
    Scenario("peak, random tree", PEAK, 350, tree.ExtraTreeRegressor(min_samples_leaf=4)),
    Scenario("chirp, 5 bins", CHIRP, 300, bins(5, lm.Ridge())),
    Scenario("chirp, 60 bins", CHIRP, 200, bins(60, lm.Ridge())),
    Scenario("chirp, splines", CHIRP, 600, make_pipeline(SplineTransformer(25), lm.Ridge(0.01))),
    Scenario("chirp, forest", CHIRP, 500, en.RandomForestRegressor(10)),
    Scenario(
        "chirp, boosting",
        CHIRP,
        400,
        en.GradientBoostingRegressor(n_estimators=9),
        {"n_estimators": 90},
    ),
    Scenario("decay, least squares", DECAY, 80, lm.LinearRegression()),
    Scenario(
        "decay, two features", DECAY, 400, make_pipeline(SelectKBest(f_regression, k=2), lm.Ridge())
    ),
    Scenario("decay, pursuit", DECAY, 600, lm.OrthogonalMatchingPursuit(n_nonzero_coefs=15)),
    Scenario("decay, neighbours", DECAY, 300, neighbors.KNeighborsRegressor(2)),
    Scenario("sum, Huber", SUM, 600, scaled(lm.HuberRegressor())),
    Scenario("sum, lasso", SUM, 500, lm.Lasso(0.15)),
    Scenario("sum, quadratic", SUM, 250, poly(2, lm.Ridge())),
    Scenario("sum, SGD", SUM, 300, scaled(sgd(2, 0.005)), {"sgdregressor__max_iter": 200}),
    Scenario("spiral, QDA", SPIRAL, 400, da.QuadraticDiscriminantAnalysis()),
    Scenario("spiral, neighbours", SPIRAL, 200, neighbors.KNeighborsClassifier(30)),
    Scenario("spiral, Adam", SPIRAL, 500, adam(neural_network.MLPClassifier, 4), {"max_iter": 400}),
    Scenario("corner, logistic", CORNER, 500, lm.LogisticRegression()),
    Scenario("corner, depth 2", CORNER, 600, tree.DecisionTreeClassifier(max_depth=2)),
    Scenario("corner, full tree", CORNER, 500, tree.DecisionTreeClassifier()),
    Scenario("corner, boosting", CORNER, 500, _SLOW_TREES, {"max_iter": 50}),
    Scenario("flags, logistic", FLAGS, 550, scaled(lm.LogisticRegression())),
    Scenario("flags, Bernoulli", FLAGS, 550, naive_bayes.BernoulliNB()),
    Scenario("flags, SGD", FLAGS, 400, _SLOW_SGD, {"max_iter": 200}),
    Scenario("saddle, LDA", SADDLE, 450, da.LinearDiscriminantAnalysis()),
    Scenario("saddle, quadratic", SADDLE, 250, poly(2, lm.LogisticRegression(max_iter=1000))),
    Scenario("saddle, extra trees", SADDLE, 250, en.ExtraTreesClassifier(15)),
    Scenario("factor, LDA", FACTOR, 120, da.LinearDiscriminantAnalysis()),
    Scenario("factor, depth 2", FACTOR, 500, tree.DecisionTreeClassifier(max_depth=2)),
    Scenario("factor, heavy penalty", FACTOR, 300, lm.LogisticRegression(C=0.01)),
]
