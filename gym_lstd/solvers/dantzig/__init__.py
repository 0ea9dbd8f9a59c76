"""Dantzig-LSTD and the certified solver of its linear programme.

Read `programme` (the problem and its certificate), `solver` (which engine runs when) and `working_set`; then
the two engines, `highs` and `tableau`, and last the compiled loops of the tableau, `pivots` and `sweeps`.
"""

from gym_lstd.solvers.dantzig.estimator import DantzigLSTD
from gym_lstd.solvers.dantzig.solver import propose_dantzig, solve_dantzig

__all__ = ["DantzigLSTD", "propose_dantzig", "solve_dantzig"]
