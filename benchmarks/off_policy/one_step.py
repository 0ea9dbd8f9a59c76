"""One-step logs, beside DoubleML with boosted trees and Open Bandit Pipeline's estimators.

python -m benchmarks.off_policy.one_step doubleml     # needs doubleml, lightgbm and causaldata
python -m benchmarks.off_policy.one_step digits       # needs obp
"""

import sys
import warnings
from functools import partial

import numpy as np
from scipy.special import expit

import gym_lstd
from benchmarks.harness import cpu_seconds, print_table
from benchmarks.off_policy.misleading import Always, one_step


def real(name, action, outcome, columns):
    import causaldata

    frame = getattr(causaldata, name).load_pandas().data[[action, outcome, *columns]].dropna().astype(float)
    return frame[columns].to_numpy(), frame[action].to_numpy(int), frame[outcome].to_numpy(), None


def mailing(rng, n=64_000):
    """A randomised mailing: few customers buy, and what they spend has a long tail."""
    x = np.column_stack(
        [
            rng.integers(1, 13, n),
            rng.lognormal(5, 1, n),
            rng.integers(2, size=(n, 3)),
            rng.integers(3, size=n),
        ]
    )
    a = rng.integers(2, size=n)
    base, lift = 0.004 * (1 + x[:, 2]) * (1.5 - x[:, 0] / 13), 0.005 * (1 + x[:, 3]) / 1.5
    return (
        x,
        a,
        (rng.random(n) < base + a * lift) * rng.lognormal(4.4, 0.7, n),
        0.005 * np.exp(4.4 + 0.7**2 / 2),
    )


def confounded(rng, n=10_000):
    x = rng.normal(size=(n, 20))
    a = 1 * (rng.random(n) < expit(x[:, 0] + 0.5 * x[:, 1] * (x[:, 2] > 0)))
    return x, a, 2 * np.sin(x[:, 0]) + x[:, 1] * x[:, 2] + a * (1 + x[:, 3]) + rng.normal(size=n), 1.0


def ours(x, a, y):
    ranking = gym_lstd.rank(
        {str(action): Always(action) for action in (0, 1)}, one_step(x, a, y), progress=False
    )
    means = {one.name: one.evaluation.mean_return for one in ranking}
    return (means["1"] - means["0"]).interval()


def double_ml(x, a, y):
    import doubleml
    from lightgbm import LGBMClassifier, LGBMRegressor

    # Small trees, learnt slowly: its defaults overfit the propensity, which widens the interval.
    settings = {
        "n_estimators": 100,
        "learning_rate": 0.05,
        "num_leaves": 8,
        "min_child_samples": 40,
        "n_jobs": 1,
        "verbose": -1,
    }
    np.random.seed(0)  # noqa: NPY002  (it draws its folds from there)
    model = doubleml.DoubleMLIRM(
        doubleml.DoubleMLData.from_arrays(x, y, a), LGBMRegressor(**settings), LGBMClassifier(**settings)
    )
    return model.fit().confint().to_numpy()[0]


def beside_double_ml():
    logs = {
        "NSW": [
            real("nsw_mixtape", "treat", "re78", ["age", "educ", "black", "hisp", "marr", "re74", "re75"])
        ],
        "Thornton": [real("thornton_hiv", "any", "got", ["distvct", "age", "hiv2004"])],
        "NHEFS": [
            real(
                "nhefs_complete",
                "qsmk",
                "wt82_71",
                ["sex", "age", "race", "smokeintensity", "smokeyrs", "wt71"],
            )
        ],
        "a simulated mailing": [mailing(np.random.default_rng(seed)) for seed in range(10)],
        "simulated confounding": [confounded(np.random.default_rng(seed)) for seed in range(10)],
    }
    rows = []
    for name, draws in logs.items():
        for method in ours, double_ml:
            method(*draws[0][:3])
        runs = [[cpu_seconds(partial(method, *draw[:3])) for draw in draws] for method in (ours, double_ml)]
        seconds, widths = (
            np.median([[f(run) for run in own] for own in runs], axis=1)
            for f in (lambda run: run[0], lambda run: np.ptp(run[1]))
        )
        truth = draws[0][3]
        right = (
            ", ".join(str(sum(low <= truth <= high for _, (low, high) in own)) for own in runs)
            if truth
            else ""
        )
        rows.append((name, len(draws[0][1]), widths[0] / widths[1], seconds[0] / seconds[1], right))
    print_table(
        ["log", "rows", "our width over its", "our CPU time over its", "right of 10: ours, its"], rows
    )


def digits(n_runs=30):
    """As in obp's examples/multiclass: a logistic logger with weight 0.4, and a forest with 0.9."""
    from obp.dataset import MultiClassToBanditReduction
    from obp.ope import (
        DoublyRobust,
        RegressionModel,
        SelfNormalizedDoublyRobust,
        SelfNormalizedInverseProbabilityWeighting,
    )
    from sklearn.datasets import load_digits
    from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
    from sklearn.linear_model import LogisticRegression

    x, labels = load_digits(return_X_y=True)
    peers, errors = (
        [DoublyRobust(), SelfNormalizedDoublyRobust(), SelfNormalizedInverseProbabilityWeighting()],
        [],
    )
    for seed in range(n_runs):
        data = MultiClassToBanditReduction(x, labels, LogisticRegression(C=100, max_iter=10_000), alpha_b=0.4)
        data.split_train_eval(eval_size=0.7, random_state=seed)
        logged, forest = (
            data.obtain_batch_bandit_feedback(random_state=seed),
            partial(RandomForestClassifier, 100, max_depth=5, min_samples_leaf=10, random_state=seed),
        )
        chances = data.obtain_action_dist_by_eval_policy(forest(), alpha_e=0.9)
        context, a, r, p = (logged[key] for key in ("context", "action", "reward", "pscore"))
        log = one_step(
            context, a, r, action_probabilities=p, extras={f"target_{k}": chances[:, k, 0] for k in range(10)}
        )
        guesses = RegressionModel(
            HistGradientBoostingClassifier(
                max_iter=30, learning_rate=0.005, max_depth=5, min_samples_leaf=10, random_state=seed
            ),
            10,
        ).fit_predict(context, a, r, n_folds=3, random_state=seed)
        given = {
            "reward": r,
            "action": a,
            "pscore": p,
            "action_dist": chances,
            "estimated_rewards_by_reg_model": guesses,
        }
        values = [
            gym_lstd.evaluate([f"target_{k}" for k in range(10)], log).mean_return.value,
            *(peer.estimate_policy_value(**given) for peer in peers),
        ]
        errors.append(np.abs(np.array(values) / data.calc_ground_truth_policy_value(chances) - 1))
    print_table(
        ["estimator", "mean relative error"],
        zip(["ours", *(peer.estimator_name for peer in peers)], np.mean(errors, axis=0), strict=True),
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"doubleml": beside_double_ml, "digits": digits}[sys.argv[1]]()
