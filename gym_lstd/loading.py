"""`load`: a saved file, joined again with the user's own code."""

from typing import TYPE_CHECKING, cast

from gym_lstd import storage
from gym_lstd.errors import FileFormatError, InvalidInputError
from gym_lstd.policies import Policy, PolicyLike
from gym_lstd.storage.archive import reporting_damage
from gym_lstd.storage.records import Encoder, OwnCode

if TYPE_CHECKING:
    from gym_lstd.control.policy import Available, LSPIPolicy
    from gym_lstd.data.inputs import StatisticsLike
    from gym_lstd.evaluation import Evaluation, ValueFunction
    from gym_lstd.features.base import FeaturesLike
    from gym_lstd.transitions import Transitions


def load(
    path: storage.FilePath,
    *,
    features: "FeaturesLike | None" = None,
    policy: PolicyLike = None,
    available: "Available | None" = None,
    vec_normalize: "StatisticsLike" = None,
) -> "Evaluation | ValueFunction | LSPIPolicy | Transitions":
    """The result, policy or transitions saved at `path`. Nothing in the file is run.

    Code is not saved, so pass again whichever of these the result was made with:

    Args:
        features: your own function or feature map, or the list that held it. The library's maps are saved.
        policy: the evaluated policy, if its network supplied the features or you want `q`.
        available: the function that was passed to `lspi`.
        vec_normalize: the statistics of `policy`, if it does not carry them.
    """
    saved = storage.read(path)
    given = {"features": _callables(features), "available": _callables(available), "policy": []}
    value = saved.content.fitted if saved.kind == "evaluation" else saved.content
    if policy is not None and hasattr(value, "advantage"):
        given["policy"] = [_attach(value, saved.own, policy, vec_normalize)]
    for argument, functions in given.items():
        _fill([own for own in saved.own if own.argument == argument], functions, path)

    if not saved.own:
        with reporting_damage(path):
            if not saved.predicts_as_saved():
                raise FileFormatError(f"{path} does not predict what it did when saved. Save it again.")
    elif not saved.predicts_as_saved():
        passed = " and ".join(sorted({f"{own.argument}=" for own in saved.own}))
        raise InvalidInputError(
            f"With this {passed}, {path} does not predict what it did when saved. Pass the same code, with "
            "the same weights and normalisation statistics."
        )
    return cast("Evaluation | ValueFunction | LSPIPolicy | Transitions", saved.content)


def _callables(argument: object) -> list[object]:
    """The user's callables within an argument, in the order in which saving met them."""
    encoder = Encoder()
    encoder.encode(argument, ("features",))
    return [own.function for own in encoder.own]


def _fill(places: list[OwnCode], functions: list[object], path: storage.FilePath) -> None:
    names = {own.index: own.name for own in places}
    if places and len(functions) != len(names):
        raise InvalidInputError(
            f"{path} was made with code that a file cannot hold: {', '.join(names.values())}. "
            f"Pass it again, as gym_lstd.load(path, {places[0].argument}=...)."
        )
    for own in places:
        own.function = functions[own.index]


def _attach(
    value: "ValueFunction", own: list[OwnCode], policy: PolicyLike, vec_normalize: "StatisticsLike"
) -> object:
    """Give a value function its policy back, and return the features of that policy's network."""
    from gym_lstd.data.inputs import resolve_in_spaces

    holders = [value.advantage, *own]
    action_space = next((one.action_space for one in holders if one and one.action_space is not None), None)
    if action_space is not None:
        policy = resolve_in_spaces(
            policy, value.observation_space, action_space, value.deterministic, vec_normalize
        )
        value.policy = policy if value.advantage else None
    return policy.network_features if isinstance(policy, Policy) else None
