"""The score whose weights are known: for logs that give the probability of each discrete action."""

from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Discrete

from gym_lstd.checks import FloatArray, IntArray
from gym_lstd.evaluation import scores
from gym_lstd.evaluation.estimand import Estimand
from gym_lstd.evaluation.off_policy.backups import Backups
from gym_lstd.evaluation.value_function import ValueFunction
from gym_lstd.features.actions import ActionMoments, Advantage
from gym_lstd.inference import Estimate
from gym_lstd.policies import Policy, sample_actions, seeded_global_random
from gym_lstd.transitions import Transitions
from gym_lstd.transitions.returns import discounted_sums

FEWEST_EPISODES = 30
_NEGLIGIBLE = 0.02
_ENTRIES_AT_ONCE = 2_000_000
_DRAWS, _FEW_ACTIONS = 4, 16


def is_columns(target: Policy) -> bool:
    """Whether the target is given by columns of the log, and so is known only for its rows."""
    return bool(getattr(target, "logged_only", False))


def _chances(target: Policy, batch: Transitions, rng: np.random.Generator) -> FloatArray:
    """The target's probability of every discrete action in each row."""
    if (at_rows := getattr(target, "at_rows", None)) is not None:
        return np.asarray(at_rows(batch))
    with seeded_global_random(rng):
        return ActionMoments.of(target, batch.action_space, batch.observations, rng, batch.masks).mean


def _blocks(log: Transitions) -> list[IntArray]:
    assert isinstance(log.action_space, Discrete)
    return np.array_split(
        np.arange(len(log)), 1 + len(log) * max(int(log.action_space.n), 20) // _ENTRIES_AT_ONCE
    )


def _part(log: Transitions, rows: IntArray) -> Transitions:
    return log if len(rows) == len(log) else log[rows]


def agreement(target: Policy, log: Transitions, rng: np.random.Generator) -> FloatArray:
    """The target's chance of each logged action, which is discrete."""
    assert isinstance(log.action_space, Discrete)
    codes = log.actions - log.action_space.start
    return np.concatenate(
        [_chances(target, _part(log, rows), rng)[np.arange(len(rows)), codes[rows]] for rows in _blocks(log)]
    )


@dataclass(frozen=True, eq=False)
class Guide:
    """Guesses for each row that take noise out of the estimate. It is unbiased whatever they are.

    Attributes:
        state: the value of the row's state.
        taken, chosen: the value of its logged action, and that of the target's on average.
        later: the value of its next state, with one step fewer left.
    """

    state: FloatArray
    taken: FloatArray
    chosen: FloatArray
    later: FloatArray

    @classmethod
    def of_models(
        cls,
        backups: Backups,
        log: Transitions,
        target: Policy,
        steps_left: FloatArray,
        rng: np.random.Generator,
    ) -> "Guide":
        """Each row's come from the model that has not seen it. `log` is the user's."""
        assert isinstance(log.action_space, Discrete)
        seen, first, draws = backups.fit.log, int(log.action_space.start), _DRAWS if backups.value else 1
        taken, chosen, chances, squares = np.zeros((4, len(log)))
        for rows in _blocks(log):
            wanted, left = _chances(target, _part(log, rows), rng), steps_left[rows]
            chances[rows], squares[rows] = (
                wanted[np.arange(len(rows)), np.asarray(log.actions)[rows] - first],
                np.vecdot(wanted, wanted),
            )
            if np.count_nonzero(wanted) > _FEW_ACTIONS * len(rows):
                wanted = np.mean(
                    [np.eye(wanted.shape[1])[sample_actions(wanted, rng)] for _ in range(_DRAWS)], axis=0
                )
            places, actions = np.nonzero(wanted)
            values = backups.expected(rows[places], left[places], draws, rng, first + actions)[0]
            chosen[rows] = np.bincount(places, wanted[places, actions] * values)
            taken[rows] = backups.expected(rows, left, draws, rng)[0]
        if not backups.value and log.action_probabilities is not None:
            # What the target favours often pays. This fit has least variance (Farajtabar et al., 2018).
            ratios = chances / log.action_probabilities
            shift, slope = np.linalg.lstsq(
                np.column_stack([ratios, ratios * chances]), ratios * (log.rewards - taken)
            )[0]
            taken, chosen = taken + shift + slope * chances, chosen + shift + slope * squares
        return cls(
            backups.of_states(seen.observations, steps_left),
            taken,
            chosen,
            backups.of_states(seen.next_observations, steps_left - log.durations),
        )

    @classmethod
    def of_value(
        cls,
        value: ValueFunction,
        log: Transitions,
        target: Policy,
        steps_left: FloatArray,
        rng: np.random.Generator,
    ) -> "Guide":
        """Those of a model-free fit, whose advantages average zero over the target's actions."""

        def left(steps: FloatArray) -> FloatArray | None:
            return None if value.horizon is None else steps.clip(0, value.horizon)

        state, gains = value(log.observations, left(steps_left)), np.zeros(len(log))
        if isinstance(value.advantage, Advantage):
            for rows in _blocks(log):
                wanted = _chances(target, block := _part(log, rows), rng)
                gains[rows] = value.advantage(
                    block.observations, block.actions, ActionMoments(wanted, wanted * (1 - wanted), wanted)
                )
        return cls(
            state, state + gains, state, value(log.next_observations, left(steps_left - log.durations))
        )


