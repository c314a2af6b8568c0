"""Simulations of selection, cross-validation, certificates and the findings.

Each function returns whether its claim held on one fresh sample.
"""

import math

import numpy as np
from coverage_worlds import DELTA, ERRORS, regression
from scipy import special, stats
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import erm_magic as erm
from erm_magic.core.assess import assess
from erm_magic.core.assess.selection import max_t_bound, standings
from erm_magic.core.bounds import tails
from erm_magic.core.findings.heavy_tail import check_heavy_tail
from erm_magic.core.metrics import METRICS, score_losses, score_rows
from erm_magic.core.records.rows import sample_of
from erm_magic.core.records.scores import UNKNOWN, Holdout, Usage

LOG_DELTA = math.log(DELTA)
CANDIDATES = 30


def _assessed(scored, *, train=None, candidates=1):
    record = Holdout(UNKNOWN, sample_of(None, scored.y_true), scored, train=train)
    return assess(record, Usage(candidates)).evaluations[0]


def _equally_good(rng, n, likeness, risk):
    """Candidates of one true risk, the hardest case for selection."""
    shared, own = rng.normal(size=n), rng.normal(size=(CANDIDATES, n))
    wrong = likeness**0.5 * shared + (1 - likeness) ** 0.5 * own < special.ndtri(risk)
    scored = [score_losses(METRICS["error_rate"], row) for row in wrong]
    return scored, min(scored, key=lambda one: one.value)


def bonferroni(rng, n):
    best = _equally_good(rng, n, 0.0, 0.2)[1]
    return _assessed(best, candidates=CANDIDATES).bound.value >= 0.2


def max_t(rng, n, likeness, risk):
    return max_t_bound(*_equally_good(rng, n, likeness, risk), DELTA).value >= risk


def best_is_kept(rng, n):
    scored = _equally_good(rng, n, 0.5, 0.2)[0]
    return standings(scored, delta=DELTA, candidates=CANDIDATES)[0] != "worse"


def paired(rng, n, metric):
    """Two models of the same true score."""
    if metric == "mse":
        y = rng.normal(size=n)
        a, b = y + rng.laplace(size=n) + 0.5 * rng.laplace(size=(2, n))
    else:
        y = np.r_[0, 1, rng.random(n - 2) < 0.3].astype(int)
        a, b = y + 0.5 * rng.normal(size=n) + 0.3 * rng.normal(size=(2, n))
        a, b = (a, b) if metric == "roc_auc" else (a > 0.5, b > 0.5)
    return erm.compare_predictions(y, a, b, metric=metric).comparison.winner is None


def _threshold_risk(threshold, noise=0.1):
    """The risk of predicting x > threshold, when y is x > ½ with labels flipped at random."""
    return noise + (1 - 2 * noise) * np.abs(threshold - 0.5)


def _cross_validate(rng, n, folds=5):
    """Learn the best threshold on each training fold; return its test errors and true risks."""
    x, grid = rng.random(n), np.linspace(0, 1, 101)
    wrong = (x > grid[:, None]) != ((x > 0.5) ^ (rng.random(n) < 0.1))
    errors = wrong.reshape(len(grid), folds, -1).mean(axis=2)
    chosen = (errors.sum(axis=1, keepdims=True) - errors).argmin(axis=0)
    return errors[chosen, np.arange(folds)], _threshold_risk(grid[chosen])


