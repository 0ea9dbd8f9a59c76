"""How a network's outputs stand for actions, and how they move toward better ones."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_softmax, softmax

from gym_lstd.checks import BoolArray, FloatArray
from gym_lstd.control.actions import Actions
from gym_lstd.control.network import Steering
from gym_lstd.control.policy import LSPIPolicy
from gym_lstd.models.losses import Likelihood
from gym_lstd.spaces import Batch
from gym_lstd.transitions import Transitions

Worth = Callable[[Batch], FloatArray]
"""The reward and next value that the model draws for one action in each of some fixed states."""

_PROBES = 6  # actions tried in each state, however many there are
_KEPT, _ANCHOR, _STEP = 0.75, 0.1, 1.5  # shares of the old preferences and the logger's; a usual advantage
_LARGE = 3.0  # advantages are compressed beyond this many usual ones
_NEWTON_SHARE = 0.5
_DEVIATIONS_PER_SCALE = 1.25  # a normal's standard deviation over its mean absolute one
_LEAST_CHANCE = 0.01
_RANDOM_SHARE = 0.03
_NOISE_RANGE, _COOLING, _COLDEST = (0.1, 0.4), 0.93, 0.3


class Preferences(ABC):
    """A reading of the `width` outputs of a network.

    Attributes:
        unit: the value that the last improvement found to be at stake in a usual state.
    """

    width: int
    unit = 1e-9

    @abstractmethod
    def likelihood(self, actions: Batch) -> tuple[Likelihood, int]:
        """The loss of imitating these actions, and the number of outputs that it needs."""

    @abstractmethod
    def imitating(self, outputs: FloatArray) -> FloatArray:
        """The outputs that stand for the policy which a network trained on `likelihood` describes."""

    @abstractmethod
    def explore(self, outputs: FloatArray, allowed: BoolArray, rng: np.random.Generator) -> Batch:
        """Actions near the greedy ones."""

    @abstractmethod
    def improved(
        self,
        outputs: FloatArray,
        logger: FloatArray,
        allowed: BoolArray,
        worth: Worth,
        rng: np.random.Generator,
    ) -> FloatArray:
        """Targets for the outputs; NaN where nothing was learned."""

    @abstractmethod
    def greedy(self, policy: LSPIPolicy, head: FloatArray, value: FloatArray) -> LSPIPolicy:
        """`policy`, acting on the outputs `features @ head`, with a state's value at `features @ value`."""


@dataclass(eq=False)
class Choices(Preferences):
    """One output for each candidate: its advantage, averaged over iterations, on top of the logger's liking.

    Averaging the action values of successive policies damps their errors (Vieillard et al., 2020).
    """

    actions: Actions

    def __post_init__(self) -> None:
        self.width = len(self.actions.choices)

    def likelihood(self, actions: Batch) -> tuple[Likelihood, int]:
        taken = self.actions.nearest(actions)[:, np.newaxis]
        return Likelihood(np.zeros((len(taken), 0), np.float32), taken, np.array([0, self.width])), self.width

    def imitating(self, outputs: FloatArray) -> FloatArray:
        logits = np.logaddexp(log_softmax(outputs, axis=1), np.log(_LEAST_CHANCE / self.width))
        return np.asarray(logits - logits.mean(axis=1, keepdims=True))

    def explore(self, outputs: FloatArray, allowed: BoolArray, rng: np.random.Generator) -> Batch:
        heeded = rng.random((len(outputs), 1)) > _RANDOM_SHARE
        drawn = np.where(allowed, heeded * outputs + rng.gumbel(size=outputs.shape), -np.inf)
        return np.asarray(self.actions.choices[drawn.argmax(axis=1)])

    def improved(
        self,
        outputs: FloatArray,
        logger: FloatArray,
        allowed: BoolArray,
        worth: Worth,
        rng: np.random.Generator,
    ) -> FloatArray:
        drawn = np.where(allowed, outputs / 2 + rng.gumbel(size=outputs.shape), -np.inf)
        tried = np.argsort(-drawn, axis=1)[:, :_PROBES]
        legal = np.take_along_axis(allowed, tried, axis=1)
        old, liked = (np.take_along_axis(each, tried, axis=1) for each in (outputs, logger))
        values = np.column_stack([worth(self.actions.choices[column]) for column in tried.T])
        # Against a plain mean, the advantages of a few actions would depend on which others were drawn.
        shares = softmax(np.where(legal, old * (self.width > _PROBES), -np.inf), axis=1)
        advantages = legal * (values - np.vecdot(shares, values)[:, np.newaxis])
        steps, self.unit = _compressed(advantages, np.sqrt(np.vecdot(shares, advantages**2)))
        targets = np.full(outputs.shape, np.nan)
        moved = _KEPT * old + _ANCHOR * liked + _STEP * steps.clip(-2 * _LARGE, 2 * _LARGE)
        np.put_along_axis(targets, tried, np.where(legal, moved, np.nan), axis=1)
        return targets

    def greedy(self, policy: LSPIPolicy, head: FloatArray, value: FloatArray) -> LSPIPolicy:
        return replace(policy, weights=value + head * self.unit * (1 - _KEPT) / _STEP)


