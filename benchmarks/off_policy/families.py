"""The families of the benchmark: an environment, the policy that logs it, and six other policies."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import gymnasium as gym
import numpy as np

from benchmarks.off_policy.simulators import Inventory, Queues, ToyText
from gym_lstd.data.inputs import resolve
from gym_lstd.policies import Policy, RandomPolicy

GAMMA = 0.99


class Script(Policy):
    """A rule on the columns of a batch, with random actions or Gaussian noise in half-ranges mixed in."""

    def __init__(self, rule, space, noise=0.0):
        self.rule, self.space, self.noise = rule, space, noise

    def act(self, observations, rng, masks=None):
        actions = self.rule(observations.T)
        if isinstance(self.space, gym.spaces.Box):
            actions = actions + self.noise * self.space.high * rng.standard_normal(actions.shape)
            return actions.clip(self.space.low, self.space.high).astype(np.float32)
        random = rng.integers(self.space.n, size=len(actions))
        return np.where(rng.random(len(actions)) < self.noise, random, actions).astype(int)

    def probabilities(self, observations, masks=None):
        if isinstance(self.space, gym.spaces.Box):
            return None
        chosen = np.eye(self.space.n)[self.rule(observations.T).astype(int)]
        return (1 - self.noise) * chosen + self.noise / self.space.n


def swing_up(pump, catch=0.85, stiffness=10, most=2):
    def rule(state):
        cos, sin, speed = state
        pumping = pump * (15 * (1 - cos) - speed**2 / 2) * np.sign(speed)
        holding = -stiffness * np.arctan2(sin, cos) - 2 * speed
        return np.where(cos > catch, holding, pumping).clip(-most, most)[:, None]

    return rule


def pendulum(env, folder):
    rules = [swing_up(0.5), swing_up(0.5, most=1), swing_up(0.03), swing_up(0.5, stiffness=2)]
    rules += [lambda state: -state[2][:, None]]
    targets = [Script(rule, env.action_space) for rule in rules]
    return [RandomPolicy(env.action_space)], [*targets, Script(swing_up(0.5), env.action_space, 0.8)]


def acrobot(env, folder):
    def pump(first, second, noise):
        return Script(lambda x: 2 * (second * x[5] - first * x[4] > 0), env.action_space, noise)

    settings = [(0, 1, 0), (1, 0, 0), (1, 1, 0.2), (0, 1, 0.6), (1, 0, 0.75), (-1, 1, 0.1)]
    return [pump(0, 1, 0.4)], [pump(*each) for each in settings]


def cart_pole(env, folder):
    def lean(gains, noise):
        return Script(lambda x: np.dot(gains, x) > 0, env.action_space, noise)

    good = [0.05, 0.3, 3, 1]
    settings = [(good, 0), (good, 0.7), ([0, 0, 1, 0], 0), ([0, 0, 0, 1], 0.1), ([0, 0, 1, 0.03], 0.2)]
    return [lean(good, 0.55)], [lean(*each) for each in [*settings, ([0.5, 0, 1, 1], 0.3)]]


def mountain_car(env, folder):
    def rock(threshold, slope, noise):
        return Script(lambda x: 2 * (x[1] + slope * (x[0] + 0.5) >= threshold), env.action_space, noise)

    settings = [(0, 0, 0), (0.004, 0, 0), (0, -0.02, 0), (0, 0.03, 0), (0, 0, 0.5), (-0.01, 0, 0.15)]
    return [rock(0, 0, 0.3)], [rock(*each) for each in settings]


def lunar_lander(env, folder):
    def pilot(noise, brake=0.5, level=0.5):
        def rule(state):
            x, y, vx, vy, angle, spin, left, right = state
            landed = left + right > 0
            turn = np.where(landed, 0, level * ((0.5 * x + vx).clip(-0.4, 0.4) - angle) - spin)
            lift = np.where(landed, 0, 0.5 * (0.55 * np.abs(x) - y)) - brake * vy
            return np.select([(lift > np.abs(turn)) & (lift > 0.05), turn < -0.05, turn > 0.05], [2, 3, 1])

        return Script(rule, env.action_space, noise)

    targets = [pilot(0.1), pilot(0), pilot(0.45), pilot(0.7), pilot(0.1, brake=0.25), pilot(0.2, level=0.15)]
    return [pilot(0.3)], targets


def reacher(env, folder):
    def reach(gain, damping, noise=0.0):
        def rule(state):
            cos1, cos2, sin1, sin2, _, _, speed1, speed2, dx, dy = state
            outer = 0.11 * np.array([cos1 * cos2 - sin1 * sin2, sin1 * cos2 + cos1 * sin2])
            whole = outer + 0.1 * np.array([cos1, sin1])
            pulls = [arm[1] * dx - arm[0] * dy for arm in (whole, outer)]
            return gain * np.column_stack(pulls) - damping * np.column_stack([speed1, speed2])

        return Script(rule, env.action_space, noise)

    targets = [reach(10, 0.02), reach(2, 0.01), reach(30, 0.03), reach(0, 0.01), reach(10, 0.02, 0.1)]
    return [reach(10, 0.02, 0.2)], [*targets, reach(5, 0.02, 0.25)]


def trained(run, logging, judged, noise, env, folder):
    """Checkpoints of one training run. Some log, with noise on their actions, and some are judged."""
    from benchmarks.evaluation.checkpoints import checkpoints

    def script(index, noise):
        policy = resolve(checkpoints(folder, run)[index], env.spec.id, deterministic=True)[0]
        return Script(lambda state: policy.act(state.T, None), env.action_space, noise)

    return [script(index, noise) for index in logging], [script(index, 0.0) for index in judged]


def toy_text(noises, logging_noise, env, folder):
    def plan(gamma, noise):
        return Script(env.best_actions(gamma).__getitem__, env.action_space, noise)

    return [plan(GAMMA, logging_noise)], [plan(*each) for each in noises]


def inventory(env, folder):
    def restock(below, up_to, noise=0.0, follow=0.0):
        def rule(state):
            held = state[0] + state[1] - follow * (state[2] - 5)
            return np.where(held < below, up_to - held, 0).round().clip(0, 15)

        return Script(rule, env.action_space, noise)

    targets = [restock(14, 24, follow=3), restock(8, 14), restock(12, 13), restock(26, 34), restock(5, 18)]
    return [restock(12, 20, 0.3)], [*targets, restock(18, 22, 0.1)]


def queues(env, folder):
    def serve(weights, loyalty, noise=0.0):
        def rule(state):
            staying = (np.arange(3)[:, None] == state[3]) & (state[:3] > 0)
            return (np.array(weights)[:, None] * state[:3] + loyalty * staying).argmax(axis=0)

        return Script(rule, env.action_space, noise)

    targets = [serve([3, 1.5, 1], 4), serve([1, 1, 1], 0), serve([1, 1, 1], 100), serve([1, 2, 3], 2)]
    return [serve([1, 1, 1], 3, 0.2)], [*targets, serve([9, 3, 1], 0), serve([2, 1, 1], 3, 0.3)]


@dataclass(frozen=True)
class Family:
    """`policies(env, checkpoint_folder)` gives the loggers, which share the rows evenly, and the targets."""

    name: str
    make: Callable[[], gym.Env]
    policies: Callable
    horizon: int
    n_rows: int
    tuned: bool = True


def _bare(env_id):
    return partial(gym.make, env_id, max_episode_steps=-1)


_lake = partial(toy_text, [(0.99, 0), (0.8, 0), (0.99, 0.1), (0.8, 0.2), (0.99, 0.5), (0.99, 0.9)], 0.3)
_taxi = partial(toy_text, [(0.99, noise) for noise in (0, 0.1, 0.2, 0.3, 0.5, 0.6)], 0.4)
_hopper = partial(trained, "hopper", (2, 6, 10, 14), (5, 0, 1, 3, 9, 15), 0.3)
_pusher = partial(trained, "pusher", (3, 9, 15), (10, 0, 2, 5, 14, 19), 0.15)

FAMILIES = [
    Family("FrozenLake", partial(ToyText, "FrozenLake-v1"), _lake, 100, 30_000),
    Family("Pendulum", _bare("Pendulum-v1"), pendulum, 200, 20_000),
    Family("Acrobot", _bare("Acrobot-v1"), acrobot, 500, 20_000),
    Family("CartPole", _bare("CartPole-v1"), cart_pole, 500, 10_000),
    Family("LunarLander", _bare("LunarLander-v3"), lunar_lander, 1000, 50_000),
    Family("Reacher", _bare("Reacher-v5"), reacher, 50, 10_000),
    Family("Hopper", _bare("Hopper-v5"), _hopper, 1000, 40_000),
    Family("inventory", Inventory, inventory, 60, 12_000),
    Family("Taxi", partial(ToyText, "Taxi-v4"), _taxi, 200, 50_000, tuned=False),
    Family("MountainCar", _bare("MountainCar-v0"), mountain_car, 200, 15_000, tuned=False),
    Family("Pusher", _bare("Pusher-v5"), _pusher, 100, 30_000, tuned=False),
    Family("queues", Queues, queues, 100, 20_000, tuned=False),
]
