"""The `collect` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import gym_lstd
from gym_lstd.cli import files
from gym_lstd.cli import options as o
from gym_lstd.cli.inputs import Inputs, Log, as_names
from gym_lstd.cli.output import answering, salvaging

if TYPE_CHECKING:
    from gym_lstd.transitions import Transitions


def collect(
    save: Annotated[Path, Option(metavar="FILE", help="Where to save them: a .npz, .csv or .parquet.")],
    policy: o.OnePolicy = None,
    env: o.Env = None,
    env_kwargs: o.EnvKwargs = None,
    steps: o.Steps = None,
    names: o.Names = None,
    deterministic: o.Deterministic = False,
    vec_normalize: o.VecNormalize = None,
    no_vec_normalize: o.NoVecNormalize = False,
    algorithm: o.Algorithm = None,
    seed: o.Seed = 0,
    jobs: o.Jobs = None,
    as_json: o.Json = False,
    force: o.Force = False,
    quiet: o.Quiet = False,
) -> None:
    """Run a policy and save its transitions.

    Without POLICY it acts at random.

    \b
    Example:
      gym-lstd collect model.zip --env CartPole-v1 --steps 50000 --save logged.npz
    """
    inputs = Inputs(env, env_kwargs, Log(), algorithm, vec_normalize, no_vec_normalize, quiet)
    files.require_outputs([(save, files.TRANSITIONS)], inputs=[policy, *inputs.files], force=force)
    with answering(as_json) as answer:

        def present(batch: "Transitions") -> None:
            n_episodes, mean_reward = batch.n_episodes, float(batch.rewards.mean())
            answer.values |= {"n_steps": len(batch), "n_episodes": n_episodes, "mean_reward": mean_reward}
            answer.lines.append(
                f"{len(batch):,} steps in {n_episodes:,} episodes, mean reward {mean_reward:.4g}"
            )
            answer.write({"saved": (save, (batch.replace(names=as_names(names)) if names else batch).save)})

        actor = inputs.policy(policy)
        with salvaging(answer, present):
            batch = gym_lstd.collect(
                inputs.source(actor),
                actor,
                **o.given(n_steps=steps),
                **inputs.keywords(actor),
                seed=seed,
                deterministic=deterministic,
                n_jobs=jobs,
            )
        present(batch)
