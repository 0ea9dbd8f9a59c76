"""A Go player in the manner of MoGo, on the library's tree search, with a prior learned by Dantzig-LSTD.

Read `playouts`, `shapes` (with `ladders`), `simulations` and `player` for the search; `training` (with
`self_play`, `move_values` and `point_values`) and `prior` for what it learns; `gtp` for the protocol. The
rules are in `gym_lstd_envs.go`.
"""

from gym_lstd.go.gtp import serve_gtp
from gym_lstd.go.ownership import dead_stones
from gym_lstd.go.player import Analysis, GoPlayer
from gym_lstd.go.prior import Prior
from gym_lstd.go.training import train_prior
from gym_lstd_envs.go import BLACK, WHITE, Game

__all__ = [
    "BLACK",
    "WHITE",
    "Analysis",
    "Game",
    "GoPlayer",
    "Prior",
    "dead_stones",
    "serve_gtp",
    "train_prior",
]
