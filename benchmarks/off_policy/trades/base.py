"""What a simulated trade is, and how its logs and true returns are made."""

import numpy as np
from gymnasium.spaces import Box, Discrete
from scipy.stats import norm

from gym_lstd import Transitions
from gym_lstd.policies import Policy


class Trade:
    """Many episodes at once. A state has the `columns`, categories as codes, and then any hidden ones.

    A subclass gives `starts(n, rng)`, and `move(states, actions, rng)` with the next states, the rewards and
    the endings. `logger` and the six of `rules()` take the columns in turn. The logger explores: it picks a
    discrete action at random with the chance `noise`, or adds normal noise of that size to a continuous one.
    """

    columns: tuple
    categories = {}  # noqa: RUF012  (the number of labels of each such column)
    n_actions, action_range, action_width = None, None, 1
    horizon, n_episodes, noise = 30, 500, 0.2
    logs_probabilities = False
    n_true = 40_000

    @property
    def action_space(self):
        return (
            Discrete(self.n_actions)
            if self.n_actions
            else Box(*self.action_range, (self.action_width,), np.float64)
        )

    def observe(self, states):
        parts = [
            np.eye(self.categories[name])[column.astype(int)] if name in self.categories else column
            for name, column in zip(self.columns, states.T, strict=False)
        ]
        return np.column_stack(parts)

    def read(self, observations):
        """The columns again."""
        edges = np.cumsum([self.categories.get(name, 1) for name in self.columns])[:-1]
        return [
            part.argmax(axis=1) if part.shape[1] > 1 else part[:, 0]
            for part in np.split(observations, edges, axis=1)
        ]

    def decide(self, rule, columns):
        chosen = np.asarray(rule(*columns))
        if self.n_actions:
            return np.broadcast_to(chosen, len(columns[0])).round().clip(0, self.n_actions - 1).astype(int)
        return np.broadcast_to(chosen, (self.action_width, len(columns[0]))).T.clip(*self.action_range)

    def explore(self, columns, rng):
        """The logger's actions, and their probabilities or densities."""
        usual = self.decide(self.logger, columns)
        if self.n_actions:
            actions = np.where(
                rng.random(len(usual)) < self.noise, rng.integers(self.n_actions, size=len(usual)), usual
            )
            return actions, self.noise / self.n_actions + (1 - self.noise) * (actions == usual)
        actions = usual + self.noise * rng.standard_normal(usual.shape)
        low, high = self.action_range
        inside = norm.pdf(actions, usual, self.noise)
        piled = np.where(actions < low, norm.cdf(low, usual, self.noise), norm.sf(high, usual, self.noise))
        return actions.clip(low, high), np.where((actions < low) | (actions > high), piled, inside).prod(
            axis=1
        )

    def steps(self, choose, n, rng):
        states, running = self.starts(n, rng), np.arange(n)
        for time in range(self.horizon):
            actions, chances = choose(list(states.T[: len(self.columns)]), rng)
            later, rewards, ended = self.move(
                states, actions[:, 0] if actions.shape[1:] == (1,) else actions, rng
            )
            ended = np.broadcast_to(ended, len(states))
            yield running, np.full(len(states), time), states, actions, chances, rewards, later, ended
            states, running = later[~ended], running[~ended]
            if not len(running):
                return

    def true_return(self, rule):
        """Of a rule, or of the logger for None."""
        choose = self.explore if rule is None else lambda columns, _: (self.decide(rule, columns), None)
        return (
            sum(step[5].sum() for step in self.steps(choose, self.n_true, np.random.default_rng(0)))
            / self.n_true
        )

    def log(self, seed, times=1):
        """With `times` the usual number of episodes."""
        steps = self.steps(self.explore, int(times * self.n_episodes), np.random.default_rng([1, seed]))
        columns = [np.concatenate(column) for column in zip(*steps, strict=True)]
        order = np.argsort(columns[0], kind="stable")
        episodes, steps, states, actions, chances, rewards, later, ended = (
            column[order] for column in columns
        )
        labels = {name: [str(label) for label in range(count)] for name, count in self.categories.items()}
        names = [
            f"{name}={label}" if name in labels else name
            for name in self.columns
            for label in labels.get(name, "-")
        ]
        return Transitions(
            *(self.observe(states), actions, rewards, self.observe(later), ended),
            episodes=episodes,
            steps=steps,
            next_known=~ended,
            action_probabilities=chances if self.logs_probabilities else None,
            action_space=self.action_space,
            time_limit=self.horizon,
            names=names,
            categories=labels,
        )

    def targets(self):
        return [_Rule(self, rule) for rule in self.rules()]


class _Rule(Policy):
    def __init__(self, trade, rule):
        self.trade, self.rule = trade, rule

    def act(self, observations, rng, masks=None):
        return self.trade.decide(self.rule, self.trade.read(observations))


def pick(values, codes):
    return np.array(values)[codes.astype(int)]