class Directions(Preferences):
    """One output for each dimension of a continuous action, in half ranges from the middle."""

    def __init__(self, log: Transitions, low: FloatArray, high: FloatArray) -> None:
        self.width, self._low, self._high, self._example = len(low), low, high, np.asarray(log.actions)[:0]
        self._noise: FloatArray = np.zeros(self.width)
        self._heat, self._curvature = 1.0, 1e-9

    def _actions(self, points: FloatArray) -> Batch:
        actions = self._low + (self._high - self._low) * (points.clip(-1, 1) + 1) / 2
        return np.asarray(actions.reshape(len(points), *self._example.shape[1:]), np.float32)

    def likelihood(self, actions: Batch) -> tuple[Likelihood, int]:
        ranges = np.where(self._high > self._low, self._high - self._low, 1)
        points = (2 * (np.asarray(actions).reshape(len(actions), -1) - self._low) / ranges - 1).astype(
            np.float32
        )
        return Likelihood(points, np.zeros((len(points), 0), np.int64), np.array([0])), 2 * self.width

    def imitating(self, outputs: FloatArray) -> FloatArray:
        """It also sets the noise of exploration from the logger's, if that is still open."""
        if not self._noise.any():
            spread = _DEVIATIONS_PER_SCALE * np.exp(outputs[:, self.width :])
            self._noise = np.asarray(np.median(spread, axis=0), np.float64).clip(*_NOISE_RANGE)
        return outputs[:, : self.width]

    def explore(self, outputs: FloatArray, allowed: BoolArray, rng: np.random.Generator) -> Batch:
        return self._actions(outputs + self._heat * self._noise * rng.standard_normal(outputs.shape))

    def improved(
        self,
        outputs: FloatArray,
        logger: FloatArray,
        allowed: BoolArray,
        worth: Worth,
        rng: np.random.Generator,
    ) -> FloatArray:
        noise, centres = self._heat * self._noise, outputs.clip(-1, 1)
        nudges = rng.standard_normal((min(self.width, _PROBES // 2), *outputs.shape))
        nudges *= np.sqrt(self.width) / np.linalg.norm(nudges, axis=2, keepdims=True)
        ahead, behind = (
            np.array([worth(self._actions(centres + sign * noise * nudge)) for nudge in nudges])
            for sign in (1, -1)
        )
        slopes = np.mean((ahead - behind)[..., np.newaxis] / 2 * nudges, axis=0)
        steps, self.unit = _compressed(slopes, np.sqrt(np.mean(slopes**2, axis=1)))
        # Near a peak the slopes are small, and a step of the usual length would overshoot Newton's.
        bend = float(np.median(2 * worth(self._actions(centres)) - ahead - behind)) / self.width
        stiffness = max(self.unit / _STEP, bend / _NEWTON_SHARE)
        self._curvature = max(bend, self.unit / _STEP) / float(2 * np.mean(noise**2))
        self._heat = max(self._heat * _COOLING, _COLDEST)
        return np.asarray(outputs.clip(-1.1, 1.1) + noise * steps * self.unit / stiffness)

    def greedy(self, policy: LSPIPolicy, head: FloatArray, value: FloatArray) -> LSPIPolicy:
        return replace(policy, weights=value, steering=Steering(head, self._low, self._high, self._curvature))


def _compressed(advantages: FloatArray, sizes: FloatArray) -> tuple[FloatArray, float]:
    """Advantages in units of a usual state's, shrunk where much is at stake, and that unit.

    Least squares would otherwise attend only to the few states at the brink of a failure.
    """
    unit = float(np.minimum(sizes, np.quantile(sizes, 0.9)).mean() or sizes.mean()) + 1e-12
    return advantages / np.hypot(unit, sizes / _LARGE)[:, np.newaxis], unit
