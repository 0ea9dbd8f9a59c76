"""What the Go tests share."""

import io

import numpy as np
from numba import njit

from gym_lstd.go import BLACK, WHITE, Game, serve_gtp
from gym_lstd.go.move_values import describe
from gym_lstd.go.playouts.features import as_gains
from gym_lstd.go.playouts.mogo import uniform_weights
from gym_lstd.go.playouts.odds import clear_tags, new_playout
from gym_lstd.go.playouts.policy import advance, begin, draw, list_features
from gym_lstd.go.playouts.tactics import tag_moves
from gym_lstd.go.shapes import new_survey
from gym_lstd_envs.go.board import N_POINTS


def position(diagram, to_play=BLACK, komi=0.5, last=None):
    """A game from rows of X, O and dots. `last` is then played by the other side."""
    rows = [[".XO".index(mark) for mark in row] for row in diagram.split()]
    game = Game(len(rows), komi).with_stones(rows)
    if last:
        game = game.with_turn(BLACK + WHITE - to_play)
        game.play(game.action(last))
    return game.with_turn(to_play)


def random_game(size, n_moves, rng):
    game = Game(size)
    for _ in range(n_moves):
        legal = game.legal_actions()[:-1].nonzero()[0]
        game.play(rng.choice(legal) if len(legal) else game.pass_action)
    return game


def talk(*commands):
    """The replies of a new engine to these commands."""
    replies = io.StringIO()
    serve_gtp(100, seed=0, commands=commands, replies=replies)
    assert replies.getvalue().endswith("\n\n")
    return replies.getvalue().split("\n\n")[:-1]


def shapes(game, actions):
    """A row of the prior's features for each action."""
    playout = new_playout(as_gains(uniform_weights()), np.random.default_rng(0))
    return describe(game.boards, game.points[actions], playout, new_survey())


@njit
def draws_and_features(boards, moves, points, playout, n_draws):
    """Play `moves` inside a playout. Then count draws, each from a turn begun anew, and list all features."""
    board, counts = boards[0], np.zeros(N_POINTS, dtype=np.int64)
    begin(board, playout)
    for move in moves:
        tag_moves(board, playout)
        draw(board, playout)
        advance(board, playout, move)
    for _ in range(n_draws):
        tag_moves(board, playout)
        counts[draw(board, playout)] += 1
        clear_tags(board, playout)
    found = np.full((len(points), 12), -1, dtype=np.int32)
    tag_moves(board, playout)
    for row in range(len(points)):
        list_features(board, playout, points[row], found[row])
    return counts, found
