"""Feature selection as a Markov decision process (Gaudel and Sebag, 2010)."""

from typing import Any

import gymnasium
import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_X_y

from gym_lstd.checks import BoolArray
from gym_lstd.errors import InvalidInputError
from gym_lstd.search.subset_reward import subset_reward
from gym_lstd.search.subset_sample import as_our_errors, labelled_sample
from gym_lstd_envs.finite import Action


class FeatureSelectionEnv(gymnasium.Env[Any, Any]):
    """Build a subset of the p columns of `X` that predicts the classes `y`: the game that FUSE plays.

    Without data it makes 300 rows of 10 Gaussian features, labelled by the XOR of the first two signs.

    ## Action Space
    `Discrete(p + 1)`: action f adds feature f, and action p stops. Choosing a feature again also stops.
    `action_masks()` and `info["action_mask"]` rule those repeats out.

    ## Observation Space
    `MultiBinary(p)`: the features held.

    ## Rewards
    On stopping, the AUC of a vote of `n_neighbors` neighbours on `subsample` random rows, which is 0.5 for
    no features. Otherwise 0.

    ## Starting State
    The empty set.

    ## Episode End
    It terminates on stopping, after at most p + 1 steps.
    """

    def __init__(
        self,
        X: ArrayLike | None = None,
        y: ArrayLike | None = None,
        n_neighbors: int = 5,
        subsample: int = 50,
    ) -> None:
        rng = np.random.default_rng(0)
        if X is None and y is None:
            X = rng.standard_normal((300, 10))
            y = X[:, 0] * X[:, 1] > 0
        with as_our_errors():
            features, labels = check_X_y(X, y)
            self._sample = labelled_sample(features, labels, n_neighbors, subsample, rng)
        self._held = np.zeros(features.shape[1], dtype=np.int8)
        self.observation_space = gymnasium.spaces.MultiBinary(len(self._held))
        self.action_space = gymnasium.spaces.Discrete(len(self._held) + 1)

    def action_masks(self) -> BoolArray:
        """Which actions add a new feature or stop."""
        return np.append(self._held == 0, True)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[np.int8], dict[str, Any]]:
        super().reset(seed=seed)
        self._held[:] = 0
        return self._held.copy(), self._info()

    def step(self, action: Action) -> tuple[NDArray[np.int8], float, bool, bool, dict[str, Any]]:
        stop = len(self._held)
        if action not in range(stop + 1):
            raise InvalidInputError(f"action is {action!r}. Pass a feature below {stop}, or {stop} to stop.")
        if action == stop or self._held[int(action)]:
            reward = subset_reward(self._sample, np.flatnonzero(self._held), self.np_random)
            return self._held.copy(), reward, True, False, self._info()
        self._held[int(action)] = 1
        return self._held.copy(), 0.0, False, False, self._info()

    def _info(self) -> dict[str, Any]:
        return {"action_mask": self.action_masks().astype(np.int8)}
