"""The trades on which the estimator was designed."""

import numpy as np
from scipy.special import expit

from benchmarks.off_policy.trades.base import Trade, pick
from benchmarks.off_policy.trades.packaged import Newsvendor


class Retention(Trade):
    """Subscribers, who get nothing, an e-mail or a discount each month, and may leave."""

    columns, categories = ("usage", "tenure", "tickets", "plan", "region"), {"plan": 3, "region": 5}
    n_actions, horizon, n_episodes, noise = 3, 24, 1000, 0.25

    def starts(self, n, rng):
        usage, tenure = rng.gamma(5, 1, n), rng.integers(0, 30, n)
        return np.column_stack(
            [usage, tenure, rng.poisson(0.4, n), rng.choice(3, n, p=[0.5, 0.3, 0.2]), rng.integers(5, size=n)]
        )

    def move(self, states, actions, rng):
        usage, tenure, tickets, plan, region = states.T
        mail, discount = actions == 1, actions == 2
        risk = (
            -1.2 - 0.45 * usage + 0.5 * tickets + 0.8 * (tenure < 6) + pick([0, 0.3, -0.2, 0.1, -0.3], region)
        )
        risk += 0.35 * mail * (usage > 5) - 1.3 * discount * (plan > 0) - 0.3 * discount
        rewards = pick([10, 20, 35], plan) * (1 - 0.35 * discount) - 0.3 * mail - 3 * tickets
        usage = (
            usage + 0.1 * (4 - usage) + 0.35 * mail * (usage < 5) + 0.8 * rng.standard_normal(len(usage))
        ).clip(0)
        later = np.column_stack(
            [usage, tenure + 1, rng.poisson(0.25 + 0.3 * np.minimum(tickets, 3)), plan, region]
        )
        return later, rewards, rng.random(len(usage)) < expit(risk)

    def logger(self, usage, tenure, tickets, plan, region):
        return np.where(tickets > 0, 2, usage < 3)

    def rules(self):
        yield lambda *_: 0
        yield lambda *_: 1
        yield lambda *_: 2
        yield lambda usage, tenure, tickets, plan, region: np.where((usage < 2.5) & (plan > 0), 2, usage < 5)
        yield lambda usage, tenure, tickets, plan, region: np.where(tenure < 6, 2, usage > 4)
        yield lambda usage, tenure, tickets, plan, region: np.where(plan == 0, 2, usage < 4)


class Seats(Trade):
    """The price of a flight's seats on each day before it leaves. It ends when they are sold out."""

    columns, categories = ("seats", "days", "rival", "route"), {"route": 4}
    action_range, horizon, n_episodes, noise, logs_probabilities = (20, 300), 30, 450, 22, True

    def starts(self, n, rng):
        return np.column_stack(
            [rng.integers(50, 90, n), np.full(n, 30), rng.normal(110, 15, n), rng.integers(4, size=n)]
        )

    def move(self, states, actions, rng):
        seats, days, rival, route = states.T
        willing = 0.8 * rival + 45 * np.exp(-days / 8) + pick([0, 20, -10, 35], route)
        sold = np.minimum(rng.poisson(pick([5, 4, 6, 3], route) * expit((willing - actions) / 22)), seats)
        rival = rival + 0.15 * (110 - rival) + 0.05 * (actions - 110) + 6 * rng.standard_normal(len(seats))
        return np.column_stack([seats - sold, days - 1, rival, route]), sold * actions, seats == sold

    def logger(self, seats, days, rival, route):
        return 0.5 * rival + 75 - 8 * np.minimum(seats / np.maximum(days, 1), 5)

    def rules(self):
        yield lambda *_: 85
        yield lambda *_: 130
        yield lambda seats, days, rival, route: rival - 5
        yield lambda seats, days, rival, route: 140 - 1.8 * days + pick([0, 10, -10, 15], route)
        yield lambda seats, days, rival, route: 85 + 1.6 * days
        yield lambda seats, days, rival, route: 155 - 22 * np.minimum(seats / np.maximum(days, 1), 3.5)


