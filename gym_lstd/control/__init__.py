"""Control: least-squares policy iteration on a fixed batch, or on one that grows."""

from gym_lstd.control.batch import lspi
from gym_lstd.control.growing import GrowingResult, Round, growing_lspi
from gym_lstd.control.iteration import Iteration
from gym_lstd.control.policy import LSPIPolicy
from gym_lstd.control.result import LSPIResult, Trial

__all__ = ["GrowingResult", "Iteration", "LSPIPolicy", "LSPIResult", "Round", "Trial", "growing_lspi", "lspi"]
