"""What importing the package and asking for help cost, in fresh processes, in wall and CPU time."""

import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import print_table

REPEATS = 15
ADDED = """
import gymnasium, time
wall, cpu = time.perf_counter(), time.process_time()
import gym_lstd
print(time.perf_counter() - wall, time.process_time() - cpu)
"""


def clocks():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return np.array([time.perf_counter(), children.ru_utime + children.ru_stime])


def seconds(*command):
    start = clocks()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return clocks() - start


if __name__ == "__main__":
    python, program = sys.executable, Path(sys.executable).with_name("gym-lstd")
    cases = {
        "`import gymnasium`, whole process": lambda: seconds(python, "-c", "import gymnasium"),
        "what `import gym_lstd` adds": lambda: list(
            map(float, subprocess.check_output([python, "-c", ADDED]).split())
        ),
        "`gym-lstd --help`, whole process": lambda: seconds(program, "--help"),
    }
    rows = ((name, *np.min([run() for _ in range(REPEATS)], axis=0)) for name, run in cases.items())
    print_table([f"best of {REPEATS}", "wall s", "CPU s"], rows)
