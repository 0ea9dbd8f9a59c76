"""Plots of episode returns. Each draws on `ax`, or on a new figure, and returns the axes."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from gym_lstd.checks import FloatArray
from gym_lstd.evaluation import Evaluation
from gym_lstd.explanations import BadEpisode, Event
from gym_lstd.explanations.events import failures
from gym_lstd.report.axes import BLUE, GREY, INK, ORANGE, axes_or_new, label, legend_above, require
from gym_lstd.summary.trust import is_supported

_FEWEST_BINS, _MOST_BINS = 10, 40


def plot_returns(
    result: Evaluation, ax: Axes | None = None, *, event: Event = None, level: float = 0.95
) -> Axes:
    """How the returns of episodes are spread, with the mean's interval.

    Those with the `event`, which is given as to `result.explain`, are in orange.
    """
    require(result, Evaluation, "the result of evaluate")
    returns = result.returns
    assert not isinstance(result.distribution, str)
    shares, edges = 100 * result.distribution.weights, _bin_edges(returns)
    heights = np.histogram(returns, edges, weights=shares)[0]
    ax = axes_or_new(ax)
    ax.stairs(heights, edges, fill=True, color=BLUE, alpha=0.75)
    # Imagined episodes are not kept, nor all those of a very long run.
    if event is not None and not result.settings["off_policy"] and len(result.episodes) == len(returns):
        name, flags = failures(result.episodes, event, result.outcomes)
        marked = np.histogram(returns, edges, weights=shares * flags)[0]
        ax.stairs(marked, edges, fill=True, color=ORANGE, label=label(name, 20))
    ax.axvline(result.mean_return.value, color=INK, linewidth=1.2, label="mean")
    if is_supported(result.mean_return):
        ax.axvspan(
            *result.mean_return.interval(level),
            zorder=0,
            color=GREY,
            alpha=0.3,
            linewidth=0,
            label="its interval",
        )
    imagined = "imagined " if result.settings["off_policy"] else ""
    ax.set(xlabel="return of an episode", ylabel=f"% of {imagined}episodes")
    ax.xaxis.set_major_locator(MaxNLocator(6))
    legend_above(ax)
    return ax


def _bin_edges(returns: FloatArray) -> FloatArray:
    """Even bins. Whole-number returns get whole numbers of values in each, or some bins would stand out."""
    low, high = returns.min(), returns.max()
    count = int(np.clip(2 * np.sqrt(len(returns)), _FEWEST_BINS, _MOST_BINS))
    if high - low <= 1e-9 * abs(high):
        return np.asarray(low + np.linspace(-1, 1, 2 * _FEWEST_BINS) * max(abs(low) / 10, 1))
    if (returns == returns.round()).all():
        width = np.ceil((high - low + 1) / count)
        return np.asarray(low - 0.5 + width * np.arange(np.ceil((high - low + 1) / width) + 1))
    return np.linspace(low, high, count + 1)


def plot_episodes(episodes: Sequence[BadEpisode], ax: Axes | None = None) -> Axes:
    """The return that each episode was heading for as it went on, with a dot where it was lost."""
    require(episodes, Sequence, "the list from result.worst()")
    ax = axes_or_new(ax)
    for bad in episodes:
        require(bad, BadEpisode, "the list from result.worst()")
        (line,) = ax.plot(bad.outlook, linewidth=1.5, label=f"episode {bad.index}")
        if bad.lost_at is not None:
            ax.plot(bad.lost_at, bad.outlook[bad.lost_at], "o", color=line.get_color(), markeredgecolor=INK)
    ax.set(xlabel="step", ylabel="reward so far + value")
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    legend_above(ax)
    return ax
