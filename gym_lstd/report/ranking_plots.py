"""A ranking of checkpoints as a curve over training."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from gym_lstd.errors import UnsupportedError
from gym_lstd.inference import Estimate
from gym_lstd.ranking import Ranked
from gym_lstd.report.axes import BLUE, GREY, ORANGE, axes_or_new, label, legend_above, require
from gym_lstd.report.bars import visible_range
from gym_lstd.summary.trust import is_supported

_MOST_RUNS = 5


@dataclass(frozen=True)
class Point:
    step: float
    score: Estimate
    entry: Ranked

    def is_contender(self, level: float) -> bool:
        return self.entry.behind is not None and self.entry.tied_at(level) and is_supported(self.score)


@dataclass(frozen=True)
class Run:
    """Checkpoints whose names differ only in their last number, in the order of that number."""

    name: str
    points: Sequence[Point]


def training_runs(ranking: Sequence[Ranked]) -> list[Run]:
    runs: dict[str, list[Point]] = {}
    for one in ranking:
        # An unnamed policy is called "policy 3", which is its place in a list and no stage of training.
        parts = re.fullmatch(r"(?!policy \d+$)(.*?)(\d+(?:\.\d+)?)([^\d/\\]*)", one.name)
        if parts and one.score is not None:
            runs.setdefault(f"{parts[1]}#{parts[3]}", []).append(Point(float(parts[2]), one.score, one))
    found = [Run(name, sorted(points, key=lambda point: point.step)) for name, points in runs.items()]
    return [run for run in found if len(run.points) > 2][:_MOST_RUNS]


def plot_checkpoints(ranking: Sequence[Ranked], ax: Axes | None = None, *, level: float = 0.95) -> Axes:
    """Each checkpoint's return and interval against the last number in its name."""
    require(ranking, Sequence, "the result of rank or compare")
    for one in ranking:
        require(one, Ranked, "the result of rank or compare")
    if not (runs := training_runs(ranking)):
        raise UnsupportedError(
            "No three policies have names that differ only in a number. Name them as in model_5000_steps."
        )
    ax = axes_or_new(ax)
    for run in runs:
        name = None if len(runs) == 1 else label(PurePath(run.name).parent.name or run.name, 20)
        (line,) = ax.plot(*_places(run.points), ".-", color=GREY if len(runs) == 1 else None, label=name)
        for point in run.points:
            if is_supported(point.score):
                ax.vlines(point.step, *point.score.interval(level), color=line.get_color(), alpha=0.5)
    points = [point for run in runs for point in run.points]
    for name, marker, colour, size, chosen in (
        ("no interval", "x", GREY, 40, [point for point in points if not is_supported(point.score)]),
        ("tied", "o", BLUE, 30, [point for point in points if point.is_contender(level)]),
        ("best", "*", ORANGE, 150, [point for point in points if point.entry is ranking[0]]),
    ):
        if chosen:
            ax.scatter(*_places(chosen), size, colour, marker=marker, zorder=3, label=name)
    bottom, top = visible_range(sorted((point.score for point in points), key=float, reverse=True), level)
    if margin := (top - bottom) / 20:
        ax.set_ylim(bottom - margin, top + margin)
    ax.set_xlabel("training steps" if "step" in runs[0].name else "number in the name")
    ax.set_ylabel("value" if ranking[0].mean_return is None else "mean return")
    ax.xaxis.set_major_locator(MaxNLocator(6))
    if max(point.step for point in points) >= 10_000:
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    legend_above(ax)
    return ax


def _places(points: Sequence[Point]) -> tuple[list[float], list[float]]:
    return [point.step for point in points], [point.score.value for point in points]
