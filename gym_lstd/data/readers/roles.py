"""Which column takes which role, going by the names that other tools use."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TypeAlias

from gym_lstd.errors import InvalidInputError

Roles: TypeAlias = dict[str, list[str]]

# Where a table has several, the earliest is taken. Case and punctuation do not count.
_USUAL = {
    "episode": "episode episodes episode_id eps_id ep_id ep episode_index episode_idx episode_number "
    "episode_num episode_no trajectory trajectory_id traj_id traj rollout rollout_id mdp_id session_id "
    "session game_id sequence_id",
    "environment": "env_id env env_index env_idx environment worker worker_id agent_index agent_id run_id "
    "run trial",
    "step": "step steps t timestep timesteps step_id step_index step_idx step_number step_num step_no "
    "episode_step transition_number sequence_number frame_index global_step timestamp time datetime date ts",
    "observation": "observations observation obs states state state_features context contexts s",
    "action": "actions action acts act action_id action_taken chosen_action decision arm treatment "
    "item_id order order_quantity order_qty a",
    "reward": "rewards reward rews rew r payoff click clicked profit",
    "next_observation": "",
    "terminated": "terminated terminations terminateds termination terminals terminal is_terminal",
    "truncated": "truncated truncations truncateds truncation timeouts timeout time_limit_truncated "
    "is_truncated timed_out",
    "done": "dones done is_done episode_done episode_end game_over next_done",
    "start": "starts episode_starts episode_start is_first",
    "final": "is_last",
    "ending": "ending",
    "duration": "durations option_duration",
    "action_probability": "action_probability action_probabilities action_prob propensity_score propensity "
    "pscore behavior_prob behaviour_prob behavior_probability behaviour_probability logging_prob "
    "logging_probability probability prob all_action_probabilities action_probs probs probabilities "
    "action_logp action_log_prob log_prob log_probs logp logprob",
    "cluster": "clusters",
    "date": "dates",
    "mask": "action_mask action_masks mask masks possible_actions_mask legal_actions_mask valid_action_mask",
    "next_mask": "next_action_mask next_action_masks next_mask next_masks possible_next_actions_mask",
}
ROLES = (*_USUAL, "ignore")
_SPREAD = ("observation", "action", "mask", "next_mask", "action_probability")  # may take several columns
_NEXT_WORDS = ("next", "new", "prime", "after", "tp1")


@lru_cache(4096)
def words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


@lru_cache(4096)
def _key(name: str) -> str:
    return "".join(words(name))


_RANKS = {role: [_key(name) for name in names.split()] for role, names in _USUAL.items()}
_OBSERVATION_WORDS = ("observations", "observation", "obs", "states", "state", "context")


def as_roles(keywords: Mapping[str, str | Sequence[str] | None]) -> Roles:
    singular = {"timestamp": "step", "action_probabilities": "action_probability"}
    keywords = {singular.get(role, role.removesuffix("s")): names for role, names in keywords.items()}
    if unknown := [role for role in keywords if role not in ROLES]:
        raise InvalidInputError(f"read_log has no keyword {unknown[0]}. The roles are {', '.join(ROLES)}.")
    return {
        role: [names] if isinstance(names, str) else [str(name) for name in names]
        for role, names in keywords.items()
        if names is not None
    }


def _matches(pattern: str, names: Sequence[str]) -> list[str]:
    if pattern in names:
        return [pattern]
    lowered = pattern.strip().lower()
    return [name for name in names if name.lower() == lowered or fnmatchcase(name.lower(), lowered)]


def role_of(name: str, given: Roles) -> str | None:
    """The role that a column would take, going by its name alone."""
    for role, patterns in given.items():
        if any(_matches(pattern, [name]) for pattern in patterns):
            return None if role == "ignore" else role
    if (present := _without_next(name)) and present[0] == "obs":
        return "next_observation"
    usual = next((role for role, keys in _RANKS.items() if _key(name) in keys), None)
    usual = usual or ("observation" if _is_observation(name) else None)
    return None if usual in given else usual


def _is_observation(name: str) -> bool:
    first, *rest = words(name) or [""]
    unseen = {*_NEXT_WORDS, "value", "values", "id", "index", "out", "in", "time"}
    return first in _OBSERVATION_WORDS and not (
        unseen & set(rest) if len(rest) < 2 else {*_NEXT_WORDS} & set(rest)
    )


def _canonical(parts: Sequence[str]) -> tuple[str, ...]:
    return tuple("obs" if part in (*_OBSERVATION_WORDS, "s") else part for part in parts)


def _without_next(name: str) -> tuple[str, ...] | None:
    """The words of the column whose next value this one holds, if its name says so."""
    parts = words(name.replace("'", " next"))
    at = next((i for i, part in enumerate(parts) if part in _NEXT_WORDS), None)
    return None if at is None else _canonical(parts[:at] + parts[at + 1 :]) or None


def next_columns(names: Sequence[str]) -> dict[str, str]:
    """For each column that has one, the column of its next values: next_stock for stock, new_obs for obs."""
    following = {present: name for name in reversed(names) if (present := _without_next(name))}
    pairs = {name: following.get(_canonical(words(name))) for name in names}
    pairs |= {name: f"next_{name}" for name in names if f"next_{name}" in names}
    pairs |= {name: f"{name}2" for name in (*_OBSERVATION_WORDS, "s") if {name, f"{name}2"} <= set(names)}
    return {name: later for name, later in pairs.items() if later}


def find_roles(names: list[str], given: Roles, source: str) -> Roles:
    """The columns of each role that the user named, or whose names are usual."""
    roles: Roles = {}
    for role, patterns in given.items():
        for pattern in patterns:
            if not _matches(pattern, names):
                raise InvalidInputError(f"{source} has no column {pattern!r} for {role}=. {_listing(names)}")
        roles[role] = list(dict.fromkeys(name for pattern in patterns for name in _matches(pattern, names)))
        if len(roles[role]) > 1 and role not in (
            *_SPREAD,
            "next_observation",
            "episode",
            "environment",
            "ignore",
        ):
            raise InvalidInputError(f"{role}= names {', '.join(roles[role])}. Name one column.")
    if ignored := set(roles.get("ignore", ())):  # it outranks a pattern that takes in the same column
        roles |= {
            role: [name for name in roles[role] if name not in ignored] for role in _SPREAD & roles.keys()
        }
    # A name with a next column beside it is observed, even if it is "time" or "a".
    observed = [name for name in next_columns(names) if len(name) == 1 or role_of(name, {}) == "step"]
    for role in _USUAL:
        taken = {name for columns in roles.values() for name in columns}
        if role == "step":  # a clock may be observed too
            taken -= set(roles.get("observation", ()))
        free = [
            name for name in names if name not in taken and (name not in observed or role == "observation")
        ]
        if role not in roles and (found := _usual_columns(role, free, source)):
            roles[role] = found
    if missing := [role for role in ("action", "reward") if not roles.get(role)]:
        raise InvalidInputError(
            f"{source} has no column for the {' or the '.join(missing)}. {_listing(names)} Pass "
            f"{' and '.join(f'{role}=' for role in missing)} to read_log, with the column's name."
        )
    return {role: columns for role, columns in roles.items() if columns}


def _usual_columns(role: str, names: list[str], source: str) -> list[str]:
    if role == "observation":
        later = set(next_columns(names).values())
        names = [name for name in names if name not in later]
        whole = [name for name in names if _key(name) in _OBSERVATION_WORDS[:5]]
        if len(whole) > 1 and "observations" not in whole:
            raise InvalidInputError(f"{source} has both {' and '.join(whole)}. Pass observation= to choose.")
        if len(whole) > 1:
            return ["observations"]
        family = [name for name in names if _is_observation(name)]
        return family or [name for name in names if re.fullmatch(r"s\d*", _key(name))]
    for key in _RANKS[role]:
        pattern = key + r"\d*" if role in _SPREAD else key
        found = [name for name in names if _key(name) == key] or [
            name for name in names if re.fullmatch(pattern, _key(name)) or name.startswith(f"{key}[")
        ]
        if len(found) > 1 and _key(found[0]) == _key(found[1]):
            raise InvalidInputError(f"{source} has both {' and '.join(found)}. Pass {role}= to choose.")
        if found:
            return sorted(found, key=lambda name: [int(word) for word in words(name) if word.isdigit()])
    return []


def by_action(names: list[str], labels: Sequence[str] | None) -> list[str]:
    """Columns with one per action, in the order of the labels if their names end in those."""
    ending = [
        [name for name in names if words(name)[-len(words(label)) :] == words(label)]
        for label in labels or ()
    ]
    chosen = [min(found, key=len) for found in ending if found]
    return chosen if sorted(chosen) == sorted(names) else names


def _listing(names: Sequence[str]) -> str:
    return f"Its columns are {summarise(names, 30) or 'none'}."


def summarise(names: Sequence[str], most: int = 12) -> str:
    """Names for a message, with each long run such as x_0, x_1, x_2, x_3 cut to its ends."""
    runs: list[list[str]] = []
    for name in names:
        if runs and name[-1:].isdigit() and runs[-1][0].rstrip("0123456789") == name.rstrip("0123456789"):
            runs[-1].append(name)
        else:
            runs.append([name])
    shown = [f"{run[0]} to {run[-1]}" if len(run) > 3 else ", ".join(run) for run in runs]
    return ", ".join(shown[:most]) + (f" and {sum(map(len, runs[most:]))} more" if runs[most:] else "")
