"""What a method of evaluation hands to the fronts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from gym_lstd.checks import BoolArray
from gym_lstd.data.episodes import Episode
from gym_lstd.evaluation.value_function import ValueFunction
from gym_lstd.inference import Estimate
from gym_lstd.inference.distribution import Distribution


@dataclass(frozen=True, eq=False)
class Answer:
    """The estimand's value with all that was found beside it.

    Attributes:
        start: the estimate; None if the data does not show where episodes start.
        fit: gives the value function. It is called at most once, and only if that is wanted.
        method: how the estimate was reached, in a few words.
        concerns: reasons not to trust it, each with its remedy.
        alternatives: what other methods make of it, by their names.
        average: the plain mean of the source's whole episodes, or the logger's mean return if that would
            mislead.
        gain: the estimate less the logger's, off-policy.
        events: how often each event happens, or a sentence on why that cannot be told.
        metrics: the same for the mean of each metric.
        distribution: that of the returns, or a sentence on why it cannot be told.
        episodes: whole episodes of the source.
        outcomes: on-policy, whether each event happened in each of those.
        notes: what was found about the source on the way.
        off_policy: whether the episodes were another policy's.
    """

    start: Estimate | None
    fit: Callable[[], ValueFunction]
    method: str
    concerns: Sequence[str] = ()
    alternatives: Mapping[str, Estimate] = field(default_factory=dict)
    average: Estimate | None = None
    gain: Estimate | None = None
    events: Mapping[str, Estimate | str] = field(default_factory=dict)
    metrics: Mapping[str, Estimate | str] = field(default_factory=dict)
    distribution: Distribution | str = "The returns of single episodes are not known."
    episodes: Sequence[Episode] = ()
    outcomes: Mapping[str, BoolArray] = field(default_factory=dict)
    notes: Sequence[str] = ()
    off_policy: bool = False
