"""A ranking of checkpoints as a curve over training."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from gym_lstd.errors import UnsupportedError
from gym_lstd.evaluation import Ranked
from gym_lstd.report.axes import BLUE, GREY, ORANGE, axes_or_new, label, legend_above, require
from gym_lstd.summary.trust import is_supported

_MOST_RUNS = 5


@dataclass(frozen=True)
class Run:
    """Checkpoints whose names differ only in their last number, in the order of that number."""

    name: str
    points: Sequence[tuple[float, Ranked]]


def training_runs(ranking: Sequence[Ranked]) -> list[Run]:
    runs: dict[str, list[tuple[float, Ranked]]] = {}
    for one in ranking:
        # An unnamed policy is called "policy 3", which is its place in a list and no stage of training.
        parts = re.fullmatch(r"(?!policy \d+$)(.*?)(\d+(?:\.\d+)?)([^\d/\\]*)", one.name)
        if parts and one.score is not None and is_supported(one.score):
            runs.setdefault(f"{parts[1]}#{parts[3]}", []).append((float(parts[2]), one))
    found = [Run(name, sorted(points, key=lambda point: point[0])) for name, points in runs.items()]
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
        steps = [step for step, _ in run.points]
        scores = np.array(
            [(one.score.value, *one.score.interval(level)) for _, one in run.points if one.score]
        )
        name = None if len(runs) == 1 else label(PurePath(run.name).parent.name or run.name, 20)
        (line,) = ax.plot(steps, scores[:, 0], ".-", color=GREY if len(runs) == 1 else None, label=name)
        ax.vlines(steps, scores[:, 1], scores[:, 2], color=line.get_color(), alpha=0.5)
    points = [(step, one.score.value, one) for run in runs for step, one in run.points if one.score]
    for name, marker, colour, size, chosen in (
        ("tied", "o", BLUE, 30, [point for point in points if point[2].behind and point[2].tied_at(level)]),
        ("best", "*", ORANGE, 150, [point for point in points if point[2] is ranking[0]]),
    ):
        if chosen:
            x, y, _ = zip(*chosen, strict=True)
            ax.scatter(x, y, size, colour, marker=marker, zorder=3, label=name)
    _keep_the_curve_in_view(ax, [value for _, value, _ in points])
    ax.set_xlabel("training steps" if "step" in runs[0].name else "number in the name")
    ax.set_ylabel("value" if ranking[0].mean_return is None else "mean return")
    ax.xaxis.set_major_locator(MaxNLocator(6))
    if max(step for step, _, _ in points) >= 10_000:
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    legend_above(ax)
    return ax


def _keep_the_curve_in_view(ax: Axes, values: Sequence[float]) -> None:
    """A checkpoint that was dropped after two episodes has an interval that would flatten all the rest."""
    (bottom, top), spread = ax.get_ylim(), max(values) - min(values)
    if spread:
        ax.set_ylim(max(bottom, min(values) - spread / 2), min(top, max(values) + spread / 2))
