"""Learning everything that the player knows, from its own games.

The first games are those of a player with no prior and uniform playouts. After each round, the prior and the
playouts are fitted afresh to the latest games, and the next round is played with them.
"""

import os
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from gym_lstd.checks import FloatArray, IntArray, as_count
from gym_lstd.errors import InvalidInputError
from gym_lstd.go.move_values import fit_moves
from gym_lstd.go.player import MAX_SIMULATIONS
from gym_lstd.go.playouts.balancing import Lessons, fit_playouts
from gym_lstd.go.point_values import point_values
from gym_lstd.go.prior import Prior
from gym_lstd.go.self_play import Record, preferences, self_play
from gym_lstd.progress import progress_bar
from gym_lstd_envs.go.board import BOARD

_MAX_GAMES = 5000
_ROUND_ENDS = (0.04, 0.08, 0.16, 0.3, 0.55, 1.0)  # as shares of the games
_FORGOTTEN = 0.3  # the share of the games so far that is left out of a fit, as too weak
_MAX_FITTED_GAMES = 1000
_STEPS_PER_GAME = 5  # of balancing
_DRAWS, _IMITATED_POWER = 8, 3.0


def train_prior(
    output: str | os.PathLike[str] | None = None,
    games: int = 1000,
    simulations: int = 600,
    seed: int = 0,
    n_jobs: int | None = None,
) -> Prior:
    """Learn a prior and playouts from 9 x 9 self-play, and save them to `output` if given.

    The defaults made the weights that ship. `n_jobs` joblib workers play the games and make the fits.
    """
    games = as_count(games, "games", maximum=_MAX_GAMES)
    simulations = as_count(simulations, "simulations", minimum=10, maximum=MAX_SIMULATIONS)
    if output is not None and (Path(output).is_dir() or not os.access(Path(output).parent, os.W_OK)):
        raise InvalidInputError(f"Cannot write {output}. Pass a file name in a folder that exists.")
    rng = np.random.default_rng(as_count(seed, "seed", minimum=0))
    records: list[Record] = []
    prior = None
    with progress_bar("Playing", games) as bar:
        for n_games in sorted({max(round(share * games), 1) for share in _ROUND_ENDS}):
            jobs = (
                delayed(self_play)(prior, simulations, stream) for stream in rng.spawn(n_games - len(records))
            )
            for record in Parallel(n_jobs, return_as="generator")(jobs):
                records.append(record)
                bar.update()
            recent = records[int(_FORGOTTEN * n_games) :][-_MAX_FITTED_GAMES:]
            fits = (delayed(fit)(recent, *rng.spawn(1)) for fit in (fit_moves, _fit_playouts))
            moves, playouts = Parallel(n_jobs)(fits)
            prior = Prior(*moves, *playouts)
    assert prior is not None
    if output is not None:
        prior.save(output)
    return prior


def _fit_playouts(records: list[Record], rng: np.random.Generator) -> tuple[IntArray, FloatArray]:
    weights = fit_playouts(_lessons(records, rng), _STEPS_PER_GAME * len(records), rng)
    return np.flatnonzero(weights), weights[weights != 0]


def _lessons(records: list[Record], rng: np.random.Generator) -> Lessons:
    owners = np.concatenate(point_values(records, rng))
    lessons = Lessons(np.zeros(len(owners), BOARD), np.zeros((len(owners), _DRAWS), dtype=np.int64), owners)
    turns = (turn for record in records for turn in zip(record.positions(), record.analyses, strict=True))
    for index, (game, analysis) in enumerate(turns):
        lessons.boards[index] = game.boards[0]
        actions = rng.choice(analysis.actions, _DRAWS, p=preferences(analysis, _IMITATED_POWER))
        lessons.moves[index] = game.points[actions]
    return lessons
