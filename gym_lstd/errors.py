"""The errors that gym_lstd raises. Each message names the cause and the remedy."""


class GymLSTDError(Exception):
    """Base of every error that gym_lstd raises on purpose.

    Attributes:
        partial: what had finished, if this ended a run. Any other exception that does so gets it too.
    """

    partial: object = None


class InvalidInputError(GymLSTDError, ValueError):
    """An argument has the wrong type, shape or range, or holds NaN or infinity."""


class UnsupportedError(GymLSTDError, ValueError):
    """The input is well formed, but no right answer can be had from it."""


class InfeasibleError(GymLSTDError, ValueError):
    """No coefficients meet the constraint at this lambda; `min_lam` is the smallest that works."""

    def __init__(self, lam: float, min_lam: float) -> None:
        super().__init__(lam, min_lam)
        self.lam = lam
        self.min_lam = min_lam

    def __str__(self) -> str:
        return (
            f"lam={self.lam:.6g} is infeasible: A is singular and b lies outside its range. "
            f"The smallest lambda that works is {self.min_lam:.6g}; pass a larger one, or lam=None."
        )


class SolverError(GymLSTDError, RuntimeError):
    """A solver could not reach an answer that passes its checks."""


class FileFormatError(GymLSTDError, ValueError):
    """A file is damaged, of another kind, or from a newer release."""


class MissingExtraError(GymLSTDError, ImportError):
    """An optional dependency is not installed."""

    def __init__(self, extra: str, purpose: str) -> None:
        super().__init__(extra, purpose)
        self.extra = extra
        self.purpose = purpose

    def __str__(self) -> str:
        return (
            f"{self.purpose} needs the '{self.extra}' extra. "
            f"Install it from the gym_lstd source folder: pip install '.[{self.extra}]'"
        )
