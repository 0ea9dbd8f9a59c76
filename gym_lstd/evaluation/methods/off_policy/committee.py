"""Models that have each missed one fold of a log, and their corrected value of a target."""

from dataclasses import dataclass, replace

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.evaluation.diagnostics import MAX_UNCOVERED, Diagnostics
from gym_lstd.evaluation.estimand import Estimand
from gym_lstd.evaluation.fitting.findings import effective_samples
from gym_lstd.evaluation.fitting.sample import Sample, Starts
from gym_lstd.evaluation.intervals import Estimate
from gym_lstd.evaluation.methods.off_policy.blending import correct
from gym_lstd.evaluation.methods.off_policy.folds import Evidence, Fold
from gym_lstd.evaluation.methods.off_policy.imagination import Imagined, imagine
from gym_lstd.evaluation.methods.off_policy.values import ImaginedValue, fit_imagined_value
from gym_lstd.models import QUICK, THOROUGH, LearnedModel
from gym_lstd.models.folds import deal
from gym_lstd.policies import Policy
from gym_lstd.progress import progress_bar
from gym_lstd.spaces import Batch
from gym_lstd.transitions import Transitions

N_FOLDS = 4
_MOST_ENTRIES = 6_000_000
_STEPS_PER_ROW, _FEWEST_STEPS, _MOST_STEPS = 15, 20_000, 200_000
_SMALL_LOG = 6000
_VALUE_EFFORT = replace(QUICK, most_passes=8)
_NOVEL = 1.5
_OUT_OF_LINE = 3
_PROBES = 2500
_TAIL_DOUBT = 0.3


@dataclass(frozen=True, eq=False)
class Assessment:
    """What the models make of one target.

    Attributes:
        start: their estimate, corrected as far as held-out rows call for.
        plain, robust: the same with no correction and with all of it.
        model_variance: that of `start`, apart from the luck of which starts were logged.
        values: each model's value function.
    """

    start: Estimate
    plain: Estimate
    robust: Estimate
    model_variance: float
    diagnostics: Diagnostics
    imagined: Imagined
    values: list[ImaginedValue]


