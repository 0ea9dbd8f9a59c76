"""The trades that were written before the estimator, and are run only to report on it."""

import numpy as np
from scipy.special import expit

from benchmarks.off_policy.trades.base import Trade, pick
from benchmarks.off_policy.trades.packaged import Sepsis, SupplyChain


class Bidding(Trade):
    """A campaign's bid in each hour. It ends when its budget is spent."""

    columns, categories = ("budget", "hours", "rivalry", "channel"), {"channel": 3}
    action_range, horizon, n_episodes, noise, logs_probabilities = (0, 4), 24, 600, 0.35, True

    def starts(self, n, rng):
        return np.column_stack(
            [rng.uniform(400, 900, n), np.full(n, 24), rng.normal(1.3, 0.25, n), rng.integers(3, size=n)]
        )

    def move(self, states, actions, rng):
        budget, hours, rivalry, channel = states.T
        auctions = rng.poisson(40 + 20 * np.cos(hours * np.pi / 12))
        won = rng.binomial(auctions, actions**2 / (actions**2 + rivalry**2))
        won = np.minimum(won, np.ceil(budget / np.maximum(0.8 * actions, 0.01))).astype(int)
        spent, sales = 0.8 * actions * won, rng.binomial(won, pick([0.05, 0.08, 0.035], channel))
        rivalry = (rivalry + 0.2 * (1.3 - rivalry) + 0.12 * rng.standard_normal(len(won))).clip(0.3)
        return (
            np.column_stack([budget - spent, hours - 1, rivalry, channel]),
            45 * sales - spent,
            spent >= budget,
        )

    def logger(self, budget, hours, rivalry, channel):
        return 0.8 + 0.02 * np.minimum(budget / np.maximum(hours, 1), 50)

    def rules(self):
        yield lambda *_: 0.8
        yield lambda *_: 1.8
        yield lambda budget, hours, rivalry, channel: rivalry
        yield lambda budget, hours, rivalry, channel: pick([1.3, 1.7, 0.9], channel)
        yield lambda budget, hours, rivalry, channel: 0.6 + 0.05 * hours
        yield (
            lambda budget, hours, rivalry, channel: 0.4 + 0.03 * np.minimum(budget / np.maximum(hours, 1), 50)
        )


class Irrigation(Trade):
    """Water for a field each week. It costs now, and pays only at the harvest."""

    columns, categories = ("moisture", "crop", "week", "forecast", "soil"), {"soil": 3}
    n_actions, horizon, n_episodes, noise = 4, 20, 600, 0.3

    def starts(self, n, rng):
        return np.column_stack(
            [
                rng.uniform(30, 70, n),
                rng.uniform(0.8, 1.2, n),
                np.zeros(n),
                rng.uniform(0, 1, n),
                rng.integers(3, size=n),
            ]
        )

    def move(self, states, actions, rng):
        moisture, crop, week, forecast, soil = states.T
        n = len(crop)
        rain = (rng.random(n) < 0.6 * forecast) * rng.exponential(18, n)
        moisture = (pick([0.7, 0.8, 0.86], soil) * moisture + rain + 8 * actions - 0.3 * crop).clip(0, 100)
        thriving = np.exp(-(((moisture - 55) / 28) ** 2))
        crop = crop + 0.32 * crop * (1 - crop / 20) * thriving * rng.lognormal(0, 0.2, n)
        crop = crop * np.where(rng.random(n) < 0.08 * (moisture > 80), 0.5, 1)
        rewards = 25 * crop * (week == 19) - 3.5 * actions
        return np.column_stack([moisture, crop, week + 1, rng.uniform(0, 1, n), soil]), rewards, week == 19

    def logger(self, moisture, crop, week, forecast, soil):
        return (55 - moisture) / 12

    def rules(self):
        yield lambda *_: 1
        yield lambda moisture, *_: 3 * (moisture < 35)
        yield lambda moisture, crop, week, forecast, soil: (68 - moisture - 10 * forecast) / 12
        yield lambda moisture, crop, week, forecast, soil: (week < 13) * (65 - moisture) / 12
        yield lambda moisture, *_: (40 - moisture) / 12
        yield lambda moisture, crop, week, forecast, soil: pick([2, 1, 0], soil)


