"""The inverted pendulum of Lagoudakis and Parr (2003), the classic test of LSPI."""

import math
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from gym_lstd.checks import FloatArray, as_vector
from gym_lstd.errors import InvalidInputError
from gym_lstd.features import RBF
from gym_lstd_envs.finite import Action, checked_render_mode

_GRAVITY, _POLE_MASS, _CART_MASS, _LENGTH, _STEP = 9.8, 2.0, 8.0, 0.5, 0.1
_FORCE, _FORCE_NOISE = 50.0, 10.0
_START_SPREAD = 0.1
_BOUNDS = np.array([math.pi, 5 * math.pi])  # beyond what a falling pole reaches


class BalancePendulumEnv(gymnasium.Env[FloatArray, Any]):
    """Keep a pole on a cart above the horizontal, with noisy pushes a tenth of a second apart.

    ## Action Space
    `Discrete(3)`: a force of -50, 0 or 50 newtons, plus uniform noise of up to 10 either way.

    ## Observation Space
    A `Box` of two floats: the angle from upright, and the angular velocity.

    ## Rewards
    -1 for the step on which the pole falls, and 0 otherwise. The usual discount is 0.95.

    ## Starting State
    Both numbers uniform within 0.1 of zero, or those in `reset(options={"state": (angle, velocity)})`.

    ## Episode End
    It terminates once the angle passes pi / 2. `BalancePendulum-v0` is truncated after 3,000 steps.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = checked_render_mode(render_mode)
        self.observation_space = gymnasium.spaces.Box(-_BOUNDS, _BOUNDS, dtype=np.float64)
        self.action_space = gymnasium.spaces.Discrete(3)
        self._angle = self._velocity = 0.0

    @staticmethod
    def features() -> RBF:
        """The paper's nine bumps of variance 1. LSPI adds the constant and the copies for each action."""
        return RBF([(angle * math.pi / 4, velocity) for angle in (-1, 0, 1) for velocity in (-1, 0, 1)])

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[FloatArray, dict[str, Any]]:
        super().reset(seed=seed)
        state = self.np_random.uniform(-_START_SPREAD, _START_SPREAD, 2)
        if options and "state" in options:
            state = as_vector(options["state"], 'options["state"]', 2)
        self._angle, self._velocity = state.tolist()
        return self._observe(), {}

    def step(self, action: Action) -> tuple[FloatArray, float, bool, bool, dict[str, Any]]:
        if action not in (0, 1, 2):
            raise InvalidInputError(f"action is {action!r}. Pass 0, 1 or 2 for a force of -50, 0 or 50.")
        force = (np.asarray(action).item() - 1) * _FORCE + (2 * self.np_random.random() - 1) * _FORCE_NOISE
        self._angle, self._velocity = _runge_kutta(self._angle, self._velocity, force)
        fallen = abs(self._angle) > math.pi / 2
        return self._observe(), -1.0 if fallen else 0.0, fallen, False, {}

    def render(self) -> Any:
        if self.render_mode == "rgb_array":
            return _draw_pole(self._angle)
        return f"angle {self._angle:+.3f}, velocity {self._velocity:+.3f}" if self.render_mode else None

    def _observe(self) -> FloatArray:
        return np.array([self._angle, self._velocity])


def _acceleration(angle: float, velocity: float, force: float) -> float:
    sine, cosine, total_mass = math.sin(angle), math.cos(angle), _POLE_MASS + _CART_MASS
    lever = _POLE_MASS * _LENGTH / total_mass
    torque = _GRAVITY * sine - cosine * (lever * velocity**2 * sine + force / total_mass)
    return torque / (4 * _LENGTH / 3 - lever * cosine**2)


def _runge_kutta(angle: float, velocity: float, force: float) -> tuple[float, float]:
    """One classical fourth-order step under a constant force."""
    next_angle, next_velocity, speed, acceleration = angle, velocity, 0.0, 0.0
    for reach, weight in ((0, 1 / 6), (_STEP / 2, 1 / 3), (_STEP / 2, 1 / 3), (_STEP, 1 / 6)):
        trial_angle, speed = angle + reach * speed, velocity + reach * acceleration
        acceleration = _acceleration(trial_angle, speed, force)
        next_angle += weight * _STEP * speed
        next_velocity += weight * _STEP * acceleration
    return next_angle, next_velocity


def _draw_pole(angle: float, size: int = 200) -> NDArray[np.uint8]:
    down, across = np.mgrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j]
    along = across * math.sin(angle) - down * math.cos(angle)
    beside = across * math.cos(angle) + down * math.sin(angle)
    image = np.full((size, size, 3), 255, dtype=np.uint8)
    image[(abs(across) < 0.25) & (abs(down - 0.08) < 0.08)] = (60, 60, 60)
    image[(abs(along - 0.45) < 0.45) & (abs(beside) < 0.03)] = (200, 120, 50)
    return image
