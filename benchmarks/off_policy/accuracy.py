"""Off-policy error, intervals and CPU time on twelve families of six targets, beside d3rlpy's FQE.

    python -m benchmarks.off_policy.accuracy WORK_FOLDER CHECKPOINT_FOLDER --fqe-python PYTHON_WITH_D3RLPY

Logs, Monte-Carlo truth and FQE's results are kept in the work folder and reused.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

import gym_lstd
from benchmarks.harness import cpu_seconds, print_table
from benchmarks.off_policy.families import FAMILIES, GAMMA
from benchmarks.off_policy.fqe import run_fqe
from benchmarks.off_policy.truth import Case

LEAST_RATIO = 0.05  # or one exact table would decide the geometric mean


@dataclass
class Scores:
    """For each target, in units of the range of the true values."""

    errors: np.ndarray
    widths: np.ndarray
    covered: np.ndarray
    correlation: float

    @classmethod
    def of(cls, estimates, truth):
        values, lows, highs = np.array([[each.value, *each.interval()] for each in estimates]).T
        covered = (lows <= truth) & (truth <= highs) & np.isfinite(highs - lows)
        unit = np.ptp(truth)
        return cls(
            (values - truth) / unit, (highs - lows) / unit, covered, spearmanr(values, truth).statistic
        )


def summary(scores):
    errors, widths, covered = (
        np.concatenate([getattr(each, part) for each in scores]) for part in ("errors", "widths", "covered")
    )
    wrong = int((~covered & np.isfinite(widths)).sum())
    correlation = float(np.mean([each.correlation for each in scores]))
    return (
        float(np.abs(errors).mean()),
        correlation,
        f"{covered.sum()}/{len(covered)}",
        wrong,
        float(np.median(widths)),
    )


def measure(case, seed):
    """The scores of discounted values and of episode returns, the value of each state, and CPU seconds."""
    log, targets = case.log(seed), {str(index): target for index, target in enumerate(case.targets)}
    options = {"seed": seed, "progress": False}
    compare_seconds, values = cpu_seconds(lambda: gym_lstd.compare(targets, log, gamma=GAMMA, **options))
    rank_seconds, returns = cpu_seconds(
        lambda: gym_lstd.rank(targets, log, horizon=case.family.horizon, **options)
    )
    values, returns = (sorted(each, key=lambda ranked: ranked.name) for each in (values, returns))
    states, truth = case.state_truth[0], case.truth.mean(axis=2)
    return {
        "values": Scores.of([each.value.start for each in values], truth[:, 0]),
        "returns": Scores.of([each.mean_return for each in returns], truth[:, 1]),
        "states": values[0].value(states),
        "state intervals": values[0].value.interval_at(states),
        "seconds": (rank_seconds, compare_seconds),
    }


def beside_fqe(case, seed, result, python):
    """Our per-state RMSE over FQE's best, how many states' intervals are right, and the CPU times."""
    truth = case.state_truth[1]
    fqe_values, fqe_seconds = run_fqe(case, seed, python)
    ours, *fqe = np.sqrt(np.mean((np.vstack([result["states"], fqe_values]) - truth) ** 2, axis=1))
    low, high = result["state intervals"]
    covered = float(np.mean((low <= truth) & (truth <= high) & np.isfinite(high)))
    speed_ups = [6 * fqe_seconds / seconds for seconds in result["seconds"]]
    return max(ours / min(fqe), LEAST_RATIO), covered, result["seconds"][0], *speed_ups


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("checkpoints", type=Path)
    parser.add_argument("--fqe-python", help="without it, FQE is left out")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 2], help="FQE gets the first")
    parser.add_argument("--families", nargs="+", default=[family.name for family in FAMILIES])
    options = parser.parse_args()
    options.folder.mkdir(exist_ok=True, parents=True)
    cases = [
        Case(each, options.folder, options.checkpoints) for each in FAMILIES if each.name in options.families
    ]
    gym_lstd.estimate_value(
        lambda _: 0, gym_lstd.collect("CartPole-v1", None, 1000, seed=0), GAMMA
    )  # compile
    results = {case: [measure(case, seed) for seed in options.seeds] for case in cases}

    groups = {case.family.name: [case] for case in cases}
    groups["all"] = cases
    for kind in "values", "returns":
        print_table(
            [kind, "error", "rank correlation", "finite and right", "wrong", "median width"],
            [
                (name, *summary([run[kind] for case in group for run in results[case]]))
                for name, group in groups.items()
                if group
            ],
        )
    if options.fqe_python:
        rows = {
            case: beside_fqe(case, options.seeds[0], results[case][0], options.fqe_python) for case in cases
        }
        print_table(
            ["geometric means", "RMSE over FQE's", "intervals right", "rank, s", "its speed-up", "compare's"],
            [
                (name, *np.exp(np.log([rows[c] for c in group]).mean(axis=0)))
                for name, group in groups.items()
                if group
            ],
        )


if __name__ == "__main__":
    main()
