"""The cases of overview.py. Each takes a size and returns our call and its baseline's."""

import pickle
import subprocess
import sys
from functools import cache

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import LassoCV, lasso_path
from sklearn.preprocessing import PolynomialFeatures
from stable_baselines3 import PPO
from stable_baselines3.common.buffers import ReplayBuffer

import gym_lstd
from benchmarks.sb3.bare_loop import balance, bare_loop
from gym_lstd import features, report, solvers
from gym_lstd.control import growing_lspi
from gym_lstd.go import Game, GoPlayer
from gym_lstd.search import FUSE, UCTPolicy

CASES = []
POLE, CHAIN, GAMMA = "CartPole-v1", "CorruptedChain-v0", 0.95
QUIET = {"seed": 0, "progress": False}


def case(feature, unit, sizes, baseline, *arguments):
    def register(build):
        CASES.append((feature, unit, sizes, baseline, lambda size: build(size, *arguments)))
        return build

    return register


@cache
def logged(n, env=POLE):
    return gym_lstd.collect(env, None, n, **QUIET)


@cache
def model(seed=0):
    return PPO("MlpPolicy", POLE, seed=seed)


@cache
def fitted(n=2000):
    return gym_lstd.estimate_value(None, logged(n), GAMMA, **QUIET)


def points(n):
    return np.random.default_rng(0).uniform(-1, 1, (n, 4))


def stepping(n, env=POLE, act=balance):
    return lambda: bare_loop(gym.make(env), act, n)


def predicting(n):
    return stepping(n, act=lambda observation: model().predict(observation)[0])


