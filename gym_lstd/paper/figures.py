"""The paper's three figures and its table, from plain results."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

PAPER_TABLE_2 = {
    "ridge, oracle": (2.82, 0.58),
    "LASSO-TD, oracle": (0.26, 0.10),
    "l1-LSTD, J1": (4.14, 0.84),
    "l1-LSTD, J2": (0.34, 0.12),
    "D-LSTD, J1": (0.65, 0.18),
    "D-LSTD, J2": (0.23, 0.11),
}
_STYLES = {
    "zero": ("#888888", "x"),
    "ridge": ("#E69F00", "s"),
    "l1-LSTD": ("#009E73", "^"),
    "LASSO-TD": ("#CC79A7", "D"),
    "D-LSTD": ("#0072B2", "o"),
}


Point: TypeAlias = Mapping[str, Any]  # one setting's numbers, as they are written to JSON


def figure_1(paths: Mapping[str, Point]) -> Figure:
    """Regularisation paths of the two-state problem: a row per distribution, a column per estimator."""
    figure = Figure((8, 4.6), layout="constrained")
    grid = figure.subplots(2, 3, sharex=True, sharey="row")
    for row, (setting, by_estimator) in zip(grid, paths.items(), strict=True):
        for axes, (name, points) in zip(row, by_estimator.items(), strict=True):
            axes.plot(*np.transpose(points), ".", color=_STYLES[name][0], markersize=4)
            axes.set_title(f"{name}, {setting}", fontsize=10)
            axes.grid(alpha=0.3)
        row[0].set_ylabel(r"$\theta$")
    for axes in grid[-1]:
        axes.set_xlabel(r"$\lambda$")
    return figure


def figure_2(points: Sequence[Point]) -> Figure:
    """On-policy error against the number of noise features."""
    figure = Figure((6.4, 4), layout="constrained")
    axes = figure.subplots()
    _draw_errors(axes, points, "n_noise", [name for name in _STYLES if name != "zero"], power=1)
    axes.set(xlabel="noise features", ylabel="mean squared error", title="On-policy, oracle lambda")
    return figure


def figure_3(points: Sequence[Point]) -> Figure:
    """Off-policy error against the distance of the sampling distribution from the stationary one."""
    figure = Figure((6.4, 4), layout="constrained")
    axes = figure.subplots()
    _draw_errors(axes, points, "alpha", list(_STYLES), power=0.5)
    axes.set(xlabel=r"$\alpha$", ylabel=r"$\|\hat V - V\|_{\mu_\alpha}$", title="Off-policy, oracle lambda")
    return figure


def table_2(errors: dict[str, list[float]]) -> str:
    """Mean and standard deviation of each row's error beside the paper's, in Markdown."""
    lines = ["| estimator and choice of lambda | mean squared error | paper |", "| --- | --- | --- |"]
    for name, runs in errors.items():
        paper = "{:.2f} ± {:.2f}".format(*PAPER_TABLE_2[name]) if name in PAPER_TABLE_2 else ""
        lines.append(f"| {name} | {np.mean(runs):.2f} ± {np.std(runs, ddof=1):.2f} | {paper} |")
    return "\n".join(lines) + "\n"


def _draw_errors(axes: Axes, points: Sequence[Point], x: str, names: list[str], power: float) -> None:
    """The mean over runs of each error to this power, with its standard error."""
    places = [point[x] for point in points]
    for name in names:
        runs = np.array([point["errors"][name] for point in points]) ** power
        spread = runs.std(axis=1, ddof=1) / np.sqrt(runs.shape[1])
        colour, marker = _STYLES[name]
        axes.errorbar(places, runs.mean(axis=1), spread, color=colour, marker=marker, capsize=3, label=name)
    axes.set(yscale="log", xticks=places)
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
