"""The plots of a report, as images to embed."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any

from matplotlib import style
from matplotlib.figure import Figure

_STYLE: list[Any] = ["default", {"axes.spines.top": False, "axes.spines.right": False}]
_DOTS_PER_INCH = 160


def picture(
    plot: Callable[..., object],
    *arguments: object,
    inches: tuple[float, float] = (4.6, 3.0),
    **keywords: object,
) -> str:
    """What `plot` draws, as the address of a PNG that holds its own data."""
    with style.context(_STYLE), warnings.catch_warnings():
        # A name in a script that the font lacks can still be read in the page's own text.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        # A bare Figure leaves the user's backend and open figures alone.
        figure, file = Figure(inches, _DOTS_PER_INCH), io.BytesIO()
        plot(*arguments, ax=figure.add_subplot(), **keywords)
        figure.tight_layout(pad=0.5)
        figure.set_layout_engine(None)  # or saving would draw it twice
        figure.savefig(file, format="png", metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode("ascii")
