"""Our perceptron beside scikit-learn's and one in JAX, on the change of Hopper's state in one step.

    python -m benchmarks.off_policy.perceptrons WORK_FOLDER CHECKPOINT_FOLDER --jax-python PYTHON_WITH_OPTAX

All have three hidden layers of 80 units and batches of 256 rows, and minimise squared error. The peers use
Adam, at the better of two learning rates, and get twice our steps.
"""

import argparse
import subprocess
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.neural_network import MLPRegressor

from benchmarks.harness import cpu_seconds, print_table
from benchmarks.off_policy.families import FAMILIES
from benchmarks.off_policy.truth import Case
from gym_lstd.models.losses import Squares
from gym_lstd.models.perceptron import Perceptron, train

HIDDEN, STEPS, RATES = (80, 80, 80), 3000, (0.002, 0.008)


def ours(x, y, steps=STEPS):
    rng = np.random.default_rng(0)
    network = Perceptron.random([x.shape[1], *HIDDEN, y.shape[1]], rng)
    train(network, x, Squares(y), np.arange(len(x)) // 200 % 8 == 0, steps, rng)
    return network


def scikit_learn(x, y, rate):
    passes = 2 * STEPS * 256 // len(x)
    network = MLPRegressor(
        hidden_layer_sizes=HIDDEN, batch_size=256, learning_rate_init=rate, max_iter=passes, random_state=0
    )
    with warnings.catch_warnings(action="ignore"):
        return network.fit(x, y).predict


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("checkpoints", type=Path)
    parser.add_argument("--jax-python", required=True)
    options = parser.parse_args()
    case = Case(next(each for each in FAMILIES if each.name == "Hopper"), options.folder, options.checkpoints)
    logs = [case.log(seed) for seed in (0, 1)]
    inputs = [np.hstack([log.observations, log.actions]) for log in logs]
    changes = [log.next_observations - log.observations for log in logs]
    (x, new_x), (y, new_y) = (
        [((part - pair[0].mean(axis=0)) / pair[0].std(axis=0)).astype(np.float32) for part in pair]
        for pair in (inputs, changes)
    )

    def scored(fit):
        seconds, predict = cpu_seconds(fit)
        return float(np.abs(predict(new_x) - new_y).mean()), seconds

    def in_jax(rate):
        with tempfile.TemporaryDirectory() as folder:
            np.savez(path := Path(folder, "data.npz"), x=x, y=y, new_x=new_x, new_y=new_y)
            command = [
                options.jax_python,
                Path(__file__).with_name("jax_peer.py"),
                path,
                str(rate),
                str(2 * STEPS),
            ]
            return tuple(map(float, subprocess.run(command, check=True, capture_output=True).stdout.split()))

    ours(x, y, steps=10)  # load compiled code
    print_table(
        ["perceptron", "held-out mean absolute error", "CPU seconds"],
        [
            ("ours", *scored(partial(ours, x, y))),
            ("scikit-learn", *min(scored(partial(scikit_learn, x, y, rate)) for rate in RATES)),
            ("JAX", *min(map(in_jax, RATES))),
        ],
    )


if __name__ == "__main__":
    main()
