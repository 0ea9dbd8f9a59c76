"""Fitting a model to a source: their spaces, frame stacks and statistics."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env.stacked_observations import StackedObservations

from gym_lstd import spaces
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.sb3.files import SavedModel
from gym_lstd.sb3.frame_stack import FrameStack, StackedArray, parts
from gym_lstd.sb3.networks import is_stock, read_network
from gym_lstd.sb3.policy import SB3Policy
from gym_lstd.sb3.preprocessing import Preprocessing, Scaling, Statistics, fits
from gym_lstd.sb3.provenance import (
    Doubt,
    doubt_of_vec_normalize,
    doubt_of_wrapper,
    find_statistics,
    given_statistics,
    was_normalised,
)
from gym_lstd.sb3.vec_env import Stacking, Wrappers
from gym_lstd.spaces import Space
from gym_lstd.transitions import Transitions

_RECENT_EPISODES = 20


class Model:
    """An SB3 algorithm, bare policy or `SavedModel`, with the statistics that it must be run with."""

    def __init__(
        self,
        model: BaseAlgorithm | BasePolicy | SavedModel,
        deterministic: bool,
        vec_normalize: object,
        of_source: Statistics | None,
    ):
        self._saved = model if isinstance(model, SavedModel) else None
        self._model = model = model.load() if isinstance(model, SavedModel) else model
        module = model.policy if isinstance(model, BaseAlgorithm) else model
        if module is not model and not is_stock(model.predict):
            raise UnsupportedError(
                f"This {type(model).__name__} has a predict method of its own, so its network does not say "
                "how it acts. Pass a function of one observation: lambda obs: model.predict(obs)[0]."
            )
        self._network = read_network(module, deterministic, getattr(model, "exploration_rate", 0.0))
        self.observation_space: Space = module.observation_space
        self.action_space: Space = module.action_space
        for space in (self.observation_space, self.action_space):
            _require_zero_start(space)
        self._told = vec_normalize is not None
        if vec_normalize is None:
            self.statistics = find_statistics(model, self._saved, of_source)
        else:
            self.statistics = given_statistics(vec_normalize)

    def policy(self, observation_space: Space, action_space: Space) -> SB3Policy:
        """The policy on raw observations of a source with these spaces."""
        for kind, given, wanted, agree in (
            ("observations", observation_space, self.observation_space, fits),
            ("actions", action_space, self.action_space, _same_actions),
        ):
            if not agree(given, wanted):
                raise InvalidInputError(
                    f"The model has {kind} of {wanted}, and the source of {given}. Pass the environment that "
                    "it was trained on, with the same wrappers, or data logged from that."
                )
        scale = None if was_normalised(self._model, self._saved) else 1.0
        policy = SB3Policy(
            type(self._model).__name__,
            self._network,
            Preprocessing(observation_space, self.observation_space, self.statistics),
            getattr(self._model, "gamma", None),
            self.statistics.reward_scale if self.statistics else scale,
        )
        if episodes := list(getattr(self._model, "ep_info_buffer", None) or [])[-_RECENT_EPISODES:]:
            policy.training_returns = np.array([episode["r"] for episode in episodes], np.float64)
        return policy

    def doubt(self, observation_space: Space) -> Doubt | None:
        """Why the model may not take the raw observations of a source with this space, if it may not."""
        if self._told or self.statistics:
            return None
        if _is_unbounded(self.observation_space) and not _is_unbounded(observation_space):
            return doubt_of_wrapper(self._model, self._saved, observation_space)
        return doubt_of_vec_normalize(self._model, self._saved)

    def stacking(self, frame: Space) -> Stacking | None:
        """The stacking that an environment with observations of `frame` needs for this model."""
        if fits(frame, self.observation_space) or not _stackable(frame, self.observation_space):
            return None
        if self._saved and self._saved.zoo:
            return Stacking(self._saved.zoo.n_frames)
        if getattr(self._model, "env", None):
            return Wrappers(self._model.env).stacking()
        return _infer_stacking(frame, self.observation_space)

    def in_own_spaces(self, batch: Transitions) -> Transitions:
        """Logged data with the model's spaces in place of those that were only inferred from its values."""
        observation_space, action_space = batch.observation_space, batch.action_space
        if not fits(observation_space, self.observation_space):
            observation_space = self.observation_space
        if not (isinstance(action_space, Box) and action_space.is_bounded()):
            action_space = self.action_space
        try:
            return batch.replace(observation_space=observation_space, action_space=action_space)
        except InvalidInputError as error:
            raise InvalidInputError(
                f"The data does not fit the model: {error} Logged frames are not stacked for you."
            ) from error


