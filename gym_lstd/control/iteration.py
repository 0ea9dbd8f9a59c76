"""Policy iteration with one coding at one lambda."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from gym_lstd.checks import BoolArray, FloatArray, IntArray
from gym_lstd.control.codings import Coding
from gym_lstd.control.policy import LSPIPolicy
from gym_lstd.control.world import lasting_values
from gym_lstd.solvers import Estimator, Fit

Status = Literal["converged", "cycled", "limit"]

_ROUNDING = 1e-10
_SAME_ACTIONS = 0.002  # the share of next states in which two policies may differ and count as one
_SAME_VALUES = 0.01


@dataclass(eq=False)
class Iteration:
    """One evaluation, and the greedy policy that it gives.

    Attributes:
        chosen: its action in each of the logged states that are watched, as a row of `policy.actions`.
        changed: the share of next states in which the action changed; 1 at first.
        mean_value: the mean over next states of the best Q-value.
        bellman_error: the root mean square of `r + discount * max Q(s') - Q(s, a)`.
        n_active: the number of weights that are not zero.
        score: the policy's mean return in simulation, or NaN if it was not simulated.
    """

    policy: LSPIPolicy = field(repr=False)
    chosen: IntArray = field(repr=False)
    changed: float
    mean_value: float
    bellman_error: float
    n_active: int
    score: float = np.nan


class Run:
    """LSPI from `first`, the fit for the policy that acts at random. `status` is None until it ends.

    With `damping` d, a share d of each next value comes from the previous Q-function, cut to the range that
    values can have. That is the lambda-LSPI of Thiery and Scherrer (2010), with their lambda = 1 - d. It
    keeps the fixed point, and it stops the sign flips that evaluation suffers far from the logged policy.
    """

    def __init__(
        self, coding: Coding, solver: Estimator, first: Fit, damping: float, max_iterations: int
    ) -> None:
        self.coding, self.lam = coding, first.lam
        self.history: list[Iteration] = []
        self.status: Status | None = None
        self._solver, self._damping, self._max_iterations = solver, damping, max_iterations
        lasting = lasting_values(coding.experience.batch, coding.experience.gamma)
        self._bounds = lasting.min(), lasting.max()
        self._visited: list[tuple[IntArray, FloatArray]] = []
        self._improve(first)

    def step(self) -> None:
        """Evaluate the latest policy, and improve it."""
        coding, (chosen, values) = self.coding, self._visited[-1]
        held = self._damping * coding.discounts
        problem = coding.problem(
            chosen,
            coding.rewards + held * values.clip(*self._bounds),
            coding.discounts - held,
        )
        self._improve(next(self._solver.iter_path(problem, [self.lam], self._fit)))

    def _improve(self, fit: Fit) -> None:
        coding, self._fit = self.coding, fit
        policy, q = coding.read(fit)
        q = np.where(coding.rows.allowed, q, -np.inf)
        chosen, values = q.argmax(axis=1), q.max(axis=1)
        rounding = _ROUNDING * np.abs(values).max()
        changed = 1.0
        if self._visited:
            # Keeping the old action in a tie stops rounding errors from cycling.
            old = self._visited[-1][0]
            chosen = np.where(q[np.arange(len(q)), old] >= values - rounding, old, chosen)
            changed = self._share(chosen != old)
        errors = coding.rewards + coding.discounts * values - coding.logged_q(fit)
        rms = float(np.sqrt(np.mean(errors**2)))
        self.history.append(Iteration(policy, chosen, changed, float(values.mean()), rms, len(fit.support)))

        slack = 0 if coding.rows.is_table else _SAME_ACTIONS
        repeats = [
            self._share(chosen != old_chosen) <= slack
            and (not self._damping or np.std(values - old_values) <= _SAME_VALUES * values.std() + rounding)
            for old_chosen, old_values in self._visited
        ]
        self._visited.append((chosen, values))
        if not coding.discounts.any() or (repeats and repeats[-1]):
            self.status = "converged"
        elif any(repeats):
            self.status = "cycled"
        elif len(self.history) >= self._max_iterations:
            self.status = "limit"

    def _share(self, flags: BoolArray) -> float:
        """The share of flags among the next states in which an action is needed."""
        going = self.coding.discounts > 0
        return int((flags & going).sum()) / max(int(going.sum()), 1)
