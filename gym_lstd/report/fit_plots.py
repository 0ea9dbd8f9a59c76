"""Plots of fits and results. Each draws on `ax`, or on a new figure, and returns the axes."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from gym_lstd.checks import FloatArray, as_count
from gym_lstd.control import GrowingResult, LSPIResult
from gym_lstd.errors import InvalidInputError, UnsupportedError
from gym_lstd.evaluation import CriticAudit, ValueFunction
from gym_lstd.report.axes import BLUE, GREY, ORANGE, axes_or_new, label, require
from gym_lstd.solvers import Fit, Path

_MOST_POINTS = 1500


def plot_path(
    path: Path, ax: Axes | None = None, *, names: Sequence[str] | None = None, top: int = 5
) -> Axes:
    """Standardised coefficients against lambda, with the `top` largest in colour and named."""
    require(path, Path, "the result of an estimator's path")
    order = np.argsort(-path.lams)
    lams, thetas = path.lams[order], np.array([path.fits[i].theta for i in order])
    if names is not None and len(names) != thetas.shape[1]:
        raise InvalidInputError(
            f"There are {len(names)} names. Pass one for each of {thetas.shape[1]} features."
        )
    # The mean favours features that enter early and stay over those that blow up at the end.
    sizes, top = np.abs(thetas).mean(axis=0), as_count(top, "top", minimum=0)
    active = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    ax = axes_or_new(ax)
    _lambda_axis(ax, lams)
    others = [np.column_stack([lams, thetas[:, column]]) for column in active[top:]]
    ax.add_collection(LineCollection(others, colors=GREY, linewidths=0.6, alpha=0.6))
    for column in active[:top]:
        ax.plot(
            lams, thetas[:, column], label=f"feature[{column}]" if names is None else label(names[column])
        )
    if len(active[:top]):
        ax.legend(fontsize="small", frameon=False)
    ax.set_ylabel("standardised coefficient")
    return ax


def plot_curve(fit: Fit | ValueFunction, ax: Axes | None = None) -> Axes:
    """The held-out score at each lambda that was tried, and the lambda that was used."""
    require(fit, Fit | ValueFunction, "a fit or a value function")
    if fit.curve is None:
        raise UnsupportedError(
            "No lambda was searched for, as it was given or the value is a table. Use lam=None."
        )
    ax = axes_or_new(ax)
    lams, scores = fit.curve.lams, fit.curve.scores
    _lambda_axis(ax, lams)
    ax.plot(lams, scores, "o-", color=BLUE, markersize=4)
    ax.axvline(fit.lam, color=ORANGE, linestyle="--", label=f"used: {fit.lam:.3g}")
    finite = scores[np.isfinite(scores)]
    if len(finite) and finite.max() > 20 * finite.min() > 0:
        ax.set_yscale("log")
    ax.set_ylabel("held-out score")
    ax.legend(frameon=False)
    return ax


def _lambda_axis(ax: Axes, lams: FloatArray) -> None:
    """Logarithmic, falling to the right as the fit grows, and with room for zero if that is there."""
    if lams.all():
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=lams[lams > 0].min(initial=1))
    ax.xaxis.set_inverted(True)
    ax.set_xlabel("lambda")


def plot_features(value: ValueFunction, ax: Axes | None = None, *, top: int = 10) -> Axes:
    """How much the `top` selected features move the value, coloured by the sign of their coefficients."""
    require(value, ValueFunction, "a value function")
    features = value.active_features[: as_count(top, "top")]
    sizes = -np.sort(-value.importance[value.coef != 0])[: len(features)]
    signs = np.sign([coef for _, coef in features])
    ax = axes_or_new(ax)
    for sign, colour, name in ((1, BLUE, "positive"), (-1, ORANGE, "negative")):
        if len(rows := np.flatnonzero(signs == sign)):
            ax.barh(rows, sizes[rows], color=colour, label=name)
    ax.set_yticks(range(len(features)), [label(name) for name, _ in features], fontsize="small")
    ax.yaxis.set_inverted(True)
    ax.set_xlabel("spread of its term")
    if features:
        ax.legend(loc="lower right", fontsize="small", frameon=False)
    return ax


def plot_audit(audit: CriticAudit, ax: Axes | None = None) -> Axes:
    """Our estimate, the critic and a constant against the returns that followed. Right is the diagonal."""
    require(audit, CriticAudit, "the result of audit_critic")
    ax = axes_or_new(ax)
    rows = np.random.default_rng(0).permutation(len(audit.returns))[:_MOST_POINTS]
    for name, values, error, colour in (
        ("critic", audit.critic, audit.critic_rmse, ORANGE),
        ("estimate", audit.estimate, audit.estimate_rmse, BLUE),
    ):
        if values is not None:
            text = f"{name}, RMSE {error:.3g}"
            # A return scatters round its state's value, so it belongs on the vertical axis.
            ax.scatter(values[rows], audit.returns[rows], 8, colour, alpha=0.4, linewidths=0, label=text)
    middle = float(audit.returns.mean())
    ax.axline((middle, middle), slope=1, color="black", linewidth=0.8)
    ax.axvline(middle, color=GREY, linestyle="--", label=f"a constant, RMSE {audit.constant_rmse:.3g}")
    ax.set(xlabel="predicted value", ylabel="return that followed")
    ax.legend(markerscale=2, fontsize="small", loc="upper left")
    return ax


def plot_lspi(result: LSPIResult | GrowingResult, ax: Axes | None = None) -> Axes:
    """The mean value and simulated return of each iteration, or for a growing batch each round's return."""
    require(result, LSPIResult | GrowingResult, "the result of lspi or growing_lspi")
    ax = axes_or_new(ax)
    if isinstance(result, GrowingResult):
        steps, returns = zip(*((one.n_steps, one.mean_return) for one in result.history), strict=True)
        ax.plot(steps, returns, "o-", color=BLUE)
        ax.set(xlabel="environment steps", ylabel="mean return while exploring")
        return ax
    numbers, scores = np.arange(1, len(result.history) + 1), np.array([one.score for one in result.history])
    ax.plot(numbers, [one.mean_value for one in result.history], "o-", color=BLUE, label="mean of best Q")
    if (simulated := ~np.isnan(scores)).any():
        ax.plot(numbers[simulated], scores[simulated], "s", color=ORANGE, label="simulated return")
    ax.axvline(result.best + 1, color=GREY, linestyle="--", label="returned")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel=f"iteration ({result.status})", ylabel="discounted return")
    ax.legend(frameon=False)
    return ax
