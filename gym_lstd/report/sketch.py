"""A value function that is good enough to draw, at a cost that does not grow with the run."""

import numpy as np

from gym_lstd.data.episodes import to_transitions
from gym_lstd.evaluation import Evaluation, ValueFunction, evaluate

_STEPS = 10_000
_FEWEST_EPISODES = 20


def value_to_draw(result: Evaluation) -> ValueFunction:
    """The result's own value, unless that is a long automatic fit still to be made: then one on a part."""
    settings, n_episodes = result.settings, len(result.episodes)
    is_automatic = (settings["features"], settings["solver"]) == ("auto", "default")
    count = max(n_episodes * _STEPS // int(str(settings["n_steps"])), _FEWEST_EPISODES)
    is_pending = not isinstance(result.fitted, ValueFunction | str)
    if settings["off_policy"] or not (is_automatic and is_pending) or 1.5 * count > n_episodes:
        return result.value
    chosen = [result.episodes[index] for index in np.linspace(0, n_episodes - 1, count).astype(int).tolist()]
    log = to_transitions(chosen, result.observation_space, names=result.names)
    return evaluate(None, log, horizon=result.horizon).value
