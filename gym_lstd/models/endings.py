"""The chance that a step ends the episode."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import expit

from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.models.soap import Singles

Chance = Callable[[Singles], FloatArray]

_SURELY_TAKEN = 1500
_LANDMARKS = 100
_MOST_QUADRATIC = 16
_NATS_PER_SPLIT = 5.0
_CLEARLY = 0.9


def fit_endings(
    inputs: Singles, n_next: int, ended: BoolArray, episodes: IntArray, rng: np.random.Generator
) -> Chance:
    """A constant, a tree or a quadratic boundary, whichever does best on held-out episodes.

    Args:
        inputs: `n_next` columns of the next state, then those of the state and action.
    """
    if ended.all() or not ended.any():
        return _constant(inputs, ended, np.ones(len(ended)))
    rows, weights = _telling_rows(inputs[:, :n_next], ended, rng)
    inputs, ended, half = inputs[rows], ended[rows], episodes[rows] % 2 == 0
    if min((side & kind).sum() for side in (half, ~half) for kind in (ended, ~ended)) == 0:
        return _tree(n_next, inputs, ended, weights)
    best, least = _constant, np.inf
    for fit in (
        _constant,
        partial(_tree, n_next),
        partial(_quadratic, n_next),
        partial(_tree, inputs.shape[1]),
    ):
        chances = fit(inputs[half], ended[half], weights[half])(inputs[~half])
        error = weights[~half] @ (chances - ended[~half]) ** 2
        if error < _CLEARLY * least or (best is _constant and error < 0.99 * least):
            best, least = fit, error
        if not least:
            break
    return best(inputs, ended, weights)


def _telling_rows(points: Singles, ended: BoolArray, rng: np.random.Generator) -> tuple[IntArray, FloatArray]:
    """A weighted sample of the rows that is thickest near the endings, where their edge must be found."""
    chances = np.full(len(points), _SURELY_TAKEN / max(ended.sum(), 1))
    ends = points[rng.permutation(np.flatnonzero(ended))[:_LANDMARKS]]
    others = points[~ended]
    gaps = np.min(np.vecdot(ends, ends) - 2 * others @ ends.T, axis=1) + np.vecdot(others, others)
    chances[~ended] = _SURELY_TAKEN / (1 + gaps.argsort().argsort())
    rows = np.flatnonzero(rng.random(len(points)) < chances)
    return rows, 1 / np.minimum(chances[rows], 1)


def _constant(inputs: Singles, ended: BoolArray, weights: FloatArray) -> Chance:
    chance = np.average(ended, weights=weights)
    return lambda queries: np.full(len(queries), chance)


def _tree(width: int, inputs: Singles, ended: BoolArray, weights: FloatArray) -> Chance:
    from sklearn.tree import DecisionTreeClassifier

    least_gain = _NATS_PER_SPLIT / np.log(2) / weights.sum()
    tree = DecisionTreeClassifier(criterion="entropy", min_impurity_decrease=least_gain, random_state=0)
    nodes = tree.fit(inputs[:, :width], ended, weights).tree_
    chances = nodes.value[:, 0, 1].copy()
    return lambda queries: chances[nodes.apply(np.ascontiguousarray(queries[:, :width]))]


def _quadratic(width: int, inputs: Singles, ended: BoolArray, weights: FloatArray) -> Chance:
    from sklearn.linear_model import LogisticRegression

    first, second = np.triu_indices(width) if width <= _MOST_QUADRATIC else np.diag_indices(width)
    terms = np.hstack([inputs[:, :width], inputs[:, first] * inputs[:, second]], dtype=np.float64)
    with warnings.catch_warnings(action="ignore"):  # a fit that has not converged loses on held-out episodes
        fit = LogisticRegression(C=1e4, solver="newton-cholesky", tol=1e-7, max_iter=25).fit(
            terms, ended, weights
        )
    linear, products = fit.coef_[0, :width], np.zeros((width, width))
    products[first, second] = fit.coef_[0, width:]

    def chance(queries: Singles) -> FloatArray:
        points = queries[:, :width]
        return np.asarray(expit(np.vecdot(points @ products + linear, points) + fit.intercept_[0]))

    return chance
