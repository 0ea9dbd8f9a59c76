"""The choice of the score's parts for a log: a table, learned models or a model-free fit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.evaluation.diagnostics import Diagnostics
from gym_lstd.evaluation.estimand import Estimand
from gym_lstd.evaluation.fitting import FitOptions, fit_value
from gym_lstd.evaluation.fitting.sample import Starts
from gym_lstd.evaluation.off_policy.first_value import imagined_steps, players
from gym_lstd.evaluation.off_policy.importance import Guide, is_columns
from gym_lstd.evaluation.off_policy.model_score import model_score
from gym_lstd.evaluation.off_policy.value_function import value_function
from gym_lstd.evaluation.on_policy.extremes import FEW_EPISODES
from gym_lstd.evaluation.scores import effective_samples
from gym_lstd.evaluation.value_function import ValueFunction
from gym_lstd.inference import Estimate
from gym_lstd.models import TabularModel, history, suits_a_model
from gym_lstd.models.cross_fit import CrossFit, cross_fit
from gym_lstd.models.imagination import Imagined, imagine
from gym_lstd.models.logger import LoggerModel
from gym_lstd.models.tabular import LoggedActions, has_bare_labels, is_markov_table
from gym_lstd.models.variables import Variables
from gym_lstd.policies import Policy
from gym_lstd.transitions import Transitions

MODEL, FREE, WEIGHTING = "a learned model", "a model-free fit", "importance weighting"
TABLE = "a table of the log's transitions"
_WELL_COVERED, _FEW_ROWS = 0.02, 200
_IMAGINED_STEPS = 60_000
_STAND_IN_STARTS = 500
_COPIED = (
    "The target is known only in logged states, and elsewhere copies the nearest. Pass it as a function."
)


@dataclass(frozen=True, eq=False)
class Result:
    """What one method makes of a target.

    Attributes:
        start: None if the log does not show where episodes start.
        guide: from each row's steps left, the guesses for importance weighting.
        imagine: gives the target's imagined episodes and the logger's, if the method has a model.
        episode_weights: at each episode's last row, how much it counts for the target, if that is known.
    """

    method: str
    start: Estimate | None
    diagnostics: Diagnostics
    fit: Callable[[], ValueFunction]
    guide: Callable[[FloatArray], Guide]
    imagine: Callable[[], tuple[Imagined, Imagined]] | None = None
    episode_weights: FloatArray | None = None
    alternatives: Mapping[str, Estimate] = field(default_factory=dict)
    history: tuple[str, ...] = ()

    @property
    def width(self) -> float:
        return np.inf if self.start is None else float(np.ptp(self.start.interval()))

    def beside(self, other: "Result") -> "Result":
        """With the other's estimate among the alternatives."""
        return replace(
            self,
            alternatives={**other.alternatives, **self.alternatives}
            | ({other.method: other.start} if other.start else {}),
        )