class ImportanceWeights:
    """The rows that follow a start without a gap, weighted by how much likelier the target is to get there.

    Args:
        ratios: for each row, the target's chance of its action over the logger's.
    """

    def __init__(self, log: Transitions, ratios: FloatArray, estimand: Estimand) -> None:
        self._log, self._gamma = log, estimand.gamma
        times = discounted_sums(log.durations, log.continues.astype(np.float64), ahead=False) - log.durations
        self.steps_left = (estimand.horizon or np.inf) - times
        self._fading = estimand.gamma**times * (log.steps == log.positions()[0]) * (self.steps_left > 0)
        with np.errstate(over="ignore", invalid="ignore"):
            links = np.append(ratios[1:], 0) * log.continues
            self.products = np.nan_to_num(discounted_sums(ratios * log.starts, links, ahead=False)).clip(
                max=1e100
            )
        self._before = np.where(log.starts, 1, np.roll(self.products, 1))
        self._unfinished = float(
            self._fading
            @ (~log.continues & (estimand.discounts(log) > 0) & (self.steps_left > log.durations))
        )

    def is_reliable(self) -> bool:
        """Whether episodes are whole, and enough of them share weights that average 1, as they must."""
        matters = self._fading > _NEGLIGIBLE
        weights = self.products[matters & ~(np.roll(matters, -1) & self._log.continues)]
        if (
            not weights.any()
            or scores.effective_samples(weights) < FEWEST_EPISODES
            or self._unfinished > _NEGLIGIBLE * len(weights) + 1
        ):
            return False
        return bool(abs(weights.mean() - 1) <= _NEGLIGIBLE + 3 * weights.std() / np.sqrt(len(weights)))

    def estimate(self, guide: Guide, units: IntArray) -> Estimate:
        """The doubly robust estimate of Jiang and Li (2016)."""
        log, count = self._log, self._log.starts.sum()
        errors = (
            log.rewards
            + log.discounts(self._gamma) * guide.later * (self.steps_left > log.durations)
            - guide.taken
        )
        guesses = np.bincount(
            log.pieces, self._fading * self._before * (guide.chosen - guide.state) + log.starts * guide.state
        )
        first = Estimate.of(guesses[log.pieces[log.starts]].astype(np.float64), units[log.starts])
        return first + scores.correction(self._fading * self.products / count, errors, units, log.rewards)
