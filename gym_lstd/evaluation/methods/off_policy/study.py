"""One log, and what is learnt from it once for all targets."""

from dataclasses import replace

import numpy as np

from gym_lstd.evaluation.answer import Answer
from gym_lstd.evaluation.diagnostics import TRUSTED_UNCOVERED
from gym_lstd.evaluation.estimand import Estimand
from gym_lstd.evaluation.fitting import FitOptions
from gym_lstd.evaluation.fitting.sample import Sample, row_units
from gym_lstd.evaluation.measures import Measures
from gym_lstd.evaluation.methods.off_policy import guides
from gym_lstd.evaluation.methods.off_policy.blending import conflict
from gym_lstd.evaluation.methods.off_policy.episodes import Stories
from gym_lstd.evaluation.methods.off_policy.importance import Weighting
from gym_lstd.evaluation.methods.off_policy.opinions import WEIGHTING, Opinion
from gym_lstd.evaluation.methods.off_policy.panel import Panel
from gym_lstd.evaluation.methods.on_policy import Tally
from gym_lstd.policies import Policy, require_memoryless
from gym_lstd.progress import progress_setting
from gym_lstd.transitions import Transitions

_FIRST_ROWS, _ROWS_AT_ONCE = 1000, 50_000


class Study:
    """Answers for any number of targets. Each is the same whichever others were asked about."""

    def __init__(self, log: Transitions, options: FitOptions, rng: np.random.Generator) -> None:
        self.log, self.options, self.units = log, options, row_units(log)
        self._seed = int(rng.integers(2**63))
        self._panel = Panel(log, self.units, options, self._seed)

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
        with progress_setting(self.options.progress):
            opinion = self._with_weighting(self._panel.opinion(target, estimand), target, estimand)
        answer = Answer(
            start=opinion.start,
            fit=opinion.fit,
            method=opinion.method,
            concerns=[*opinion.diagnostics.concerns, *opinion.cautions],
            alternatives=opinion.alternatives,
            off_policy=True,
        )
        if measures is None or opinion.start is None:
            return answer
        logger = self.logger(estimand, measures)
        gain = logger.start and opinion.start - logger.start
        answer = replace(answer, average=logger.average, gain=gain, episodes=logger.episodes)
        stories = self._stories(opinion, logger)
        if isinstance(stories, str):
            events, metrics = (
                dict.fromkeys(measures.events, stories),
                dict.fromkeys(measures.metrics, stories),
            )
            return replace(answer, events=events, metrics=metrics, distribution=stories)
        rates = {name: stories.rate(name, event) for name, event in measures.events.items()}
        means = {name: stories.mean(name, metric) for name, metric in measures.metrics.items()}
        return replace(answer, events=rates, metrics=means, distribution=stories.distribution())

    def _is_logger(self, target: Policy, estimand: Estimand) -> bool:
        """Whether the target is sure to take every action in the log."""
        edges = [0, *range(_FIRST_ROWS, len(self.log) - _FIRST_ROWS, _ROWS_AT_ONCE), len(self.log)]
        return all(
            Sample.of(self.log[rows], self.units[rows], estimand, target, self._rng(), own=False).on_policy
            for rows in map(slice, edges, edges[1:])
        )

    def _with_weighting(self, opinion: Opinion, target: Policy, estimand: Estimand) -> Opinion:
        """Blend in importance weighting where it is reliable. It assumes least, so it wins any conflict."""
        if opinion.start is None or estimand.start_states is not None:
            return opinion
        ratios = guides.ratios(target, self.log, self._rng())
        if ratios is None or not (weighting := Weighting(self.log, ratios, estimand)).is_reliable():
            return opinion
        weighted = weighting.estimate(opinion.guide(weighting.steps_left), self.units)
        if not self.options.left_to_us or opinion.diagnostics.blind:
            return replace(opinion, alternatives={**opinion.alternatives, WEIGHTING: weighted})
        agreed = not conflict(opinion.start, weighted)
        rival = replace(
            opinion,
            method=WEIGHTING,
            start=weighted,
            diagnostics=replace(opinion.diagnostics, state_coverage=1.0, action_coverage=1.0),
            imagine=opinion.imagine if agreed and not opinion.diagnostics.concerns else None,
            alternatives={**opinion.alternatives, opinion.method: opinion.start},
            cautions=(),
        )
        # Over one step it is the model's estimate with the right correction, so a blend has nothing to add.
        if not agreed or self.log.terminated.all() or guides.is_columns(target):
            return rival
        return opinion.blended(rival)

    def _stories(self, opinion: Opinion, logger: Answer) -> Stories | str:
        """Imagined episodes, or why they say nothing sound about events and risk."""
        assert opinion.start is not None
        uncovered = opinion.diagnostics.uncovered
        if opinion.imagine is None:
            return f"The answer comes from {opinion.method}, which does not say how single episodes go."
        if uncovered > TRUSTED_UNCOVERED or np.isinf(opinion.start.standard_error):
            return "The target's episodes leave the data. Log data closer to the target."
        if opinion.replay is None or len(logger.episodes) < len(opinion.replay.real) / 2:
            return "The log has too few whole episodes to test the model's on. Log more."
        if opinion.replay.concerns:
            return "The model does not reproduce the logged episodes. Run the policy to measure it."
        return Stories(self.log, opinion.imagine(), opinion.replay.imagined, logger, opinion.start, uncovered)
