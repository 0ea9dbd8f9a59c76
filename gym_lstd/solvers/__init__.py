"""Linear value functions from feature matrices: the problem, the estimators and the choice of lambda."""

from gym_lstd.solvers.bound import ResidualBound
from gym_lstd.solvers.dantzig import DantzigLSTD, solve_dantzig
from gym_lstd.solvers.estimator import Estimator
from gym_lstd.solvers.homotopy import PMatrixError
from gym_lstd.solvers.lasso import L1LSTD
from gym_lstd.solvers.lasso_td import LassoTD
from gym_lstd.solvers.lstd import LSTD
from gym_lstd.solvers.problem import Fold, Problem
from gym_lstd.solvers.projected import L1PBR, L21LSTD, L22LSTD
from gym_lstd.solvers.results import Certificate, Curve, Fit, Path, Solution
from gym_lstd.solvers.ridge import RidgeLSTD
from gym_lstd.solvers.selection import J1, J2, CrossValidation

__all__ = [
    "J1",
    "J2",
    "L1LSTD",
    "L1PBR",
    "L21LSTD",
    "L22LSTD",
    "LSTD",
    "Certificate",
    "CrossValidation",
    "Curve",
    "DantzigLSTD",
    "Estimator",
    "Fit",
    "Fold",
    "LassoTD",
    "PMatrixError",
    "Path",
    "Problem",
    "ResidualBound",
    "RidgeLSTD",
    "Solution",
    "solve_dantzig",
]
