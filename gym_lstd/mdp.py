"""Finite models and their exact values: the ground truth that estimates are judged against."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import spsolve

from gym_lstd.checks import (
    BoolArray,
    FloatArray,
    IntArray,
    Matrix,
    as_count,
    as_flags,
    as_gamma,
    as_numbers,
    as_vector,
)
from gym_lstd.errors import InvalidInputError, SolverError, UnsupportedError
from gym_lstd.policies import Policy, sample_actions
from gym_lstd.spaces import BatchLike

MAX_RECURRENT_STATES = 5000
_SUM_TOLERANCE = 1e-6  # admits float32 probabilities

Outcomes: TypeAlias = Sequence[Sequence[float]]
Choices: TypeAlias = Mapping[int, Outcomes] | Sequence[Outcomes]
FinitePolicy: TypeAlias = ArrayLike | Callable[[int], int]


@dataclass(frozen=True)
class OptimalSolution:
    """Optimal values (states,), action values (states, actions) and a policy as action probabilities."""

    values: FloatArray
    q_values: FloatArray
    policy: FloatArray
    n_sweeps: int
    """How many sweeps value iteration made, or how many policies policy iteration evaluated."""


class FiniteMDP:
    """A finite model, from a table in the format of Gymnasium's toy-text `P`.

    `table[s][a]` lists the outcomes of action `a` in state `s`, each as
    `(probability, next_state, reward, terminated)`. A fifth item gives the number of steps taken, for
    an option; `reward` is then the discounted sum over those steps. An empty list marks an action that
    is not available. `start` holds the probability of each first state and is uniform by default.

    A policy is one action per state, a (states, actions) array of probabilities, a `TablePolicy`,
    or a function from a state's index to an action.

    Attributes:
        rewards, available: each action's expected reward and whether it can be taken, (states, actions).
        pairs, probabilities, next_states: one entry per outcome, sorted by `pairs = s * n_actions + a`.
    """

    def __init__(
        self, table: Mapping[int, Choices] | Sequence[Choices], start: ArrayLike | None = None
    ) -> None:
        try:
            self.n_states, self.n_actions = len(table), len(table[0])
            if any(len(table[s]) != self.n_actions for s in range(self.n_states)):
                raise ValueError("states differ in their number of actions")
            outcomes = [
                (s * self.n_actions + a, *outcome, 1)[:6]
                for s in range(self.n_states)
                for a in range(self.n_actions)
                for outcome in table[s][a]
            ]
            pairs, probabilities, next_states, rewards, terminated, steps = zip(*outcomes, strict=True)
        except (TypeError, LookupError, ValueError) as error:
            raise InvalidInputError(
                f"The table cannot be read ({error!r}). table[s][a] must list "
                "(probability, next_state, reward, terminated), with s and a counted from 0."
            ) from error
        self.pairs = np.array(pairs)
        self.next_states = _as_indices(next_states, "next_state", self.n_states)
        self._terminated = as_flags(terminated, "terminated", len(pairs))
        self._steps = as_vector(steps, "steps")
        self.probabilities = as_vector(probabilities, "probability")
        totals = self._sum_by_pair(self.probabilities)
        self.available: BoolArray = self._sum_by_pair(np.ones(len(pairs))) > 0
        if (
            (self.probabilities < 0).any()
            or (np.abs(totals - self.available) > _SUM_TOLERANCE).any()
            or not self.available.any(axis=1).all()
            or (self._steps < 1).any()
        ):
            raise InvalidInputError(
                "The table is not a model. Give every state an action, every action probabilities "
                "that are not negative and sum to 1, and every outcome at least one step."
            )
        self.probabilities = self.probabilities / totals.ravel()[self.pairs]
        self.rewards = self._sum_by_pair(self.probabilities * as_vector(rewards, "reward"))
        self.max_reward = float(np.abs(rewards).max())
        uniform = np.full(self.n_states, 1 / self.n_states)
        self.start = as_distribution(uniform if start is None else start, "start", self.n_states)

    @classmethod
    def from_env(cls, env: gym.Env[Any, Any]) -> "FiniteMDP":
        """The model of one of our finite environments, or of one with a toy-text `P` table.

        It describes the bare environment: no time limit, and nothing that a wrapper changes.
        """
        bare = env.unwrapped
        if isinstance(model := getattr(bare, "model", None), cls):
            return model
        if not hasattr(bare, "P"):
            raise UnsupportedError(
                f"{type(bare).__name__} has no transition table P. Build a FiniteMDP from its rules, "
                "or use Monte-Carlo returns as the truth."
            )
        if getattr(bare, "fickle_passenger", False):
            raise UnsupportedError("Taxi's table P leaves out the fickle passenger. Make it without one.")
        return cls(bare.P, getattr(bare, "initial_state_distrib", None))

    def policy_table(self, policy: FinitePolicy) -> FloatArray:
        """The probability of each action in each state under `policy`."""
        if isinstance(policy, TablePolicy):
            policy = policy.table
        elif callable(policy):
            policy = [policy(state) for state in range(self.n_states)]
        table = as_numbers(policy, "policy")
        if table.shape in ((self.n_states,), (self.n_states, 1)) and table.shape != self.rewards.shape:
            table = np.eye(self.n_actions)[_as_indices(table, "policy", self.n_actions)]
        if table.shape != self.rewards.shape:
            raise InvalidInputError(
                f"policy has shape {table.shape}. Pass {self.n_states} actions, "
                f"or probabilities of shape {self.rewards.shape}."
            )
        if table[~self.available].any():
            raise InvalidInputError("policy takes an action that is not available. See model.available.")
        return _normalized(table, "Each row of policy")

    def discounts(self, gamma: float) -> FloatArray:
        """The discount of each outcome: zero if it terminates, and gamma^k if it takes k steps."""
        return np.where(self._terminated, 0, as_gamma(gamma) ** self._steps)

    def reward_process(self, policy: FinitePolicy, gamma: float) -> tuple[Matrix, FloatArray]:
        """The sparse matrix `gamma P` and the rewards `R` of a policy, so that V = R + gamma P V.

        Terminating moves are left out of the matrix, and a move of k steps counts gamma^k.
        """
        table = self.policy_table(policy)
        return self._state_matrix(table, self.discounts(gamma)), (table * self.rewards).sum(axis=1)

    def values(self, policy: FinitePolicy, gamma: float) -> FloatArray:
        """The exact value of each state under `policy`."""
        discounted, rewards = self.reward_process(policy, gamma)
        # States from which no reward can follow are worth 0 even in an endless undiscounted loop.
        live = _reaching(discounted, rewards != 0)
        inner = discounted[live][:, live]
        if gamma == 1 and not _reaching(inner, inner.sum(axis=1) < 1 - 1e-12).all():
            raise UnsupportedError(
                "At gamma=1 this policy can collect rewards for ever, so its value is undefined. "
                "Pass a gamma below 1."
            )
        values = np.zeros(self.n_states)
        if live.any():
            values[live] = spsolve((sparse.eye_array(inner.shape[0]) - inner).tocsc(), rewards[live])
        return values

    def q_values(self, policy: FinitePolicy, gamma: float) -> FloatArray:
        """The exact value of each action followed by `policy`; minus infinity where not available."""
        return self._backup(self.values(policy, gamma), self.discounts(gamma))

    def policy_iteration(self, gamma: float) -> OptimalSolution:
        """The exact optimum. The policy is deterministic, save where all actions are equally good."""
        # The uniform policy ends its episodes if any policy does, which gamma = 1 needs.
        policy = self.available / self.available.sum(axis=1, keepdims=True)
        n_sweeps = 0
        while True:
            values, n_sweeps = self.values(policy, gamma), n_sweeps + 1
            q_values = self._backup(values, self.discounts(gamma))
            better = q_values.max(axis=1) > values + 1e-12 * np.abs(values).max()
            greedy = np.eye(self.n_actions)[q_values.argmax(axis=1)]
            if np.array_equal(policy[better], greedy[better]):
                return OptimalSolution(values, q_values, policy, n_sweeps)
            policy[better] = greedy[better]

    def value_iteration(
        self, gamma: float, tolerance: float = 1e-10, max_sweeps: int = 100_000
    ) -> OptimalSolution:
        """Sweep from zero until no value moves by more than `tolerance`. Tied actions share the policy."""
        discounts, values = self.discounts(gamma), np.zeros(self.n_states)
        for n_sweeps in range(1, as_count(max_sweeps, "max_sweeps") + 1):
            q_values = self._backup(values, discounts)
            previous, values = values, q_values.max(axis=1)
            if np.abs(values - previous).max() <= tolerance:
                best = q_values >= values[:, None] - tolerance
                return OptimalSolution(values, q_values, best / best.sum(axis=1, keepdims=True), n_sweeps)
        raise SolverError(
            f"Value iteration did not settle in {max_sweeps:,} sweeps. "
            "Raise max_sweeps or tolerance, lower gamma, or use policy_iteration."
        )

    def stationary_distribution(self, policy: FinitePolicy) -> FloatArray:
        """The long-run share of decisions made in each state, from `start`; a termination restarts."""
        table = self.policy_table(policy)
        ending = (table * self._sum_by_pair(self.probabilities * self._terminated)).sum(axis=1)
        # One more node stands between episodes, which keeps the matrix sparse.
        chain = sparse.block_array(
            [
                [self._state_matrix(table, self.discounts(1)), sparse.csr_array(ending[:, None])],
                [sparse.csr_array(self.start[None]), None],
            ],
            format="csr",
        )
        _, labels = csgraph.connected_components(chain, connection="strong")
        sources, targets = chain.nonzero()
        transient = np.isin(labels, labels[sources[labels[sources] != labels[targets]]])
        arrivals = np.append(self.start, 0)
        if transient.any():
            passing = chain[transient]
            system = sparse.eye_array(passing.shape[0]) - passing[:, transient]
            arrivals += np.atleast_1d(spsolve(system.T.tocsc(), arrivals[transient])) @ passing
        shares = np.zeros(self.n_states)
        for label in np.unique(labels[~transient & (arrivals > 0)]):
            members = np.flatnonzero(labels == label)
            states = members[members < self.n_states]
            within = _irreducible_stationary(chain[members][:, members])[: len(states)]
            shares[states] = arrivals[members].sum() * within / within.sum()
        return shares

    def _sum_by_pair(self, per_outcome: FloatArray) -> FloatArray:
        sums = np.bincount(self.pairs, per_outcome, self.n_states * self.n_actions)
        return sums.astype(np.float64, copy=False).reshape(self.n_states, self.n_actions)

    def _state_matrix(self, table: FloatArray, discounts: FloatArray) -> Matrix:
        entries = table.ravel()[self.pairs] * self.probabilities * discounts
        places = (self.pairs // self.n_actions, self.next_states)
        matrix = sparse.csr_array((entries, places), shape=(self.n_states, self.n_states))
        matrix.eliminate_zeros()
        return matrix

    def _backup(self, values: FloatArray, discounts: FloatArray) -> FloatArray:
        future = self._sum_by_pair(self.probabilities * discounts * values[self.next_states])
        return np.where(self.available, self.rewards + future, -np.inf)


class TablePolicy(Policy):
    """A policy given as a (states, actions) table of probabilities, for observations that are indices.

    `seed` serves direct calls only: the collector draws actions from its own generator.
    """

    description = "a table of action probabilities"

    def __init__(self, probabilities: ArrayLike, seed: int | None = None) -> None:
        table = as_numbers(probabilities, "probabilities")
        if table.ndim != 2:
            raise InvalidInputError(f"probabilities has shape {table.shape}. Pass (states, actions).")
        self.table = _normalized(table, "Each row of probabilities")
        self._rng = np.random.default_rng(seed)

    def states(self, observations: BatchLike) -> IntArray:
        """The index of the state behind each observation, or behind a single one."""
        return np.asarray(observations, dtype=np.int64)

    def probabilities(self, observations: BatchLike, masks: BoolArray | None = None) -> FloatArray:
        return self.table[self.states(observations)]

    def act(
        self, observations: BatchLike, rng: np.random.Generator, masks: BoolArray | None = None
    ) -> IntArray:
        rows = self.probabilities(observations)
        return sample_actions(np.atleast_2d(rows), rng).reshape(rows.shape[:-1])

    def predict(
        self,
        observation: ArrayLike,
        state: object = None,
        episode_start: object = None,
        deterministic: bool = False,
    ) -> tuple[IntArray, None]:
        """Actions for one observation or a batch, as in Stable-Baselines3."""
        if deterministic:
            return self.probabilities(observation).argmax(axis=-1), None
        return self.act(observation, self._rng), None

    def __call__(self, observation: ArrayLike) -> int:
        return int(self.predict(observation)[0])


def as_distribution(values: ArrayLike, name: str, length: int) -> FloatArray:
    """`values` as `length` probabilities that sum to 1."""
    return _normalized(as_vector(values, name, length), name)


def _normalized(probabilities: NDArray[Any], name: str) -> FloatArray:
    totals = probabilities.sum(axis=-1, keepdims=True, dtype=np.float64)
    if (probabilities < 0).any() or not (np.abs(totals - 1) <= _SUM_TOLERANCE).all():
        raise InvalidInputError(f"{name} must hold probabilities: none negative, and summing to 1.")
    return np.asarray(probabilities / totals)


def _as_indices(values: ArrayLike, name: str, size: int) -> IntArray:
    numbers = as_vector(values, name)
    if ((numbers < 0) | (numbers >= size) | (numbers % 1 != 0)).any():
        raise InvalidInputError(f"{name} must hold whole numbers from 0 to {size - 1}.")
    return numbers.astype(np.int64)


def _reaching(graph: Matrix, targets: BoolArray) -> BoolArray:
    """Which nodes are targets or have a path to one."""
    if not targets.any():
        return targets
    return np.asarray(np.isfinite(csgraph.dijkstra(graph.T, indices=np.flatnonzero(targets), min_only=True)))


def _irreducible_stationary(chain: Matrix) -> FloatArray:
    """Stationary weights by the state reduction of Grassmann, Taksar and Heyman.

    It never subtracts, so it stays exact where a linear solve fails: on a chain whose halves
    almost never meet, such as the corrupted chain under its optimal policy.
    """
    size = chain.shape[0]
    if size > MAX_RECURRENT_STATES:
        raise UnsupportedError(
            f"The policy keeps visiting {size:,} states, past the limit of {MAX_RECURRENT_STATES:,} "
            "for an exact stationary distribution. Count the visits of a long rollout instead."
        )
    reduced = sparse.csr_array(chain).toarray()
    for last in range(size - 1, 0, -1):
        entering, leaving = np.flatnonzero(reduced[:last, last]), np.flatnonzero(reduced[last, :last])
        reduced[entering, last] /= reduced[last, leaving].sum()
        reduced[np.ix_(entering, leaving)] += np.outer(reduced[entering, last], reduced[last, leaving])
    logs = np.zeros(size)
    for state in range(1, size):
        entering = np.flatnonzero(reduced[:state, state])
        logs[state] = np.logaddexp.reduce(logs[entering] + np.log(reduced[entering, state]))
    return np.asarray(np.exp(logs - logs.max()))
