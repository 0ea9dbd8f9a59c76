"""A few steps that show whether a saved model takes the raw observations of its source."""

from collections.abc import Generator
from contextlib import closing
from typing import TYPE_CHECKING

import numpy as np

from gym_lstd.data.episodes import to_transitions
from gym_lstd.data.recipe import EnvRecipe
from gym_lstd.data.runner import Runner
from gym_lstd.data.sources import Source, source_spaces
from gym_lstd.policies import Policy
from gym_lstd.spaces import Batch, take
from gym_lstd.transitions import Transitions

if TYPE_CHECKING:
    from gym_lstd.sb3.provenance import Doubt

_PLAYS = ((8, 25), (8, 400))  # episodes and their limits; most files are cleared by the first
_STARTS = 32
_LOGGED_ROWS = 5000


def settle(doubt: "Doubt | None", policy: Policy, source: Source) -> None:
    """Raise the doubt's error, unless rows from the source dispel it."""
    if doubt is None or (isinstance(source, EnvRecipe) and source.spec.entry_point is None):
        return
    odds = -np.inf
    with closing(_samples(policy, source)) as samples:
        for rows, starts in samples:
            odds = doubt.log_odds_of_raw(rows, starts)
            if odds > doubt.ample_log_odds:
                return
    if odds < doubt.least_log_odds:
        raise doubt.error


def _samples(policy: Policy, source: Source) -> Generator[tuple[Transitions, Batch], None, None]:
    if isinstance(source, Transitions):
        rows = source[source.next_known] if source.next_known.any() else source
        spread = np.unique(np.linspace(0, len(rows) - 1, _LOGGED_ROWS).astype(int))
        firsts = source.starts if source.starts.sum() >= _STARTS else spread
        yield rows[spread], take(source.observations, firsts)
        return
    with Runner(source, policy, np.random.default_rng(0), progress=False) as runner:
        starts = runner.starts(range(_STARTS))
        for count, limit in _PLAYS:
            episodes = runner.play(range(count), min(limit, runner.time_limit or limit))
            yield to_transitions(episodes, *source_spaces(source)), starts
