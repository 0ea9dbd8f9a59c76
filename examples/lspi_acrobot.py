"""Swing up the Acrobot from a few thousand steps, by collecting and improving in turn."""

import sys

import matplotlib.pyplot as plt

from gym_lstd.control import growing_lspi
from gym_lstd.report import plot_lspi

SIZE = (
    {"n_steps": 1200, "steps_per_round": 600, "max_iterations": 1}
    if "--quick" in sys.argv
    else {"n_steps": 3000}
)


def report(last_round):
    print(f"{last_round.n_steps:5} steps: mean return {last_round.mean_return:.0f} while exploring")


result = growing_lspi("Acrobot-v1", gamma=0.99, callback=report, seed=0, **SIZE)
result.policy.save("acrobot.npz")
plot_lspi(result)
plt.savefig("lspi_acrobot.png")
plt.close()
print("Wrote acrobot.npz and lspi_acrobot.png")