class Staffing(Trade):
    """The agents of a call centre in each shift. Callers who give up may ring again."""

    columns, categories = ("waiting", "calls", "agents", "day"), {"day": 7}
    n_actions, horizon, n_episodes, noise = 8, 56, 300, 0.15

    def starts(self, n, rng):
        return np.column_stack(
            [rng.poisson(5, n), rng.normal(50, 8, n), rng.integers(2, 6, n), rng.integers(7, size=n)]
        )

    def move(self, states, actions, rng):
        waiting, calls, agents, day = states.T
        n = len(calls)
        queue = waiting + rng.poisson(calls * pick([1.3, 1.1, 1, 1, 1.1, 0.7, 0.6], day))
        served = np.minimum(queue, rng.poisson(10 * (actions + 2) - 3 * np.maximum(actions - agents, 0)))
        lost = rng.binomial((queue - served).astype(int), 0.35)
        rewards = 3 * served - 16 * (actions + 2) - 4 * lost - 150 * (queue - served > 45)
        calls = (calls + 0.15 * (50 - calls) + 0.1 * lost + 4 * rng.standard_normal(n)).clip(10)
        return np.column_stack([queue - served - lost, calls, actions, (day + 1) % 7]), rewards, False

    def logger(self, waiting, calls, agents, day):
        return (calls + waiting) / 10 - 2

    def rules(self):
        yield lambda *_: 4
        yield (
            lambda waiting, calls, agents, day: (
                (calls * pick([1.3, 1.1, 1, 1, 1.1, 0.7, 0.6], day) + waiting) / 10 - 1.6
            )
        )
        yield lambda waiting, calls, *_: (calls + waiting) / 10 - 1
        yield lambda waiting, calls, *_: (calls + waiting) / 10 - 2.6
        yield lambda waiting, *_: 2.4 + waiting / 6
        yield lambda waiting, calls, agents, day: np.where(day > 4, 2, 4)


class Tutoring(Trade):
    """Easy, fitting or hard exercises, or a review. Pupils who are bored or lost drop out."""

    columns, categories = ("skill", "mood", "streak", "school"), {"school": 12}
    n_actions, horizon, n_episodes, noise, logs_probabilities = 4, 30, 700, 0.4, True

    def starts(self, n, rng):
        return np.column_stack(
            [rng.normal(0, 0.7, n), rng.normal(0, 0.5, n), np.zeros(n), rng.integers(12, size=n)]
        )

    def move(self, states, actions, rng):
        skill, mood, streak, school = states.T
        n, hardness = len(skill), pick([-1, 0.5, 2, -2], actions)
        solved = rng.random(n) < expit(1.3 * (skill - hardness) + 0.4 * mood)
        learnt = (
            (0.16 + 0.04 * np.sin(school)) * np.exp(-((hardness - skill - 0.5) ** 2) / 2) * (0.5 + solved)
        )
        mood = (
            0.8 * mood
            + np.where(solved, 0.15, -0.3)
            - 0.3 * (streak > 3)
            + 0.35 * (actions == 3)
            + 0.2 * rng.standard_normal(n)
        )
        later = np.column_stack(
            [
                skill + learnt + 0.05 * rng.standard_normal(n),
                mood,
                solved * (actions < 3) * (streak + 1),
                school,
            ]
        )
        return later, solved * pick([1, 2, 4, 0.3], actions), rng.random(n) < expit(-4.2 - 1.3 * mood)

    def logger(self, skill, mood, streak, school):
        return np.where(mood < -0.8, 3, skill > 0)

    def rules(self):
        yield lambda *_: 0
        yield lambda *_: 1
        yield lambda skill, *_: 1 * (skill > -0.5) + (skill > 1.2)
        yield lambda skill, mood, *_: np.where(mood < -0.4, 3, 1 * (skill > -0.5) + (skill > 1))
        yield lambda skill, mood, streak, school: np.minimum(streak, 2)
        yield lambda skill, mood, *_: np.where(mood > 0, 2, 0)


