"""Regression trees: grown greedily on a sample, or searched for on the whole world."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from erm_magic.core.theory.worlds import Array, Truth

# By dimension: the equal cells of each axis, at whose edges the search cuts, and its levels.
_CELLS = {1: 128, 2: 16}
_SEARCHED_LEVELS = {1: 5, 2: 4}

Box = tuple[int, ...]


def grow(depth: int, x: Array, y: Array, *, at: Array) -> Array:
    """Return the predictions ``at`` some points of a tree that is grown one best cut at a time."""
    from sklearn.tree import DecisionTreeRegressor

    tree = DecisionTreeRegressor(max_depth=depth, random_state=0)
    tree.fit(x.astype(np.float32), np.array(y, float), check_input=False)
    return np.asarray(tree.predict(at.astype(np.float32), check_input=False))


def best_tree(truth: Truth, depth: int) -> Array:
    """Return, at the nodes, the best tree of this depth that was found for the world.

    Greedy growth is blind where no single cut helps, as on xor. So the top levels are also chosen
    together, as the best of all trees that cut on a grid, and greedy growth goes on from there.
    """
    nodes, dimension, counted = truth.nodes, truth.nodes.shape[1], truth.weights > 0
    levels = min(depth, _SEARCHED_LEVELS[dimension])
    cells, searched = _cells(nodes), np.empty(len(nodes))
    for box in _leaves(_scores(truth), levels, (0, _CELLS[dimension]) * dimension):
        inside = ((cells >= box[::2]) & (cells < box[1::2])).all(axis=1)
        x, y = nodes[inside & counted], truth.values[inside & counted]
        searched[inside] = (
            grow(depth - levels, x, y, at=nodes[inside]) if depth > levels else y.mean()
        )
    greedy = grow(depth, nodes[counted], truth.values[counted], at=nodes)
    return min(greedy, searched, key=lambda tree: float(truth.excess(tree)))


def _cells(nodes: Array) -> NDArray[np.intp]:
    count = _CELLS[nodes.shape[1]]
    return np.minimum(((nodes + 1) / 2 * count).astype(np.intp), count - 1)


@lru_cache(maxsize=2)
def _scores(truth: Truth) -> list[Array]:
    """Return, by depth, the most squared error that a tree explains in every box of cells.

    A box is indexed by its first and last edge on each axis in turn.
    """
    dimension, cells = truth.nodes.shape[1], _cells(truth.nodes)
    centred = truth.values - truth.values @ truth.weights
    mass, total = (_box_sums(cells, truth.weights * values) for values in (1, centred))
    valid = _box_sums(cells, truth.weights > 0) > 0
    edges: Any = np.indices(mass.shape, sparse=True)
    for first, last in zip(edges[::2], edges[1::2], strict=True):
        valid &= first < last
    scores = [np.where(valid, total**2 / np.where(valid, mass, 1), -np.inf)]
    for _ in range(_SEARCHED_LEVELS[dimension]):
        deeper = scores[-1].copy()
        for axis in range(0, 2 * dimension, 2):
            below, out = (np.moveaxis(a, (axis, axis + 1), (0, 1)) for a in (scores[-1], deeper))
            for cut in range(1, _CELLS[dimension]):
                across = out[:cut, cut + 1 :]
                halves = below[:cut, cut, None] + below[None, cut, cut + 1 :]
                np.maximum(across, halves, out=across)
        scores.append(deeper)
    return scores


def _box_sums(cells: NDArray[np.intp], values: NDArray[Any]) -> Array:
    dimension = cells.shape[1]
    sums = np.zeros((_CELLS[dimension] + 1,) * dimension)
    np.add.at(sums, tuple(cells.T + 1), values)
    for axis in range(0, 2 * dimension, 2):
        running = sums.cumsum(axis=axis)
        sums = np.expand_dims(running, axis) - np.expand_dims(running, axis + 1)
    return sums


def _leaves(scores: list[Array], depth: int, box: Box) -> Iterator[Box]:
    """Yield the leaves of the best tree in a box."""
    halves = [
        ((*box[: i + 1], cut, *box[i + 2 :]), (*box[:i], cut, *box[i + 1 :]))
        for i in range(0, len(box), 2)
        for cut in range(box[i] + 1, box[i + 1])
    ]
    if not (depth and halves):
        yield box
        return
    for half in max(halves, key=lambda pair: sum(scores[depth - 1][half] for half in pair)):
        yield from _leaves(scores, depth - 1, half)
