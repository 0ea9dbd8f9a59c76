"""A fitted scikit-learn estimator whose prediction is the action."""

from typing import Any

import numpy as np

from gym_lstd import spaces
from gym_lstd.checks import BoolArray
from gym_lstd.data.readers.roles import summarise
from gym_lstd.data.targets.terms import Terms
from gym_lstd.errors import InvalidInputError
from gym_lstd.policies import Policy
from gym_lstd.policies.callables import checked_actions
from gym_lstd.spaces import Array, Batch
from gym_lstd.transitions import Transitions
from gym_lstd.transitions.tabular import flattened


class ClassifierPolicy(Policy):
    """One that was fitted on a DataFrame gets its columns by name. Any other gets the whole observation."""

    def __init__(self, model: Any, log: Transitions) -> None:
        self._model, self._terms, self.action_space = model, Terms(log), log.action_space
        self.description = type(model).__name__
        self._features = [str(name) for name in getattr(model, "feature_names_in_", ())]
        sample = spaces.take(log.observations, slice(1))
        observed, width = list(self._terms.columns(sample)), len(flattened(sample))
        if unknown := [name for name in self._features if name not in self._columns(sample)]:
            raise InvalidInputError(self._terms.missing(unknown[0], observed))
        if not self._features and getattr(model, "n_features_in_", width) != width:
            raise InvalidInputError(
                f"The {self.description} takes {model.n_features_in_} numbers and the observation has "
                f"{width}: {summarise(log.names or observed)}. Fit it on a DataFrame or log.observations."
            )

    def _columns(self, observations: Batch) -> dict[str, Array]:
        """With each category also as the 0/1 columns of pandas.get_dummies."""
        columns = self._terms.columns(observations)
        dummies = {
            f"{name}_{label}": columns[name] == label
            for name, labels in self._terms.categories.items()
            for label in labels
            if f"{name}_{label}" in self._features
        }
        return {**dummies, **columns}

    def act(self, observations: Batch, rng: np.random.Generator, masks: BoolArray | None = None) -> Batch:
        if self._features:
            import pandas as pd

            columns = self._columns(observations)
            inputs = pd.DataFrame({name: columns[name] for name in self._features})
        else:
            inputs = np.column_stack(flattened(observations))
        actions = self._terms.codes(np.asarray(self._model.predict(inputs)))
        return checked_actions(actions, self.action_space, len(inputs))
