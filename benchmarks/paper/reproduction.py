"""Time the whole reproduction. Arguments: the output folder, and the number of workers (default 2)."""

import sys
import time

from gym_lstd.paper import reproduce

if __name__ == "__main__":
    n_jobs = int(sys.argv[2]) if len(sys.argv) > 2 else 2
    wall, cpu = time.perf_counter(), time.process_time()
    print(reproduce(sys.argv[1], n_jobs=n_jobs))
    print(f"{time.perf_counter() - wall:.0f} s of wall time on {n_jobs} workers")
    if n_jobs == 1:
        print(f"{time.process_time() - cpu:.0f} s of CPU time")
