"""One log, and what is learnt from it once for all targets."""

from dataclasses import replace

import numpy as np

from gym_lstd.evaluation.answer import Answer, Events
from gym_lstd.evaluation.estimand import Estimand
from gym_lstd.evaluation.fitting import FitOptions, fit_value
from gym_lstd.evaluation.fitting.sample import Sample, Starts, row_units
from gym_lstd.evaluation.methods.on_policy import Tally
from gym_lstd.policies import Policy, require_memoryless
from gym_lstd.transitions import Transitions

_ROWS_COMPARED = 50_000
_NO_EPISODES = "A fitted value does not say how single episodes go."


class Study:
    def __init__(self, log: Transitions, options: FitOptions, rng: np.random.Generator) -> None:
        self.log, self.options, self.units = log, options, row_units(log)
        self._seed = int(rng.integers(2**63))

    def logger(self, estimand: Estimand, events: Events | None) -> Answer:
        """What the policy that made the log is worth."""
        tally = Tally(estimand, events, self.options, np.random.default_rng(self._seed))
        tally.add(self.log, self.units)
        return tally.answer()

    def answer(self, target: Policy, estimand: Estimand, events: Events | None) -> Answer:
        """With `events=None` only a value is wanted, and no gain, events or risk."""
        rng = np.random.default_rng(self._seed)
        require_memoryless(target, self.log, rng)
        if self._is_logger(target, estimand, rng):
            own = self.logger(estimand, events)
            return replace(own, gain=own.start and own.start - own.start)
        starts = Starts.of(self.log, self.units, estimand)
        value = fit_value(
            self.log, self.units, estimand, starts, self.options, rng, policy=target, own=False
        ).value
        answer = Answer(
            value.start, lambda: value, "a model-free fit", value.diagnostics.concerns, off_policy=True
        )
        if events is None or value.start is None:
            return answer
        logger = self.logger(estimand, {})
        return replace(
            answer,
            average=logger.average,
            gain=logger.start and value.start - logger.start,
            events=dict.fromkeys(events, _NO_EPISODES),
            distribution=_NO_EPISODES,
            episodes=logger.episodes,
        )

    def _is_logger(self, target: Policy, estimand: Estimand, rng: np.random.Generator) -> bool:
        """Whether the target is sure to take every action in the log."""
        for first, last in (0, 1000), (0, len(self.log)):
            for start in range(first, min(last, len(self.log)), _ROWS_COMPARED):
                rows = slice(start, min(start + _ROWS_COMPARED, last))
                if not Sample.of(
                    self.log[rows], self.units[rows], estimand, target, rng, own=False
                ).on_policy:
                    return False
        return True