class Committee:
    """One model for each fold of a log, fitted to the other folds."""

    def __init__(self, log: Transitions, units: IntArray, rng: np.random.Generator) -> None:
        self.log, self.folds = log, []
        width = sum(array[0].size for array in spaces.leaves((log.observations, log.actions)))
        n_rounds = 1 + len(log) * width // _MOST_ENTRIES
        parts = deal(log, N_FOLDS * n_rounds, rng)
        effort = THOROUGH if len(log) > _SMALL_LOG else replace(THOROUGH, hidden=(56, 56, 56))
        with progress_bar("Fitting models", N_FOLDS) as bar:
            for part in range(N_FOLDS):
                model = LearnedModel(log[parts % N_FOLDS != part], rng, effort)
                self.folds.append(Fold(log, np.flatnonzero(parts == part), model, rng))
                bar.update()
        self.models = [fold.model for fold in self.folds]
        most = min(_MOST_STEPS, 2 * _MOST_ENTRIES // width)
        self.n_steps = int(min(max(_STEPS_PER_ROW * len(log), _FEWEST_STEPS), most))
        self._sample = Sample(log, units, gamma=1.0)

    def assess(
        self, target: Policy, estimand: Estimand, starts: Starts, rng: np.random.Generator
    ) -> Assessment:
        n_steps = self.n_steps if target.prefers_batches else min(self.n_steps, _MOST_STEPS // 2)
        imagined = imagine(self.models, target, starts.observations, estimand, n_steps, rng)
        played = imagined.played
        returns = imagined.means(imagined.returns)

        values, found, novel = [], np.zeros((4, len(self.log))), []
        for member, fold in enumerate(self.folds):
            own = imagined.by(member)
            values.append(fit_imagined_value(own, fold.model.state, [_VALUE_EFFORT], rng))
            found[:, fold.rows] = list(vars(fold.evidence(own, values[-1], rng)).values())
            novel.append(self._novel_shares(own, fold.model, rng))
        evidence = Evidence(found[0] / N_FOLDS, *found[1:])
        diagnostics = self._diagnostics(evidence, *np.mean(novel, axis=0).tolist())

        starts = replace(starts, units=starts.units[played], weights=np.full(len(played), 1 / len(played)))
        plain = starts.mean(returns[_in_line(returns.mean(axis=1))].mean(axis=0))
        correction = self._sample.weighted_sum(evidence.weights, evidence.surprises)
        # Rare rewards can miss the few rows that carry the weight, and leave those looking noiseless.
        usual_noise = float(evidence.weights @ evidence.weights * np.mean(evidence.reward_surprises**2))
        correction = replace(correction, doubt=max(usual_noise - correction.standard_error**2, 0.0))
        estimates = correct(plain, correction, disagreement=float(returns.mean(axis=1).var(ddof=1)))
        own_error = estimates[0] - plain
        doubt = self._doubt(imagined, diagnostics)
        start, alone, robust = (replace(one, doubt=one.doubt + doubt) for one in estimates)
        start = self._plausible(start, imagined)
        return Assessment(
            start, alone, robust, own_error.standard_error**2 + doubt, diagnostics, imagined, values
        )

    @staticmethod
    def _novel_shares(
        imagined: Imagined, model: LearnedModel, rng: np.random.Generator
    ) -> tuple[float, float]:
        """The shares of visits whose state, and whose state or action, is unlike the log's."""
        rows = imagined.rows[imagined.draw(_PROBES, rng)]
        pairs = model.novelty(rows.observations, rows.actions) > _NOVEL
        return float(np.mean(pairs & novel_states(model, rows.observations, rng))), float(pairs.mean())

    def _diagnostics(self, evidence: Evidence, novel_states: float, novel_pairs: float) -> Diagnostics:
        sizes = np.abs(evidence.weights)
        return Diagnostics(
            bellman_error=float(np.sqrt(np.average(evidence.bellman_errors**2, weights=sizes))),
            state_coverage=1 - novel_states,
            action_coverage=(1 - novel_pairs) / (1 - novel_states) if novel_states < 1 else 1.0,
            effective_samples=effective_samples(evidence.weights),
            blind=not (np.ptp(self.log.rewards) or np.ptp(self.log.terminated * 1)),
        )

    def _plausible(self, start: Estimate, imagined: Imagined) -> Estimate:
        """The estimate, less any noise that takes it past what the rewards add up to. Its width stays."""
        steps = min(imagined.estimand.discounted_steps(), 1e12)
        totals = np.outer([self.log.rewards.min(), self.log.rewards.max()], [1, steps])
        low, high = min(totals.min(), imagined.returns.min()), max(totals.max(), imagined.returns.max())
        error, excess = start.standard_error, start.value - np.clip(start.value, low, high)
        start = replace(start, value=float(start.value - np.clip(excess, -error, error)))
        unseen = abs(start.value) / len(self.log)  # a step unlike any seen, where all that were seen agree
        return start if error else replace(start, unseen=(unseen, unseen))

    def _doubt(self, imagined: Imagined, diagnostics: Diagnostics) -> float:
        """The variance of what no logged row speaks for: steps outside the data, and those never imagined."""
        if diagnostics.uncovered > MAX_UNCOVERED:
            return np.inf
        spread = max(imagined.to_go.std(), self.log.rewards.std() * imagined.visits.sum() / 4)
        beyond = (imagined.visits * imagined.discounts)[imagined.cut] @ imagined.tails
        return float((2 * spread * diagnostics.uncovered) ** 2 + (_TAIL_DOUBT * beyond) ** 2)


def _in_line(estimates: FloatArray) -> BoolArray:
    """All but an estimate that is far from the others, as that of a model whose episodes run away is."""
    keep = np.arange(len(estimates)) != np.abs(estimates - np.median(estimates)).argmax()
    return np.asarray(
        keep | (np.abs(estimates - estimates[keep].mean()) <= _OUT_OF_LINE * np.ptp(estimates[keep]))
    )


def novel_states(model: LearnedModel, observations: Batch, rng: np.random.Generator) -> BoolArray:
    """Which states are unlike the log's, even with the logger's own actions."""
    return np.asarray(model.novelty(observations, model.imitate(observations, rng)) > _NOVEL)
