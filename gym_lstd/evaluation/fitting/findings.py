"""What a table or a linear fit hands back, before it is dressed as a `ValueFunction`."""

from dataclasses import dataclass

from gym_lstd.checks import FloatArray
from gym_lstd.evaluation.diagnostics import Diagnostics
from gym_lstd.evaluation.fitting.sample import Sample
from gym_lstd.evaluation.state_errors import StateErrors
from gym_lstd.features import FeatureMap
from gym_lstd.features.actions import Advantage
from gym_lstd.inference import Estimate
from gym_lstd.solvers import Curve


@dataclass(frozen=True, eq=False)
class Findings:
    """A fitted value, `features(s) @ coef + intercept`, and its mean over the start states if there are any.

    `errors` are the held-out Bellman errors of the rows of `sample`, and `held_out` their values by the same
    fits.
    """

    features: FeatureMap
    coef: FloatArray
    intercept: float
    advantage: Advantage | None
    diagnostics: Diagnostics
    sample: Sample
    errors: FloatArray
    state_errors: StateErrors
    held_out: FloatArray | None = None
    start: Estimate | None = None
    lam: float = 0.0
    residual: float = 0.0
    trace: float = 0.0
    curve: Curve | None = None
