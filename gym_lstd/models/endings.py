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
_NETWORK_STEPS = 400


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
    """The simplest classifier of rows `[arrival, pair]` that no other clearly beats on held-out episodes.

    Args:
        arrivals, pairs: each step's next state, and its state and action.
        redraw: the model's own arrivals for some rows. Classifiers are judged on these, since a sign of an
            ending that the model cannot draw is of no use.
    """
    if ended.all() or not ended.any():
        return partial(_always, float(ended[0]))
    rows, weights = _telling_rows(arrivals, ended, rng)
    cases = _Cases(np.hstack([arrivals[rows], pairs[rows]]), ended[rows], weights, episodes[rows])
    arrival, pair = slice(arrivals.shape[1]), slice(arrivals.shape[1], None)
    tested = cases.episodes % 3 == 0
    if min((side & kind).sum() for side in (tested, ~tested) for kind in (cases.ended, ~cases.ended)) == 0:
        return _tree(arrival, cases)
    fitting, testing = cases[~tested], cases[tested]
    drawn = [np.hstack([redraw(rows[tested]), pairs[rows[tested]]]) for _ in range(_DRAWS)]

    def errors(fit: Callable[[_Cases], Chance]) -> FloatArray:
        """Brier's score of the mean over draws, in each episode. Products of different draws are unbiased."""
        misses = np.array(list(map(fit(fitting), drawn))) - testing.ended
        squares = (misses.sum(axis=0) ** 2 - (misses**2).sum(axis=0)) / (_DRAWS * (_DRAWS - 1))
        return np.asarray(np.bincount(testing.episodes, testing.weights * squares))

    best: Callable[[_Cases], Chance] = partial(_tree, arrival)
    least = errors(best)
    rivals = [partial(_quadratic, arrival), partial(_tree, pair), partial(_network, pair, rng)]
    for rival in [*rivals, _constant]:
        if least.sum() <= 0.02 * testing.weights @ testing.ended:
            break
        gains = least - (scores := errors(rival))
        if gains.sum() > np.sqrt(gains @ gains):
            best, least = rival, scores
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


def _always(chance: float, queries: Singles) -> FloatArray:
    return np.full(len(queries), chance)


def _constant(cases: _Cases) -> Chance:
    return partial(_always, float(np.average(cases.ended, weights=cases.weights)))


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
    inputs = cases.inputs[:, columns]
    network = Perceptron.random([inputs.shape[1], 32, 32, 1], rng)
    network.layers[-1][-1] = logit(np.average(cases.ended, weights=cases.weights))
    train(network, inputs, Logistic(cases.ended, cases.weights), cases.episodes % 5 == 0, _NETWORK_STEPS, rng)
    return lambda queries: expit(network(queries[:, columns])[:, 0])
