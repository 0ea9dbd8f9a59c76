"""One episode, as users' events and the explanations see it."""

from dataclasses import dataclass, field

from gym_lstd.checks import FloatArray
from gym_lstd.spaces import Batch


@dataclass(frozen=True, eq=False, repr=False)
class Episode:
    """What happened from one reset on.

    Attributes:
        observations: one more than there are steps, from the first observation to the last.
        actions, rewards: one for each step.
        terminated: whether it ended in a terminal state, and not at a time limit.
        info: the info of its last step.
        seed: `env.reset(seed=seed)` and then its actions replay it. None if that is not known.
    """

    observations: Batch
    actions: Batch
    rewards: FloatArray
    terminated: bool
    info: dict[str, object] = field(default_factory=dict)
    seed: int | None = None

    def __len__(self) -> int:
        return len(self.rewards)

    @property
    def total_reward(self) -> float:
        return float(self.rewards.sum())
