"""Draw readme.png from the lander of the tutorial on failures. Needs gymnasium[box2d]."""

from pathlib import Path

import gymnasium as gym
import matplotlib.pyplot as plt
from gymnasium.envs.box2d.lunar_lander import heuristic

import gym_lstd
from gym_lstd.report import plot_episodes, plot_returns

if __name__ == "__main__":
    lander = gym.make("LunarLander-v3")
    result = gym_lstd.evaluate(
        lambda observation: heuristic(lander, observation),
        "LunarLander-v3",
        n_steps=60_000,
        env_kwargs={"enable_wind": True, "wind_power": 8.0, "turbulence_power": 1.0},
        events={"crash": lambda episode: episode.rewards[-1] == -100},
    )
    plt.rcParams.update({"axes.spines.top": False, "axes.spines.right": False})
    figure, (left, right) = plt.subplots(1, 2, figsize=(11, 3.7), layout="constrained")
    plot_returns(result, left, event="crash")
    plot_episodes(result.worst(), right)
    figure.savefig(Path(__file__).with_suffix(".png"), dpi=130)