class Maintenance(Trade):
    """Machines that run, are serviced or are replaced. A breakdown is rare and costly."""

    columns, categories = ("wear", "load", "age", "model"), {"model": 3}
    n_actions, horizon, n_episodes, noise, logs_probabilities = 3, 50, 500, 0.06, True

    def starts(self, n, rng):
        return np.column_stack(
            [rng.uniform(0, 5, n), rng.uniform(0.5, 1.5, n), rng.integers(0, 30, n), rng.integers(3, size=n)]
        )

    def move(self, states, actions, rng):
        wear, load, age, model = states.T
        broke = (actions == 0) & (rng.random(len(wear)) < expit(-8.5 + 0.75 * wear + 0.8 * load))
        renewed = broke | (actions == 2)
        rewards = (
            (actions == 0) * load * (12 - 0.6 * wear)
            - 12 * (actions == 1)
            - 70 * (actions == 2)
            - 300 * broke
        )
        worn = rng.gamma(2, pick([0.15, 0.22, 0.3], model) * load * (1 + age / 60))
        wear = np.where(renewed, 0, np.where(actions == 1, 0.4 * wear, wear + worn))
        load = (load + 0.2 * (1 - load) + 0.15 * rng.standard_normal(len(wear))).clip(0.2, 2)
        return np.column_stack([wear, load, np.where(renewed, 0, age + 1), model]), rewards, False

    def logger(self, wear, load, age, model):
        return np.where(age > 55, 2, wear > 5.5)

    def rules(self):
        yield lambda wear, *_: wear > 4
        yield lambda wear, *_: wear > 2
        yield lambda wear, *_: wear > 6.5
        yield lambda wear, *_: 2 * (wear > 5)
        yield lambda wear, load, age, model: wear > 2.5 + 2 * load
        yield lambda wear, load, age, model: np.where(age > 25, 2, wear > 4.5)


class Dosing(Trade):
    """A drug that pays only while its level stays in a narrow band."""

    columns, categories = ("level", "weight", "kidney", "genotype"), {"genotype": 3}
    action_range, horizon, n_episodes, noise = (0, 12), 20, 600, 1.0

    def starts(self, n, rng):
        return np.column_stack(
            [
                rng.uniform(0.5, 2, n),
                rng.normal(78, 12, n).clip(45),
                rng.uniform(0.5, 1.2, n),
                rng.choice(3, n, p=[0.6, 0.3, 0.1]),
            ]
        )

    def move(self, states, actions, rng):
        level, weight, kidney, genotype = states.T
        cleared = 0.35 * kidney * pick([1, 0.75, 0.5], genotype)
        level = ((1 - cleared) * level + 14 * actions / weight) * np.exp(
            0.1 * rng.standard_normal(len(level))
        )
        bled = rng.random(len(level)) < 0.25 * expit(3 * (level - 4.5))
        kidney = (kidney + 0.02 * rng.standard_normal(len(level))).clip(0.3, 1.4)
        return (
            np.column_stack([level, weight, kidney, genotype]),
            (np.abs(level - 2.5) < 0.4) - 5.0 * bled,
            False,
        )

    def logger(self, level, weight, kidney, genotype):
        return 3.5 + 1.2 * (2.5 - level)

    def rules(self):
        yield lambda *_: 3.5
        yield lambda level, *_: 3.6 + 3 * (2.5 - level)
        yield lambda level, *_: 2.4 + 1.5 * (2.5 - level)
        yield lambda level, *_: 5 + 1.5 * (2.5 - level)
        yield lambda level, weight, kidney, genotype: weight / 20 * kidney + 2 * (2.5 - level)
        yield lambda level, *_: np.where(level < 2.5, 5, 2)