def fold_models(rng, n):
    errors, risks = _cross_validate(rng, n)
    return tails.averaged_kl(errors.mean(), n // 5, LOG_DELTA) >= risks.mean()


def identical_folds(rng, n):
    """The averaging lemma's worst case: every fold is the same sample."""
    return tails.averaged_kl(rng.binomial(n, 0.2) / n, n, LOG_DELTA) >= 0.2


def adaptive_reuse(rng, n, looks=100):
    """A vote of coin-flip models, each kept or inverted by its score. Its true risk is ½."""
    right = rng.random((looks - 1, n)) < 0.5
    vote = (right == (right.mean(axis=1, keepdims=True) > 0.5)).mean(axis=0) > 0.5
    log_delta = tails.adaptive_log_delta(n, looks, DELTA)
    return tails.clopper_pearson(int(np.sum(~vote)), n, log_delta) >= 0.5


def certificate(rng, n, kind, noise):
    model = {
        "linear": LogisticRegression(),
        "stump": DecisionTreeClassifier(max_depth=1),
        "tree": DecisionTreeClassifier(),
        "forest": RandomForestClassifier(8, max_samples=3 * n // 10),
    }[kind].set_params(random_state=int(rng.integers(2**31)))
    X, fresh = rng.random((n, 2)), rng.random((5000, 2))
    y = (X[:, 0] > 0.5) ^ (rng.random(n) < noise)
    risk = noise + (1 - 2 * noise) * np.mean(model.fit(X, y).predict(fresh) != (fresh[:, 0] > 0.5))
    return erm.certify(model, X, y).evaluations[0].bound.value >= risk


def rademacher(rng, n):
    x, grid = rng.random((n, 1)), np.linspace(0, 1, 50)
    losses = (x > grid) != ((x > 0.5) ^ (rng.random((n, 1)) < 0.1))
    report = erm.bound_rademacher(losses, loss_range=(0, 1))
    risk = _threshold_risk(grid[losses.mean(axis=0).argmin()])
    return report.evaluations[0].bound.value >= risk and risk - 0.1 <= report.theory.excess_risk


def heavy_tail_fires(rng, n, errors):
    rows = regression(errors)(rng, n)
    return check_heavy_tail(score_rows(METRICS["mse"], rows.y_true, rows.y_pred)) is not None


def overfit_fires(rng, n, metric, errors="Gaussian", trained=2000):
    """A correctly specified linear model with ten features."""
    X = rng.normal(size=(trained + n, 10))
    y = X.sum(axis=1) + 2 * ERRORS[errors](rng, len(X))
    fitted = X @ np.linalg.lstsq(X[:trained], y[:trained])[0]
    y, fitted = (y > 0, fitted > 0) if metric == "accuracy" else (y, fitted)
    parts = slice(trained), slice(trained, None)
    train, test = (score_rows(METRICS[metric], y[part], fitted[part]) for part in parts)
    return _assessed(test, train=train).gap.significant


def baseline_beaten(rng, n, metric):
    """Predictions that know nothing of the labels."""
    y, guess = np.r_[0, 1, rng.random(n - 2) < 0.3], rng.random(n)
    scored = score_rows(METRICS[metric], y, guess if metric == "roc_auc" else guess < 0.3)
    return _assessed(scored).baseline.beaten


def _brier(rng, n):
    chance = special.expit(6 * rng.normal(size=n))
    return (chance - (rng.random(n) < chance)) ** 2


BOUNDED_LOSSES = {
    "0-1, 5% errors": lambda rng, n: (rng.random(n) < 0.05).astype(float),
    "Brier": _brier,
    "clipped squared": lambda rng, n: np.minimum(rng.normal(size=n) ** 2 / 25, 1),
    "costs": lambda rng, n: rng.choice([0, 0.1, 1], n, p=[0.9, 0.08, 0.02]),
    "uniform": lambda rng, n: rng.random(n),
}


def widths(rng, n, loss):
    """Return the slack of the default bound, of Hoeffding's and of Hoeffding-Bentkus."""
    losses = BOUNDED_LOSSES[loss](rng, n)
    mean, k = losses.mean(), math.ceil(losses.sum() - 1e-9)
    bentkus = stats.beta.isf(DELTA / math.e, k + 1, n - k)
    ours = erm.bound_losses(losses, loss_range=(0, 1)).evaluations[0].bound.value
    textbook = tails.hoeffding(mean, n, LOG_DELTA)
    return np.array([ours, textbook, min(tails.kl(mean, n, LOG_DELTA), bentkus)]) - mean