def frame_stack(stacking: Stacking, frame: Space, statistics: Statistics | None) -> FrameStack:
    """Stacks of raw frames that, once normalised, are those that SB3's wrappers give."""

    def stacked(part: Box, first: bool | None, scaling: Scaling | None) -> StackedArray:
        if first is None:
            first = StackedObservations.compute_stacking(stacking.n_frames, part)[0]
        padding = np.zeros(part.shape, part.dtype)
        if scaling and scaling.mean.shape == part.shape:
            # Frames normalised before stacking are padded with zeros, which in raw units is the mean.
            padding = scaling.mean.astype(np.promote_types(part.dtype, np.float32))
        return StackedArray(stacking.n_frames, -len(part.shape) if first else -1, padding)

    unset = spaces.map_parts(lambda _: None, parts(frame))
    first = unset if stacking.channels_first is None else stacking.channels_first
    scalings = statistics.scalings(frame) if statistics else unset
    return FrameStack(spaces.map_parts(stacked, parts(frame), first, scalings))


def _stackable(frame: Space, wanted: Space) -> bool:
    """Whether both are Boxes, or Dicts of Boxes under the same keys."""
    keys = [set(space) if isinstance(space, Dict) else None for space in (frame, wanted)]
    arrays = spaces.leaves((parts(frame), parts(wanted)))
    return keys[0] == keys[1] and all(isinstance(part, Box) and part.shape for part in arrays)


def _infer_stacking(frame: Any, wanted: Any) -> Stacking | None:
    """The VecFrameStack that a file's observation space proves, if any.

    That wrapper repeats each bound in place, where other ways to join frames repeat the whole row of bounds.
    """
    frames: list[Any] = spaces.leaves(parts(frame))
    ratios = spaces.map_parts(lambda one, all_: all_.low.size // one.low.size, parts(frame), parts(wanted))
    n_frames = int(spaces.leaves(ratios)[0])
    if n_frames < 2:
        return None
    expected = StackedObservations(1, n_frames, frame).stacked_observation_space
    if not fits(expected, wanted):
        return None
    bounds_vary = any((bound != bound[..., :1]).any() for part in frames for bound in (part.low, part.high))
    proven = any(map(is_image_space, frames)) or (bounds_vary and expected == wanted)
    if not proven:
        raise UnsupportedError(
            f"The model's observations are {n_frames} times the size of the source's, and its file does not "
            f"show how they were made. If by stacking, pass VecFrameStack(vec_env, {n_frames}) as the source."
        )
    return Stacking(n_frames)


def _is_unbounded(space: Space) -> bool:
    return isinstance(space, Box) and not (space.bounded_below.any() or space.bounded_above.any())


def _same_actions(given: Space, wanted: Space) -> bool:
    if isinstance(given, Box) and isinstance(wanted, Box) and given.shape == wanted.shape:
        return np.allclose(given.low, wanted.low) and np.allclose(given.high, wanted.high)
    return given == wanted


def _require_zero_start(space: Space) -> None:
    for _, leaf in spaces.leaf_spaces(space):
        if isinstance(leaf, Discrete | MultiDiscrete) and np.any(leaf.start):
            raise UnsupportedError(
                f"Stable-Baselines3 ignores the start of {leaf}, so the model's numbering is not the "
                "environment's. Wrap the environment to count from 0, and train on that."
            )
