"""The commands that learn or play: lspi, reproduce, gtp and train-go-prior."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from gym_lstd.cli import files
from gym_lstd.cli import options as o
from gym_lstd.cli.inputs import Inputs, Log
from gym_lstd.cli.output import Answer, answering, salvaging

if TYPE_CHECKING:
    from gym_lstd.control import GrowingResult, LSPIResult
    from gym_lstd.transitions import Transitions

_REPRODUCED = (".png", ".md", ".json")
_Simulations = Annotated[int | None, Option(metavar="N", help="Simulations for each move.")]


def lspi(
    gamma: Annotated[float, Option(metavar="G", help="The discount.")],
    save: Annotated[Path, Option(metavar="FILE", help="Where to save the policy, as a .npz.")],
    data: o.Data = None,
    column: o.Column = None,
    time_limit: o.TimeLimit = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = None,
    env: Annotated[str | None, Option(metavar="ID", help="An environment id, or module:EnvId.")] = None,
    env_kwargs: o.EnvKwargs = None,
    steps: o.Steps = None,
    seed: o.Seed = 0,
    action_grid: Annotated[
        int | None, Option(metavar="N", help="For continuous actions, the levels in each dimension.")
    ] = None,
    horizon: Annotated[
        int | None, Option(metavar="N", help="The steps of an episode that count; by default the time limit.")
    ] = None,
    max_iterations: Annotated[int | None, Option(metavar="N", help="The most iterations of one run.")] = None,
    as_json: o.Json = False,
    force: o.Force = False,
    quiet: o.Quiet = False,
) -> None:
    """Learn a policy by least-squares policy iteration.

    It learns from --data alone, or in --env by collecting and improving in turn. The saved policy is a
    POLICY for the other commands. From --data it also estimates the gain over the policy that made the log.

    \b
    Example:
      gym-lstd lspi --data logged.npz --gamma 0.99 --save policy.npz
    """
    files.require_outputs([(save, files.POLICY)], inputs=[data], force=force)
    inputs = Inputs(env, env_kwargs, Log(data, column, time_limit, decimal, encoding), quiet=quiet)
    if data and (steps is not None or env_kwargs):
        raise BadParameter("--steps and --env-kwargs apply to --env only.")
    with answering(as_json) as answer:
        from gym_lstd import control

        def present_growth(grown: "GrowingResult | Transitions") -> None:
            if isinstance(grown, control.GrowingResult):
                rounds = grown.history
                answer.values["rounds"] = [
                    {"n_steps": r.n_steps, "mean_return": r.mean_return} for r in rounds
                ]
                answer.lines += [
                    f"{r.n_steps:>9,} steps: mean return {r.mean_return:.4g} while exploring" for r in rounds
                ]
                _present_policy(answer, rounds[-1].result, save, from_log=False)

        source = inputs.source()
        shared = o.given(horizon=horizon, action_grid=action_grid, max_iterations=max_iterations, seed=seed)
        shared["progress"] = False if quiet else None
        if data:
            _present_policy(answer, control.lspi(source, gamma, **shared), save, from_log=True)
            return
        growth = o.given(n_steps=steps, env_kwargs=inputs.keywords(None)["env_kwargs"])
        with salvaging(answer, present_growth):
            grown = control.growing_lspi(source, gamma, **growth, **shared)
        present_growth(grown)


def _present_policy(answer: Answer, result: "LSPIResult", save: Path, *, from_log: bool) -> None:
    from gym_lstd.control.result import NO_GOAL
    from gym_lstd.summary.results import plain

    best, count = result.history[result.best], len(result.history)
    answer.values |= {"status": result.status, "n_iterations": count, "best": result.best}
    answer.values |= {"lam": result.lam, "n_active": best.n_active, "simulated_return": best.score}
    answer.lines.append(
        f"Status: {result.status}. Kept iteration {result.best + 1} of {count}, "
        f"with {best.n_active:,} weights in use at lambda {result.lam:.3g}"
    )
    answer.lines.append(repr(result.policy))
    # A growing batch has no one logger to compare with.
    concerns = result.concerns if from_log else [] if result.goal_seen else [NO_GOAL]
    answer.values |= {"goal_seen": result.goal_seen, "concerns": concerns}
    if from_log:
        answer.values["gain"] = plain(result.gain, level=0.95)
        answer.lines.append(f"Gain over the logger: {result.gain_in_words}")
    answer.lines += concerns
    answer.write({"saved": (save, result.policy.save)})


def reproduce(
    output: Annotated[Path, Argument(metavar="FOLDER", help="Where to write the results.")] = Path(
        "reproduction"
    ),
    only: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="figure_1, figure_2, table_2 or figure_3; may be repeated."),
    ] = None,
    quick: Annotated[
        bool, Option("--quick", help="A few small runs, not comparable with the paper.")
    ] = False,
    seed: o.Seed = 0,
    jobs: o.Jobs = -1,
    as_json: o.Json = False,
    force: o.Force = False,
    quiet: o.Quiet = False,
) -> None:
    """Rerun the experiments of the Dantzig-LSTD paper.

    It writes the figures and table of Geist et al. (2012), with every run's numbers, in several minutes.
    """
    with answering(as_json) as answer:
        from gym_lstd import paper

        progress, names = False if quiet else None, only or paper.EXPERIMENTS
        written = [output / f"{name}{suffix}" for name in dict.fromkeys(names) for suffix in _REPRODUCED]
        files.require_outputs([(file, files.REPRODUCED) for file in written if file.exists()], force=force)
        done = paper.reproduce(
            output, n_jobs=jobs, quick=quick, seed=seed, progress=progress, experiments=names
        )
        answer.lines.append(done.text)
        answer.values |= {"results": done.results, "files": [str(file) for file in done.files]}


def gtp(
    simulations: _Simulations = None,
    seed: Annotated[int | None, Option(metavar="N", help="The same seed gives the same moves.")] = None,
    prior: Annotated[
        Path | None, Option(metavar="FILE", help="Weights from train-go-prior, instead of those that ship.")
    ] = None,
) -> None:
    """Play Go over the Go Text Protocol.

    It reads commands from standard input, as GoGui, Sabaki and twogtp send them.
    """
    from gym_lstd.go import serve_gtp

    serve_gtp(**o.given(simulations=simulations, seed=seed, prior=prior))


def train_go_prior(
    output: Annotated[Path, Argument(metavar="OUTPUT", help="Where to save the weights, as a .npz.")],
    games: Annotated[int | None, Option(metavar="N", help="Games of self-play.")] = None,
    simulations: _Simulations = None,
    seed: o.Seed = 0,
    jobs: o.Jobs = None,
    as_json: o.Json = False,
    force: o.Force = False,
) -> None:
    """Learn the Go player's prior and playouts from self-play.

    The defaults made the weights that ship, and take about 35 CPU minutes.
    """
    files.require_outputs([(output, files.PRIOR)], force=force)
    with answering(as_json) as answer:
        from gym_lstd.go import train_prior

        prior = train_prior(output, **o.given(games=games, simulations=simulations), seed=seed, n_jobs=jobs)
        answer.lines.append(str(prior))
        answer.values["n_weights"] = len(prior.weights)
        answer.wrote("saved", output)
