"""Evaluation with one indicator per state, or per state and action.

Nothing is left to select, so lambda is 0, where Dantzig-LSTD is LSTD. With indicators that is the value of
the observed frequencies, and one sparse factorisation gives it, its sensitivities and its coverage.
"""

from dataclasses import dataclass, replace

import numpy as np
from gymnasium.spaces import Discrete
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order
from scipy.sparse.linalg import splu

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.errors import UnsupportedError
from gym_lstd.evaluation import scores
from gym_lstd.evaluation.diagnostics import MAX_UNCOVERED, Diagnostics
from gym_lstd.evaluation.fitting.findings import Findings
from gym_lstd.evaluation.fitting.sample import Sample, Starts
from gym_lstd.evaluation.state_errors import StateErrors, locator
from gym_lstd.features import Compose, FeatureMap, OneHot
from gym_lstd.features.actions import N_DRAWS, ActionMoments, Advantage
from gym_lstd.features.encodings import Lookup
from gym_lstd.spaces import Batch

_DRAWS = 24


def _indices(table: FeatureMap, observations: Batch) -> IntArray:
    if isinstance(table, Compose):
        return _indices(table.outer, table.inner(observations))
    assert isinstance(table, OneHot | Lookup)
    return table.indices(observations)


@dataclass(frozen=True, eq=False)
class Visits:
    """How often the target meets each state and pair, discounted, and each row's Bellman error there."""

    states: FloatArray
    pairs: FloatArray
    errors: FloatArray


