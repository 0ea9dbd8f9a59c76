"""Trades that others wrote: `pip install --no-deps or-gymnasium icu-sepsis`."""

from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmarks.off_policy.trades.base import Trade


class _FromEnvironment(Trade):
    """One of or-gymnasium's environments for each episode. None of them ends early."""

    n_true = 2000

    def starts(self, n, rng):
        import or_gymnasium

        self._envs = [getattr(or_gymnasium, self.env_name)() for _ in range(n)]
        return np.array([env.reset(seed=int(rng.integers(2**31)))[0] for env in self._envs], float)

    def move(self, states, actions, rng):
        steps = [env.step(action)[:2] for env, action in zip(self._envs, actions, strict=True)]
        return np.array([step[0] for step in steps], float), np.array([step[1] for step in steps]), False


class Newsvendor(_FromEnvironment):
    """Orders of a perishable good, which arrive five days later."""

    env_name, columns = (
        "NewsvendorEnv",
        ("price", "cost", "holding", "penalty", "demand", *(f"due_{day}" for day in range(5))),
    )
    action_range, horizon, n_episodes, noise, n_true = (0, 400), 40, 400, 12, 6000

    def logger(self, price, cost, holding, penalty, demand, *due):
        return 0.8 * demand

    def rules(self):
        for share, less in (0.7, 0), (0.8, 0), (0.9, 0), (1, 15), (0.6, -15):
            yield lambda *columns, share=share, less=less: share * columns[4] - less
        yield lambda price, cost, holding, penalty, demand, *due: demand * (0.95 - 0.3 * cost / price)


class SupplyChain(_FromEnvironment):
    """The orders of three stages. It observes their stocks and the orders of the last ten periods."""

    env_name, columns = "InvManagementLostSalesEnv", tuple(f"x{place}" for place in range(33))
    action_range, action_width, horizon, n_episodes, noise = (0, 80), 3, 30, 500, 6

    def logger(self, *x):
        return self._topping_up(16, 0.1, *x)

    def rules(self):
        for base, pull in (16, 0.1), (12, 0.1), (21, 0.1), (18, 0), (16, 0.25):
            yield lambda *x, base=base, pull=pull: self._topping_up(base, pull, *x)
        yield lambda *x: self._topping_up(18, 0.1, *x) * np.array([[1.1], [0.9], [0.6]])

    @staticmethod
    def _topping_up(base, pull, *x):
        return np.array(
            [base + pull * (level - x[stage]).clip(-60, 60) for stage, level in enumerate([40, 60, 120])]
        )


class Sepsis(Trade):
    """ICU-Sepsis (Choudhary, Gupta and Thomas, 2024): 25 doses, in 713 states that MIMIC-III's patients fill.

    The log has each state's severity and ten of its vital signs. Survival pays 1.
    """

    columns = ("severity", *(f"sign_{place}" for place in range(10)))
    n_actions, horizon, n_episodes, noise = 25, 60, 8000, 0.3
    n_true = 400_000

    @cached_property
    def _tables(self):
        return dict(np.load(Path(find_spec("icu_sepsis").origin).parent / "envs" / "assets" / "dynamics.npz"))

    @cached_property
    def _ladders(self):
        """All cumulative chances in one rising array, so that one search draws every next state."""
        chances = self._tables["tx_mat"].reshape(-1, len(self._tables["d_0"]))
        return (chances.cumsum(axis=1).clip(max=1) + np.arange(len(chances))[:, None]).ravel()

    def _shown(self, states):
        return np.column_stack(
            [self._tables["sofa_scores"][states], self._tables["state_cluster_centers"][states, :10], states]
        )

    def starts(self, n, rng):
        return self._shown(rng.choice(len(self._tables["d_0"]), n, p=self._tables["d_0"]))

    def move(self, states, actions, rng):
        pairs = states[:, -1].astype(int) * self.n_actions + actions
        later = np.searchsorted(self._ladders, pairs + rng.uniform(1e-9, 1 - 1e-9, len(pairs))) % len(
            self._tables["d_0"]
        )
        return self._shown(later), 1.0 * (later == 714), later >= 713

    def logger(self, severity, *signs):
        return 5 * np.clip(severity // 3, 0, 4)

    def rules(self):
        for action in 0, 5, 10, 20:
            yield lambda *_, action=action: action
        yield lambda severity, *_: np.where(severity > 8, 24, 5)
        yield lambda severity, *_: 5 * np.clip(severity // 3, 0, 4)