def plain_lstd(batch, count=500):
    """What one would write by hand: Gaussian bumps on logged states and one ridge solve."""
    scale = batch.observations.std(axis=0)
    centres = batch.observations[:: len(batch) // count][:count] / scale
    phi, later = (
        np.exp(-cdist(x / scale, centres, "sqeuclidean") / 2)
        for x in (batch.observations, batch.next_observations)
    )
    a = phi.T @ (phi - batch.discounts(GAMMA)[:, None] * later)
    return np.linalg.solve(a + np.eye(count), phi.T @ batch.rewards)


# Data.


@case("`collect`, a function", "steps", (1000, 30_000), "a bare loop")
def collect_function(n):
    return lambda: gym_lstd.collect(POLE, balance, n, **QUIET), stepping(n)


@case("`collect`, PPO", "steps", (1000, 10_000), "a bare `predict` loop")
def collect_model(n):
    return lambda: gym_lstd.collect(POLE, model(), n, **QUIET), predicting(n)


@case("`sample_transitions`", "steps", (400, 10_000), "a bare loop")
def sample(n):
    return lambda: gym_lstd.sample_transitions(CHAIN, None, np.ones(20), n, 0), stepping(
        n, CHAIN, lambda _: 0
    )


@case("`ReplayBuffer.add`", "rows", (1000, 10_000), "SB3's buffer")
def add_rows(n):
    spaces, state, one = (logged(1000).observation_space, logged(1000).action_space), points(1), np.ones(1)

    def ours():
        buffer = gym_lstd.ReplayBuffer(n, *spaces)
        for _ in range(n):
            buffer.add(state[0], 1, 1.0, state[0], False, False)

    def theirs():
        buffer = ReplayBuffer(n, *spaces)
        for _ in range(n):
            buffer.add(state, state, one, one, one, [{}])

    return ours, theirs


@case("`Transitions`: save, load", "rows", (1000, 1_000_000), "`np.savez`, `np.load`")
def save_rows(n):
    batch = logged(n)

    def theirs():
        np.savez("plain.npz", **batch.columns())
        return dict(np.load("plain.npz"))

    return lambda: (batch.save("rows.npz"), gym_lstd.load("rows.npz")), theirs


# Features.


@case("`RBF`, 600 bumps", "rows", (100, 20_000), "`exp` of SciPy's `cdist`")
def bumps(n):
    x, rbf = points(n), features.RBF(points(600))
    return lambda: rbf(x), lambda: np.exp(-cdist(x, rbf.centres, "sqeuclidean") / 2)


@case("`Polynomial`, degree 5", "rows", (100, 50_000), "scikit-learn")
def polynomial(n):
    x, ours, theirs = points(n), features.Polynomial(4, 5), PolynomialFeatures(5).fit(points(1))
    return lambda: ours(x), lambda: theirs.transform(x)


@case(
    "`RandomFourier`, 255 waves",
    "rows",
    (100, 20_000),
    "scikit-learn",
    features.RandomFourier.gaussian(4, 255),
)
@case(
    "`Fourier`, 255 waves",
    "rows",
    (100, 20_000),
    "scikit-learn's random waves",
    features.Fourier([-1] * 4, [1] * 4),
)
def waves(n, ours):
    x, theirs = points(n), RBFSampler(gamma=0.5, n_components=255).fit(points(1))
    return lambda: ours(x), lambda: theirs.transform(x)


@case("`TileCoding`, 8 tilings", "rows", (100, 100_000), "`ravel_multi_index` for each tiling")
def tiles(n):
    x, ours = points(n), features.TileCoding([-1] * 4, [1] * 4)
    return lambda: ours(x), lambda: [
        np.ravel_multi_index((4 * x.T + 4 + i / 8).astype(int), [9] * 4) for i in range(8)
    ]


@case("`FeatureObservation`, 100 bumps", "steps", (300, 5000), "`TransformObservation` with NumPy")
def wrapper(n):
    rbf = features.RBF(points(100))
    ours = features.FeatureObservation(gym.make(POLE), rbf)
    theirs = gym.wrappers.TransformObservation(
        gym.make(POLE), lambda x: np.exp(-((x - rbf.centres) ** 2).sum(1) / 2), None
    )
    return lambda: bare_loop(ours, lambda _: 0, n), lambda: bare_loop(theirs, lambda _: 0, n)


# Solvers.


@cache
def chain_matrices(p):
    chain, basis = gym.make(CHAIN, n_noise=p - 5), features.ChainFeatures(n_noise=p - 5)
    batch = gym_lstd.collect(chain, chain.unwrapped.policy(), 400, **QUIET)
    return basis(batch.observations), batch.rewards, basis(batch.next_observations)


@case("`Problem` and `LSTD`, p = 200", "rows", (1000, 100_000), "two NumPy products and a solve")
def least_squares(n):
    rows = np.random.default_rng(0).standard_normal((n + 1, 200))
    phi, rewards, later = rows[:-1], rows[:-1, 0].copy(), rows[1:]
    return (
        lambda: solvers.LSTD().fit(gym_lstd.Problem(phi, rewards, later, 0.9)),
        lambda: np.linalg.solve(phi.T @ (phi - 0.9 * later), phi.T @ rewards),
    )


def path(p, estimator):
    phi, rewards, later = chain_matrices(p)

    def ours():
        problem = gym_lstd.Problem(phi, rewards, later, 0.9)
        return estimator.path(problem, estimator.lam_max(problem) * np.logspace(0, -1, 10))

    return ours, lambda: lasso_path(
        (phi - phi.mean(0)) / phi.std(0), rewards - rewards.mean(), eps=0.1, alphas=10
    )


for name in ("DantzigLSTD", "RidgeLSTD", "LassoTD", "L1LSTD", "L1PBR", "L21LSTD", "L22LSTD"):
    case(
        f"`{name}.path`, 10 lambdas",
        "features",
        (105, 1005),
        "scikit-learn's `lasso_path`",
        getattr(solvers, name)(),
    )(path)


@case("`DantzigLSTD.fit`, adaptive", "features", (105, 1005), "scikit-learn's `LassoCV`", True)
@case("`DantzigLSTD.fit`", "features", (105, 1005), "scikit-learn's `LassoCV`", False)
def choose_lambda(p, adaptive):
    phi, rewards, later = chain_matrices(p)
    return (
        lambda: gym_lstd.DantzigLSTD(adaptive=adaptive).fit(gym_lstd.Problem(phi, rewards, later, 0.9)),
        lambda: LassoCV(alphas=20, eps=0.01).fit(phi / phi.std(0), rewards),
    )


# Evaluation and control.


@case("`estimate_value`, PPO", "steps", (2000, 10_000), "a bare `predict` loop, no fit")
def evaluate_model(n):
    return lambda: gym_lstd.estimate_value(model(), POLE, n_steps=n, **QUIET), predicting(n)


@case("`estimate_value`, off-policy", "rows", (2000, 20_000), "one ridge LSTD on 500 bumps", balance)
@case("`estimate_value`, logged", "rows", (2000, 20_000), "one ridge LSTD on 500 bumps", None)
def evaluate_logged(n, target):
    batch = logged(n)
    return lambda: gym_lstd.estimate_value(target, batch, GAMMA, **QUIET), lambda: plain_lstd(batch)


@case("`estimate_value`, a table", "steps", (2000, 50_000), "a bare loop, no fit")
def evaluate_table(n):
    return lambda: gym_lstd.estimate_value(None, "Taxi-v4", GAMMA, n, **QUIET), stepping(
        n, "Taxi-v4", lambda s: s % 6
    )


@case("`audit_critic`", "steps", (1000, 5000), "a bare `predict` loop over as many")
def audit(n):
    return lambda: gym_lstd.audit_critic(model(), POLE, n_steps=n, **QUIET), predicting(2 * n)


@case("`compare`, two models", "steps", (1000, 5000), "a bare `predict` loop over as many")
def compare(n):
    return lambda: gym_lstd.compare([model(0), model(1)], POLE, n_steps=n, **QUIET), predicting(2 * n)


@case("`value(observations)`", "rows", (1, 50_000), "PPO's `predict`")
def call_value(n):
    x = points(n)
    return lambda: fitted()(x), lambda: model().predict(x)


@case("a value: save, load", "rows fitted", (2000, 20_000), "pickle")
def save_value(n):
    value = fitted(n)

    def theirs():
        with open("value.pkl", "wb") as file:
            pickle.dump(value, file)
        with open("value.pkl", "rb") as file:
            return pickle.load(file)

    return lambda: (value.save("value.npz"), gym_lstd.load("value.npz")), theirs


@case("`lspi`", "rows", (1000, 10_000), "20 ridge LSTDs on 200 bumps")
def control(n):
    batch = logged(n)
    return lambda: gym_lstd.lspi(batch, GAMMA, **QUIET), lambda: [plain_lstd(batch, 200) for _ in range(20)]


@case("`growing_lspi`", "steps", (1000, 3000), "PPO's `learn` for as many")
def grow(n):
    return lambda: growing_lspi(POLE, GAMMA, n, **QUIET), lambda: PPO(
        "MlpPolicy", POLE, n_steps=n, batch_size=50
    ).learn(n)


@cache
def learned():
    return gym_lstd.lspi(logged(1000), GAMMA, **QUIET).policy


@case("`LSPIPolicy.predict`", "rows", (1, 50_000), "PPO's `predict`")
def act(n):
    x = points(n)
    return lambda: learned().predict(x), lambda: model().predict(x)


# Search and environments.


@case("`FUSE`, 3,000 iterations", "rows", (300, 3000), "scikit-learn's 100 extra trees")
def select(n):
    x = np.random.default_rng(0).standard_normal((n, 30))
    y = x[:, 0] * x[:, 1] > 0
    return lambda: FUSE(3000, random_state=0).fit(x, y), lambda: ExtraTreesClassifier(random_state=0).fit(
        x, y
    )


@case("`UCTPolicy`, four rooms", "simulations", (1000, 20_000), "10 bare steps for each")
def plan(n):
    env = gym.make("FourRooms-v0")
    state, planner = env.reset(seed=0)[0], UCTPolicy(env, gamma=0.9, n_iterations=n, seed=0)
    return lambda: planner.search(state), stepping(10 * n, "FourRooms-v0", lambda s: s % 4)


@case("`GoPlayer`, 9 x 9", "simulations", (300, 3000), "10 bare CartPole steps for each")
def play(n):
    return lambda: GoPlayer(n, seed=0).analyse(Game(9)), stepping(10 * n)


def step(n, env):
    return stepping(n, env, lambda _: 0), stepping(n)


for name in (CHAIN, "TwoStateMDP-v0", "BalancePendulum-v0", "FourRooms-v0"):
    case(f"`{name}`", "steps", (1000, 10_000), "CartPole", name)(step)


# Output.


@case("`write_report`", "rows fitted", (2000, 20_000), "four Matplotlib scatter plots")
def write(n):
    value = fitted(n)

    def theirs():
        for _ in range(4):
            figure = Figure((4.8, 3.2), 170, layout="tight")
            figure.add_subplot().scatter(*points(500).T[:2])
            figure.savefig("plain.png")

    return lambda: report.write_report(value, "report.html"), theirs


@case("`gym-lstd evaluate`, a new process", "steps", (1000, 10_000), "a process that imports SB3")
def command(n):
    model().save("model.zip")

    def python(*arguments):
        return lambda: subprocess.run([sys.executable, "-c", *arguments], check=True, capture_output=True)

    program = "import sys, gym_lstd.cli; sys.exit(gym_lstd.cli.main())"
    return python(program, "evaluate", "model.zip", "--env", POLE, "--steps", str(n)), python(
        "import stable_baselines3"
    )
