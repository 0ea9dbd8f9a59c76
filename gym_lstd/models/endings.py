"""The chance that a step ends the episode."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit, logit

from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.models.losses import Logistic
from gym_lstd.models.perceptron import Perceptron, train
from gym_lstd.models.soap import Singles

Chance = Callable[[Singles], FloatArray]

_SURELY_TAKEN = 1500
_LANDMARKS = 100
_MOST_QUADRATIC = 16
_NATS_PER_SPLIT = 5.0
_DRAWS = 4
_NETWORKS, _NETWORK_STEPS = 3, 400
_MISCOUNT = 0.1
_SUREST = 1e-3
_NATS_TO_WIN, _ENOUGH = 2.0, 0.2  # in all, and for each ending


@dataclass(frozen=True, eq=False)
class _Cases:
    inputs: Singles
    ended: BoolArray
    weights: FloatArray
    episodes: IntArray

    def __getitem__(self, rows: BoolArray) -> "_Cases":
        return _Cases(self.inputs[rows], self.ended[rows], self.weights[rows], self.episodes[rows])


def fit_endings(
    arrivals: Singles,
    pairs: Singles,
    ended: BoolArray,
    episodes: IntArray,
    redraw: Callable[[IntArray], Singles],
    rng: np.random.Generator,
) -> Chance:
    """The classifier of rows `[arrival, pair]` that best predicts the endings of held-out episodes.

    Args:
        arrivals, pairs: each step's next state, and its state and action.
        redraw: the model's own arrivals for some rows. A classifier must end as many of these as of the
            real ones, since a sign of an ending that the model cannot draw is of no use.
    """
    if ended.all() or not ended.any():
        return lambda queries: np.full(len(queries), float(ended[0]))
    rows, weights = _telling_rows(arrivals, ended, rng)
    cases = _Cases(np.hstack([arrivals[rows], pairs[rows]]), ended[rows], weights, episodes[rows])
    arrival, pair = slice(arrivals.shape[1]), slice(arrivals.shape[1], None)
    tested = cases.episodes % 3 == 0
    if min((side & kind).sum() for side in (tested, ~tested) for kind in (cases.ended, ~cases.ended)) == 0:
        return _tree(arrival, cases)
    fitting, testing = cases[~tested], cases[tested]
    again = np.tile(rows[tested], _DRAWS)
    drawn, due = np.hstack([redraw(again), pairs[again]]), testing.weights @ testing.ended

    def surprise(fit: Callable[[_Cases], Chance]) -> float:
        chance = fit(fitting)
        chances = chance(testing.inputs)
        real, imagined = testing.weights @ chances, np.tile(testing.weights, _DRAWS) @ chance(drawn) / _DRAWS
        if abs(imagined - real) > _MISCOUNT * real + 2 * np.sqrt(real):
            return np.inf
        floor = min(_SUREST, due / testing.weights.sum())
        return float(-testing.weights @ np.log(np.where(testing.ended, chances, 1 - chances).clip(floor)))

    # A constant chance is no rival. A tree that finds no split is one, and where the state does matter, a
    # constant can win on one long episode and then let imagined ones run on far outside the data.
    best: Callable[[_Cases], Chance] = partial(_tree, arrival)
    least = surprise(best)
    for kind in partial(_quadratic, arrival), partial(_tree, pair), partial(_network, pair, rng):
        if least > _ENOUGH * due and (score := surprise(kind)) < least - _NATS_TO_WIN:
            best, least = kind, score
    return best(cases)


def _telling_rows(points: Singles, ended: BoolArray, rng: np.random.Generator) -> tuple[IntArray, FloatArray]:
    """A weighted sample of the rows that is thickest near the endings, where their edge must be found."""
    chances = np.full(len(points), _SURELY_TAKEN / ended.sum())
    ends = points[rng.permutation(np.flatnonzero(ended))[:_LANDMARKS]]
    others = points[~ended]
    gaps = np.min(np.vecdot(ends, ends) - 2 * others @ ends.T, axis=1) + np.vecdot(others, others)
    chances[~ended] = _SURELY_TAKEN / (1 + np.lexsort([rng.random(len(gaps)), gaps]).argsort())
    rows = np.flatnonzero(rng.random(len(points)) < chances)
    return rows, 1 / np.minimum(chances[rows], 1)


def _tree(columns: slice, cases: _Cases) -> Chance:
    from sklearn.tree import DecisionTreeClassifier

    least_gain = _NATS_PER_SPLIT / np.log(2) / cases.weights.sum()
    tree = DecisionTreeClassifier(criterion="entropy", min_impurity_decrease=least_gain, random_state=0)
    nodes = tree.fit(cases.inputs[:, columns], cases.ended, cases.weights).tree_
    chances = nodes.value[:, 0, 1].copy()
    return lambda queries: chances[nodes.apply(np.ascontiguousarray(queries[:, columns]))]


def _quadratic(columns: slice, cases: _Cases) -> Chance:
    from sklearn.linear_model import LogisticRegression

    inputs = cases.inputs[:, columns]
    width = inputs.shape[1]
    first, second = np.triu_indices(width) if width <= _MOST_QUADRATIC else np.diag_indices(width)
    terms = np.hstack([inputs, inputs[:, first] * inputs[:, second]], dtype=np.float64)
    fit = LogisticRegression(C=1e4, solver="newton-cholesky", tol=1e-7, max_iter=25)
    with warnings.catch_warnings(action="ignore"):  # a fit that has not converged loses on held-out episodes
        fit.fit(terms, cases.ended, cases.weights)
    linear, products = fit.coef_[0, :width], np.zeros((width, width))
    products[first, second] = fit.coef_[0, width:]

    def chance(queries: Singles) -> FloatArray:
        points = queries[:, columns]
        return np.asarray(expit(np.vecdot(points @ products + linear, points) + fit.intercept_[0]))

    return chance


def _network(columns: slice, rng: np.random.Generator, cases: _Cases) -> Chance:
    """The mean of a few, since endings are rare and each one fits some of their noise."""
    inputs, loss, networks = cases.inputs[:, columns], Logistic(cases.ended, cases.weights), []
    for part in range(_NETWORKS):
        networks.append(network := Perceptron.random([inputs.shape[1], 32, 32, 1], rng))
        network.layers[-1][-1] = logit(np.average(cases.ended, weights=cases.weights))
        train(network, inputs, loss, cases.episodes % 5 == part, _NETWORK_STEPS, rng)
    return lambda queries: np.mean([expit(one(queries[:, columns])[:, 0]) for one in networks], axis=0)
