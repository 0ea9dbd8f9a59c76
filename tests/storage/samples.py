"""Write the sample files of the current format version, with what each predicts.

Run it once for each new version. The files of a released version are never written again.
"""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import gym_lstd
from gym_lstd import features as f
from gym_lstd.control.coverage import Coverage
from gym_lstd.features.encodings import Identity, Lookup
from gym_lstd.solvers import RidgeLSTD
from gym_lstd.storage.kinds import VERSION


def squares(observations):
    return observations**2


def every_map(space):
    low, high = space.low, space.high
    return [
        f.RBF(np.array([low, high]), [1.0, 2.0], high - low, metric=[[1.0, 0.5], [0.0, 1.0]]),
        f.TileCoding(low, high, 2, 2),
        f.Fourier(low, high, 1),
        f.Polynomial(2, 2),
        f.RandomFourier.gaussian(2, 3),
        f.Compose(f.Flatten(space, [1]), Identity(["speed"])),
        f.ChainFeatures(length=3, n_noise=1, n_rbf=2),
        Lookup(np.array([[-0.5, 0.0]])),
        squares,
    ]


def mixed_transitions():
    space = spaces.Dict(
        [
            ("z", spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary(2)])),
            ("a", spaces.MultiDiscrete([2, 3])),
        ],
        seed=0,
    )
    states = [space.sample() for _ in range(5)]
    return gym_lstd.Transitions(
        *(states[:-1], [0.5, -1, 1, 0], [1, 2, 3, 4], states[1:], [0, 1, 0, 0], [0, 0, 0, 1]),
        durations=[1, 2, 1, 1],
        observation_space=space,
        action_space=spaces.Box(-1, 1, (1,)),
    )


class Errand(gym.Env):
    observation_space = spaces.Dict({"mission": spaces.Text(4), "place": spaces.Discrete(4)})
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return {"mission": "go", "place": 0}, {}

    def step(self, action):
        self.place += 1
        info = {"arm": {"heat": self.place}} | ({"cost": 2.0} if action else {})
        return {"mission": "go", "place": self.place}, 1.0, self.place == 3, False, info


def write(folder):
    folder.mkdir(exist_ok=True)
    car = gym_lstd.collect("MountainCar-v0", None, 200, seed=0, env_kwargs={"max_episode_steps": 20})
    car = car.replace(rewards=car.observations[:, 0], names=["place", "speed"])
    lake = gym_lstd.collect("FrozenLake-v1", None, 300, seed=0, env_kwargs={"desc": ["SF", "FG"]})
    points = np.array([[-0.5, 0.0], [-0.55, 0.004], [-0.45, -0.006]])

    value = gym_lstd.estimate_value(
        None, car, 0.9, features=every_map(car.observation_space), solver=RidgeLSTD()
    )
    table = gym_lstd.estimate_value(lambda state: 1 + (state == 2), lake, 0.9)
    policy = gym_lstd.lspi(car, 0.9, solver=RidgeLSTD(0.01), lookahead=True, max_iterations=2, seed=0).policy
    policy.coverage = Coverage(
        np.array([[True, False, True]]), np.zeros((len(policy.weights), 1)), np.zeros(1)
    )
    result = gym_lstd.evaluate(
        None, car, events={"left": lambda one: one.observations[-1, 0] < -0.5}, features=f.Polynomial(2)
    )
    modelled = gym_lstd.estimate_value(lambda state: 2 * int(state[1] > 0), car, 0.5)
    pushes = np.random.default_rng(0).uniform(-1, 1, (len(car), 1))
    pushed = car.replace(actions=pushes, action_space=None, action_probabilities=None)
    steered = gym_lstd.lspi(pushed, 0.9, max_iterations=2, seed=0).history[-1].policy
    measured = gym_lstd.evaluate(
        None, Errand, n_episodes=10, metrics={"cost": lambda e: e.infos["cost"].sum()}
    )
    samples = {
        "result": result,
        "modelled": modelled,
        "transitions": mixed_transitions(),
        "value": value,
        "table": table,
        "policy": policy,
        "steered": steered,
        "measured": measured,
        "upgraded": gym_lstd.load(Path(__file__).parent / "files" / "v1" / "table.npz"),
        "padded": gym_lstd.load(Path(__file__).parent / "files" / "v3" / "measured.npz"),
    }
    for name, sample in samples.items():
        sample.save(folder / f"{name}.npz")
    expected = {
        "points": points.tolist(),
        "value": value(points).tolist(),
        "interval": value.interval(),
        "table": table([0, 1, 2]).tolist(),
        "table_q": table.q([0, 1], [0, 3]).tolist(),
        "mean_return": result.mean_return.interval(),
        "left": result.events["left"].interval(),
        "cost": measured.metrics["cost"].interval(),
        "cvar": result.cvar(0.3).value,
        "timed": result.value(points, 7).tolist(),
        "modelled": np.ravel(modelled.interval_at(points)).tolist(),
        "steered": steered.predict(points)[0].tolist(),
        "policy": policy.q_values(points).tolist(),
    }
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    write(Path(__file__).parent / "files" / f"v{VERSION}")
