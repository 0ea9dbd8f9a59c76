"""From a log and a target to an answer."""

from dataclasses import replace

import numpy as np
from gymnasium.spaces import Discrete

from gym_lstd.checks import BoolArray
from gym_lstd.evaluation.answer import Answer
from gym_lstd.evaluation.estimand import Estimand
from gym_lstd.evaluation.fitting import FitOptions
from gym_lstd.evaluation.fitting.sample import Sample, row_units
from gym_lstd.evaluation.measures import Measures
from gym_lstd.evaluation.off_policy.episodes import with_episodes
from gym_lstd.evaluation.off_policy.importance import ImportanceWeights, agreement, is_columns
from gym_lstd.evaluation.off_policy.methods import WEIGHTING, Methods, Result
from gym_lstd.evaluation.off_policy.optimism import less_optimism
from gym_lstd.evaluation.on_policy import Tally
from gym_lstd.evaluation.on_policy.extremes import FEW_EPISODES
from gym_lstd.inference import Estimate, units_of
from gym_lstd.policies import Policy, require_memoryless
from gym_lstd.progress import progress_setting
from gym_lstd.transitions import Transitions
from gym_lstd.transitions.training import training_of

_FIRST_ROWS, _ROWS_AT_ONCE = 1000, 50_000
_HISTORY = "Steps turned out to depend on {} too, which the models take in."
_CHANCE = 3.0  # standard errors


class OffPolicyEstimator:
    """Answers for any number of targets. Each is the same whichever others were asked about."""

    def __init__(self, log: Transitions, options: FitOptions, rng: np.random.Generator) -> None:
        self.log, self.options, self.units = log, options, row_units(log)
        self._seed = int(rng.integers(2**63))
        self._methods = Methods(log, self.units, options, self._seed)

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(self._seed)

    def logger(self, estimand: Estimand, measures: Measures | None) -> Answer:
        """What the policy that made the log is worth."""
        tally = Tally(estimand, measures, self.options, self._rng())
        tally.add(self.log, self.units)
        return tally.answer()

    def answer(self, target: Policy, estimand: Estimand, measures: Measures | None) -> Answer:
        """With `measures=None` only a value is wanted, and no gain, events or risk."""
        require_memoryless(target, self.log, self._rng())
        if self._is_logger(target, estimand):
            own = self.logger(estimand, measures)
            return replace(own, gain=own.start and own.start - own.start)
        training = training_of(target)
        held_out = training.held_out_rows(self.log) if training else None
        with progress_setting(self.options.progress):
            result = self._result(
                target, estimand, np.ones(len(self.log), np.bool_) if held_out is None else held_out
            )
            if training and held_out is None:
                result = less_optimism(result, training, self.log, estimand, self._rng())
            if result.history and estimand.start_states is None:
                result = self._replayed(result, estimand)
        answer = Answer(
            start=result.start,
            fit=result.fit,
            method=result.method,
            concerns=[*result.diagnostics.concerns, *self._too_few()],
            alternatives=result.alternatives,
            notes=[_HISTORY.format(" and ".join(result.history))] if result.history else [],
            off_policy=True,
        )
        if measures is None or result.start is None:
            return answer
        logger = self.logger(estimand, measures)
        answer = replace(
            answer,
            average=logger.start,
            gain=logger.start and result.start - logger.start,
            episodes=logger.episodes,
        )
        return with_episodes(answer, result, logger, self.log, self.units, estimand, measures)

    def _replayed(self, result: Result, estimand: Estimand) -> Result:
        """A history only stands in for what is hidden, so the models must get the logger's return right."""
        if result.method == WEIGHTING or not (
            result.start and result.imagine and (real := self.logger(estimand, None).start)
        ):
            return result
        returns = result.imagine()[1].returns
        gap = Estimate.of(returns, units_of(returns, count=len(returns))) - real
        if (excess := abs(gap.value) - _CHANCE * gap.standard_error) <= 1e-3 * abs(real.value):
            return result
        caution = (
            "The observation hides part of the state: the model gives the logging policy "
            f"{returns.mean():.4g} where it got {real.value:.4g}. The interval allows for that. Add what is "
            "missing to the observation."
        )
        diagnostics = replace(result.diagnostics, cautions=(*result.diagnostics.cautions, caution))
        return replace(result, start=result.start.give_or_take(2 * excess), diagnostics=diagnostics)

    def _too_few(self) -> list[str]:
        clusters = self.log.clusters
        if clusters is None or (count := len(np.unique(clusters))) >= FEW_EPISODES:
            return []
        return [
            f"The log has {count} cluster{'s' * (count > 1)}, too few to show how much they vary. Log more."
        ]

    def _is_logger(self, target: Policy, estimand: Estimand) -> bool:
        """Whether the target is sure to take every action in the log."""
        edges = [0, *range(_FIRST_ROWS, len(self.log) - _FIRST_ROWS, _ROWS_AT_ONCE), len(self.log)]
        return all(
            Sample.of(self.log[rows], self.units[rows], estimand, target, self._rng(), own=False).on_policy
            for rows in map(slice, edges, edges[1:])
        )

    def _result(self, target: Policy, estimand: Estimand, usable: BoolArray) -> Result:
        """Known weights assume least, so where they are reliable they win any conflict."""
        log, one_step = self.log, bool(self.log.terminated.all())
        logged, is_discrete = log.action_probabilities, isinstance(log.action_space, Discrete)
        chances = (
            agreement(target, log, self._rng()) if is_discrete and (one_step or logged is not None) else None
        )
        result = self._methods.result(target, estimand, chances, usable)
        if chances is None or logged is None or result.start is None or estimand.start_states is not None:
            return result
        weights = ImportanceWeights(log, chances / logged, estimand)
        if not (usable.all() and weights.is_reliable()):
            return result
        start = weights.estimate(result.guide(weights.steps_left), self.units)
        diagnostics = replace(result.diagnostics, state_coverage=1.0, action_coverage=1.0, cautions=())
        weighted = replace(
            result, method=WEIGHTING, start=start, diagnostics=diagnostics, episode_weights=weights.products
        )
        gap = start - result.start
        conflicts, is_sharper = (
            abs(gap.value) > _CHANCE * gap.standard_error,
            weighted.width < result.width / 2,
        )
        may_win = self.options.left_to_us and not result.diagnostics.blind
        if may_win and (one_step or is_columns(target) or conflicts or is_sharper):
            return weighted.beside(result)
        return result.beside(weighted)
