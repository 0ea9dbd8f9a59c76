"""Three ways to turn state features into features of a state and an action."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from scipy import sparse

from gym_lstd.checks import FloatArray, IntArray, Matrix
from gym_lstd.control.dynamics import Dynamics
from gym_lstd.control.experience import Experience
from gym_lstd.control.policy import LSPIPolicy
from gym_lstd.control.simulator import lasting_values
from gym_lstd.features.base import side_by_side
from gym_lstd.solvers import Fit, Problem
from gym_lstd.solvers.operators import ALL, Index


class Coding(ABC):
    """Q as a linear function of `phi`, the features of the logged states and actions."""

    name: str
    intercept = True

    def __init__(self, experience: Experience, phi: Matrix) -> None:
        self.experience, self._phi = experience, phi
        self.rewards, self.discounts = experience.batch.rewards, experience.discounts
        self._last: Problem | None = None
        self._last_chosen = np.zeros(0, np.int64)

    @cached_property
    def first(self) -> Problem:
        """The problem of evaluating the policy that acts at random."""
        allowed = self.experience.allowed
        next_phi = self.next_phi(allowed / allowed.sum(axis=1, keepdims=True), ALL)
        return self._problem(next_phi, self.rewards, self.discounts, n_folds=5)

    def problem(self, chosen: IntArray, rewards: FloatArray, discounts: FloatArray) -> Problem:
        """The problem of evaluating a policy that takes these actions in the next states.

        Successive policies mostly agree, so a dense problem is the last one, corrected where they do not.
        """
        certain, last = np.eye(self.experience.allowed.shape[1])[chosen], self._last
        if last and not sparse.issparse(last.rows.phi) and np.array_equal(discounts, last.rows.discounts):
            next_phi = last.rows.next_phi.copy()
            if len(changed := np.flatnonzero(chosen != self._last_chosen)):
                next_phi[changed] = self.next_phi(certain[changed], changed)
            problem = last.with_next(next_phi, rewards)
        else:
            problem = self._problem(self.next_phi(certain, ALL), rewards, discounts, n_folds=2)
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

    @abstractmethod
    def next_phi(self, probabilities: FloatArray, rows: Index) -> Matrix:
        """The expected features of the next states of `rows` and an action drawn with these probabilities."""

    @abstractmethod
    def read(self, fit: Fit) -> tuple[LSPIPolicy, FloatArray]:
        """The greedy policy of a fit, and its Q-values in the next states."""


class Table(Coding):
    """One weight per state and action. A state that the data never leave has the worst value."""

    name = "table"
    intercept = False

    def __init__(self, experience: Experience) -> None:
        assert experience.coverage is not None
        self._tried = experience.coverage.tried
        self._worst = lasting_values(experience.batch, experience.gamma).min()
        self._next_states = sparse.csr_array(experience.next_phi)
        known = (experience.coverage(experience.next_phi) & experience.allowed).any(axis=1)
        taken = np.eye(self._tried.shape[1])[experience.actions.taken]
        super().__init__(experience, _products(taken, sparse.csr_array(experience.phi)))
        self.rewards = self.rewards + self.discounts * ~known * self._worst
        self.discounts = self.discounts * known

    def next_phi(self, probabilities: FloatArray, rows: Index) -> Matrix:
        return _products(probabilities, self._next_states[rows])

    def read(self, fit: Fit) -> tuple[LSPIPolicy, FloatArray]:
        table = np.where(self._tried, fit.coef.reshape(-1, len(self._tried)).T, self._worst)
        return self.experience.policy(table, np.zeros(table.shape[1])), self._next_states @ table


class SharedTerms(Coding):
    """`Q(s, a) = phi(s) @ w + code(a) @ U @ phi(s)`: one value for all actions, and their departures from it.

    A block of features per action spans the same functions, but a penalty then shrinks each block on its
    own, and the errors swamp the small gaps between actions.
    """

    name = "shared"

    def __init__(self, experience: Experience) -> None:
        phi, actions = experience.phi, experience.actions
        self._mean = np.zeros(phi.shape[1]) if sparse.issparse(phi) else phi.mean(axis=0)
        self._scale, self._codes = experience.scale, _with_constant(actions.codes)
        self._next_states = self._standardised(experience.next_phi)
        phi = _products(_with_constant(actions.taken_codes), self._standardised(phi))
        super().__init__(experience, phi)

    def _standardised(self, phi: Matrix) -> Matrix:
        if sparse.issparse(phi):
            return _with_constant(phi @ sparse.diags_array(self._scale))
        return _with_constant((phi - self._mean) * self._scale)

    def next_phi(self, probabilities: FloatArray, rows: Index) -> Matrix:
        return _products(probabilities @ self._codes, self._next_states[rows])

    def read(self, fit: Fit) -> tuple[LSPIPolicy, FloatArray]:
        per_action = (self._codes @ fit.coef.reshape(self._codes.shape[1], -1)).T
        weights = per_action[1:] * self._scale[:, np.newaxis]
        offsets = fit.intercept + per_action[0] - self._mean @ weights
        return self.experience.policy(weights, offsets), self._next_states @ per_action + fit.intercept


class LookAhead(Coding):
    """`Q(s, a) = phi(expected next state) @ w + code(a) @ u`.

    Where an action only nudges the state, its worth is too small to see in the temporal differences of a
    small batch. Its nudge is easy to see, and the slope of the value then tells the worth.
    """

    name = "lookahead"

    def __init__(self, experience: Experience, dynamics: Dynamics, expected: FloatArray) -> None:
        batch, actions = experience.batch, experience.actions
        self._dynamics, self._scale, self._codes = dynamics, experience.scale, actions.codes
        self._successors = experience.features(dynamics.successors(batch.next_observations))
        phi = experience.features(dynamics.move(batch.observations, expected[:, :-2]))
        super().__init__(experience, self._join(phi, actions.taken_codes))

    def _join(self, phi: Matrix, codes: FloatArray) -> Matrix:
        return side_by_side([phi * self._scale, codes])

    def next_phi(self, probabilities: FloatArray, rows: Index) -> Matrix:
        n, n_actions = self.experience.allowed.shape
        places, chosen = probabilities.nonzero()
        successors = np.arange(n)[rows][places] * n_actions + chosen
        mixing = sparse.csr_array(
            (probabilities[places, chosen], (places, successors)), shape=(len(probabilities), n * n_actions)
        )
        return self._join(mixing @ self._successors, probabilities @ self._codes)

    def read(self, fit: Fit) -> tuple[LSPIPolicy, FloatArray]:
        shared, own = np.split(fit.coef, [len(self._scale)])
        weights, offsets = shared * self._scale, fit.intercept + self._codes @ own
        next_q = (self._successors @ weights).reshape(-1, len(offsets)) + offsets
        return self.experience.policy(weights[:, np.newaxis], offsets, self._dynamics), next_q


def _with_constant(matrix: Matrix) -> Matrix:
    return side_by_side([np.ones((matrix.shape[0], 1)), matrix])


def _products(codes: FloatArray, phi: Matrix) -> Matrix:
    """Row by row, `phi` times each code in turn."""
    if not sparse.issparse(phi):
        return (codes[:, :, np.newaxis] * phi[:, np.newaxis]).reshape(len(phi), -1)
    return sparse.hstack([sparse.diags_array(code) @ phi for code in codes.T], format="csr")
