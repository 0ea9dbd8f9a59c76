"""How well FUSE selects: python -m benchmarks.search.fuse {madelon,arcene,colon} DATA_FOLDER, or {parity,td}.

The folder holds madelon.npz, arcene.npz and colon.npz, as described in docs/benchmarks/search.md.
"""

import argparse
from pathlib import Path

import gymnasium as gym
import numpy as np
from numba import njit
from scipy.spatial.distance import cdist
from scipy.special import erf
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import lars_path
from sklearn.model_selection import GridSearchCV, RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import SVC

import gym_lstd
from benchmarks.harness import print_table
from gym_lstd.features import ChainFeatures
from gym_lstd.search import FUSE
from gym_lstd.search.subset_reward import subset_reward
from gym_lstd.search.subset_sample import labelled_sample


def ranking(scores):
    return np.argsort(-scores, kind="stable")


def forest_ranking(X, y, seed):
    return ranking(RandomForestClassifier(500, random_state=seed).fit(X, y).feature_importances_)


def lasso_ranking(X, y):
    """Features in the order in which they enter the Lasso path, and then by correlation."""
    X = scale(X)
    active = lars_path(X, y - y.mean(), method="lasso")[2] != 0
    entry = np.where(active.any(axis=1), active.argmax(axis=1), np.inf)
    return np.lexsort((-np.abs(X.T @ y), entry))


def cfs_ranking(X, y, count):
    """Forward selection on Hall's merit, with absolute Pearson correlations."""
    X = scale(X)
    relevance, redundancy = np.abs(X.T @ scale(y)) / len(y), np.zeros(X.shape[1])
    chosen, pair_sum = [], 0.0
    for size in range(1, count + 1):
        merits = (relevance[chosen].sum() + relevance) / np.sqrt(size + 2 * (pair_sum + redundancy))
        merits[chosen] = -np.inf
        chosen.append(merits.argmax())
        pair_sum += redundancy[chosen[-1]]
        redundancy += np.abs(X.T @ X[:, chosen[-1]]) / len(y)
    return np.array(chosen)


@njit
def random_subset_rave(sample, n_iterations, rng):
    """The mean reward of each feature over subsets of 20 random features."""
    n_features = len(sample.columns)
    totals, counts = np.zeros(n_features), np.zeros(n_features)
    for _ in range(n_iterations):
        subset = rng.integers(0, n_features, 20)
        reward = subset_reward(sample, subset, rng)
        for feature in subset:
            totals[feature] += reward
            counts[feature] += 1
    return totals / np.maximum(counts, 1)


def tuned_svm(X, y, costs, widths):
    grid = {"svc__C": costs, "svc__gamma": np.array(widths) / X.shape[1]}
    return GridSearchCV(make_pipeline(StandardScaler(), SVC()), grid, cv=5).fit(X, y)


def madelon(folder):
    data = np.load(folder / "madelon.npz")
    X, y, train, valid = (data[key] for key in ("X", "y", "train_idx", "valid_idx"))

    def true_in_top(order):
        return int(np.isin(order[:20], data["relevant"]).sum())

    def row(name, order, plain="", sizes=(8, 12, 16, 18, 20)):
        fits = {n: tuned_svm(X[train][:, order[:n]], y[train], [1, 3, 10], [2, 4, 8]) for n in sizes}
        size = max(fits, key=lambda n: fits[n].best_score_)
        error = 100 * (1 - fits[size].score(X[valid][:, order[:size]], y[valid]))
        return name, true_in_top(order), plain, size, error

    def rows():
        for name, widening, seed in [
            *(("continuous", None, seed) for seed in (11, 12, 13)),
            ("discrete", 0.25, 11),
        ]:
            fuse = FUSE(200_000, widening=widening, random_state=seed, progress=False).fit(X[train], y[train])
            yield row(f"FUSE-R, {name}, seed {seed}", ranking(fuse.scores_), true_in_top(ranking(fuse.rave_)))
            if seed == 11:
                kept = fuse.get_support(indices=True)
                yield row(f"FUSE's selection, {name}, seed {seed}", kept, sizes=[len(kept)])
        yield row("random forest", forest_ranking(X[train], y[train], 11))

    print_table(
        ["ranking", "true in top 20", "by plain RAVE", "features used", "validation error, %"], rows()
    )


def within_folds(path, sizes, n_repeats):
    data = np.load(path)
    X, y = data["X"].astype(float), data["y"].astype(float)
    errors, path_sizes = {}, []
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=n_repeats, random_state=11).split(X, y)
    for seed, (train, test) in enumerate(folds):
        known, labels, rng = X[train], y[train], np.random.default_rng(seed)
        fuse = FUSE(200_000, random_state=seed, progress=False).fit(known, labels)
        sample = labelled_sample(known, labels, 5, 50, rng)
        orders = {
            "FUSE-R": ranking(fuse.scores_),
            "plain RAVE of the same search": ranking(fuse.rave_),
            "random forest": forest_ranking(known, labels, seed),
            "Lasso": lasso_ranking(known, labels),
            "CFS": cfs_ranking(known, labels, max(sizes)),
            "random-subset RAVE": ranking(random_subset_rave(sample, 200_000, rng)),
        }
        subsets = {name: [order[:size] for size in sizes] for name, order in orders.items()}
        subsets["path"] = [fuse.get_support(indices=True)]
        path_sizes.append(fuse.get_support().sum())
        for name, choices in subsets.items():
            fits = [
                (tuned_svm(known[:, kept], labels, [1, 10, 100], [0.1, 0.5, 2]), kept) for kept in choices
            ]
            errors.setdefault(name, []).append(
                [100 - 100 * fit.score(X[test][:, k], y[test]) for fit, k in fits]
            )
    print(f"FUSE's selection: {np.mean(path_sizes):.1f} features, error {np.mean(errors.pop('path')):.1f}%")
    print_table(["error, %", *sizes], ([name, *np.mean(table, axis=0)] for name, table in errors.items()))


