"""Three ways to turn state features into features of a state and an action."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property, reduce
from operator import add

import numpy as np
from scipy import sparse

from gym_lstd import spaces
from gym_lstd.checks import FloatArray, IntArray, Matrix
from gym_lstd.control.dynamics import Dynamics
from gym_lstd.control.policy import LSPIPolicy
from gym_lstd.control.rows import MOST_DENSE_CODES, FeatureRows
from gym_lstd.control.world import lasting_values
from gym_lstd.features.base import indicator_matrix, scale_columns, side_by_side
from gym_lstd.policies import sample_actions
from gym_lstd.solvers import Fit, Problem
from gym_lstd.solvers.operators import ALL, Index
from gym_lstd.spaces import Batch

_CAUTION = 1.0  # standard errors


class Coding(ABC):
    """Q as a linear function of `phi`, the features of the logged states and actions."""

    name: str
    intercept = True

    def __init__(self, rows: FeatureRows, phi: Matrix) -> None:
        self.rows, self.experience, self._phi = rows, rows.experience, phi
        self.rewards, self.discounts = self.experience.batch.rewards, rows.discounts
        self._last: Problem | None = None
        self._last_chosen = np.zeros(0, np.int64)

    @cached_property
    def first(self) -> Problem:
        """The problem of evaluating the policy that acts at random."""
        return self._problem(self.random_next_phi(), self.rewards, self.discounts, n_folds=5)

    def problem(self, chosen: IntArray, rewards: FloatArray, discounts: FloatArray) -> Problem:
        """The problem of evaluating a policy that takes these actions in the next states.

        Successive policies mostly agree, so a dense problem is the last one, corrected where they do not.
        """
        last = self._last
        if last and not sparse.issparse(last.rows.phi) and np.array_equal(discounts, last.rows.discounts):
            next_phi = last.rows.next_phi.copy()
            if len(changed := np.flatnonzero(chosen != self._last_chosen)):
                next_phi[changed] = self.next_phi(chosen[changed], changed)
            problem = last.with_next(next_phi, rewards)
        else:
            problem = self._problem(self.next_phi(chosen, ALL), rewards, discounts, n_folds=2)
        self._last, self._last_chosen = problem, chosen
        return problem

    def _problem(self, next_phi: Matrix, rewards: FloatArray, discounts: FloatArray, n_folds: int) -> Problem:
        return Problem(
            self._phi,
            rewards,
            next_phi,
            standardize=False,
            intercept=self.intercept,
            discounts=discounts,
            n_folds=n_folds,
        )

    def logged_q(self, fit: Fit) -> FloatArray:
        return np.asarray(self._phi @ fit.coef + fit.intercept)

    @property
    def _even_chances(self) -> FloatArray:
        return np.asarray(self.rows.allowed / self.rows.allowed.sum(axis=1, keepdims=True))

    def random_next_phi(self) -> Matrix:
        """The features of each next state and a random action, or their mean over the actions."""
        return self.next_phi(sample_actions(self._even_chances, self.experience.rng), ALL)

    @abstractmethod
    def next_phi(self, chosen: IntArray, rows: Index) -> Matrix:
        """The features of the next states of `rows` and these actions."""

    @abstractmethod
    def read(self, fit: Fit) -> tuple[LSPIPolicy, FloatArray]:
        """The greedy policy of a fit, and its Q-values in the next states."""


class Table(Coding):
    """One weight per state and action. A state that the data never leave has the worst value.

    Under pessimism an action must beat its state's commonest one by a margin, which is the standard error
    that it has beyond that action's for being rarer.
    """

    name = "table"
    intercept = False

    def __init__(self, rows: FeatureRows) -> None:
        assert rows.coverage is not None
        experience, self._tried = rows.experience, rows.coverage.tried
        self._worst = lasting_values(experience.batch, experience.gamma).min()
        self._next_states = sparse.csr_array(rows.next_phi)
        known = (rows.coverage(rows.next_phi) & rows.allowed).any(axis=1)
        self._pairs = experience.actions.taken * len(self._tried) + rows.phi.nonzero()[1]
        super().__init__(rows, indicator_matrix(self._pairs[:, np.newaxis], self._tried.size))
        self.rewards = self.rewards + self.discounts * ~known * self._worst
        self.discounts = self.discounts * known

    def random_next_phi(self) -> Matrix:
        return _products(self._even_chances, self._next_states)

    def next_phi(self, chosen: IntArray, rows: Index) -> Matrix:
        return _in_blocks(chosen, self._tried.shape[1], self._next_states[rows])

    def read(self, fit: Fit) -> tuple[LSPIPolicy, FloatArray]:
        table = np.where(self._tried, fit.coef.reshape(-1, len(self._tried)).T, self._worst)
        if self.experience.pessimistic:
            table = table - self._margins(table)
        return self.rows.policy(table, np.zeros(table.shape[1])), self._next_states @ table

    def _margins(self, table: FloatArray) -> FloatArray:
        following = np.where(self.rows.allowed, self._next_states @ table, -np.inf).max(axis=1)
        targets = self.rewards + self.discounts * following

        def totals(values: FloatArray | None) -> FloatArray:
            return np.bincount(self._pairs, values, table.size).reshape(-1, len(table)).T.astype(np.float64)

        counts = totals(None)
        means = totals(targets) / counts.clip(1)
        squares = totals((targets - means.T.ravel()[self._pairs]) ** 2).sum(axis=1, keepdims=True)
        variances = squares / (counts - 1).clip(0).sum(axis=1, keepdims=True).clip(1)
        rarity = 1 / counts.clip(1) - 1 / counts.max(axis=1, keepdims=True).clip(1)
        return np.asarray(_CAUTION * np.sqrt(variances * rarity))


class SharedTerms(Coding):
    """`Q(s, a) = phi(s) @ w + code(a) @ U @ phi(s)`: one value for all actions, and their departures from it.

    A block of features per action spans the same functions, but a penalty then shrinks each block on its
    own, and the errors swamp the small gaps between actions.
    """

    name = "shared"

    def __init__(self, rows: FeatureRows) -> None:
        phi, actions = rows.phi, rows.experience.actions
        self._mean = np.zeros(phi.shape[1]) if sparse.issparse(phi) else phi.mean(axis=0)
        # Among many actions, indicators keep a row as short as it is among two.
        self._indicated = actions.exact_codes is None and actions.codes.shape[1] > MOST_DENSE_CODES
        codes = np.eye(len(actions.codes)) if self._indicated else actions.codes
        self._scale, self._codes = rows.scale, _with_constant(codes)
        self._next_states, states = self._standardised(rows.next_phi), self._standardised(phi)
        exact = None if self._indicated else _products(_with_constant(actions.taken_codes), states)
        super().__init__(rows, self._pair(actions.taken, states) if exact is None else exact)

    def _standardised(self, phi: Matrix) -> Matrix:
        return _with_constant(scale_columns(phi if sparse.issparse(phi) else phi - self._mean, self._scale))

    def _pair(self, chosen: IntArray, states: Matrix) -> Matrix:
        if self._indicated:
            return side_by_side([states, _in_blocks(chosen, len(self._codes), states)])
        return _products(self._codes[chosen], states)

    def random_next_phi(self) -> Matrix:
        if self._indicated:
            return super().random_next_phi()
        return _products(self._even_chances @ self._codes, self._next_states)

    def next_phi(self, chosen: IntArray, rows: Index) -> Matrix:
        return self._pair(chosen, self._next_states[rows])

    def read(self, fit: Fit) -> tuple[LSPIPolicy, FloatArray]:
        per_action = (self._codes @ fit.coef.reshape(self._codes.shape[1], -1)).T
        weights = per_action[1:] * self._scale[:, np.newaxis]
        offsets = fit.intercept + per_action[0] - self._mean @ weights
        return self.rows.policy(weights, offsets), self._next_states @ per_action + fit.intercept


class LookAhead(Coding):
    """`Q(s, a) = phi(expected next state) @ w + code(a) @ u`.

    Where an action only nudges the state, its worth is too small to see in the temporal differences of a
    small batch. Its nudge is easy to see, and the slope of the value then tells the worth.
    """

    name = "lookahead"

    def __init__(self, rows: FeatureRows, dynamics: Dynamics) -> None:
        batch, actions = rows.experience.batch, rows.experience.actions
        self._features, self._dynamics, self._scale = rows.features, dynamics, rows.scale
        self._codes, self._following = actions.codes, batch.next_observations
        super().__init__(rows, self._pair(batch.observations, actions.taken, actions.taken_codes))

    def _pair(self, observations: Batch, chosen: IntArray, codes: FloatArray) -> Matrix:
        phi = self._features(self._dynamics.successors(observations, chosen))
        return side_by_side([scale_columns(phi, self._scale), codes])

    def random_next_phi(self) -> Matrix:
        parts = (
            sparse.diags_array(chances) @ self.next_phi(np.full(len(chances), action), ALL)
            for action, chances in enumerate(self._even_chances.T)
        )
        return reduce(add, parts)

    def next_phi(self, chosen: IntArray, rows: Index) -> Matrix:
        return self._pair(spaces.take(self._following, rows), chosen, self._codes[chosen])

    def read(self, fit: Fit) -> tuple[LSPIPolicy, FloatArray]:
        shared, own = np.split(fit.coef, [len(self._scale)])
        weights, offsets = shared * self._scale, fit.intercept + self._codes @ own
        policy = self.rows.policy(weights[:, np.newaxis], offsets, self._dynamics)
        return policy, replace(policy, coverage=None, available=None).q_values(self._following)


def _in_blocks(blocks: IntArray, n_blocks: int, phi: Matrix) -> Matrix:
    """Each row of `phi` in its own one of several blocks of columns."""
    phi = sparse.csr_array(phi)
    columns = phi.indices + (blocks * phi.shape[1]).repeat(np.diff(phi.indptr))
    return sparse.csr_array((phi.data, columns, phi.indptr), shape=(len(blocks), n_blocks * phi.shape[1]))


def _with_constant(matrix: Matrix) -> Matrix:
    return side_by_side([np.ones((matrix.shape[0], 1)), matrix])


def _products(codes: FloatArray, phi: Matrix) -> Matrix:
    """Row by row, `phi` times each code in turn."""
    if not sparse.issparse(phi):
        return (codes[:, :, np.newaxis] * phi[:, np.newaxis]).reshape(len(phi), -1)
    return sparse.hstack([sparse.diags_array(code) @ phi for code in codes.T], format="csr")
