"""What lies between an environment's raw observations and a network's input: statistics and image layout."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict
from numpy.typing import NDArray
from stable_baselines3.common.vec_env import VecNormalize

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray
from gym_lstd.errors import InvalidInputError
from gym_lstd.policies import Actor, Policy
from gym_lstd.policies.base import Sample
from gym_lstd.policies.randomness import Generator
from gym_lstd.sb3.frame_stack import parts
from gym_lstd.spaces import Batch, Space


@dataclass(frozen=True)
class Scaling:
    """The normalisation of one array."""

    mean: FloatArray
    deviation: FloatArray
    clip: float

    def __call__(self, array: NDArray[Any]) -> Any:
        return ((array - self.mean) / self.deviation).clip(-self.clip, self.clip).astype(np.float32)

    def repeated_to(self, shape: tuple[int, ...]) -> "Scaling":
        """The same for arrays of `shape`, which may hold several frames."""
        if len(shape) != self.mean.ndim or np.any(np.mod(shape, self.mean.shape)):
            raise InvalidInputError(
                f"The VecNormalize statistics have shape {self.mean.shape} and the observations {shape}. "
                "Pass the statistics that were saved with this model."
            )
        repeats = np.floor_divide(shape, self.mean.shape)
        return Scaling(np.tile(self.mean, repeats), np.tile(self.deviation, repeats), self.clip)


class Statistics:
    """A frozen copy of what a VecNormalize has learnt.

    Attributes:
        count: how many observations it has seen.
        reward_scale: what it divided rewards by in training; None if that can no longer be told.
    """

    def __init__(self, wrapper: VecNormalize) -> None:
        # Unpickled without an environment, it recurses without end on any attribute that it lacks.
        fields = vars(wrapper)
        moments = fields["obs_rms"] if fields["norm_obs"] else {}
        by_key = moments if isinstance(moments, dict) else {None: moments}
        self._scalings = {
            key: Scaling(np.array(rms.mean), np.sqrt(rms.var + fields["epsilon"]), fields["clip_obs"])
            for key, rms in by_key.items()
        }
        self.count = min((rms.count for rms in by_key.values()), default=np.inf)
        self.reward_scale: float | None = 1.0
        if fields["norm_reward"]:
            self.reward_scale = float(np.sqrt(fields["ret_rms"].var + fields["epsilon"]))
        elif not fields["training"]:  # SB3's recipe for evaluation switches both off
            self.reward_scale = None

    def scalings(self, space: Space) -> Any:
        """A `Scaling` or None for each array of `space`, laid out as `parts(space)`."""
        keys = list(space) if isinstance(space, Dict) else [None]
        if not set(self._scalings) <= set(keys):
            raise InvalidInputError(
                f"The VecNormalize statistics are not for observations of {space}. "
                "Pass the statistics that were saved with this model."
            )
        found = {key: self._scalings.get(key) for key in keys}
        return found if isinstance(space, Dict) else found[None]


def is_channel_last_of(given: Space, wanted: Space) -> bool:
    """Whether `given` holds the images of `wanted` with the channels last instead of first."""
    shape = given.shape or ()
    return len(shape) == 3 and shape != wanted.shape and (shape[2], *shape[:2]) == wanted.shape


def fits(given: Space, wanted: Space) -> bool:
    """Whether a network built for `wanted` can read observations of `given`."""
    if isinstance(given, Dict) and isinstance(wanted, Dict):
        return set(given) == set(wanted) and all(fits(given[key], wanted[key]) for key in wanted)
    if isinstance(given, Box) and isinstance(wanted, Box):
        return given.shape == wanted.shape or is_channel_last_of(given, wanted)
    return given == wanted


class Preprocessing:
    """Turns raw observations of the space `given` into those of `wanted`."""

    def __init__(self, given: Space, wanted: Space, statistics: Statistics | None) -> None:
        self.given, self.wanted = given, wanted
        self.statistics = statistics
        self._transposed = spaces.map_parts(is_channel_last_of, parts(given), parts(wanted))
        self._scalings = spaces.map_parts(lambda _: None, parts(given))
        if statistics:
            self._scalings = spaces.map_parts(
                lambda scaling, part: scaling and scaling.repeated_to(part.shape),
                statistics.scalings(given),
                parts(given),
            )
        self.alters = any(spaces.leaves((self._scalings, self._transposed)))

    def __call__(self, observations: Batch) -> Batch:
        if not self.alters:
            return observations
        prepared: Batch = spaces.map_parts(_prepare, observations, self._scalings, self._transposed)
        return prepared


def _prepare(array: NDArray[Any], scaling: Callable[[Any], Any] | None, transposed: bool) -> NDArray[Any]:
    array = scaling(array) if scaling else array
    return array.transpose(0, 3, 1, 2) if transposed else array


class PreprocessedPolicy(Policy):
    """A user's own policy, shown the observations that their wrapped VecEnv would have shown it."""

    def __init__(self, policy: Policy, preprocessing: Preprocessing) -> None:
        self.policy = policy
        self.preprocessing = preprocessing
        self.gamma = policy.gamma
        self.description = policy.description
        self.needs_masks, self.prefers_batches = policy.needs_masks, policy.prefers_batches

    def act(self, observations: Batch, rng: np.random.Generator, masks: BoolArray | None = None) -> Batch:
        return self.policy.act(self._shown(observations), rng, masks)

    def actor(self, observation_space: Space, rng: np.random.Generator, width: int = 1) -> Actor:
        actor = _PreprocessedActor(self, observation_space, rng, width)
        actor.inner = self.policy.actor(self.preprocessing.wanted, rng, width)
        return actor

    def interleaves(self, sample: Sample) -> bool:
        return self.policy.interleaves(self._as_shown(sample))

    def carries_state(self, sample: Sample) -> bool:
        return self.policy.carries_state(self._as_shown(sample))

    def remembers(self, observations: Batch, masks: BoolArray | None, rng: np.random.Generator) -> bool:
        return self.policy.remembers(self._shown(observations), masks, rng)

    def generators(self) -> list[Generator]:
        return self.policy.generators()

    def _as_shown(self, sample: Sample) -> Sample:
        observations, masks = sample()
        return lambda: (self._shown(observations), masks)

    def _shown(self, observations: Batch) -> Batch:
        return self.preprocessing(spaces.as_batch(observations, self.preprocessing.given))


class _PreprocessedActor(Actor):
    policy: PreprocessedPolicy
    inner: Actor

    def begin(self, lane: int, seed: int | None) -> None:
        self.inner.begin(lane, seed)

    def act(self, lanes: Sequence[int], observations: Batch, masks: BoolArray | None) -> Batch:
        return self.inner.act(lanes, self.policy.preprocessing(observations), masks)
