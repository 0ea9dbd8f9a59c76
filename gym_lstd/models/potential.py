"""A model whose rewards for progress add up to the progress made."""

from dataclasses import dataclass, replace

import numpy as np

from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.models.base import Outcome
from gym_lstd.models.columns import Encoder, as_matrix, limits
from gym_lstd.models.learned import LearnedModel
from gym_lstd.models.perceptron import Perceptron
from gym_lstd.models.soap import Singles, Soap
from gym_lstd.models.threads import one_thread
from gym_lstd.spaces import Batch
from gym_lstd.transitions import Transitions
from gym_lstd.transitions.folds import deal

_HIDDEN, _UPDATES, _BATCH, _RATE = (64, 64), 600, 192, 0.02
_STEPS_PER_UNIT = 10  # a potential is far larger than its change over one step
_FEWEST_ROWS, _MOST_ROWS, _MOST_COLUMNS = 200, 50_000, 100
_UNEXPLAINED = 0.2  # the most of the rewards' variance that a potential may leave


@dataclass(frozen=True, eq=False)
class Potential:
    """A function of the state whose change over a step is most of the step's reward (Ng et al., 1999)."""

    encoder: Encoder
    network: Perceptron
    unit: float

    def change(self, observations: Batch, next_observations: Batch) -> FloatArray:
        now, later = (
            self.network(self.encoder(as_matrix(x)))[:, 0] for x in (observations, next_observations)
        )
        return self.unit * (later.astype(np.float64) - now)


@dataclass(frozen=True, eq=False)
class _Changes:
    """Squared errors of the change from the first half of some outputs to the second half."""

    changes: Singles

    def total(self, outputs: Singles, rows: IntArray) -> float:
        return float(np.square(self.gradient(outputs, rows)).sum())

    def gradient(self, outputs: Singles, rows: IntArray) -> Singles:
        now, later = np.split(outputs, 2)
        errors = later - now - self.changes[rows[: len(now)]]
        return np.vstack([-errors, errors])


@one_thread()
def _fit_changes(inputs: Singles, changes: Singles, rows: IntArray, rng: np.random.Generator) -> Perceptron:
    """Both ends of a step must share a batch, so that their large gradients cancel."""
    network, loss = Perceptron.random([inputs.shape[1], *_HIDDEN, 1], rng), _Changes(changes)
    optimisers = [Soap(layer.shape) for layer in network.layers]
    for rate in np.linspace(_RATE, 0, _UPDATES, endpoint=False).tolist():
        batch = rng.choice(rows, _BATCH)
        gradients = network.gradients(inputs, np.append(batch, batch + len(changes)), loss)
        for layer, optimiser, gradient in zip(network.layers, optimisers, gradients, strict=True):
            layer -= optimiser.change(gradient, rate)
    return network


def find_potential(log: Transitions, rng: np.random.Generator) -> Potential | None:
    """One that explains the rewards of held-out steps, if there is any."""
    rows = rng.permutation(np.flatnonzero(~log.terminated))[:_MOST_ROWS]
    discrete = limits(log.observation_space)[2]
    if len(rows) < _FEWEST_ROWS or len(discrete) > _MOST_COLUMNS or not np.ptp(rewards := log.rewards[rows]):
        return None
    states = np.vstack([as_matrix(each)[rows] for each in (log.observations, log.next_observations)])
    encoder, held_out = Encoder.of(states, discrete), deal(log, 8, rng)[rows] == 0
    inputs, unit = encoder(states), _STEPS_PER_UNIT * float(rewards.std())
    changes = (rewards[:, np.newaxis] / unit).astype(np.float32)
    network = _fit_changes(inputs, changes, np.flatnonzero(~held_out), rng)
    now, later = network(inputs).reshape(2, -1)
    left = (rewards - unit * (later - now))[held_out]
    explains = len(left) > 1 and left.var() < _UNEXPLAINED * rewards.var()
    return Potential(encoder, network, unit) if explains else None


class TelescopingModel(LearnedModel):
    """A learned model that pays the change of a potential exactly, and learns only the rest of the reward.

    Otherwise its rewards and its next states err apart, and a policy finds a loop that pays for ever.
    """

    def __init__(self, log: Transitions, potential: Potential | None, rng: np.random.Generator) -> None:
        self._potential = potential
        if potential:
            paid = ~log.terminated * potential.change(log.observations, log.next_observations)
            log = log.replace(rewards=log.rewards - paid)
        super().__init__(log, rng)

    def __call__(self, observations: Batch, actions: Batch, rng: np.random.Generator) -> Outcome:
        step = super().__call__(observations, actions, rng)
        if not self._potential:
            return step
        change = self._potential.change(observations, step.next_observations)
        paid, expected = ~step.terminated * change, step.expected_rewards + (1 - step.end_chances) * change
        return replace(
            step,
            rewards=step.rewards + paid,
            mean_rewards=step.mean_rewards + paid,
            expected_rewards=expected,
        )

    def mean_step(self, observations: Batch, actions: Batch) -> tuple[FloatArray, FloatArray]:
        later, rewards = super().mean_step(observations, actions)
        return later, rewards + self._potential.change(observations, later) if self._potential else rewards
