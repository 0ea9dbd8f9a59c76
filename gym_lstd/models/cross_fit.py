"""All that is learnt from a log before any target is named: a model for each fold, and one of the logger."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.models import history, residuals
from gym_lstd.models.base import SmoothModel
from gym_lstd.models.conditional import THOROUGH
from gym_lstd.models.known import Known, KnownModel
from gym_lstd.models.learned import LearnedModel
from gym_lstd.models.logger import LoggerModel
from gym_lstd.models.residuals import Residuals
from gym_lstd.models.sparse_model import SparseModel
from gym_lstd.models.threads import one_thread
from gym_lstd.models.variables import Variables
from gym_lstd.policies import Policy
from gym_lstd.progress import progress_bar
from gym_lstd.spaces import Batch
from gym_lstd.transitions import Transitions
from gym_lstd.transitions.folds import deal, sample_rows

N_FOLDS = 4
_MOST_ROWS, _MOST_ENTRIES = 200_000, 20_000_000
_MOST_TESTED = 30_000
_SMALL_LOG = 6000
_ROWS_AT_ONCE = 50_000


@dataclass(frozen=True, eq=False)
class CrossFit:
    """Models that have each missed one fold of a log.

    Attributes:
        log: with any `history` in its observations, which are then pairs.
        folds: the model that has not seen each row.
        row_weights: those under which the logged probabilities leave no hidden cause of the actions.
        history: in words, what turned out to matter besides the observation.
    """

    log: Transitions
    folds: IntArray
    models: Sequence[SmoothModel]
    variables: Variables
    logger: LoggerModel
    row_weights: FloatArray
    history: Sequence[str] = ()
    is_network: bool = False

    @classmethod
    def of_model(cls, log: Transitions, model: SmoothModel) -> "CrossFit":
        """With one model for all rows, for a rough idea of the noise."""
        variables = Variables(log)
        return cls(
            log,
            np.zeros(len(log), np.int64),
            [model],
            variables,
            LoggerModel(log, variables),
            np.ones(len(log)),
        )

    def observed(self, observations: Batch) -> Batch:
        """The user's own part of some of the models' observations."""
        return history.parts(observations)[0] if self.history else observations

    def shown_to(self, policy: Policy) -> Policy:
        """A user's policy, as one that acts on the models' observations."""
        return history.WithoutHistory(policy) if self.history else policy

    def held_out(self, rows: IntArray) -> Iterator[tuple[SmoothModel, IntArray]]:
        """Each model, with places in `rows` that it has not seen, a block at a time."""
        for fold, model in enumerate(self.models):
            places = np.flatnonzero(self.folds[rows] == fold)
            for first in range(0, len(places), _ROWS_AT_ONCE):
                yield model, places[first : first + _ROWS_AT_ONCE]


@one_thread()
def cross_fit(log: Transitions, known: Known, rng: np.random.Generator) -> CrossFit:
    """Sparse models, unless held-out episodes prefer networks.

    If what they miss can be told from earlier steps or the time, that joins the state and they are fitted
    again. The folds are the same for every seed.
    """
    width = spaces.item_size((log.observations, log.actions))
    n_rounds = 1 + int(max(len(log) / _MOST_ROWS, len(log) * width / _MOST_ENTRIES))
    parts = deal(log, N_FOLDS * n_rounds, np.random.default_rng(0))
    learner = _Learner(log, parts % N_FOLDS, parts < N_FOLDS, bool(known.ending), rng)
    first, is_network = learner.choose()
    fit = learner.all_folds([first], is_network)
    before = learner.residuals(first, first.relevant) if is_network else None
    if not (before and before.is_exact) and (kept := _telling_history(fit, rng)):
        wider = _Learner(history.with_history(log, kept), fit.folds, parts < N_FOLDS, bool(known.ending), rng)
        second = wider.fit_fold(0, is_network)
        # A network's errors are smooth, and so resemble those of the step before even if nothing is hidden.
        # It also runs away more easily when it feeds on its own past.
        if before is None or wider.residuals(second, first.relevant).far_below(before):
            fit = replace(
                wider.all_folds([second], is_network), history=list(dict.fromkeys(one.name for one in kept))
            )
    return (
        replace(fit, models=[KnownModel(model, known, fit.observed) for model in fit.models])
        if known
        else fit
    )


class _Learner:
    """Fits models to the `fitted` rows of a log, which are all of them unless it is very large."""

    def __init__(
        self, log: Transitions, folds: IntArray, fitted: BoolArray, all_go_on: bool, rng: np.random.Generator
    ) -> None:
        self._log, self._folds, self._fitted, self._all_go_on, self._rng = log, folds, fitted, all_go_on, rng
        self._sample = sample = log if fitted.all() else log[fitted]
        self._variables = Variables(sample)
        self._grid = self._variables.grid(self._variables(sample.observations, sample.actions))
        self._logger = LoggerModel(sample, self._variables)
        self._weights = self._logger.unconfounding(log)
        self._rows = rows = sample_rows(sample, _MOST_TESTED, np.random.default_rng(0))
        self._tested, self._held_out = sample[rows], folds[fitted][rows] == 0

    def fit_fold(self, fold: int, is_network: bool) -> SmoothModel:
        rows, rng = self._folds[self._fitted] != fold, self._rng
        seen, weights = self._sample[rows], self._weights[self._fitted][rows]
        if not is_network:
            return SparseModel(seen, self._variables, self._grid[rows], weights, rng, self._all_go_on)
        effort = THOROUGH if len(self._log) > _SMALL_LOG else replace(THOROUGH, hidden=(56, 56, 56))
        return LearnedModel(seen, rng, effort)

    def residuals(self, model: SmoothModel, relevant: IntArray) -> Residuals:
        """Of the first fold's model, on rows that it has not seen."""
        batch = self._tested[self._held_out]
        return Residuals.of(model, batch, residuals.changing_numbers(batch, self._variables, relevant))

    def choose(self) -> tuple[SmoothModel, bool]:
        """The first fold's model, and whether it is a network. None is trained unless it shows promise."""
        sparse, batch, held_out = self.fit_fold(0, is_network=False), self._tested, self._held_out
        if held_out.all() or not held_out.any():
            return sparse, False
        missed = Residuals.of(
            sparse, batch, residuals.changing_numbers(batch, self._variables, sparse.relevant)
        )
        if not (
            missed.is_nearly_exact
            or residuals.network_explains(missed, batch, sparse.relevant, held_out, self._rng)
        ):
            return sparse, False
        network = self.fit_fold(0, is_network=True)
        left, weights = (
            self.residuals(network, sparse.relevant),
            self._weights[self._fitted][self._rows][held_out],
        )
        # Networks take no weights, so a hidden cause of the actions misleads them, and their errors show it.
        departures = self._logger.departures(*spaces.take((batch.observations, batch.actions), held_out))
        is_misled = weights.std() > history.NOTABLE_WEIGHTS and left.follow(
            (weights - 1) * np.vstack([departures, np.ones(len(weights))])
        )
        is_better = not is_misled and left.beats(self.residuals(sparse, sparse.relevant))
        return network if is_better else sparse, is_better

    def all_folds(self, models: list[SmoothModel], is_network: bool) -> CrossFit:
        """With these models for the first folds."""
        with progress_bar("Fitting models", N_FOLDS - len(models)) as bar:
            for fold in range(len(models), N_FOLDS):
                models.append(self.fit_fold(fold, is_network))
                bar.update()
        return CrossFit(
            self._log, self._folds, models, self._variables, self._logger, self._weights, (), is_network
        )


def _telling_history(fit: CrossFit, rng: np.random.Generator) -> list[history.Candidate]:
    rows = sample_rows(fit.log, _MOST_TESTED, rng)
    batch = fit.log[rows]
    columns = residuals.changing_numbers(batch, fit.variables, fit.models[0].relevant)
    outcomes, errors = np.empty((2, len(columns) + 2, len(rows)))
    for model, own in fit.held_out(rows):
        part = batch[own]
        missed, ended = Residuals.of(model, part, columns), part.terminated
        outcomes[:, own] = np.insert(missed.outcomes, -1, ended, axis=0)
        chances = model(part.observations, part.actions, rng).end_chances
        errors[:, own] = np.insert(missed.errors, -1, ended - chances, axis=0)
    weights = fit.row_weights[rows]
    return history.telling(
        list(
            history.candidates(
                fit.log, rows, columns, with_chance=bool(weights.std() > history.NOTABLE_WEIGHTS)
            )
        ),
        fit.variables.grid(fit.variables(batch.observations, batch.actions)),
        Residuals(outcomes, errors),
        fit.logger.departures(batch.observations, batch.actions),
        weights,
    )
