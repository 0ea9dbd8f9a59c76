import json
import shlex
import sys

import pytest

from gym_lstd.cli import main

OWN_CODE = """
import os
import gymnasium as gym
import numpy as np

class Corridor(gym.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}
    observation_space, action_space = gym.spaces.Discrete(10), gym.spaces.Discrete(2)

    def __init__(self, length=3, windy=False, lit: bool | None = None, mode="a", login=None, **rest):
        if login == "wrong-horse-battery":
            raise PermissionError(f"{login} was refused")
        print("a chatty environment")
        os.write(1, b"with a chatty simulator")
        self.length, self.render_mode = length, rest.get("render_mode")

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return 0, {}

    def render(self):
        return np.full((8, 8, 3), 20 * self.place, np.uint8)

    def step(self, action):
        self.place += int(action)
        info = {"stuck": self.place == 0, "place": self.place, "mood": "calm"}
        return self.place, float(self.place == self.length), self.place == self.length, False, info

gym.register("Corridor-v0", Corridor, max_episode_steps=30)

def forward(place): return 1
def quick(episode): return len(episode) < 5
def still(place): return 0
def broken(place): raise ZeroDivisionError("first line\\nsecond line")
def interrupted(place): raise KeyboardInterrupt
"""


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    (tmp_path / "corridor.py").write_text(OWN_CODE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())


@pytest.fixture
def run(capfd):
    def text(command):
        status, printed = main(shlex.split(command)), capfd.readouterr()
        assert status == 0, printed.err
        return printed.out

    return text


@pytest.fixture
def ask(run):
    return lambda command: json.loads(run(f"{command} --json"), parse_constant=pytest.fail)


@pytest.fixture
def refuse(capfd):
    def message(command):
        status, printed = main(shlex.split(command)), capfd.readouterr()
        assert (status > 0, printed.out) == (True, "")
        return printed.err

    return message
