"""What each mechanism earns: the tuned trades and the misleading logs, with one of them switched off.

python -m benchmarks.off_policy.ablation WORK_FOLDER [NAME ...]
"""

import sys
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np

from benchmarks.harness import print_table
from benchmarks.off_policy import business, misleading
from benchmarks.off_policy.trades import tuned
from gym_lstd.evaluation.off_policy import model_score
from gym_lstd.inference import Estimate
from gym_lstd.models import weights
from gym_lstd.models.sparse.terms import LINEAR, Factor

N_LOGS = 2
SCORE, BALANCING = "evaluation.off_policy.model_score", "evaluation.off_policy.balancing"
first_value, least_norm = model_score.first_value, weights._least_norm

WITHOUT = {
    "nothing": {},
    "the Dantzig programmes": {
        "models.sparse.regression._adaptive_dantzig": lambda gram, coef, lam: coef,
        "models.weights._least_norm": lambda gram, means, n_exact, lam: least_norm(
            gram, means, len(means), 0
        ),
    },
    "hinges, steps and labels": {
        "models.sparse.search.Grid._factors": lambda grid, column, *_: [Factor(column, LINEAR)]
    },
    "the weights": {f"{SCORE}.scores.correction": lambda *_: Estimate.exactly(0.0)},
    "the model": {"evaluation.off_policy.methods.suits_a_model": lambda _: False},
    "history": {"models.history.telling": lambda *_, **__: []},
    "logged probabilities": {
        "models.logger.LoggerModel.unconfounding": lambda _, log: np.ones(len(log)),
        "evaluation.fitting.sample.Sample.inverse_chances": property(
            lambda sample: np.ones(len(sample.batch))
        ),
        "evaluation.off_policy.importance.ImportanceWeights.is_reliable": lambda _: False,
    },
    "the bounds of overlap": {
        "evaluation.diagnostics.Diagnostics.limit": lambda _, estimate, reach: estimate
    },
    "the folds' disagreement": {f"{SCORE}.first_value": lambda *given: (first_value(*given)[0], 0.0)},
    "balance on the target's action": {
        f"{BALANCING}._Inputs._departures": lambda _, __, actions: np.zeros(
            (np.size(actions[0]), len(actions))
        )
    },
    "contrasts": {"models.variables._contrasts": lambda *_: np.zeros((0, 3))},
    "weights for stopped recordings": {
        "evaluation.on_policy.steps.censoring_weights": lambda _, rows, __: np.ones(len(rows))
    },
}


def measure(name, folder):
    with ExitStack() as stack:
        for path, replacement in WITHOUT[name].items():
            stack.enter_context(patch(f"gym_lstd.{path}", replacement))
        runs = [
            business.measure(kind.__name__, folder, seed) for kind in tuned.TRADES for seed in range(N_LOGS)
        ]
        cases = [case for case in misleading.CASES if case is not misleading.learned_from_noise]
        right = {
            case.__name__: sum(misleading.measure(case, seed)[1] for seed in range(N_LOGS)) for case in cases
        }
    return (
        name,
        *business.summary("", runs)[2:5],
        ", ".join(case for case, count in right.items() if not count),
    )


if __name__ == "__main__":
    header = [
        "without",
        "mean error",
        "median width",
        "finite and right",
        "misleading logs that are always missed",
    ]
    print_table(header, [measure(name, sys.argv[1]) for name in sys.argv[2:] or WITHOUT])