class Fraud(Trade):
    """A cardholder's payments are passed, checked or blocked. Fraud is rare, and checks drive people off."""

    columns, categories = ("amount", "alarm", "friction", "country"), {"country": 6}
    n_actions, horizon, n_episodes, noise, logs_probabilities = 3, 40, 750, 0.06, True

    def starts(self, n, rng):
        return np.column_stack(
            [rng.lognormal(4, 0.8, n), rng.normal(0, 1, n), np.zeros(n), rng.integers(6, size=n)]
        )

    def move(self, states, actions, rng):
        amount, alarm, friction, country = states.T
        n = len(amount)
        fraud = rng.random(n) < expit(-5.2 + 1.4 * alarm + pick([0, 0, 0.5, -0.5, 1, 0], country))
        passed = (actions == 0) | ((actions == 1) & (rng.random(n) < np.where(fraud, 0.15, 0.92)))
        rewards = passed * np.where(fraud, -amount - 25, 0.04 * amount) - 0.4 * (actions == 1)
        friction = 0.85 * friction + pick([0, 0.5, 1.2], actions)
        later = np.column_stack(
            [rng.lognormal(4, 0.8, n), 0.5 * alarm + 0.87 * rng.standard_normal(n), friction, country]
        )
        return later, rewards, rng.random(n) < expit(-5.3 + 0.9 * friction)

    def logger(self, amount, alarm, friction, country):
        return 1 * (alarm > 1) + (alarm > 2)

    def rules(self):
        yield lambda *_: 0
        yield lambda amount, alarm, *_: alarm > 0.7
        yield lambda amount, alarm, *_: alarm > -0.3
        yield lambda amount, alarm, *_: 2 * (alarm > 1.2)
        yield lambda amount, alarm, friction, country: (alarm > 0.4) & (friction < 1)
        yield lambda amount, alarm, *_: 1 * ((alarm > 1) & (amount > 60)) + (alarm > 2.3)


class Fishery(Trade):
    """The effort of a fleet in each season. The stock is surveyed with error, and may collapse."""

    columns = ("survey", "price", "warmth")
    action_range, horizon, n_episodes, noise = (0, 0.8), 40, 350, 0.07

    def starts(self, n, rng):
        stock = rng.uniform(30, 90, n)
        return np.column_stack(
            [stock * rng.lognormal(0, 0.08, n), rng.normal(5, 0.7, n), rng.normal(0, 1, n), stock]
        )

    def move(self, states, actions, rng):
        _, price, warmth, stock = states.T
        n, caught = len(stock), stock * (1 - np.exp(-actions))
        left = stock - caught
        stock = left * np.exp(
            (0.55 - 0.08 * warmth) * (1 - left / 100) * left / (left + 10) + 0.12 * rng.standard_normal(n)
        )
        later = [
            stock * rng.lognormal(0, 0.08, n),
            5 + 0.7 * (price - 5) + 0.5 * rng.standard_normal(n),
            0.8 * warmth + 0.6 * rng.standard_normal(n),
            stock,
        ]
        return np.column_stack(later), price * caught - 70 * actions - 300 * (stock < 10), stock < 10

    def logger(self, survey, price, warmth):
        return 0.1 + survey / 400

    def rules(self):
        yield lambda *_: 0.12
        yield lambda *_: 0.3
        yield lambda survey, *_: (survey - 25) / 170
        yield lambda survey, price, warmth: survey / 280 + 0.06 * (price - 5)
        yield lambda survey, *_: np.where(survey > 55, 0.33, 0.1)
        yield lambda survey, price, warmth: 0.22 + 0.05 * warmth


TRADES = [Bidding, Irrigation, Staffing, Tutoring, Fraud, Fishery, SupplyChain, Sepsis]
