"""CPU time of plain LSPI on the pendulum's classic basis, against mushroom-rl with as many iterations.

python -m venv peer && peer/bin/pip install 'mushroom-rl==1.10.*'
python -m benchmarks.control.speed peer/bin/python
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import gym_lstd
from benchmarks.control.quality import random_pendulum_episodes
from benchmarks.harness import cpu_seconds, print_table
from gym_lstd.solvers import LSTD
from gym_lstd_envs.balance_pendulum import BalancePendulumEnv


def row(peer_python, n_episodes):
    batch = random_pendulum_episodes(n_episodes, seed=100)
    fit = partial(gym_lstd.lspi, batch, 0.95, features=BalancePendulumEnv.features(), solver=LSTD(), seed=0)
    ours, result = cpu_seconds(fit, 5)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "batch.npz"), **batch.columns())
        command = [peer_python, "-m", "benchmarks.control.mushroom_peer", path, str(len(result.history))]
        output = subprocess.check_output(command, text=True)
    stock, vectorised = map(float, output.split()[-2:])
    return n_episodes, len(result.history), ours, stock, stock / ours, vectorised, vectorised / ours


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    header = ("episodes", "iterations", "ours, s", "its RBFs, s", "ratio", "a NumPy basis, s", "ratio")
    print_table(header, (row(sys.argv[1], n_episodes) for n_episodes in (1000, 5000)))
