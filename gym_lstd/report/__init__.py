"""Plots, which take and return Matplotlib axes, and the HTML report."""

from gym_lstd.report.fit_plots import plot_audit, plot_curve, plot_features, plot_lspi, plot_path
from gym_lstd.report.page import write_report
from gym_lstd.report.ranking_plots import plot_checkpoints
from gym_lstd.report.return_plots import plot_episodes, plot_returns
from gym_lstd.report.value_plots import plot_dependence, plot_value

__all__ = [
    "plot_audit",
    "plot_checkpoints",
    "plot_curve",
    "plot_dependence",
    "plot_episodes",
    "plot_features",
    "plot_lspi",
    "plot_path",
    "plot_returns",
    "plot_value",
    "write_report",
]