def parity():
    def rows():
        for kind in ("bits", "signs of Gaussians"):
            wins = np.zeros(4, int)
            for seed in range(100, 120):
                rng = np.random.default_rng(seed)
                X = rng.choice([-1.0, 1.0], (2000, 100)) if kind == "bits" else rng.normal(size=(2000, 100))
                true = rng.choice(100, 3, replace=False)
                y = X[:, true].prod(axis=1) > 0
                fuse = FUSE(200_000, random_state=seed, progress=False).fit(X, y)
                orders = ranking(fuse.scores_), ranking(fuse.rave_), forest_ranking(X, y, seed)
                chosen = [fuse.get_support(indices=True), *(order[:3] for order in orders)]
                wins += [set(three) == set(true) for three in chosen]
            yield kind, *wins

    print_table(
        ["seeds of 20 with just those three", "selection", "FUSE-R", "plain RAVE", "random forest"], rows()
    )


def chain_task(seed):
    env = gym.make("CorruptedChain-v0", n_noise=800)
    policy = env.unwrapped.policy()
    batch, test = (gym_lstd.collect(env, policy, n, seed=s) for n, s in ((400, seed), (2000, seed + 1000)))
    truth = env.unwrapped.true_values(test.observations, 0.9)
    return batch, [0], test.observations, truth, {"the paper's features": (ChainFeatures(), range(5))}


def xor_task(seed, memory=0.8):
    """Fifty Gaussian AR(1) dimensions; the reward is the product of the signs of the first two."""
    rng = np.random.default_rng(seed)
    states = rng.normal(size=(1001, 50))
    for time in range(1, len(states)):
        states[time] = memory * states[time - 1] + np.sqrt(1 - memory**2) * states[time]
    rewards = np.sign(states[:-1, 0] * states[:-1, 1])
    batch = gym_lstd.Transitions(states[:-1], np.zeros(1000), rewards, states[1:], np.zeros(1000))
    test, lags = rng.normal(size=(2000, 50)), np.arange(1, 100)
    decay = memory ** lags[:, None, None]
    expected_signs = erf(decay * test[:, :2] / np.sqrt(2 * (1 - decay**2)))
    truth = np.sign(test[:, 0] * test[:, 1]) + 0.9**lags @ expected_signs.prod(axis=2)
    first, second = np.triu_indices(50, 1)
    bases = {
        "the dimensions": (lambda rows: rows, [0, 1]),
        "all their products": (lambda rows: rows[:, first] * rows[:, second], [0]),
    }
    return batch, [0, 1], test, truth, bases


def temporal_difference():
    def dantzig(batch, test, truth, features):
        phi, next_phi = features(batch.observations), features(batch.next_observations)
        problem = gym_lstd.Problem(phi, batch.rewards, next_phi, gamma=0.9)
        fit = gym_lstd.DantzigLSTD(adaptive=True).fit(problem)
        return np.flatnonzero(fit.coef), np.mean((fit.predict(features(test)) - truth) ** 2)

    def radial(observations, columns):
        centres = observations[:: len(observations) // 100, columns]
        width = observations[:, columns].std(axis=0) / 2
        return lambda rows: np.exp(-cdist(rows[:, columns] / width, centres / width, "sqeuclidean") / 2)

    def record(label, kept, true, error):
        n_true = np.isin(kept, true).sum()
        results.setdefault(label, []).append([n_true, len(kept) - n_true, error])

    results = {}
    for name, task in (("corrupted chain", chain_task), ("XOR", xor_task)):
        for seed in range(200, 210):
            batch, true, test, truth, bases = task(seed)
            fuse = FUSE(20_000, random_state=seed, progress=False).fit_transitions(batch, 0.9)
            kept = fuse.get_support(indices=True)
            _, error = dantzig(batch, test, truth, radial(batch.observations, kept))
            record((name, "FUSE, then D-LSTD on 100 RBFs"), kept, true, error)
            for basis, (features, true_columns) in bases.items():
                kept, error = dantzig(batch, test, truth, features)
                record((name, f"D-LSTD on {basis}"), kept, true_columns, error)
            record((name, "the best constant"), [], [], truth.var())
    rows = ([*label, *np.mean(table, axis=0)] for label, table in results.items())
    print_table(["task", "method", "true kept", "false kept", "MSE"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["madelon", "arcene", "colon", "parity", "td"])
    parser.add_argument("folder", type=Path, nargs="?", default=Path())
    arguments = parser.parse_args()
    {
        "madelon": lambda: madelon(arguments.folder),
        "arcene": lambda: within_folds(arguments.folder / "arcene.npz", (5, 20, 50, 200), n_repeats=2),
        "colon": lambda: within_folds(arguments.folder / "colon.npz", (5, 20, 50, 200), n_repeats=2),
        "parity": parity,
        "td": temporal_difference,
    }[arguments.task]()
