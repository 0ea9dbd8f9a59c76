"""SB3's torch modules: whether one acts as SB3 wrote it, and a private copy."""

from copy import copy, deepcopy
from typing import Any

import torch
from stable_baselines3.common.distributions import SquashedDiagGaussianDistribution
from stable_baselines3.common.policies import BaseModel

_ACTING_PARTS = (
    *("predict", "_predict", "forward", "obs_to_tensor", "extract_features", "unscale_action"),
    *("get_distribution", "_get_action_dist_from_latent", "action_dist"),
    *("get_action_dist_params", "_process_sequence"),
)


def is_stock(code: object) -> bool:
    """Whether a class or method is SB3's own."""
    return str(getattr(code, "__module__", "")).startswith(("stable_baselines3.", "sb3_contrib."))


def acts_as_stock(module: Any) -> bool:
    # Swapping this in is a common way to squash PPO's actions, and it overrides no method.
    if isinstance(getattr(module, "action_dist", None), SquashedDiagGaussianDistribution):
        return False
    lstm = getattr(module, "lstm_actor", None)
    if lstm is not None and (type(lstm) is not torch.nn.LSTM or lstm.bidirectional or lstm.proj_size):
        return False
    actors = [module, *(getattr(module, name, module) for name in ("actor", "q_net", "quantile_net"))]
    return all(is_stock(getattr(actor, name, BaseModel)) for actor in actors for name in _ACTING_PARTS)


def frozen_copy(module: Any) -> Any:
    """A private copy on the CPU in evaluation mode, without optimisers or the last training step's graph."""
    replacements: dict[int, Any] = {}
    for part in module.modules():
        for value in vars(part).values():
            if isinstance(value, torch.optim.Optimizer):
                replacements[id(value)] = None
            elif isinstance(value, torch.Tensor):
                replacements[id(value)] = value.detach().cpu().clone()
            elif hasattr(type(value), "proba_distribution"):  # a distribution, masked or not
                replacements[id(value)] = blank = copy(value)
                for name, cached in vars(value).items():
                    if isinstance(cached, torch.Tensor | torch.distributions.Distribution | list):
                        setattr(blank, name, None)
    return deepcopy(module, replacements).cpu().eval().requires_grad_(False)