class Table:
    """The values of the pairs in the data. Every other pair is guessed to be like those seen least."""

    def __init__(self, sample: Sample, features: FeatureMap) -> None:
        self.sample, self.features = sample, features
        batch = sample.batch
        n_states = len(features.names) + 1  # the last stands for any state outside the table
        states, self.next_states = (
            _indices(features, o) for o in (batch.observations, batch.next_observations)
        )
        self.policy, self.draws = np.ones((n_states, 1)), np.full(n_states, np.inf)
        actions = np.zeros_like(states)
        if sample.target is not None:
            assert isinstance(batch.action_space, Discrete)
            actions = batch.actions - batch.action_space.start
            self._tabulate_policy(states, sample.target)
        self.states = states
        self.seen_states = np.bincount(states, minlength=n_states) > 0

        pairs, self.pair_of_row, self.counts = np.unique(
            states * self.policy.shape[1] + actions, return_inverse=True, return_counts=True
        )
        self.pairs = np.unravel_index(pairs, self.policy.shape)
        self.shares = shares = (
            sample.inverse_chances / np.bincount(self.pair_of_row, sample.inverse_chances)[self.pair_of_row]
        )
        self.choices = sparse.csr_array(
            (self.policy[self.pairs], (self.pairs[0], np.arange(len(pairs)))), shape=(n_states, len(pairs))
        )
        self.moves = sparse.csr_array(
            (sample.discounts * shares, (self.pair_of_row, self.next_states)), shape=(len(pairs), n_states)
        )
        self.rarity = (self.policy[self.pairs] + 1e-9) / self.counts**2
        self.unseen = (1 - self.choices.sum(axis=1)).clip(0, 1)
        self._solve(np.bincount(self.pair_of_row, batch.rewards * shares).astype(np.float64))

    def _tabulate_policy(self, states: IntArray, moments: ActionMoments) -> None:
        """The target's probabilities in the logged states. Elsewhere all pairs are guessed alike anyway."""
        visits = np.bincount(states, minlength=len(self.policy))
        totals = np.column_stack([np.bincount(states, column, len(visits)) for column in moments.mean.T])
        self.policy = totals / np.maximum(visits, 1)[:, np.newaxis]
        if moments.sampled:
            self.draws = np.maximum(visits, 1) * float(N_DRAWS)

    def _solve(self, rewards: FloatArray) -> None:
        """Set `q`, `values`, the `guess` for what was not seen, and the `residual`."""
        if self.sample.gamma == 1:
            self._forget(self._trapped())
        self.factors = splu((sparse.eye_array(len(rewards)) - self.moves @ self.choices).tocsc())
        known, guessed = self.factors.solve(rewards), self.factors.solve(self.moves @ self.unseen)
        # The guess feeds back into the values that it is the mean of.
        room = 1 - np.average(guessed, weights=self.rarity)
        guess = np.average(known, weights=self.rarity) / room if room > 1e-9 else 0.0
        self.guess = float(np.clip(guess, *self.sample.value_bounds))
        self.q = known + self.guess * guessed
        self.values = self.choices @ self.q + self.guess * self.unseen
        self.residual = float(np.abs(rewards + self.moves @ self.values - self.q).max())

    def _trapped(self) -> BoolArray:
        """The pairs from which the data shows no way to an ending, or even to something unseen."""
        onward = self.moves @ self.choices
        exits = sparse.csr_array(onward.sum(axis=1)[np.newaxis] < 1 - 1e-9)
        backward = sparse.vstack([onward.T > 0, exits], format="csr")
        backward.resize(len(self.counts) + 1, len(self.counts) + 1)
        free = breadth_first_order(backward, len(self.counts), return_predecessors=False)
        return np.isin(np.arange(len(self.counts)), free, invert=True)

    def _forget(self, trapped: BoolArray) -> None:
        """Treat loops as unseen, since a state that was seen rarely may well have a way out."""
        if self.counts[trapped].sum() > MAX_UNCOVERED * self.counts.sum():
            raise UnsupportedError(
                "At gamma = 1 the policy can go on for ever in this data, so its values are not finite. "
                "Pass gamma < 1, or a horizon."
            )
        self.choices = self.choices @ sparse.diags_array(1.0 - trapped)
        self.rarity = self.rarity * ~trapped
        self.unseen = (1 - self.choices.sum(axis=1)).clip(0, 1)

    def _errors(self, q: FloatArray, next_values: FloatArray) -> FloatArray:
        later = self.sample.discounts * next_values[self.next_states]
        return np.asarray(self.sample.batch.rewards + later - q[self.pair_of_row])

    def _values_with(self, steps_left: int | None) -> FloatArray:
        return np.asarray(self.values)

    def _follow(self, first: FloatArray, steps_left: int | None) -> Visits:
        pairs = self.factors.solve(first @ self.choices, "T")
        return Visits(first + pairs @ self.moves, pairs, self._errors(self.q, self.values))

    def _gather(self, at_pairs: FloatArray, at_states: FloatArray) -> FloatArray:
        """What each state is worth if pairs and states pay these amounts, one column at a time."""
        return np.asarray(at_states + self.choices @ self.factors.solve(at_pairs + self.moves @ at_states))

    def _state_errors(self, variances: FloatArray) -> StateErrors:
        """Carry draws of each pair's error, and what is unseen, back to the states that lead there."""
        spread = np.sqrt(np.bincount(self.pair_of_row, variances.clip(max=1e200))) / self.counts
        at_pairs = spread[:, np.newaxis] * np.random.default_rng(0).standard_normal((len(spread), _DRAWS + 1))
        at_states = np.zeros((len(self.unseen), _DRAWS + 1))
        at_pairs[:, 0], at_states[:, 0] = 0, self.unseen
        gathered = self._gather(at_pairs, at_states)
        lost, noise = gathered[:, 0], np.mean(gathered[:, 1:] ** 2, axis=1)
        guessed = lost**2 * np.average((self.q - self.guess) ** 2, weights=self.rarity)
        rounding = (1e-9 * self.values) ** 2
        totals = np.where(lost > MAX_UNCOVERED, np.inf, noise + guessed + rounding)
        states, rows = np.unique(self.states, return_index=True)
        observations = spaces.take(self.sample.batch.observations, rows)
        return StateErrors.of_table(locator(self.features, observations), observations, totals[states])

    def _as_linear(self) -> tuple[FeatureMap, FloatArray, float]:
        """The features, coefficients and intercept of the value function."""
        return self.features, np.where(self._final, 0, self.values)[:-1] - self.guess, self.guess

    @property
    def _final(self) -> BoolArray:
        """The states in which episodes only end, so that nothing follows."""
        n_states = len(self.values)
        final = np.bincount(self.next_states, ~self.sample.batch.terminated, n_states) == 0
        return np.asarray(final & np.isin(np.arange(n_states), self.next_states) & ~self.seen_states)

    def findings(self, starts: Starts | None) -> Findings:
        """The fitted table, and its mean over `starts`."""
        batch, counts = self.sample.batch, self.counts[self.pair_of_row]
        states = _indices(self.features, batch.observations if starts is None else starts.observations)
        first = np.bincount(states, None if starts is None else starts.weights, len(self.values))
        steps_left = None if starts is None else starts.steps_left
        visits = self._follow(first / first.sum(), steps_left)
        lost_states = float(visits.states @ ~self.seen_states)
        lost = min(float(visits.states @ self.unseen), 1.0)
        weights = visits.pairs[self.pair_of_row] * self.shares

        # A pair's errors are measured from their own mean, which hides part of them, and all for one visit.
        repeated, freedom = counts > 1, counts / np.maximum(counts - 1, 1)
        errors, held_out = visits.errors * np.sqrt(freedom), visits.errors * freedom
        diagnostics = Diagnostics(
            bellman_error=float(np.sqrt(np.mean(held_out[repeated] ** 2))) if repeated.any() else np.nan,
            state_coverage=max(1 - lost_states, 0.0),
            action_coverage=min((1 - lost) / max(1 - lost_states, 1e-12), 1.0),
            effective_samples=scores.effective_samples(weights),
        )
        typical = float(np.mean(errors[repeated] ** 2)) if repeated.any() else np.inf
        findings = Findings(
            *self._as_linear(),
            advantage=self._advantage(),
            diagnostics=diagnostics,
            sample=self.sample,
            errors=held_out,
            state_errors=self._state_errors(np.where(repeated, errors**2, typical)),
            residual=self.residual,
        )
        if starts is None:
            return findings
        unrepeated = float(weights[~repeated] @ weights[~repeated])
        spread = self.choices @ self.q**2 + self.unseen * self.guess**2 - self.values**2
        # A pair seen once shows no error, and the target's probabilities may be known only from draws.
        unshown = (unrepeated and unrepeated * typical) + float(
            visits.states**2 @ (spread.clip(0) / self.draws)
        )
        groups = self.sample.groups
        noise = (
            scores.weighted_sum(weights, errors, groups)
            if self.sample.target is None
            else scores.correction(weights, errors, groups, batch.rewards)
        )
        start = starts.mean(self._values_with(steps_left)[states]) + replace(
            noise, value=0.0, fit_variance=unshown
        )
        reach = lost * float(np.abs(self.q - self.guess).max())
        return replace(
            findings, start=diagnostics.limit(start, reach) if np.isfinite(unshown) else start.unknown()
        )

    def _advantage(self) -> Advantage | None:
        if self.sample.target is None:
            return None
        q = np.full(self.policy.shape, self.guess)
        q[self.pairs] = self.q
        return Advantage(
            self.features, q[:-1, 1:] - q[:-1, :1], np.zeros(q.shape[1] - 1), self.sample.batch.action_space
        )
