"""The peer's half of speed.py, run by a Python that has mushroom-rl 1.10.

Arguments: an .npz of pendulum transitions, and a number of iterations. Prints two CPU times.
"""

import sys
from itertools import count

import numpy as np
from mushroom_rl.algorithms.value import LSPI
from mushroom_rl.core import MDPInfo
from mushroom_rl.features import Features
from mushroom_rl.features.basis import GaussianRBF, PolynomialBasis
from mushroom_rl.policy import EpsGreedy
from mushroom_rl.utils.parameters import Parameter
from mushroom_rl.utils.spaces import Box, Discrete

from benchmarks.harness import cpu_seconds

CENTRES = np.array([(angle * np.pi / 4, velocity) for angle in (-1, 0, 1) for velocity in (-1, 0, 1)])


class StopAfter(Parameter):
    """A tolerance that ends the loop after so many iterations; it has no limit of its own."""

    def __init__(self, iterations):
        super().__init__(0)
        self.left = count(iterations, -1)

    def __call__(self):
        return -1 if next(self.left) else np.inf


def vectorised(state):
    return np.append(1, np.exp(-0.5 * ((state - CENTRES) ** 2).sum(axis=1)))


def fit(dataset, features, iterations):
    info = MDPInfo(Box(-np.inf, np.inf, (2,)), Discrete(3), 0.95, 3000)
    shapes = {"input_shape": (10,), "output_shape": (3,), "n_actions": 3}
    LSPI(info, EpsGreedy(Parameter(0)), shapes, StopAfter(iterations), features=features).fit(dataset)


if __name__ == "__main__":
    data = np.load(sys.argv[1])
    columns = data["observations"], data["actions"][:, None], data["rewards"], data["next_observations"]
    rows = list(zip(*columns, data["terminated"], data["terminated"], strict=True))
    stock = Features(basis_list=[PolynomialBasis(), *(GaussianRBF(c, np.full(2, 2.0)) for c in CENTRES)])
    for basis in (stock, Features(n_outputs=10, function=vectorised)):
        print(cpu_seconds(lambda basis=basis: fit(rows, basis, int(sys.argv[2])), 2)[0])
