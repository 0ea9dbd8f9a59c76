"""A value function along one or two coordinates of the observation."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator

from gym_lstd import spaces
from gym_lstd.checks import FloatArray, as_count
from gym_lstd.errors import InvalidInputError
from gym_lstd.evaluation import ValueFunction
from gym_lstd.explanations import Dependence
from gym_lstd.explanations.coordinates import Layout
from gym_lstd.report.axes import BLUE, GREY, axes_or_new, label, legend_above, require
from gym_lstd.spaces import Batch

_GRID_POINTS = {1: 200, 2: 40}
_BINS = 10
_NAMES_LISTED = 30
_CANDIDATES = 6
_WORTH_SHOWING = 0.1  # of the value's variance


def plot_value(
    value: ValueFunction,
    dims: int | str | Sequence[int | str] | None = None,
    ax: Axes | None = None,
    *,
    observations: object = None,
) -> Axes:
    """The value of real states as dots, over a slice that holds the other coordinates at a typical state.

    Args:
        dims: one or two coordinates, by name or by position in the flattened observation; by default the
            one that explains the most.
        observations: the states to show; by default some of those that the value was fitted on.
    """
    require(value, ValueFunction, "a value function")
    batch = value.examples if observations is None else spaces.as_batch(observations, value.observation_space)
    points, values, names = _flat(batch), value(batch), _coordinate_names(value)
    wanted = telling_dims(value)[:1] if dims is None else np.atleast_1d(np.array(dims, object)).tolist()
    chosen = [_position(dim, names) for dim in wanted]
    if len(chosen) not in _GRID_POINTS or len(set(chosen)) < len(chosen):
        raise InvalidInputError(
            f"dims is {dims!r}. Pass one coordinate of the observation, or two different ones."
        )

    ticks = [_ticks(points[:, dim], _GRID_POINTS[len(chosen)]) for dim in chosen]
    grid = np.meshgrid(*ticks)
    typical = spaces.take(batch, [_most_typical(points)] * len(ticks[0]))
    # Line by line, since a grid of large observations would not fit in memory.
    lines = np.stack([np.atleast_2d(axis) for axis in grid], axis=-1)
    heights = np.array([value(_moved(typical, chosen, line)) for line in lines])

    ax = axes_or_new(ax)
    if len(chosen) == 1:
        ax.scatter(points[:, chosen[0]], values, 10, GREY, alpha=0.6, linewidths=0, label="visited states")
        ax.plot(ticks[0], heights[0], color=BLUE, linewidth=2, label="the rest held fixed")
        ax.set_ylabel("value")
        legend_above(ax)
    else:
        colours = Normalize(min(values.min(), heights.min()), max(values.max(), heights.max()))
        mesh = ax.pcolormesh(*ticks, heights, norm=colours, shading="nearest")
        x, y = points[:, chosen].T
        ax.scatter(x, y, 12, values, norm=colours, edgecolors="white", linewidths=0.3)
        ax.figure.colorbar(mesh, ax=ax, label="value")
    for axis, dim in zip((ax.xaxis, ax.yaxis), chosen, strict=False):
        axis.set_label_text(label(names[dim]))
        axis.set_major_locator(MaxNLocator(6, integer=_is_whole(points[:, dim])))
    return ax


def plot_dependence(dependence: Dependence, ax: Axes | None = None) -> Axes:
    """The mean value as one coordinate varies, for one of the main entries of `value.dependence()`."""
    require(dependence, Dependence, "an entry of value.dependence()")
    if dependence.grid is None or dependence.values is None:
        raise InvalidInputError(
            f"{dependence.name} matters too little to have a curve. Use plot_value for it."
        )
    ax = axes_or_new(ax)
    ax.plot(dependence.grid, dependence.values, "o" if dependence.discrete else ".-", color=BLUE)
    ax.set(xlabel=label(dependence.name, 30), ylabel="mean value")
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=_is_whole(dependence.grid)))
    ax.yaxis.set_major_locator(MaxNLocator(4))
    return ax


def telling_dims(value: ValueFunction) -> list[int]:
    """The coordinate that alone explains most of the value, and a second if the value depends on one."""
    points, values = _flat(value.examples), value(value.examples)
    bins = np.array_split((values - values.mean())[np.argsort(points, axis=0)], min(_BINS, len(points)))
    explained = sum(part.sum(axis=0) ** 2 / len(part) for part in bins)
    explained = np.where(np.ptp(points, axis=0) > 0, explained, -1)
    first, *others = np.argsort(-explained, kind="stable")[:_CANDIDATES].tolist()
    # Among many coordinates some explain a little by chance, so a second must also move the value.
    shuffled = (_moved(value.examples, [dim], np.roll(points[:, [dim]], 1)) for dim in others)
    effects = np.array([np.mean((value(batch) - values) ** 2) for batch in shuffled])
    return [first, others[effects.argmax()]] if (effects > _WORTH_SHOWING * values.var()).any() else [first]


def _flat(batch: Batch) -> FloatArray:
    return np.hstack([array.reshape(len(array), -1) for array in spaces.leaves(batch)], dtype=np.float64)


def _coordinate_names(value: ValueFunction) -> list[str]:
    named = {one.index: one.name for one in Layout.of(value.observation_space, value.names).coordinates}
    size = spaces.item_size(value.examples)
    return [named.get(index, f"obs[{index}]") for index in range(size)]


def _position(dim: int | str, names: list[str]) -> int:
    if not isinstance(dim, str):
        return as_count(dim, "dims", minimum=0, maximum=len(names) - 1)
    if dim not in names:
        raise InvalidInputError(
            f"dims names {dim!r}. Pass a position, or one of {', '.join(names[:_NAMES_LISTED])}."
        )
    return names.index(dim)


def _is_whole(column: FloatArray) -> bool:
    return bool((column == column.round()).all())


def _ticks(column: FloatArray, count: int) -> FloatArray:
    """An even grid, but only the values seen where they are whole: nothing may lie between those."""
    if _is_whole(column):
        return np.unique(column)
    return np.linspace(column.min(), column.max(), count)


def _most_typical(points: FloatArray) -> int:
    distances = np.abs(points - np.median(points, axis=0)) / (points.std(axis=0) + 1e-300)
    return int(distances.sum(axis=1).argmin())


def _moved(states: Batch, dims: list[int], positions: FloatArray) -> Batch:
    """A copy of `states` with `dims` set to the rows of `positions`."""
    points = _flat(states)
    points[:, dims] = positions
    parts = iter(np.split(points, np.cumsum([array[0].size for array in spaces.leaves(states)]), axis=1))
    return spaces.map_batch(lambda array: next(parts).reshape(array.shape).astype(array.dtype), states)
