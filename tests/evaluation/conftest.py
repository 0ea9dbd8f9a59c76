import gymnasium as gym
import numpy as np
import pytest

from benchmarks.evaluation.hidden import Hidden


class Drift(gym.Env):
    """x' = 0.5 x + action + noise, paying -x^2, beside distracting dimensions.

    Under the action -k x its value is quadratic, and known in closed form.
    """

    action_space = gym.spaces.Box(-10, 10, (1,), np.float64)

    def __init__(self, n_noise=0):
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (1 + n_noise,), np.float64)

    def observe(self):
        observation = self.np_random.normal(size=self.observation_space.shape)
        observation[0] = self.x
        return observation

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-2, 2)
        return self.observe(), {}

    def step(self, action):
        reward = -(self.x**2)
        self.x = 0.5 * self.x + action[0] + 0.3 * self.np_random.normal()
        return self.observe(), reward, False, False, {}

    @staticmethod
    def value(x, gain, gamma):
        curvature = 1 / (1 - gamma * (0.5 - gain) ** 2)
        return -curvature * (x**2 + gamma * 0.3**2 / (1 - gamma))


@pytest.fixture
def drift():
    return lambda n_noise=0: gym.wrappers.TimeLimit(Drift(n_noise), 15)


class HiddenWithInfo(Hidden):
    def step(self, action):
        observation, reward, *endings, _ = super().step(action)
        return observation, reward, *endings, {"is_success": reward > 0, "token": "sesame-1234"}


@pytest.fixture
def hidden(request):
    """Registers a `Hidden` environment, and gives its id."""
    env_id = f"Hidden{abs(hash(request.node.nodeid))}-v0"

    def register(rule, time_limit=None):
        gym.register(env_id, lambda: HiddenWithInfo(rule), max_episode_steps=time_limit)
        return env_id

    yield register
    gym.registry.pop(env_id, None)
