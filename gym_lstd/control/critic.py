"""The value of the current policy, by LSTD on imagined transitions."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.errors import InfeasibleError, SolverError
from gym_lstd.models.losses import Squares
from gym_lstd.models.perceptron import Perceptron, train
from gym_lstd.models.soap import Singles
from gym_lstd.solvers import Estimator, Problem
from gym_lstd.transitions.returns import discounted_sums

_HIDDEN = (64, 64)
_TRACE = 0.9
_LAMBDAS = 0.25 ** np.arange(1, 7)  # as shares of the largest
_RESIDUAL = 0.02  # as a share of |b|
_CHECKED_ONE_IN = 10


@dataclass(frozen=True, eq=False)
class Steps:
    """Imagined steps in the order of their episodes, with states as a network reads them."""

    states: Singles
    rewards: FloatArray
    next_states: Singles
    discounts: FloatArray
    episodes: IntArray

    @property
    def lasts(self) -> BoolArray:
        return np.append(self.episodes[1:] != self.episodes[:-1], True)


class Critic:
    """A value that is linear in a perceptron's last hidden layer.

    Each evaluation first adapts those features to the policy's lambda-returns. The estimator then solves for
    the change of their weights, so its penalty shrinks toward the last value rather than toward zero.

    Args:
        damping: the share of each next value that is held at its previous estimate.
        bounds: the range that values can have.
        returns: a sample of values, which sets the network's units.
    """

    def __init__(
        self,
        width: int,
        solver: Estimator,
        damping: float,
        bounds: tuple[float, float],
        returns: FloatArray,
        rng: np.random.Generator,
    ) -> None:
        self._network, self._rng = Perceptron.random([width, *_HIDDEN, 1], rng), rng
        self._solver, self._damping, self._bounds = solver, damping, bounds
        self._centre, self._unit = float(returns.mean()), float(returns.std()) or 1.0
        self._head = np.zeros(_HIDDEN[-1])
        self.lam, self.n_active, self.bellman_error = 0.0, 0, 0.0

    def __call__(self, states: Singles) -> FloatArray:
        return self._values(self._network.hidden(states))

    def _values(self, phi: Singles) -> FloatArray:
        return np.asarray((self._centre + self._unit * (phi @ self._head)).clip(*self._bounds))

    def evaluate(self, steps: Steps, n_updates: int) -> None:
        self._adapt_features(steps, n_updates)
        phi, next_phi = self._network.hidden(steps.states), self._network.hidden(steps.next_states)
        errors = steps.rewards + steps.discounts * self._values(next_phi) - self._values(phi)
        self.bellman_error = float(np.sqrt(np.mean(errors**2)))
        problem = Problem(
            phi[:, :-1],
            errors / self._unit,
            next_phi[:, :-1],
            discounts=(1 - self._damping) * steps.discounts,
            episodes=steps.episodes,
            trace=_TRACE,
            n_folds=2,
        )
        change = np.zeros(len(self._head))
        with suppress(InfeasibleError, SolverError):  # the last fit that succeeded stands
            for fit in self._solver.iter_path(problem, self._solver.lam_max(problem) * _LAMBDAS):
                change, self.lam, self.n_active = (
                    np.append(fit.coef, fit.intercept),
                    fit.lam,
                    len(fit.support),
                )
                if fit.residual <= _RESIDUAL * np.abs(problem.b).max():
                    break
        self._head = self._head + change

    def _adapt_features(self, steps: Steps, n_updates: int) -> None:
        onward = _TRACE * steps.discounts * ~steps.lasts
        returns = discounted_sums(
            steps.rewards + (steps.discounts - onward) * self(steps.next_states), onward
        )
        # Returns may become all but equal, and rescaling to that at once would blow up the weights.
        centre = float(returns.mean())
        unit = max(float(returns.std()), self._unit / 3, 1e-4 * abs(centre))
        head = self._network.layers[-1]
        head *= self._unit / unit
        head[-1] += (self._centre - centre) / unit
        self._centre, self._unit = centre, unit
        targets = Squares(((returns[:, np.newaxis] - centre) / unit).astype(np.float32))
        train(
            self._network, steps.states, targets, steps.episodes % _CHECKED_ONE_IN == 0, n_updates, self._rng
        )
        self._head = self._network.layers[-1][:, 0].astype(np.float64)
