"""Train the Stable-Baselines3 checkpoints that the other benchmarks evaluate.

python benchmarks/evaluation/checkpoints.py FOLDER [RUN ...] writes FOLDER/RUN/rl_model_<steps>_steps.zip.
"""

import sys
from pathlib import Path

import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.env_util import make_vec_env

N_CHECKPOINTS = 20
_QUICK = {"n_steps": 256, "batch_size": 256, "learning_rate": 1e-3}
_CALM = _QUICK | {"policy_kwargs": {"log_std_init": -1}}

# The algorithm, its environment, the steps, the environments at once and the settings.
RUNS = {
    "lander": (PPO, "LunarLander-v3", 640_000, 16, _QUICK | {"gamma": 0.999, "gae_lambda": 0.98}),
    "hopper": (PPO, "Hopper-v5", 320_000, 8, _CALM),
    "reacher": (PPO, "Reacher-v5", 240_000, 8, _CALM | {"gamma": 0.9}),
    "cartpole": (PPO, "CartPole-v1", 16_000, 4, {"n_steps": 128, "batch_size": 128}),
    "acrobot": (PPO, "Acrobot-v1", 80_000, 8, _QUICK),
    "swimmer": (PPO, "Swimmer-v5", 80_000, 8, _CALM),
    "pusher": (PPO, "Pusher-v5", 80_000, 8, _CALM | {"gamma": 0.95}),
    "pendulum": (
        SAC,
        "Pendulum-v1",
        10_000,
        1,
        {"learning_rate": 1e-3, "policy_kwargs": {"net_arch": [64, 64]}},
    ),
}


def checkpoints(folder, run):
    """The files of a run, earliest first, trained if they are not there."""
    algorithm, env_id, n_steps, n_envs, settings = RUNS[run]
    home = Path(folder) / run
    if len(list(home.glob("*.zip"))) < N_CHECKPOINTS:
        saver = CheckpointCallback(n_steps // n_envs // N_CHECKPOINTS, str(home))
        algorithm("MlpPolicy", make_vec_env(env_id, n_envs, seed=0), seed=0, **settings).learn(n_steps, saver)
    return sorted(home.glob("*.zip"), key=lambda path: int(path.stem.split("_")[2]))[:N_CHECKPOINTS]


if __name__ == "__main__":
    torch.set_num_threads(1)
    for name in sys.argv[2:] or RUNS:
        print(name, len(checkpoints(sys.argv[1], name)), flush=True)