class Collections(Trade):
    """Overdue debts: wait, text, call or offer a plan. Calls wear out a patience that is hidden."""

    columns, categories = ("balance", "overdue", "score", "product"), {"product": 4}
    n_actions, horizon, n_episodes, noise, logs_probabilities = 4, 18, 1400, 0.3, True

    def starts(self, n, rng):
        return np.column_stack(
            [
                rng.lognormal(6.5, 0.7, n),
                rng.integers(1, 4, n),
                rng.normal(600, 60, n),
                rng.integers(4, size=n),
                np.zeros(n),
            ]
        )

    def move(self, states, actions, rng):
        balance, overdue, score, product, annoyed = states.T
        n, text, call, plan = len(balance), actions == 1, actions == 2, actions == 3
        keen = -1 + (score - 600) / 80 - 0.15 * overdue + pick([0, 0.3, -0.3, 0.1], product) - 0.5 * annoyed
        pays = rng.random(n) < expit(
            keen + 0.4 * text * (score > 580) + 1.0 * call + 1.2 * plan * (overdue > 3)
        )
        paid = pays * np.minimum(balance, 60 + balance * rng.beta(2, 5, n))
        rewards = paid * (1 - 0.3 * plan) - 0.5 * text - 9 * call
        overdue = np.where(pays, np.maximum(overdue - 1, 0), overdue + 1)
        score = score + np.where(pays, 6, -5) + 5 * rng.standard_normal(n)
        later = np.column_stack([balance - paid, overdue, score, product, 0.6 * annoyed + call])
        return later, rewards, (balance == paid) | (rng.random(n) < 0.3 * expit(overdue - 8))

    def logger(self, balance, overdue, score, product):
        return np.select([overdue > 6, overdue > 3, balance > 500], [3, 2, 1], 0)

    def rules(self):
        yield lambda *_: 0
        yield lambda *_: 1
        yield lambda *_: 2
        yield lambda balance, overdue, score, product: np.where(overdue > 3, 3, 1)
        yield lambda balance, overdue, score, product: np.select(
            [overdue > 4, (balance > 400) & (score < 620)], [3, 2], 1
        )
        yield lambda balance, overdue, score, product: np.where(overdue > 2, 2, 0)


class Battery(Trade):
    """A battery that buys and sells power by the hour, at prices with rare spikes."""

    columns = ("charge", "price", "hour", "wind")
    n_actions, horizon, n_episodes, noise = 5, 72, 250, 0.3

    def starts(self, n, rng):
        return np.column_stack(
            [rng.uniform(0, 10, n), rng.normal(40, 8, n), rng.integers(24, size=n), rng.uniform(0, 1, n)]
        )

    def move(self, states, actions, rng):
        charge, price, hour, wind = states.T
        n, flow = len(charge), np.clip(actions - 2, -charge, 10 - charge)
        rewards = -price * np.where(flow > 0, flow, 0.9 * flow) - 0.8 * flow**2
        hour, wind = (hour + 1) % 24, (wind + 0.1 * (0.5 - wind) + 0.1 * rng.standard_normal(n)).clip(0, 1)
        usual = 55 + 18 * np.sin((hour - 12) * np.pi / 12) - 25 * wind
        spike = (rng.random(n) < 0.03 * (wind < 0.4)) * rng.exponential(120, n)
        price = usual + 0.5 * (np.minimum(price, 90) - usual) + 5 * rng.standard_normal(n) + spike
        return np.column_stack([charge + flow, price, hour, wind]), rewards, False

    def logger(self, charge, price, hour, wind):
        return 2 + (price < 35) - 1 * (price > 52)

    def rules(self):
        yield lambda charge, price, *_: 2 + 2 * (price < 32) - 2 * (price > 55)
        yield lambda charge, price, hour, wind: 2 + 1 * (hour < 10) - 1 * (hour > 14)
        yield lambda charge, price, *_: 2 + (43 - price) / 8
        yield lambda charge, price, *_: 2 + (price < 45) - 2 * (price > 70)
        yield lambda charge, price, hour, wind: 2 + (wind > 0.6) - 1 * (wind < 0.4)
        yield lambda charge, price, *_: 2 + (60 - 4 * charge - price) / 10


TRADES = [Retention, Seats, Maintenance, Dosing, Collections, Battery, Newsvendor]
