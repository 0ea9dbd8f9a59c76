"""The options that commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

POLICY_HELP = (
    "A Stable-Baselines3 .zip or rl-zoo3 run folder (loading it runs the code in it), a policy saved by "
    "lspi, module:name or file.py:name for a function, or the column of --data that holds its actions."
)

OnePolicy = Annotated[str | None, Argument(metavar="POLICY", help=POLICY_HELP, show_default=False)]

Env = Annotated[
    str | None, Option(metavar="ID", help="An environment id, or module:EnvId. By default a zoo run's own.")
]
EnvKwargs = Annotated[
    list[str] | None,
    Option(metavar="KEY=VALUE", help="An argument of the environment; repeat it, or give one JSON object."),
]
Steps = Annotated[int | None, Option(metavar="N", help="Steps to run in the environment.  [default: 10000]")]

Data = Annotated[
    str | None,
    Option(
        metavar="PATH",
        help="A log instead of --env: CSV, JSON Lines, Parquet or .npz, a folder or glob of those, a Minari "
        "dataset, or a Stable-Baselines3 replay buffer's .pkl (loading it runs the code in it).",
    ),
]
Column = Annotated[
    list[str] | None,
    Option(
        metavar="ROLE=NAME", help="A column of --data, as in reward=profit or observation=x,y; repeat it."
    ),
]
TimeLimit = Annotated[int | None, Option(metavar="N", help="The step at which episodes in --data were cut.")]
Decimal = Annotated[str | None, Option(metavar="MARK", help="The decimal mark of --data, if it is unclear.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The text encoding of --data, if not UTF-8.")]

Deterministic = Annotated[
    bool,
    Option("--deterministic/--stochastic", help="Play a model's most likely action, or sample its actions."),
]
VecNormalize = Annotated[
    Path | None, Option(metavar="FILE", help="The model's VecNormalize statistics (loading runs code too).")
]
NoVecNormalize = Annotated[bool, Option("--no-vec-normalize", help="The model takes raw observations.")]
Algorithm = Annotated[
    str | None,
    Option(metavar="NAME", help="The model's algorithm, such as PPO. By default read from the file."),
]

Horizon = Annotated[
    int | None, Option(metavar="N", help="The most steps that count. For returns, by default the time limit.")
]
Events = Annotated[
    list[str] | None,
    Option(
        "--event",
        metavar="[NAME=]TEST",
        help="Something to count in episodes: terminated, truncated, a key of the last info, a comparison "
        "such as 'last_reward<=-100', or module:function. Repeat it for more.",
    ),
]
Names = Annotated[str | None, Option(metavar="X,Y,...", help="Names for the observation's coordinates.")]
Features = Annotated[
    str,
    Option(metavar="NAME", help="auto, network (a model's last hidden layer), or module:name for your own."),
]
Level = Annotated[float, Option(metavar="P", min=0.01, max=0.999999, help="The confidence of intervals.")]
Seed = Annotated[int, Option(metavar="N", help="The same seed gives the same result.")]
Jobs = Annotated[int | None, Option(metavar="N", help="Workers; -1 for all cores. The result is the same.")]

Report = Annotated[Path | None, Option(metavar="FILE", help="Write an HTML report.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object instead of text.")]
Force = Annotated[bool, Option("--force", help="Replace an output file even if it is of another kind.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show no progress, nor how --data was read.")]


@dataclass
class Invocation:
    arguments: list[str]
    traceback: bool = False


def given(**options: object) -> dict[str, Any]:
    """The options that were passed, so that the library's defaults hold for the rest."""
    return {name: value for name, value in options.items() if value is not None}
