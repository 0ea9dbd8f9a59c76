"""Time and memory as problems grow.

python -m benchmarks.solver.scale wide     p = 10,000 and 100,000
python -m benchmarks.solver.scale tall     a million rows at p = 500; needs 9 GB
python -m benchmarks.solver.scale choose   cross-validated fits on RBFs, tile codes and one-hot features
"""

import sys
import tracemalloc

import numpy as np

from benchmarks.harness import cpu_seconds, print_table
from benchmarks.solver.problems import chain, rbfs, taxi, tiles
from gym_lstd.solvers import DantzigLSTD, Problem


def peak_megabytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def wide():
    def row(p):
        arguments = chain(p=p, seed=11)

        def path():
            problem = Problem(*arguments)
            return DantzigLSTD().path(problem, np.geomspace(np.abs(problem.b).max(), 0.05, 10))

        return p, cpu_seconds(path, 5)[0], peak_megabytes(path) / (2 * arguments[0].nbytes / 1e6)

    small, large = row(10_000), row(100_000)
    rows = [(*small, 1.0), (*large, large[1] / small[1])]
    print_table(("p", "CPU s", "extra memory / inputs", "time / time at 10,000"), rows)


def tall(n=1_000_000, p=500):
    def row(dtype):
        rng = np.random.default_rng(11)
        phi, next_phi = (rng.random((n, p), dtype=dtype) for _ in range(2))
        next_phi[:, :5] = 0.9 * phi[:, :5] + 0.1 * next_phi[:, :5]
        rewards = phi[:, :5].sum(axis=1) + rng.normal(size=n)

        def fit(rows=n):
            return DantzigLSTD().fit(Problem(phi[:rows], rewards[:rows], next_phi[:rows], 0.9))

        memory = peak_megabytes(lambda: fit(n // 5))
        product, seconds = cpu_seconds(lambda: phi.T @ next_phi)[0], cpu_seconds(fit)[0]
        return np.dtype(dtype).name, product, seconds, seconds / product, memory

    header = ("dtype", "one product (CPU s)", "cross-validated fit (CPU s)", "ratio", "extra MB, on a fifth")
    print_table(header, map(row, (np.float64, np.float32)))


def choose():
    def row(name, arguments):
        forming, problem = cpu_seconds(lambda: Problem(*arguments))
        choosing, fit = cpu_seconds(lambda: DantzigLSTD().fit(problem))
        lams = DantzigLSTD().lam_max(problem) * np.geomspace(1, 1e-5, 11)
        walking, path = cpu_seconds(lambda: DantzigLSTD().path(problem, lams))
        return name, forming, choosing, len(fit.support), walking, len(path.fits[-1].support)

    DantzigLSTD(0.1).fit(Problem(*chain()))  # loads the compiled loops
    makers = {
        "CartPole RBFs, p = 600": lambda: rbfs("CartPole-v1", seed=11),
        "Pendulum RBFs, p = 600": lambda: rbfs("Pendulum-v1", seed=11),
        "MountainCar RBFs, p = 600": lambda: rbfs("MountainCar-v0", seed=11),
        "Pendulum RBFs, p = 2,000": lambda: rbfs("Pendulum-v1", p=2000, seed=11),
        "tile codes, p = 1,152": lambda: tiles(seed=11),
        "Taxi one-hot, p = 3,000": lambda: taxi(seed=11),
    }
    header = (
        "features",
        "Problem (CPU s)",
        "fit by J2 (CPU s)",
        "support",
        "path to 1e-5 (CPU s)",
        "support",
    )
    print_table(header, (row(name, make()) for name, make in makers.items()))


if __name__ == "__main__":
    jobs = {"wide": wide, "tall": tall, "choose": choose}
    jobs[sys.argv[1]]() if sys.argv[1:] and sys.argv[1] in jobs else sys.exit(__doc__)
