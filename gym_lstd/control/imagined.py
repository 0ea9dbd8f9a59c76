"""Policy iteration on transitions that a model imagines, beginning with the logger's own policy."""

from dataclasses import dataclass

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.control.actions import box_range
from gym_lstd.control.critic import Critic, Steps
from gym_lstd.control.experience import Experience
from gym_lstd.control.iteration import Iteration, Status
from gym_lstd.control.network import HiddenUnits
from gym_lstd.control.policy import LSPIPolicy, allowed_actions
from gym_lstd.control.preferences import Choices, Directions, Preferences
from gym_lstd.control.world import World, lasting_values, priced, worst_value
from gym_lstd.models import LearnedModel, roll_out
from gym_lstd.models.columns import as_matrix
from gym_lstd.models.perceptron import Perceptron, train
from gym_lstd.models.soap import Singles
from gym_lstd.policies import Policy
from gym_lstd.solvers import Estimator
from gym_lstd.spaces import Batch
from gym_lstd.transitions.folds import deal
from gym_lstd.transitions.returns import discounted_sums

_HIDDEN = (64, 64)
_BRANCH = 32  # steps in an imagined episode
_FEWEST_EPISODES, _MOST_EPISODES, _ROWS_PER_EPISODE = 192, 512, 16
_MOST_ENTRIES = 4_000_000
_PROBED_PER_EPISODE = 10
_UPDATES, _IMITATION_UPDATES = 120, 600
_FIRST_EVALUATIONS = 2
_MOST_IMITATED, _WATCHED = 50_000, 1000
_VALUE_WEIGHT = 0.3
_SURVIVING = 0.1
_CHECKED_ONE_IN, _GUIDED_SHARE = 10, 0.8
_SETTLED = 0.002


@dataclass(frozen=True, eq=False)
class _KnownSquares:
    """Squared errors, but for the targets that are NaN."""

    targets: Singles

    def total(self, outputs: Singles, rows: IntArray) -> float:
        return float(np.square(self.gradient(outputs, rows)).sum())

    def gradient(self, outputs: Singles, rows: IntArray) -> Singles:
        errors = outputs - self.targets[rows]
        return np.where(np.isnan(errors), np.float32(0), errors)


