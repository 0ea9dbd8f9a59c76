"""An environment whose observation tells nothing of its state."""

import gymnasium as gym


class Hidden(gym.Env):
    """One observation throughout. `rule(step, rng)` gives each reward, and whether the episode ends there."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, rule):
        self.rule = rule

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return 0, {}

    def step(self, action):
        self.steps += 1
        reward, terminated = self.rule(self.steps, self.np_random)
        return 0, float(reward), bool(terminated), False, {}
