"""One log, and what is learnt from it once for all targets."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
from gymnasium.spaces import Discrete

from gym_lstd import spaces
from gym_lstd.errors import UnsupportedError
from gym_lstd.evaluation.answer import Answer, Events
from gym_lstd.evaluation.diagnostics import TRUSTED_UNCOVERED, Diagnostics
from gym_lstd.evaluation.estimand import Estimand
from gym_lstd.evaluation.fitting import FitOptions, fit_value
from gym_lstd.evaluation.fitting.sample import Sample, Starts, row_units
from gym_lstd.evaluation.fitting.shards import deal
from gym_lstd.evaluation.intervals import Estimate
from gym_lstd.evaluation.methods.off_policy import guides
from gym_lstd.evaluation.methods.off_policy.blending import blend, conflict
from gym_lstd.evaluation.methods.off_policy.committee import Committee
from gym_lstd.evaluation.methods.off_policy.episodes import Stories
from gym_lstd.evaluation.methods.off_policy.imagination import Imagined, affordable_starts, imagine, reach
from gym_lstd.evaluation.methods.off_policy.importance import Guide, Weighting
from gym_lstd.evaluation.methods.off_policy.replay import Replay
from gym_lstd.evaluation.methods.off_policy.value_function import value_function
from gym_lstd.evaluation.methods.on_policy import Tally
from gym_lstd.evaluation.value_function import ValueFunction
from gym_lstd.features import Flatten
from gym_lstd.features.auto import MAX_COORDINATES, table_or_coordinates
from gym_lstd.models import Model, TabularModel
from gym_lstd.policies import Policy, require_memoryless
from gym_lstd.progress import progress_setting
from gym_lstd.transitions import Transitions

MODEL, FREE, TABLE, WEIGHTING = "a learned model", "a model-free fit", "a table", "importance weighting"

_ROWS_COMPARED = 50_000
_FEWEST_MODELLED = 100
_WELL_COVERED = 0.02
_REPLAYED_STEPS = 60_000
_EXTRAPOLATION = 0.03
_USUAL_ROWS = 20_000
_VAGUE = 0.5  # standard errors, in standard deviations of the logger's return


@dataclass(frozen=True, eq=False)
class _Opinion:
    """One method's answer.

    Attributes:
        guide: from each row's steps left, the guesses for importance weighting.
        imagine: gives the target's imagined episodes, if the method has a model.
    """

    method: str
    start: Estimate | None
    diagnostics: Diagnostics
    fit: Callable[[], ValueFunction]
    guide: Callable[..., Guide]
    imagine: Callable[[], Imagined] | None = None
    replay: Replay | None = None
    alternatives: dict[str, Estimate] = field(default_factory=dict)
    cautions: tuple[str, ...] = ()


class Study:
    """Answers for any number of targets. Each is the same whichever others were asked about."""

    def __init__(self, log: Transitions, options: FitOptions, rng: np.random.Generator) -> None:
        self.log, self.options, self.units = log, options, row_units(log)
        self._seed = int(rng.integers(2**63))
        self._replays: dict[tuple[str, float, int], Replay | None] = {}

    def _rng(self, purpose: int = 0) -> np.random.Generator:
        return np.random.default_rng([self._seed, purpose])

    def logger(self, estimand: Estimand, events: Events | None) -> Answer:
        """What the policy that made the log is worth."""
        tally = Tally(estimand, events, self.options, np.random.default_rng(self._seed))
        tally.add(self.log, self.units)
        return tally.answer()

    def answer(self, target: Policy, estimand: Estimand, events: Events | None) -> Answer:
        """With `events=None` only a value is wanted, and no gain, events or risk."""
        require_memoryless(target, self.log, self._rng())
        if self._is_logger(target, estimand):
            own = self.logger(estimand, events)
            return replace(own, gain=own.start and own.start - own.start)
        with progress_setting(self.options.progress):
            opinion = self._with_weighting(self._opinion(target, estimand), target, estimand)
        concerns = [*opinion.diagnostics.concerns, *opinion.cautions]
        answer = Answer(
            opinion.start, opinion.fit, opinion.method, concerns, opinion.alternatives, off_policy=True
        )
        if events is None or opinion.start is None:
            return answer
        logger = self.logger(estimand, events)
        gain = logger.start and opinion.start - logger.start
        answer = replace(answer, average=logger.average, gain=gain, episodes=logger.episodes)
        stories = self._stories(opinion, logger)
        if isinstance(stories, str):
            return replace(answer, events=dict.fromkeys(events, stories), distribution=stories)
        rates = {name: stories.rate(name, events) for name in events}
        return replace(answer, events=rates, distribution=stories.distribution())

    def _is_logger(self, target: Policy, estimand: Estimand) -> bool:
        """Whether the target is sure to take every action in the log."""
        for last in 1000, len(self.log):
            for first in range(0, min(last, len(self.log)), _ROWS_COMPARED):
                rows = slice(first, min(first + _ROWS_COMPARED, last))
                if not Sample.of(
                    self.log[rows], self.units[rows], estimand, target, self._rng(), own=False
                ).on_policy:
                    return False
        return True

    @cached_property
    def _can_model(self) -> bool:
        """Whether the user has left the method to us, and the log suits a model."""
        options, observations = self.options, spaces.leaves(self.log.observations)
        chosen = not options.automatic or options.features != "auto" or options.trace is not None
        too_rich = (
            any(a.ndim == 4 for a in observations) or sum(a[0].size for a in observations) > MAX_COORDINATES
        )
        return not (chosen or too_rich) and self.log.has_target.sum() >= _FEWEST_MODELLED

    @cached_property
    def _is_table(self) -> bool:
        if not isinstance(self.log.action_space, Discrete):
            return False
        return not isinstance(
            table_or_coordinates(self.log[next(iter(deal(self.log, self._rng())))]), Flatten
        )

    @cached_property
    def _committee(self) -> Committee:
        return Committee(self.log, self.units, self._rng(1))

    @cached_property
    def _table(self) -> TabularModel:
        return TabularModel(self.log)

    def _opinion(self, target: Policy, estimand: Estimand) -> _Opinion:
        """The cheapest method that suits the log, and a second beside it if the first is unsure."""
        starts = Starts.of(self.log, self.units, estimand)
        if not self._can_model:
            return self._model_free(target, estimand, starts)
        if self._is_table:
            table = self._tabular(target, estimand, starts)
            # States that are bare labels have nothing in common for a model to learn.
            if table.diagnostics.uncovered <= _WELL_COVERED or isinstance(
                self.log.observation_space, Discrete
            ):
                return table
            return _blended(self._modelled(target, estimand, starts), table)
        model = self._modelled(target, estimand, starts)
        if model.start is None or model.replay is None or not model.replay.error:
            return model
        if not _VAGUE * model.replay.real.std() < model.start.standard_error < np.inf:
            return model
        free = self._model_free(target, estimand, starts)
        # It assumes as much of the observation as the model does, so the model's failure counts against it.
        return _blended(
            model, replace(free, start=free.start and _doubted(free.start, model.replay.error**2 / 4))
        )

    def _model_free(self, target: Policy, estimand: Estimand, starts: Starts | None) -> _Opinion:
        rng = self._rng()
        value = fit_value(
            self.log, self.units, estimand, starts, self.options, rng, policy=target, own=False
        ).value
        guide = partial(guides.from_value, value, self.log, target, rng=rng)
        return _Opinion(FREE, value.start, value.diagnostics, lambda: value, guide)

    def _tabular(self, target: Policy, estimand: Estimand, starts: Starts | None) -> _Opinion:
        opinion = replace(self._model_free(target, estimand, starts), method=TABLE)
        if starts is None:
            return opinion

        def episodes() -> Imagined:
            origins = spaces.take(
                starts.observations, affordable_starts(starts.observations, 1, reach(estimand))
            )
            return imagine([self._table], target, origins, estimand, _REPLAYED_STEPS, self._rng(2))

        return self._replayed(replace(opinion, imagine=episodes), [self._table], estimand)

    def _modelled(self, target: Policy, estimand: Estimand, starts: Starts | None) -> _Opinion:
        committee, rng, log = self._committee, self._rng(2), self.log
        some = self._rng().permutation(len(log))[:500]
        anywhere = Starts(spaces.take(log.observations, some), np.arange(len(some)), np.ones(len(some)))
        found = committee.assess(target, estimand, starts or anywhere, rng)
        if (
            estimand.gamma == 1
            and estimand.horizon is None
            and found.imagined.cut.sum() > len(found.imagined.origins) / 2
        ):
            raise UnsupportedError(
                "At gamma = 1 the policy seems to go on for ever, so its values are not finite. Pass gamma < 1, "
                "or a horizon."
            )
        opinion = _Opinion(
            method=MODEL,
            start=found.start,
            diagnostics=found.diagnostics,
            fit=lambda: value_function(committee, found, target, error, self._rng(3)),
            guide=partial(guides.from_models, committee, found, target, rng=rng),
            imagine=lambda: found.imagined,
            alternatives={"the model alone": found.plain, "the model fully corrected": found.robust},
        )
        opinion = self._replayed(opinion, committee.models, estimand)
        assert opinion.start is not None
        start = _doubted(opinion.start, self._extrapolation(found.imagined, opinion.replay) ** 2)
        error = start.doubt + (start - found.plain).terms @ (start - found.plain).terms
        if getattr(target, "logged_only", False) and not log.terminated.all():
            caution = "The target is known only in logged states, and elsewhere copies the nearest. Pass it as a function."
            opinion = replace(opinion, cautions=(*opinion.cautions, caution))
        return replace(opinion, start=start) if starts else replace(opinion, start=None, alternatives={})

    def _extrapolation(self, imagined: Imagined, replay: Replay | None) -> float:
        """An allowance for errors that all the models share, which grows with the change that they predict."""
        rate = np.average(imagined.rows.mean_rewards, weights=imagined.visits)
        change = abs(rate - self.log.rewards.mean()) * imagined.visits.sum()
        if replay is not None and self.log.terminated.any():
            change = abs(imagined.returns.mean() - replay.real.mean())
        return float(_EXTRAPOLATION * change * min(_USUAL_ROWS / len(self.log), 1) ** 0.25)

    def _replayed(self, opinion: _Opinion, models: list[Model], estimand: Estimand) -> _Opinion:
        """The opinion, less sure by as much as its models miss the logger's known return."""
        key = opinion.method, estimand.gamma, reach(estimand)
        if key not in self._replays:
            n_steps = min(_REPLAYED_STEPS, 4 * len(self.log))
            self._replays[key] = Replay.of(self.log, models, estimand, n_steps, self._rng(4))
        replay = self._replays[key]
        if replay is None or not replay.error or opinion.start is None:
            return replace(opinion, replay=replay)
        start = _doubted(opinion.start, replay.error**2)
        return replace(opinion, start=start, replay=replay, cautions=(replay.concern,))

    def _with_weighting(self, opinion: _Opinion, target: Policy, estimand: Estimand) -> _Opinion:
        """Blend in importance weighting where it is reliable. It assumes least, so it wins any conflict."""
        if opinion.start is None or estimand.start_states is not None:
            return opinion
        ratios = guides.ratios(target, self.log, self._rng(5))
        if ratios is None or not (weighting := Weighting(self.log, ratios, estimand)).is_reliable():
            return opinion
        weighted = weighting.estimate(opinion.guide(weighting.steps_left), self.units)
        rival = replace(opinion, method=WEIGHTING, start=weighted, imagine=None, alternatives={}, cautions=())
        rival = replace(
            rival, diagnostics=replace(opinion.diagnostics, state_coverage=1.0, action_coverage=1.0)
        )
        if opinion.diagnostics.blind or not self._can_model:
            return replace(opinion, alternatives=opinion.alternatives | {WEIGHTING: weighted})
        if (
            getattr(target, "logged_only", False)
            or self.log.terminated.all()
            or conflict(opinion.start, weighted)
        ):
            alternatives = opinion.alternatives | {opinion.method: opinion.start}
            trusted = not conflict(opinion.start, weighted)
            return replace(rival, alternatives=alternatives, imagine=opinion.imagine if trusted else None)
        return _blended(opinion, rival)

    def _stories(self, opinion: _Opinion, logger: Answer) -> Stories | str:
        """Imagined episodes, or why they say nothing sound about events and risk."""
        assert opinion.start is not None
        if opinion.imagine is None:
            return f"The answer comes from {opinion.method}, which does not say how single episodes go."
        if opinion.diagnostics.uncovered > TRUSTED_UNCOVERED or np.isinf(opinion.start.standard_error):
            return "The target's episodes leave the data. Log data closer to the target."
        if opinion.replay is None or len(logger.episodes) < len(opinion.replay.real) / 2:
            return "The log has too few whole episodes to test the model's on. Log more."
        if opinion.replay.error:
            return "The model does not reproduce the logged episodes. Run the policy to measure it."
        uncovered = opinion.diagnostics.uncovered
        return Stories(self.log, opinion.imagine(), opinion.replay.imagined, logger, opinion.start, uncovered)


def _doubted(estimate: Estimate, variance: float) -> Estimate:
    return replace(estimate, doubt=estimate.doubt + variance)


def _blended(first: _Opinion, second: _Opinion) -> _Opinion:
    """The one that weighs more, with the start value of both."""
    if first.start is None or second.start is None:
        return first
    start, share = blend(first.start, second.start)
    both = {first.method: first.start, second.method: second.start}
    main, other = (second, first) if share > 0.5 else (first, second)
    lesser = min(share, 1 - share)
    return replace(
        main,
        method=main.method + (f", with {lesser:.0%} from {other.method}" if lesser >= 0.005 else ""),
        start=start,
        imagine=main.imagine or other.imagine,
        replay=main.replay or other.replay,
        alternatives=first.alternatives | second.alternatives | both,
    )