class ImaginedRun(Policy):
    """LSPI in a model. `history[0]` takes the logger's likeliest action, and `status` is None until it ends.

    Each iteration imagines short episodes of the current policy, finds its value by LSTD, and fits action
    values to what the model says follows a few actions in each state. As a `Policy`, the run is the current
    policy with the noise that it explores by.

    Args:
        guide: a policy to begin with, in place of the logger's.

    Attributes:
        states: those of the latest imagined episodes.
    """

    def __init__(
        self,
        experience: Experience,
        world: World,
        solver: Estimator,
        damping: float,
        max_iterations: int,
        guide: LSPIPolicy | None,
    ) -> None:
        assert isinstance(world.model, LearnedModel)
        self._experience, self._world, self._encoder = experience, world, world.model.state
        self._rng, self._max_iterations, log = experience.rng, max_iterations, world.log
        self.needs_masks = log.masks is not None
        self._preferences: Preferences = Choices(experience.actions)
        if experience.actions.continuous:
            self._preferences = Directions(log, *box_range(log.action_space, log.actions))
        lasting, self._worst = lasting_values(log, experience.gamma), worst_value(log, experience.gamma)
        returns = discounted_sums(log.rewards, log.discounts(experience.gamma) * log.continues)
        # A better policy may earn more at a step than any that the log shows.
        bounds = min(lasting.min(), self._worst), lasting.max() + np.ptp(lasting) * (0.1 + 10 * world.curious)
        self._critic = Critic(self._encoder.width, solver, damping, bounds, returns, self._rng)
        width = as_matrix(spaces.take(log.observations, slice(1))).shape[1]
        count = np.clip(len(log) // _ROWS_PER_EPISODE, _FEWEST_EPISODES, _MOST_EPISODES)
        self._n_episodes = max(min(int(count), _MOST_ENTRIES // (width * _BRANCH)), 32)
        self.states = self._visited = self._watched = world.draw_starts(_WATCHED, self._rng)
        self._value_units = float(returns.mean()), 1.0
        self.history: list[Iteration] = []
        self.status: Status | None = None
        self._imitate(guide)

    @property
    def lam(self) -> float:
        return self._critic.lam

    def act(self, observations: Batch, rng: np.random.Generator, masks: BoolArray | None = None) -> Batch:
        outputs = self._actor(self._states(observations))[:, :-1].astype(np.float64)
        return self._preferences.explore(outputs, self._allowed(observations, masks), rng)

    def step(self) -> None:
        """Evaluate the latest policy, and improve it."""
        self.states = visited = self._evaluate()
        rng, count = self._rng, _PROBED_PER_EPISODE * self._n_episodes
        observations = spaces.take(visited, rng.permutation(spaces.batch_length(visited))[:count])
        states, seed = self._states(observations), int(rng.integers(2**63))

        def worth(actions: Batch) -> FloatArray:
            # Every action meets the same random numbers.
            outcome = self._world.model(observations, actions, np.random.default_rng(seed))
            risks = self._world.risks(observations, actions)
            rewards, discounts = priced(outcome, risks, self._experience.gamma, self._worst)
            return rewards + discounts * self._critic(self._states(outcome.next_observations))

        targets = self._preferences.improved(
            outputs=self._actor(states)[:, :-1].astype(np.float64),
            logger=self._preferences.imitating(self._logger(states).astype(np.float64)),
            allowed=self._allowed(observations, self._world.model.masks(observations)),
            worth=worth,
            rng=rng,
        )
        loss = _KnownSquares(np.column_stack([targets, self._scaled_values(states)]).astype(np.float32))
        train(self._actor, states, loss, np.arange(len(states)) % _CHECKED_ONE_IN == 0, _UPDATES, rng)
        self._record()

    def _states(self, observations: Batch) -> Singles:
        return self._encoder(as_matrix(observations))

    def _allowed(self, observations: Batch, masks: BoolArray | None) -> BoolArray:
        experience = self._experience
        n_actions = len(experience.actions.choices)
        return allowed_actions(
            observations, None, n_actions, experience.ever_tried, experience.available, masks
        )

    def _imitate(self, guide: LSPIPolicy | None) -> None:
        log, rng = self._world.log, self._rng
        rows = rng.permutation(len(log))[:_MOST_IMITATED]
        observations, actions = spaces.take((log.observations, log.actions), rows)
        if guide:
            # Some logged actions stay, so that the imitation is not too sure of itself.
            guided, masks = (
                rng.random(len(rows)) < _GUIDED_SHARE,
                None if log.masks is None else log.masks[rows],
            )
            actions = np.array(actions)
            actions[guided] = np.asarray(guide.act(observations, rng, masks))[guided]
        states, (loss, width) = self._states(observations), self._preferences.likelihood(actions)
        self._logger = Perceptron.random([states.shape[1], *_HIDDEN, width], rng)
        train(self._logger, states, loss, deal(log, _CHECKED_ONE_IN, rng)[rows] == 0, _IMITATION_UPDATES, rng)
        *hidden, head = (layer.copy() for layer in self._logger.layers)
        head = np.pad(head[:, : self._preferences.width], ((0, 0), (0, 1)))
        self._actor = Perceptron([*hidden, head])
        self._preferences.imitating(self._logger(states).astype(np.float64))  # sets the noise to explore by
        for _ in range(_FIRST_EVALUATIONS):
            self._evaluate()
        # The value is read off the same units, which leaves the imitation as it is.
        phi = self._actor.hidden(states[: 5 * _WATCHED]).astype(np.float64)
        head[:, -1] = np.linalg.solve(
            phi.T @ phi + 1e-2 * np.eye(phi.shape[1]), phi.T @ self._scaled_values(states[: len(phi)])
        )
        self._record()

    def _evaluate(self) -> Batch:
        """Fit the critic to fresh episodes, and return their states."""
        world, rng, carried = self._world, self._rng, self._n_episodes // 2
        earlier = spaces.take(self._visited, rng.integers(spaces.batch_length(self._visited), size=carried))
        starts = spaces.concatenate([earlier, world.draw_starts(self._n_episodes - carried, rng)])
        rows = roll_out(world.model, self, starts, _BRANCH, rng)
        if len(rows) < self._n_episodes * _BRANCH / 2:  # the episodes turned out short
            more = min(_BRANCH * self._n_episodes**2 // len(rows), 8 * self._n_episodes) - self._n_episodes
            rows = rows.followed_by(roll_out(world.model, self, world.draw_starts(more, rng), _BRANCH, rng))
        risks = world.risks(rows.observations, rows.actions)
        earlier_risks = discounted_sums(risks, np.where(rows.lasts, 0.0, 1.0), ahead=False) - risks
        kept = np.exp(-earlier_risks) > _SURVIVING
        rows, risks = rows[kept], risks[kept]
        rewards, discounts = priced(rows, risks, self._experience.gamma, self._worst)
        states, next_states = self._states(rows.observations), self._states(rows.next_observations)
        self._critic.evaluate(Steps(states, rewards, next_states, discounts, rows.episodes), _UPDATES)
        # Later episodes carry on from late states of these, and so reach where the policy ends up.
        self._visited = spaces.take(rows.observations, rows.times >= np.quantile(rows.times, 0.75))
        return rows.observations

    def _scaled_values(self, states: Singles) -> FloatArray:
        values = self._critic(states)
        centre, unit = self._value_units = float(values.mean()), float(values.std()) / _VALUE_WEIGHT
        return (values - centre) / (unit or 1)

    def _record(self) -> None:
        *hidden, head = (layer.copy() for layer in self._actor.layers)
        (centre, unit), critic = self._value_units, self._critic
        features = HiddenUnits(self._encoder, hidden)
        value = unit * head[:, -1:].astype(np.float64)
        offsets = np.full(len(self._experience.actions.choices), centre)
        blank = self._experience.policy(features, value, offsets, self._experience.ever_tried)
        policy = self._preferences.greedy(blank, head[:, :-1].astype(np.float64), value)
        q = policy.q_values(self._watched)
        chosen = q.argmax(axis=1)
        changed = float(np.mean(chosen != self.history[-1].chosen)) if self.history else 1.0
        mean_value = float(q.max(axis=1).mean())
        self.history.append(
            Iteration(policy, chosen, changed, mean_value, critic.bellman_error, critic.n_active)
        )
        recent = [each.changed for each in self.history[-3:]]
        if not policy.steering and max(recent) <= _SETTLED:
            self.status = "converged"
        elif len(self.history) >= max(self._max_iterations, 2):
            self.status = "limit"
