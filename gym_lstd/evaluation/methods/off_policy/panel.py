"""The methods that rest on the observation being the whole state, and the choice among them."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from gymnasium.spaces import Discrete

from gym_lstd import spaces
from gym_lstd.checks import IntArray
from gym_lstd.errors import UnsupportedError
from gym_lstd.evaluation.estimand import Estimand
from gym_lstd.evaluation.fitting import FitOptions, fit_value
from gym_lstd.evaluation.fitting.sample import Starts
from gym_lstd.evaluation.fitting.shards import deal
from gym_lstd.evaluation.methods.off_policy import guides
from gym_lstd.evaluation.methods.off_policy.committee import Committee
from gym_lstd.evaluation.methods.off_policy.imagination import Imagined, imagine, reach
from gym_lstd.evaluation.methods.off_policy.opinions import FREE, MODEL, TABLE, Opinion
from gym_lstd.evaluation.methods.off_policy.replay import Replay
from gym_lstd.evaluation.methods.off_policy.value_function import value_function
from gym_lstd.features import Flatten
from gym_lstd.features.auto import table_or_coordinates
from gym_lstd.models import Model, TabularModel, suits_a_model
from gym_lstd.models.columns import as_matrix
from gym_lstd.models.labels import find_labels
from gym_lstd.policies import Policy
from gym_lstd.transitions import Transitions

_WELL_COVERED, _FEW_EPISODES, _FEW_ROWS = 0.02, 10, 200
_ROWS_FOR_LABELS = 20_000
_REPLAYED_STEPS = 60_000
_STAND_IN_STARTS = 500
_EXTRAPOLATION, _USUAL_ROWS = 0.03, 20_000
_VAGUE = 0.5  # a standard error, in standard deviations of the logger's return
_COPIED = (
    "The target is known only in logged states, and elsewhere copies the nearest. Pass it as a function."
)


class Panel:
    """A table, learned models and a model-free fit for one log. Each is built when it is first needed."""

    def __init__(self, log: Transitions, units: IntArray, options: FitOptions, seed: int) -> None:
        self.log, self.units, self.options, self._seed = log, units, options, seed
        self._replays: dict[tuple[str, float, int], Replay | None] = {}

    def _rng(self, purpose: int) -> np.random.Generator:
        """The same draws for every target, so that much of their noise cancels in a difference."""
        return np.random.default_rng([self._seed, purpose])

    @cached_property
    def _is_table(self) -> bool:
        if not isinstance(self.log.action_space, Discrete):
            return False
        return not isinstance(table_or_coordinates(self.log[deal(self.log, self._rng(0))[0]]), Flatten)

    @cached_property
    def _committee(self) -> Committee:
        return Committee(self.log, self.units, self._rng(1))

    @cached_property
    def _table(self) -> TabularModel:
        return TabularModel(self.log)

    def opinion(self, target: Policy, estimand: Estimand) -> Opinion:
        """That of the cheapest method that suits the log, with a second if the first is unsure."""
        starts = Starts.of(self.log, self.units, estimand)
        if not (self.options.left_to_us and suits_a_model(self.log)):
            return self._model_free(target, estimand, starts)
        if self._is_table:
            table = self._tabular(target, estimand, starts)
            return self._modelled(target, estimand, starts).blended(table) if self._is_thin(table) else table
        model = self._modelled(target, estimand, starts)
        if model.start is None or model.replay is None or not model.replay.error:
            return model
        if not _VAGUE * model.replay.real.std() < model.start.standard_error < np.inf:
            return model
        # It assumes as much of the observation as the model does, so the model's failure counts against it.
        return model.blended(self._model_free(target, estimand, starts).tested(model.replay))

    def _is_thin(self, table: Opinion) -> bool:
        """Whether the table rests on pairs seen rarely or never, which a learned model could help with."""
        found = table.diagnostics
        if found.uncovered > _WELL_COVERED:
            return not self._has_bare_labels
        is_noisy = found.effective_samples < _FEW_ROWS or (
            table.start and table.start.freedom < _FEW_EPISODES
        )
        return bool(is_noisy) and not self._has_bare_labels

    @cached_property
    def _has_bare_labels(self) -> bool:
        """Whether a state is one number that only names it, so that other states say nothing about it."""
        log = self.log
        if not isinstance(log.observation_space, Discrete):
            return False
        rows = self._rng(0).permutation(np.flatnonzero(log.has_target))[:_ROWS_FOR_LABELS]
        causes = as_matrix(spaces.take((log.observations, log.actions), rows))
        changes = (np.asarray(log.next_observations) - np.asarray(log.observations)) * log.next_known
        effects = as_matrix((changes[rows], log.rewards[rows], log.terminated[rows]))
        return bool(find_labels(causes, np.array([True, False]), effects)[0])

    def _model_free(self, target: Policy, estimand: Estimand, starts: Starts | None) -> Opinion:
        log, rng = self.log, self._rng(0)
        value = fit_value(
            log, self.units, estimand, starts, self.options, rng, policy=target, own=False
        ).value
        guide = partial(guides.from_value, value, log, target, rng=rng)
        return Opinion(FREE, value.start, value.diagnostics, lambda: value, guide)

    def _tabular(self, target: Policy, estimand: Estimand, starts: Starts | None) -> Opinion:
        opinion = replace(self._model_free(target, estimand, starts), method=TABLE)
        if starts is None:
            return opinion

        def episodes() -> Imagined:
            rng = self._rng(2)
            return imagine([self._table], target, starts.observations, estimand, _REPLAYED_STEPS, rng)

        return replace(opinion, imagine=episodes).tested(self._replay(TABLE, [self._table], estimand))

    def _modelled(self, target: Policy, estimand: Estimand, starts: Starts | None) -> Opinion:
        committee, rng, log = self._committee, self._rng(2), self.log
        some = self._rng(0).permutation(len(log))[:_STAND_IN_STARTS]
        anywhere = Starts(spaces.take(log.observations, some), np.arange(len(some)), np.ones(len(some)))
        found = committee.assess(target, estimand, starts or anywhere, rng)
        if (
            np.isinf(estimand.discounted_steps())
            and found.imagined.cut.sum() > len(found.imagined.origins) / 2
        ):
            raise UnsupportedError(
                "The policy seems to go on for ever, and the log shows no time limit. Pass horizon=, or "
                "gamma < 1."
            )
        replay = self._replay(MODEL, list(committee.models), estimand)
        shared = self._extrapolation(found.imagined, replay) ** 2
        error = found.model_variance + shared + (replay.doubt if replay else 0)
        opinion = Opinion(
            method=MODEL,
            start=found.start if starts else None,
            diagnostics=found.diagnostics,
            fit=lambda: value_function(committee, found, target, error, self._rng(3)),
            guide=partial(guides.from_models, committee, found, target, rng=rng),
            imagine=lambda: found.imagined,
            alternatives={"the model alone": found.plain, "the model fully corrected": found.robust},
            cautions=(_COPIED,) if guides.is_columns(target) and not log.terminated.all() else (),
        )
        return opinion.doubted(shared).tested(replay)

    def _extrapolation(self, imagined: Imagined, replay: Replay | None) -> float:
        """An allowance for errors that all the models share. It grows with the change they predict."""
        rate = np.average(imagined.rows.mean_rewards, weights=imagined.visits)
        change = abs(rate - self.log.rewards.mean()) * imagined.visits.sum()
        if replay is not None and self.log.terminated.any():
            change = abs(imagined.returns.mean() - replay.real.mean())
        return float(_EXTRAPOLATION * change * min(_USUAL_ROWS / len(self.log), 1) ** 0.25)

    def _replay(self, method: str, models: list[Model], estimand: Estimand) -> Replay | None:
        key = method, estimand.gamma, reach(estimand)
        if key not in self._replays:
            n_steps = min(_REPLAYED_STEPS, 4 * len(self.log))
            self._replays[key] = Replay.of(self.log, models, estimand, n_steps, self._rng(4))
        return self._replays[key]