class Methods:
    """Those of one log. What they learn from it is built when first needed, and kept for every target."""

    def __init__(self, log: Transitions, units: IntArray, options: FitOptions, seed: int) -> None:
        self.log, self.units, self.options, self._seed = log, units, options, seed
        self._replays: dict[tuple[str, float, int | None], Imagined] = {}

    def _rng(self, purpose: int) -> np.random.Generator:
        """The same draws for every target, so that no answer depends on which others were asked for."""
        return np.random.default_rng([self._seed, purpose])

    @cached_property
    def _is_table(self) -> bool:
        return not self.options.known and is_markov_table(self.log, self._rng(0))

    @cached_property
    def _fit(self) -> CrossFit:
        return cross_fit(self.log, self.options.known, self._rng(1))

    def result(
        self, target: Policy, estimand: Estimand, agreement: FloatArray | None, usable: BoolArray
    ) -> Result:
        """That of the simplest method that suits the log.

        Args:
            agreement: the target's chance of each logged action, if that was needed.
            usable: the rows that may judge the target.
        """
        if not (self.options.left_to_us and suits_a_model(self.log)):
            return self._model_free(self._unconfounded, target, estimand, usable)
        modelled = partial(self._modelled, target, estimand, agreement, usable)
        if not self._is_table:
            return modelled()
        table = self._tabular(target, estimand, usable)
        found, start = table.diagnostics, table.start
        is_thin = (
            found.uncovered > _WELL_COVERED
            or found.effective_samples < _FEW_ROWS
            or (start and start.freedom < FEW_EPISODES)
        )
        if not is_thin or self._has_bare_labels:
            return table
        model = modelled()
        return model.beside(table) if model.width < table.width else table.beside(model)

    @cached_property
    def _has_bare_labels(self) -> bool:
        return has_bare_labels(self.log, self._rng(0))

    @cached_property
    def _unconfounded(self) -> Transitions:
        """The log, with only that part of its probabilities which the observations do not explain."""
        log = self.log
        if log.action_probabilities is None or not suits_a_model(log):
            return log
        weights = LoggerModel(log, Variables(log)).unconfounding(log)
        return log.replace(action_probabilities=weights.min() / weights)

    def _model_free(self, log: Transitions, target: Policy, estimand: Estimand, usable: BoolArray) -> Result:
        rng, starts = self._rng(0), Starts.of(self.log, self.units, estimand)
        batch = log if usable.all() else log[usable]
        value = fit_value(
            batch, self.units[usable], estimand, starts, self.options, rng, policy=target, own=False
        ).value
        return Result(
            FREE,
            value.start,
            value.diagnostics,
            lambda: value,
            partial(Guide.of_value, value, self.log, target, rng=rng),
        )

    def _tabular(self, target: Policy, estimand: Estimand, usable: BoolArray) -> Result:
        result = replace(self._model_free(self.log, target, estimand, usable), method=TABLE)
        if (starts := Starts.of(self.log, self.units, estimand)) is None:
            return result

        def play(policy: Policy) -> Imagined:
            members = np.zeros(len(starts.units), np.int64)
            return imagine(
                [self._table],
                policy,
                starts.observations,
                members,
                estimand.gamma,
                estimand.horizon,
                _IMAGINED_STEPS,
                self._rng(2),
            )

        return replace(
            result,
            imagine=lambda: (
                play(target),
                self._replay(TABLE, estimand, lambda: play(LoggedActions(self._table))),
            ),
        )

    @cached_property
    def _table(self) -> TabularModel:
        return TabularModel(self.log)

    def _modelled(
        self, target: Policy, estimand: Estimand, agreement: FloatArray | None, usable: BoolArray
    ) -> Result:
        fit, log, shares = self._fit, self.log, usable.astype(np.float64)
        # In one step nothing carries over, so rows with the target's own action can speak for it alone.
        is_matched = (
            agreement is not None
            and log.terminated.all()
            and effective_samples(shares * agreement) >= FEW_EPISODES
        )
        if is_matched and agreement is not None:
            shares = shares * agreement * np.exp(-fit.logger.oddness(fit.log.observations, log.actions)[0])
        starts, actor = self._starts(estimand), fit.shown_to(target)
        score = model_score(fit, actor, estimand, starts, self.units, shares, self._rng(2))
        cautions = (_COPIED,) if is_columns(target) and not log.terminated.all() else ()

        def replay() -> Imagined:
            places, members = players(fit, starts, estimand)
            n_steps = min(_IMAGINED_STEPS, *imagined_steps(fit), 2 * len(log))
            return imagine(
                fit.models,
                fit.logger,
                spaces.take(starts.observations, places),
                members,
                estimand.gamma,
                estimand.horizon,
                n_steps,
                self._rng(4),
            ).seen_through(fit.observed)

        return Result(
            method=MODEL,
            start=score.start if estimand.start_states is not None or log.starts.any() else None,
            diagnostics=replace(score.diagnostics, cautions=cautions),
            fit=lambda: value_function(score, log, target, self._rng(3)),
            guide=partial(Guide.of_models, score.backups, log, target, rng=self._rng(5)),
            imagine=lambda: (
                score.imagined.seen_through(fit.observed),
                self._replay(MODEL, estimand, replay),
            ),
            episode_weights=score.weights if is_matched else None,
            alternatives={"the model alone": score.plain},
            history=tuple(fit.history),
        )

    def _starts(self, estimand: Estimand) -> Starts:
        """In the models' observations. If there are none, some logged states stand in."""
        log, rng = self._fit.log, self._rng(0)
        if (starts := Starts.of(log, self.units, estimand)) is None:
            some = rng.permutation(len(log))[:_STAND_IN_STARTS]
            return Starts(
                spaces.take(log.observations, some), np.arange(len(some)), np.full(len(some), 1 / len(some))
            )
        if estimand.start_states is None or not self._fit.history:
            return starts
        rows = rng.choice(np.flatnonzero(log.starts | ~log.starts.any()), len(starts.units))
        return replace(
            starts, observations=(starts.observations, spaces.take(history.parts(log.observations)[1], rows))
        )

    def _replay(self, method: str, estimand: Estimand, play: Callable[[], Imagined]) -> Imagined:
        if (key := (method, estimand.gamma, estimand.horizon)) not in self._replays:
            self._replays[key] = play()
        return self._replays[key]
