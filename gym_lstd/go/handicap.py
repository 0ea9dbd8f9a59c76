"""Where handicap stones go, as actions."""

import numpy as np

_EDGE_AVERSION = (0.8, 0.25, 0.02, 0.0)  # by line, where a stone on the next point counts 1


def most_fixed_stones(size: int) -> int:
    """The largest handicap for which the Go Text Protocol lays down places."""
    return 0 if size < 7 else 9 if size % 2 and size > 7 else 4


def _star_points(size: int, count: int) -> list[int]:
    near = 3 if size >= 12 else 2
    far, middle = size - 1 - near, size // 2
    stars = [(far, near), (near, far), (near, near), (far, far)]
    stars += [(middle, near), (middle, far), (far, middle), (near, middle)]
    stars = [*stars[: count - 1], (middle, middle)] if count > 4 and count % 2 else stars[:count]
    return [row * size + column for row, column in stars]


def handicap_stones(size: int, count: int) -> list[int]:
    """The protocol's star points, and after those the points least crowded by stones and edges."""
    stones = _star_points(size, min(count, most_fixed_stones(size)))
    places = np.column_stack(np.divmod(np.arange(size**2), size))
    from_edges = np.take(_EDGE_AVERSION, np.minimum(places, size - 1 - places), mode="clip").sum(axis=1)
    with np.errstate(divide="ignore"):  # a stone's own point is infinitely crowded
        pressure = np.linalg.norm(places[:, None] - places, axis=2) ** -3
    while len(stones) < count:
        stones.append(int(np.argmin(from_edges + pressure[stones].sum(axis=0))))
    return stones
