"""What the plots share."""

from types import UnionType

from matplotlib.axes import Axes

from gym_lstd.display import printable
from gym_lstd.errors import InvalidInputError

BLUE, ORANGE, GREY, INK = "#1f66a8", "#d9701a", "#8a929c", "#1c232b"


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def label(text: str, longest: int = 44) -> str:
    """A user's text, short enough for an axis, and with no dollar sign left to start a formula."""
    short = text if len(text) <= longest else f"{text[: longest - 1]}…"
    # A legend leaves out any label that starts with an underscore.
    return " " * short.startswith("_") + printable(short).replace("$", r"\$")


def legend_above(ax: Axes) -> None:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(
            loc="lower center",
            bbox_to_anchor=(0.5, 1),
            ncols=3,
            fontsize="small",
            frameon=False,
            columnspacing=1,
        )


def require(subject: object, kind: type | UnionType, wanted: str) -> None:
    if not isinstance(subject, kind):
        raise InvalidInputError(f"Cannot show a {type(subject).__name__} here. Pass {wanted}.")
