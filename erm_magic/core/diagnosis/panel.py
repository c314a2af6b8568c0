"""The reference learners. What the best of them reaches shows that the floor is no higher."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import nnls
from sklearn import ensemble, neural_network
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.utils.extmath import randomized_svd

from erm_magic.core.diagnosis.monomials import Monomials
from erm_magic.core.records.columns import Floats
from erm_magic.core.refit.rivals import thread_pools

_WIDEST = 200
_POLYNOMIAL_COLUMNS = 64
# Boosting grows a tree per class or output in every round.
_MOST_BOOSTED_OUTPUTS = 10


class _Standardized(NamedTuple):
    """Training rows, standardized targets or class indicators, and rows to predict.

    ``labels`` is None for regression. With two classes, ``Y`` is the second's indicator alone.
    """

    X: Floats
    Y: Floats
    labels: NDArray[np.intp] | None
    new: Floats
    relevance: Floats

    def head(self, rows: int) -> Self:
        labels = None if self.labels is None else self.labels[:rows]
        return self._replace(X=self.X[:rows], Y=self.Y[:rows], labels=labels)

    @property
    def target(self) -> Floats:
        return self.Y[:, 0] if self.Y.shape[1] == 1 else self.Y

    def learn(self, classifier: Any, regressor: Any, X: Floats, new: Floats) -> Floats:
        """Fit whichever estimator suits the task, and return predictions shaped like ``Y``."""
        if self.labels is None:
            return np.reshape(regressor.fit(X, self.target).predict(new), (len(new), -1))
        probabilities = np.zeros((len(new), max(self.Y.shape[1], 2)))
        classifier.fit(X, self.labels)
        probabilities[:, classifier.classes_] = classifier.predict_proba(new)
        return probabilities[:, -self.Y.shape[1] :]


class ReferencePanel(BaseEstimator):  # type: ignore[misc]
    """All the reference learners as one estimator, for a matrix from `encode`.

    ``classes`` is the number of classes, which are coded 0, 1, ...; it is 0 for regression.
    """

    def __init__(self, classes: int = 0) -> None:
        self.classes = classes

    def fit(self, X: Any, y: NDArray[Any]) -> Self:
        """Keep the rows: each member is fitted when it is asked to predict, and then dropped."""
        self.rows_ = X, y
        return self

    def predict(self, X: Any) -> Floats:
        """Return predictions or probabilities, by row, member and output or class."""
        train, y = self.rows_
        if self.classes:
            Y = (y[:, None] == np.arange(self.classes == 2, self.classes)).astype(float)
            centre, scale = np.zeros(1), 1.0
        else:
            centre, scale = y.mean(axis=0), y.std() or 1.0
            Y = ((y - centre) / scale).reshape(len(y), -1)
        # One thread is the faster at these sizes, and gives the same digits on any worker.
        with thread_pools().limit(limits=1):
            train, X = _narrowed(train, Y, X)
            problem = _Standardized(train, Y, y if self.classes else None, X, np.ones(X.shape[1]))
            trees, relevance = _extra_trees(problem.head(8000))
            problem = problem._replace(relevance=relevance)
            others = [member(problem.head(rows)) for member, rows in _OTHERS.values()]
        found = np.stack([trees, *others], axis=1) * scale + centre
        return np.concatenate([1 - found, found], axis=2) if self.classes == 2 else found


def blend(predictions: Floats, Y: Floats, parts: NDArray[np.intp]) -> Floats:
    """Return the best weighted mean of the members, weighted for each part by the other parts."""
    blended = predictions.mean(axis=1)
    errors = (predictions - Y[:, None]).transpose(0, 2, 1)
    errors /= np.sqrt(np.mean(errors**2)) or 1
    for part in np.unique(parts):
        others = errors[parts != part].reshape(-1, errors.shape[-1])
        # One heavy equation makes the weights add up to one.
        system = np.vstack([others, np.full(errors.shape[-1], 30 * np.sqrt(len(others) + 1))])
        weights = nnls(system, np.append(np.zeros(len(others)), system[-1, 0]))[0]
        blended[parts == part] = weights @ predictions[parts == part] / weights.sum()
    return np.asarray(blended)


def _narrowed(X: Any, Y: Floats, new: Any) -> tuple[Floats, Floats]:
    """Return dense rows; of wide ones, the columns most tied to Y and the main components."""
    both: Any = sparse.vstack([X, new], format="csr") if sparse.issparse(X) else np.vstack([X, new])
    components = np.empty((both.shape[0], 0))
    if X.shape[1] > _WIDEST:
        squares = X.multiply(X) if sparse.issparse(X) else X**2
        ties = ((X.T @ (Y - Y.mean(axis=0))) ** 2).sum(axis=1) / (np.ravel(squares.sum(0)) + 1e-9)
        components = both @ randomized_svd(X, _WIDEST // 2, n_iter=2, random_state=0)[2].T
        both = both[:, np.argsort(-ties)[: _WIDEST // 2]]
    dense = np.hstack([both.toarray() if sparse.issparse(both) else both, components])
    dense -= dense.mean(axis=0)
    dense /= np.sqrt(np.mean(dense**2)) or 1
    return dense[: X.shape[0]], dense[X.shape[0] :]


def _ridge(X: Floats, Y: Floats, new: Floats) -> tuple[float, Floats, Floats]:
    """Tune ridge by leave-one-out; return that error, those predictions, and those for ``new``."""
    centre, mean = X.mean(axis=0), Y.mean(axis=0)
    strengths, axes = np.linalg.eigh((X - centre).T @ (X - centre))
    U = (X - centre) @ axes
    squares, moments, tried = U**2, U.T @ (Y - mean), []
    for alpha in (strengths[-1] + 1e-9) * np.geomspace(1e-7, 10, 17):
        shrink = 1 / (strengths + alpha)
        free = np.maximum(1 - 1 / len(X) - squares @ shrink, 1e-9)
        residuals = (Y - mean - U @ (shrink[:, None] * moments)) / free[:, None]
        tried.append((float(np.mean(residuals**2)), residuals, shrink))
    error, residuals, shrink = min(tried, key=lambda trial: trial[0])
    return error, Y - residuals, (new - centre) @ (axes @ (shrink[:, None] * moments)) + mean


def _calibrated(problem: _Standardized, left_out: Floats, predicted: Floats) -> Floats:
    """Turn least-squares scores into probabilities, as the left-out scores suggest."""
    if problem.labels is None:
        return predicted
    # Spread widely, the scores make the penalty on their slope a light one.
    scale = max(left_out.std(), 0.05) / np.sqrt(10)
    return problem.learn(LogisticRegression(), None, left_out / scale, predicted / scale)


def _extra_trees(problem: _Standardized) -> tuple[Floats, Floats]:
    """Return the predictions, and each column's share in them."""
    width = problem.X.shape[1]
    trees = ensemble.ExtraTreesRegressor(
        30,
        min_samples_leaf=3 if problem.labels is not None and problem.Y.shape[1] == 1 else 2,
        max_features=min(int(0.7 * width + 1), 32),
        random_state=0,
    ).fit(problem.X, problem.target)
    return trees.predict(problem.new).reshape(len(problem.new), -1), trees.feature_importances_


