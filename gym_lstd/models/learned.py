"""A model that generalises between logged steps."""

import math
from functools import cached_property

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.features.auto import screened_coordinates
from gym_lstd.models.base import Outcome, SmoothModel
from gym_lstd.models.columns import Encoder, as_matrix, columns_of, like, limits
from gym_lstd.models.conditional import THOROUGH, Conditional, Effort, Targets
from gym_lstd.models.endings import fit_endings
from gym_lstd.models.labels import Packing, find_labels
from gym_lstd.models.rules import Idle, MaskRule, fit_to_hold_draws, shows_next
from gym_lstd.models.shape import Shape
from gym_lstd.models.soap import Singles
from gym_lstd.spaces import Batch
from gym_lstd.transitions import Transitions
from gym_lstd.transitions.folds import deal, groups

_FEW_COLUMNS = 8  # with no more than these, a distractor costs less than a faint link that the screen misses
_MOST_SCREENED = 20_000
_MOST_ROWS, _MOST_ENTRIES = 200_000, 10_000_000
_CHECKED_ONE_IN = 8
_USUAL = 0.99


class LearnedModel(SmoothModel):
    """A perceptron for the next observation, the reward and the duration, and a classifier of endings.

    Steps that end an episode have a reward of their own, so that a crash or a goal is not smeared over the
    steps before it. Columns that nothing links to the rewards are not modelled, and only keep their spread.

    Attributes:
        state: encodes the columns of an observation that matter.
    """

    def __init__(self, log: Transitions, rng: np.random.Generator, effort: Effort = THOROUGH) -> None:
        log = _affordable(log, rng)
        now, later, taken = map(as_matrix, (log.observations, log.next_observations, log.actions))
        shown = shows_next(log, now, later)
        later[~shown] = now[~shown]
        low, high, discrete = limits(log.observation_space)
        kept = np.arange(len(low)) if len(low) <= _FEW_COLUMNS else _relevant_columns(log)
        labels = np.zeros_like(discrete)
        labels[kept], action_labels = np.split(
            find_labels(
                causes=np.hstack([now[:, kept], taken]),
                discrete=np.append(discrete[kept], limits(log.action_space)[2]),
                effects=np.column_stack([(later - now)[:, kept], log.rewards, log.terminated]),
            ),
            [len(kept)],
        )
        self.state, self._action = Encoder.of(now, labels, kept), Encoder.of(taken, action_labels)
        self._example = spaces.map_batch(fit_to_hold_draws, log.observations, log.next_observations)
        inputs, held_out = self._inputs(now, taken), deal(log, _CHECKED_ONE_IN, rng) == 0

        self._moving = kept[:0] if log.terminated.all() else kept
        self._packing = Packing(np.vstack([now[:, self._moving], later[:, self._moving]]))
        self._step = Conditional(inputs, self._targets(log, now, later, shown, labels), held_out, effort, rng)
        self._shape = Shape(*(each[..., self._moving] for each in (now, later, low, high)))
        self._idle = Idle(now[shown | ~shown.any()], later[shown | ~shown.any()], kept, rng)
        self._timed = bool((log.durations != 1).any())

        def redraw(rows: IntArray) -> Singles:
            return self.state(self._move(now[rows], inputs[rows], rng)[0])

        arrived = self.state(later)
        if not shown.all() and len(self._moving):
            arrived[~shown] = redraw(np.flatnonzero(~shown))
        self._ending = fit_endings(arrived, inputs, log.terminated, groups(log), redraw, rng)
        self._masks = None if log.masks is None else MaskRule(now, log.masks)

        self._typical, self.relevant = inputs[rng.permutation(len(inputs))[:_MOST_SCREENED]], kept

    def _targets(
        self, log: Transitions, now: FloatArray, later: FloatArray, shown: BoolArray, labels: BoolArray
    ) -> Targets:
        """The next state, the reward if the episode goes on, the reward if it ends, and the duration."""
        packed = self._packing.pack(later[:, self._moving])
        known = [*[shown] * packed.shape[1], ~log.terminated, log.terminated, np.ones(len(log), np.bool_)]
        return Targets(
            values=np.column_stack([packed, log.rewards, log.rewards, log.durations]),
            known=np.column_stack(known),
            origins=self._origins(now),
            labels=np.append(labels[self._moving][self._packing.firsts] | self._packing.merged, [False] * 3),
        )

    def _inputs(self, now: FloatArray, taken: FloatArray) -> Singles:
        return np.concatenate([self.state(now), self._action(taken)], axis=1)

    def inputs(self, observations: Batch, actions: Batch) -> Singles:
        """The pairs in standard units, without the columns that do not matter."""
        return self._inputs(as_matrix(observations), as_matrix(actions))

    def _origins(self, now: FloatArray) -> FloatArray:
        origins = np.zeros((len(now), len(self._packing.firsts) + 3))
        origins[:, :-3] = self._packing.pack(now.take(self._moving, axis=1))
        return origins

    def _move(
        self, now: FloatArray, inputs: Singles, rng: np.random.Generator
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        draws, means = self._step.draw(inputs, self._origins(now), rng)
        later = now.copy()
        later[:, self._moving] = self._shape.impose(self._packing.unpack(draws[:, :-3]))
        self._idle.stir(later, rng)
        return later, draws, means

    def __call__(self, observations: Batch, actions: Batch, rng: np.random.Generator) -> Outcome:
        now = as_matrix(observations)
        inputs = self._inputs(now, as_matrix(actions))
        later, draws, means = self._move(now, inputs, rng)
        chances = self._ending(np.concatenate([self.state(later), inputs], axis=1))
        ended = rng.random(len(now)) < chances
        return Outcome(
            next_observations=like(later, self._example),
            rewards=np.where(ended, draws[:, -2], draws[:, -3]),
            mean_rewards=np.where(ended, means[:, -2], means[:, -3]),
            terminated=ended,
            durations=np.maximum(draws[:, -1], 1) if self._timed else np.ones(len(now)),
            end_chances=chances,
            expected_rewards=chances * means[:, -2] + (1 - chances) * means[:, -3],
        )

    def mean_step(self, observations: Batch, actions: Batch) -> tuple[FloatArray, FloatArray]:
        later = as_matrix(observations)
        inputs = self._inputs(later, as_matrix(actions))
        means = self._step.draw(inputs, self._origins(later), np.random.default_rng(0))[1]
        later[:, self._moving] = self._packing.unpack(means[:, :-3])
        return later, means[:, -3 if len(self._moving) else -2]

    def features(self, inputs: Singles) -> Singles:
        """What the predictions are linear in: the inputs, the last hidden layer and a constant."""
        return np.hstack([inputs, self._step.network.hidden(inputs)])

    @cached_property
    def _whitening(self) -> FloatArray:
        features = self.features(self._typical).astype(np.float64)
        powers, axes = np.linalg.eigh(features.T @ features / len(features))
        whitening = axes / np.sqrt(powers.clip(0) + 1e-5)
        return np.asarray(whitening / np.quantile(np.linalg.norm(features @ whitening, axis=1), _USUAL))

    def novelty(self, observations: Batch, actions: Batch) -> FloatArray:
        """The root of each pair's leverage among the log's features, over that of an unusual logged pair."""
        return np.asarray(
            np.linalg.norm(self.features(self.inputs(observations, actions)) @ self._whitening, axis=1)
        )

    def masks(self, observations: Batch) -> BoolArray | None:
        return None if self._masks is None else self._masks(as_matrix(observations))


def _affordable(log: Transitions, rng: np.random.Generator) -> Transitions:
    """The log, or as many of its episodes as training could get through."""
    entries = sum(array.size for array in spaces.leaves((log.observations, log.actions)))
    n_parts = math.ceil(max(entries / _MOST_ENTRIES, len(log) / _MOST_ROWS))
    return log if n_parts == 1 else log[deal(log, n_parts, rng) == 0]


def _relevant_columns(log: Transitions) -> IntArray:
    runs = np.arange(len(log)) // 500 % (1 + len(log) // _MOST_SCREENED) == 0
    return columns_of(screened_coordinates(log[runs]))
