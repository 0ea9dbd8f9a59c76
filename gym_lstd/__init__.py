"""Policy evaluation and control for Gymnasium with Dantzig-LSTD.

Importing the package registers its environments. Every other name loads on first use.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import gymnasium

from gym_lstd import errors as errors

if TYPE_CHECKING:
    from gym_lstd.control import growing_lspi, lspi
    from gym_lstd.data import ReplayBuffer, collect, read_log, sample_transitions
    from gym_lstd.evaluation import (
        Evaluation,
        ValueFunction,
        audit_critic,
        estimate_value,
        evaluate,
    )
    from gym_lstd.evaluation.callback import EvalCallback as EvalCallback
    from gym_lstd.evaluation.callback import ValueCallback as ValueCallback
    from gym_lstd.loading import load
    from gym_lstd.ranking import compare, rank
    from gym_lstd.solvers import DantzigLSTD, Problem
    from gym_lstd.transitions import Transitions

    __version__: str

# The callbacks are left out because they need torch, which `import *` must not.
__all__ = [
    "DantzigLSTD",
    "Evaluation",
    "Problem",
    "ReplayBuffer",
    "Transitions",
    "ValueFunction",
    "audit_critic",
    "collect",
    "compare",
    "estimate_value",
    "evaluate",
    "growing_lspi",
    "load",
    "lspi",
    "rank",
    "read_log",
    "sample_transitions",
]

_HOMES = {
    "Transitions": "transitions",
    "ReplayBuffer": "data",
    "collect": "data",
    "sample_transitions": "data",
    "Problem": "solvers",
    "DantzigLSTD": "solvers",
    "estimate_value": "evaluation",
    "ValueFunction": "evaluation",
    "audit_critic": "evaluation",
    "compare": "ranking",
    "ValueCallback": "evaluation.callback",
    "lspi": "control",
    "growing_lspi": "control",
    "load": "loading",
    "evaluate": "evaluation",
    "Evaluation": "evaluation",
    "rank": "ranking",
    "read_log": "data",
    "EvalCallback": "evaluation.callback",
}

gymnasium.register(
    "CorruptedChain-v0",
    entry_point="gym_lstd_envs.corrupted_chain:CorruptedChainEnv",
    vector_entry_point="gym_lstd_envs.corrupted_chain:CorruptedChainVectorEnv",
    max_episode_steps=20,
)
gymnasium.register("TwoStateMDP-v0", entry_point="gym_lstd_envs.two_state:TwoStateEnv", max_episode_steps=20)
gymnasium.register(
    "BalancePendulum-v0",
    entry_point="gym_lstd_envs.balance_pendulum:BalancePendulumEnv",
    max_episode_steps=3000,
)
gymnasium.register(
    "FourRooms-v0", entry_point="gym_lstd_envs.four_rooms:FourRoomsEnv", max_episode_steps=1000
)
gymnasium.register("FeatureSelection-v0", entry_point="gym_lstd_envs.feature_selection:FeatureSelectionEnv")
gymnasium.register("Go-v0", entry_point="gym_lstd_envs.go:GoEnv")


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("gym-lstd")
    if name in _HOMES:
        return getattr(import_module(f"gym_lstd.{_HOMES[name]}"), name)
    if name.isidentifier() and not name.startswith("_") and find_spec(f"gym_lstd.{name}"):
        return import_module(f"gym_lstd.{name}")
    raise AttributeError(f"module 'gym_lstd' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*_HOMES, "errors", "__version__"]
