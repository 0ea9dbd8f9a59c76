"""Gymnasium wrappers that replace observations with their features."""

from copy import deepcopy

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray
from gym_lstd.features.base import FeatureMap, FeaturesLike, as_feature_map, dense
from gym_lstd.spaces import Batch, Item, Space


def _map_and_space(features: FeaturesLike, space: Space) -> tuple[FeatureMap, Space]:
    # Sampling from a copy leaves the environment's own generator alone.
    example = spaces.as_batch([deepcopy(space).sample()], space)
    feature_map = as_feature_map(features, example)
    return feature_map, gym.spaces.Box(-np.inf, np.inf, (len(feature_map.names),), np.float64)


class FeatureObservation(gym.ObservationWrapper[FloatArray, Item, Item], gym.utils.RecordConstructorArgs):
    """Observe `features(observation)` as a dense vector."""

    def __init__(self, env: gym.Env[Item, Item], features: FeaturesLike) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, features=features)
        gym.ObservationWrapper.__init__(self, env)
        self.features, self.observation_space = _map_and_space(features, env.observation_space)
        self._batch = spaces.empty_batch(env.observation_space, 1)

    def observation(self, observation: Item) -> FloatArray:
        spaces.row_writer(self._batch)(0, observation)
        return np.array(dense(self.features(self._batch))[0])


class VectorFeatureObservation(VectorWrapper):
    """The same for a vector environment, in one call per step and in any autoreset mode."""

    def __init__(self, env: VectorEnv[Batch, Batch, Batch], features: FeaturesLike) -> None:
        super().__init__(env)
        self.features, self.single_observation_space = _map_and_space(features, env.single_observation_space)
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)

    def _transform(self, observations: object) -> FloatArray:
        return np.array(
            dense(self.features(spaces.as_batch(observations, self.env.single_observation_space)))
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, object] | None = None
    ) -> tuple[FloatArray, dict[str, object]]:
        observations, infos = self.env.reset(seed=seed, options=options)
        return self._transform(observations), infos

    def step(self, actions: Batch) -> tuple[FloatArray, FloatArray, BoolArray, BoolArray, dict[str, object]]:
        observations, rewards, terminated, truncated, infos = self.env.step(actions)
        if "final_obs" in infos:
            ended = np.flatnonzero(infos["_final_obs"])
            final = np.full(self.num_envs, None, dtype=object)
            for index, row in zip(
                ended, self._transform([infos["final_obs"][i] for i in ended]), strict=True
            ):
                final[index] = row
            infos = {**infos, "final_obs": final}
        return self._transform(observations), rewards, terminated, truncated, infos
