"""The report and the command."""

import subprocess
import sys

from matplotlib.figure import Figure

from benchmarks.overview.shared import POLE, case, fitted, model, points
from gym_lstd import report


@case("`write_report`", "rows fitted", (2000, 20_000), "four Matplotlib scatter plots")
def write(n):
    value = fitted(n)

    def theirs():
        for _ in range(4):
            figure = Figure((4.8, 3.2), 170, layout="tight")
            figure.add_subplot().scatter(*points(500).T[:2])
            figure.savefig("plain.png")

    return lambda: report.write_report(value, "report.html"), theirs


@case("`gym-lstd evaluate`, a new process", "steps", (1000, 10_000), "a process that imports SB3")
def command(n):
    model().save("model.zip")

    def python(*arguments):
        return lambda: subprocess.run([sys.executable, "-c", *arguments], check=True, capture_output=True)

    program = "import sys, gym_lstd.cli; sys.exit(gym_lstd.cli.main())"
    return python(program, "evaluate", "model.zip", "--env", POLE, "--steps", str(n)), python(
        "import stable_baselines3"
    )
