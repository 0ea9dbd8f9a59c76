"""Fitting a value function with Dantzig-LSTD, as a table or on a dictionary of features."""

from gym_lstd.evaluation.fitting.fit import FitOptions, Fitted, fit_value

__all__ = ["FitOptions", "Fitted", "fit_value"]
