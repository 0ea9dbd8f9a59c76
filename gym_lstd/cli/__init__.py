"""The `gym-lstd` command. Each subcommand imports what it needs when it runs, so that `--help` is quick."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import gym_lstd
from gym_lstd.cli import collecting, evaluating, learning, ranking
from gym_lstd.cli.env_kwargs import mentioned_values
from gym_lstd.cli.flags import with_flags
from gym_lstd.cli.options import Invocation
from gym_lstd.errors import GymLSTDError
from gym_lstd.redaction import without_secrets

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for _command in (
    evaluating.evaluate,
    ranking.rank,
    ranking.compare,
    collecting.collect,
    learning.lspi,
    learning.reproduce,
    learning.gtp,
    learning.train_go_prior,
):
    app.command()(_command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"gym-lstd {gym_lstd.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    context: typer.Context,
    traceback: Annotated[bool, typer.Option("--traceback", help="Show where an error came from.")] = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """What is this policy worth, from which states, and how sure are we?

    \b
    Example:
      gym-lstd evaluate model.zip --env CartPole-v1 --report report.html

    Loading a Stable-Baselines3 file runs the code in it. Load only what you trust.
    """
    context.obj.traceback = traceback


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status: 0, 1 for an error, 2 for wrong usage, 130 for Ctrl-C."""
    invocation = Invocation(list(sys.argv[1:] if arguments is None else arguments))
    try:
        status = app(invocation.arguments or ["--help"], "gym-lstd", standalone_mode=False, obj=invocation)
    except Exception as error:  # a user's environment or policy can raise anything
        if invocation.traceback:
            raise
        message = without_secrets(_explain(error), mentioned_values(invocation.arguments))
        print("error:", *message.split(), file=sys.stderr)
        return int(getattr(error, "exit_code", 1))
    return int(status or 0)


def _explain(error: Exception) -> str:
    if isinstance(error, GymLSTDError):
        return with_flags(str(error))
    if hasattr(error, "format_message"):
        return f"{error.format_message().rstrip('.')}. See --help."
    return f"{type(error).__name__}: {str(error).rstrip('.')}. Run gym-lstd --traceback ... to see where."