def _linear(problem: _Standardized) -> Floats:
    return _calibrated(problem, *_ridge(problem.X, problem.Y, problem.new)[1:])


def _polynomial(problem: _Standardized) -> Floats:
    n = len(problem.X)
    rows = np.vstack([problem.X, problem.new])
    rows = rows[:, np.argsort(-problem.relevance)[:_POLYNOMIAL_COLUMNS]]
    monomials, chosen = Monomials(rows[:n]), list[int]()
    predicted = np.tile(problem.Y.mean(axis=0), (len(rows), 1))
    for degree in (1, 2, None, None):
        more = monomials.extend(chosen, problem.Y - predicted[:n], degree=degree)
        if more != chosen:
            chosen, F = more, monomials.values(rows, more)
            if problem.labels is None:
                predicted = _ridge(F[:n], problem.Y, F)[2]
            else:
                predicted = problem.learn(LogisticRegression(), None, F[:n], F)
    return predicted[n:]


def _kernel(problem: _Standardized) -> Floats:
    """Try three widths, with all columns alike and with each weighted by its relevance."""
    n, width = problem.X.shape
    landmarks, tried = min(n, int(np.clip(n / 8, 160, 300))), []
    for weights in (np.full(width, 1 / width), problem.relevance):
        train, new = problem.X * np.sqrt(weights), problem.new * np.sqrt(weights)
        distances = euclidean_distances(train, train[:landmarks], squared=True)
        for gamma in (0.1, 0.5, 2.5):
            K = np.exp(-gamma * distances)
            strengths, axes = np.linalg.eigh(K[:landmarks])
            kept = strengths > 1e-8 * strengths[-1]
            whiten = axes[:, kept] / np.sqrt(strengths[kept])
            # With the identity as new rows, ridge returns what each landmark adds.
            probe = np.vstack([whiten, np.zeros(whiten.shape[1])])
            tried.append((*_ridge(K @ whiten, problem.Y, probe), gamma, train[:landmarks], new))
    _, left_out, probed, gamma, centres, new = min(tried, key=lambda trial: trial[0])
    K = np.exp(-gamma * euclidean_distances(new, centres, squared=True))
    return _calibrated(problem, left_out, K @ (probed[:-1] - probed[-1]) + probed[-1])


def _boosting(problem: _Standardized) -> Floats:
    outputs, root = problem.Y.shape[1], np.sqrt(len(problem.X))
    if outputs > (1 if problem.labels is None else _MOST_BOOSTED_OUTPUTS):
        return np.tile(problem.Y.mean(axis=0), (len(problem.new), 1))
    options = {
        "learning_rate": 0.15,
        "max_iter": int(np.clip(2 * root, 40, 80)),
        "max_leaf_nodes": int(np.clip(root / 4, 6, 20)),
        "min_samples_leaf": 8,
        "l2_regularization": 1,
        "max_bins": int(np.clip(3 * root, 63, 255)),
        "early_stopping": False,
    }
    kinds = ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor
    classifier, regressor = (kind(random_state=0, **options) for kind in kinds)
    return problem.learn(classifier, regressor, problem.X, problem.new)


def _network(problem: _Standardized) -> Floats:
    units = int(np.clip(len(problem.X) / 40, 12, 32))
    options = {"hidden_layer_sizes": (units,), "solver": "lbfgs", "alpha": 1.5, "max_iter": 80}
    kinds = neural_network.MLPClassifier, neural_network.MLPRegressor
    classifier, regressor = (kind(random_state=0, **options) for kind in kinds)
    return problem.learn(classifier, regressor, problem.X, problem.new)


# Each member after the extra trees, with the most rows that it is given.
_OTHERS: dict[str, tuple[Callable[[_Standardized], Floats], int]] = {
    "a linear model": (_linear, 50_000),
    "a sparse polynomial": (_polynomial, 4000),
    "kernel ridge": (_kernel, 3000),
    "gradient boosting": (_boosting, 50_000),
    "a small neural network": (_network, 4000),
}
MEMBERS = ("extra trees", *_OTHERS)
