"""A model of the policy that made a log: what it does, what it never does, and what it knew besides."""

import warnings
from typing import TYPE_CHECKING

import numpy as np
from gymnasium.spaces import Discrete

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.models.columns import as_matrix, like, limits
from gym_lstd.models.noise import Donors, tree_rows
from gym_lstd.models.sparse.regression import Regressions, fit_sparse
from gym_lstd.models.sparse.search import Grid
from gym_lstd.models.variables import Variables
from gym_lstd.policies import Policy, sample_actions
from gym_lstd.spaces import Batch
from gym_lstd.transitions import Transitions

if TYPE_CHECKING:
    from sklearn.tree._tree import Tree

_FEWEST_ROWS, _MOST_ROWS = 20, 30_000
_TELLING = 7.0  # rows that were due; none comes by chance less than once in a thousand
_MOST_BLUR = 2.0
_FEW_COLUMNS = 32


class LoggerModel(Policy):
    """Sparse regressions for the mean of each action. Around that, a tree of chances or borrowed noise.

    Attributes:
        relevant: the variables that the means depend on.
    """

    def __init__(self, log: Transitions, variables: Variables) -> None:
        observations, actions = spaces.take(
            (log.observations, log.actions), slice(None, None, 1 + len(log) // _MOST_ROWS)
        )
        self._variables, self._space, self._example = (
            variables,
            log.action_space,
            spaces.take(actions, slice(0)),
        )
        states, taken = variables.states(observations), as_matrix(actions).T
        grid = Grid.of(states, variables.ordered[: len(states)])
        self._means = Regressions([fit_sparse(grid, column) for column in taken])
        self.relevant = np.array(sorted(self._means.terms.columns), np.int64)
        self._read = np.arange(len(states)) if len(states) <= _FEW_COLUMNS else self.relevant
        inputs, means = self._inputs(observations)
        if isinstance(self._space, Discrete):
            codes = np.asarray(actions) - self._space.start
            self._tree, self._counts = _chance_tree(inputs, codes, int(self._space.n))
            self._never = _never_taken(
                self._counts,
                np.bincount(np.asarray(log.actions) - self._space.start, minlength=int(self._space.n)),
            )
        else:
            errors = taken - means
            self._donors = Donors(inputs, errors, np.ones(taken.shape[1]))
            # The next record may lie as far again beyond the last as that does beyond the tenth.
            ranked = np.sort(errors, axis=1)[:, [0, min(9, len(errors.T) - 1), -min(10, len(errors.T)), -1]]
            slack = 1e-5 * np.abs(taken).max(axis=1)
            self._reach = 2 * ranked[:, 0] - ranked[:, 1] - slack, 2 * ranked[:, 3] - ranked[:, 2] + slack

    def _inputs(self, observations: Batch) -> tuple[FloatArray, FloatArray]:
        states = self._variables.states(observations)
        means = self._means(states)
        return np.concatenate([states[self._read], means]), means

    def _leaves(self, observations: Batch) -> IntArray:
        return np.asarray(self._tree.apply(tree_rows(self._inputs(observations)[0])))

    def act(self, observations: Batch, rng: np.random.Generator, masks: BoolArray | None = None) -> Batch:
        if isinstance(self._space, Discrete):
            counts = self._counts[self._leaves(observations)]
            return sample_actions(counts / counts.sum(axis=1, keepdims=True), rng) + int(self._space.start)
        inputs, means = self._inputs(observations)
        low, high, discrete = limits(self._space)
        drawn = (means + self._donors.errors[:, self._donors.draw(inputs, rng)]).T.clip(low, high)
        return like(np.where(discrete, drawn.round(), drawn), self._example)

    def departures(self, observations: Batch, actions: Batch) -> FloatArray:
        """A row for each column of the actions, less its mean."""
        return np.asarray(as_matrix(actions).T - self._inputs(observations)[1])

    def oddness(self, observations: Batch, actions: Batch) -> FloatArray:
        """How unusual each action is: the logarithm of its chance, or its departures from the mean."""
        if not isinstance(self._space, Discrete):
            return self.departures(observations, actions)
        leaves = self._leaves(observations)
        counts = self._counts[leaves, np.asarray(actions) - self._space.start]
        return np.asarray(np.log((counts + 0.5) / self._counts.sum(axis=1)[leaves])[np.newaxis])

    def never_takes(self, observations: Batch, actions: Batch) -> BoolArray:
        """Whether the log shows that the logger does not take each action there."""
        if isinstance(self._space, Discrete):
            return np.asarray(
                self._never[self._leaves(observations), np.asarray(actions) - self._space.start]
            )
        errors, (low, high) = self.oddness(observations, actions).T, self._reach
        return np.asarray(((errors < low) | (errors > high)).any(axis=1))

    def unconfounding(self, log: Transitions) -> FloatArray:
        """Weights under which the actions depend on nothing but the observations.

        Any function of the observation and the action, over the logged probability, will do (Robins, Hernan
        and Brumback, 2000). The one of least variance is E[1 / p] / E[1 / p^2], which is taken as for a
        lognormal p.
        """
        if log.action_probabilities is None:
            return np.ones(len(log))
        surprisal, some = -np.log(log.action_probabilities), slice(None, None, 1 + len(log) // _MOST_ROWS)
        inputs = np.concatenate(
            [self._variables(log.observations, log.actions), self.oddness(log.observations, log.actions)]
        )
        grid = self._variables.grid(inputs[:, some])
        errors = surprisal - fit_sparse(grid, surprisal[some])(inputs)
        weights = np.exp(errors - 1.5 * fit_sparse(grid, errors[some] ** 2)(inputs).clip(0, _MOST_BLUR))
        return np.asarray(weights / weights.mean())


def _chance_tree(inputs: FloatArray, codes: IntArray, n_actions: int) -> "tuple[Tree, IntArray]":
    """A tree whose splits pass Akaike's criterion and the search for them, and each node's actions."""
    from sklearn.tree import DecisionTreeClassifier

    rows = tree_rows(inputs)
    least_gain = (len(np.unique(codes)) + np.log(100 * len(inputs))) / len(codes) / np.log(2)
    tree = DecisionTreeClassifier(
        criterion="entropy", min_samples_leaf=_FEWEST_ROWS, min_impurity_decrease=least_gain, random_state=0
    )
    with warnings.catch_warnings(action="ignore"):  # it remarks on many classes
        nodes = tree.fit(rows, codes).tree_
    counts = np.bincount(nodes.apply(rows) * n_actions + codes, minlength=nodes.node_count * n_actions)
    return nodes, counts.reshape(-1, n_actions)


def _never_taken(counts: IntArray, totals: IntArray) -> BoolArray:
    """Where an action is missing, though it was due at the rate at which the logger explores it elsewhere."""
    sizes = counts.sum(axis=1, keepdims=True)
    unusual = counts < counts.max(axis=1, keepdims=True)
    explored = (counts * unusual).sum(axis=0)
    others = (sizes * unusual).sum(axis=0) - sizes
    is_explained = (explored >= 3) & (sizes * explored < _TELLING * others)
    return np.asarray(((counts == 0) & ~is_explained) | (totals == 0))
