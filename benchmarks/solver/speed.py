"""Dantzig-LSTD against other solvers, from the same feature matrices to equal objectives.

python -m benchmarks.solver.speed chain       the paper's problem; needs `pip install cvxpy pyprimal`
python -m benchmarks.solver.speed features    RBFs, tile codes, tiny problems, and the first call
"""

import os
import subprocess
import sys
import tempfile

import highspy
import numpy as np
from scipy import sparse

from benchmarks.harness import cpu_seconds, print_table
from benchmarks.solver.problems import chain, rbfs, tiles
from benchmarks.solver.reference import dense_system, textbook
from gym_lstd.solvers import DantzigLSTD, Problem

FIRST_CALL = """
import time
import numpy as np
import gym_lstd
states = np.random.default_rng(0).normal(size=(401, 805))
start = time.process_time()
gym_lstd.DantzigLSTD(0.1).fit(gym_lstd.Problem(states[:-1], states[:-1, 0], states[1:], 0.9))
print(time.process_time() - start)
"""


def ours(arguments, lams):
    problem = Problem(*arguments)
    fits = DantzigLSTD().path(problem, lams).fits if len(lams) > 1 else [DantzigLSTD(lams[0]).fit(problem)]
    return [np.abs(fit.theta).sum() for fit in fits]


def linprog(arguments, lams):
    A, b, _ = dense_system(*arguments)
    return [np.abs(textbook(A, b, lam)).sum() for lam in lams]


def cvxpy(arguments, lams):
    import cvxpy

    A, b, _ = dense_system(*arguments)
    theta = cvxpy.Variable(len(b))
    programme = cvxpy.Problem(cvxpy.Minimize(cvxpy.norm1(theta)), [cvxpy.norm_inf(A @ theta - b) <= lams[0]])
    return [programme.solve(solver="HIGHS")]


def hot_highspy(arguments, lams):
    """One model with ranged rows and no presolve, each lambda started from the last basis."""
    A, b, _ = dense_system(*arguments)
    matrix, p, model = sparse.csc_array(np.hstack([A, -A])), len(b), highspy.Highs()
    model.setOptionValue("output_flag", False)
    model.setOptionValue("presolve", "off")
    model.addRows(p, b, b, 0, [], [], [])
    costs, bounds = np.ones(2 * p), (np.zeros(2 * p), np.full(2 * p, np.inf))
    model.addCols(2 * p, costs, *bounds, matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data)
    objectives = []
    for lam in lams:
        model.changeRowsBounds(p, np.arange(p), b - lam, b + lam)
        model.run()
        objectives.append(model.getObjectiveValue())
    return objectives


def pyprimal(arguments, lams):
    import pyprimal

    phi, rewards = arguments[:2]
    n, x = len(rewards), (phi - phi.mean(axis=0)) / phi.std(axis=0)
    path = pyprimal.dantzig_solver(x, rewards - rewards.mean(), max_it=10_000, lambda_threshold=n * lams[-1])
    # It returns the corners of the path, between which the objective is linear.
    return np.interp(-n * lams, -path.lambda_, np.abs(path.beta).sum(axis=0))


def compare(name, arguments, lam, peer, points=1, repeats=(5, 1)):
    """A row of the table, for one lambda or for a path of `points` lambdas down to it."""
    lams = np.geomspace(lam, np.abs(Problem(*arguments).b).max(), points)[::-1]
    seconds, objectives = cpu_seconds(lambda: ours(arguments, lams), repeats[0])
    peer_seconds, peer_objectives = cpu_seconds(lambda: peer(arguments, lams), repeats[1])
    difference = np.abs(np.subtract(objectives, peer_objectives)).max() / max(objectives)
    return name, peer.__name__, seconds, peer_seconds, peer_seconds / seconds, f"{difference:.0e}"


def chain_rows():
    arguments = chain(seed=11)
    yield compare("one fit, lambda = 0.03", arguments, 0.03, linprog)
    yield compare("one fit, lambda = 0.03", arguments, 0.03, cvxpy)
    yield compare("20 lambdas down to 0.02", arguments, 0.02, hot_highspy, 20)
    yield compare("20 lambdas down to 0.001", arguments, 0.001, hot_highspy, 20, (2, 1))
    yield compare("gamma = 0, 20 lambdas down to 0.02", chain(gamma=0.0, seed=11), 0.02, pyprimal, 20)


def feature_rows():
    for name, arguments in {
        "RBFs, n = 5,000, p = 500": rbfs("Pendulum-v1", 5000, 500, seed=11),
        "tile codes, n = 10,000, p = 1,152": tiles(seed=11),
    }.items():
        yield compare(f"{name}: one fit, lambda = 0.003", arguments, 0.003, linprog, repeats=(2, 1))
        yield compare(f"{name}: 20 lambdas down to 0.003", arguments, 0.003, hot_highspy, 20, (2, 1))
    for n, p in (20, 6), (50, 20), (100, 50):
        yield compare(
            f"chain, n = {n}, p = {p}: one fit", chain(n, p, seed=11), 0.03, linprog, repeats=(50, 50)
        )


def first_calls():
    with tempfile.TemporaryDirectory() as cache:
        for name in "compiling", "from the cache":
            command, environment = (
                [sys.executable, "-c", FIRST_CALL],
                {**os.environ, "NUMBA_CACHE_DIR": cache},
            )
            yield (
                name,
                float(subprocess.run(command, env=environment, capture_output=True, check=True).stdout),
            )


if __name__ == "__main__":
    header = ("job", "peer", "ours (CPU s)", "peer (CPU s)", "times faster", "objectives differ by")
    if sys.argv[1:] == ["chain"]:
        print_table(header, chain_rows())
    elif sys.argv[1:] == ["features"]:
        print_table(header, feature_rows())
        print_table(("first fit in a process, imports included", "CPU s"), first_calls())
    else:
        sys.exit(__doc__)
