"""Everything that a file may hold, and nothing else is built from one.

A class is named by its path, so opening a file imports only what that file holds. When a class moves, change
its path. When its fields change, raise `VERSION`; a new field needs a default, and any other change a step in
`migrations`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name

FORMAT = "gym_lstd"
VERSION = 4
ROOTS = ("transitions", "value_function", "lspi_policy", "evaluation")


@dataclass(frozen=True)
class Kind:
    """The path of a class, and the fields that are read from an instance and passed by name to build one."""

    path: str
    fields: tuple[str, ...]

    @property
    def cls(self) -> Callable[..., object]:
        found: Callable[..., object] = resolve_name(self.path)
        return found


def _ours(path: str, fields: str) -> Kind:
    return Kind(f"gym_lstd.{path}", tuple(fields.split()))


def _space(path: str, fields: str) -> Kind:
    return Kind(f"gymnasium.spaces.{path}", tuple(fields.split()))


_ESTIMATE = "value terms units freedom fit_variance unseen unsupported bounds"

KINDS = {
    "transitions": _ours(
        "transitions.batch:Transitions",
        "observations actions rewards next_observations terminated truncated durations starts episodes steps "
        "endings next_known masks next_masks action_probabilities clusters dates extras observation_space "
        "action_space time_limit names categories action_labels roles notes",
    ),
    "partly_reported": _ours("transitions.infos:PartlyReported", "data mask"),
    # Evaluations.
    "evaluation": _ours(
        "evaluation.result:Evaluation",
        "mean_return average gain events distribution episodes outcomes method alternatives concerns horizon "
        "names observation_space settings fitted metrics",
    ),
    "scored_estimate": _ours("inference.estimate:Estimate", _ESTIMATE),
    "rates": _ours("evaluation.result:Means", "answers"),
    "distribution": _ours(
        "inference.distribution:Distribution", "returns weights units count below above bounds"
    ),
    "recording": _ours("evaluation.recording:Recording", "batch lasts infos seeds"),
    # Value functions.
    "value_function": _ours(
        "evaluation.value_function:ValueFunction",
        "features coef intercept bounds gamma observation_space start diagnostics lam residual trace curve "
        "advantage importance examples settings horizon names errors",
    ),
    "state_errors": _ours("evaluation.state_errors:StateErrors", "encoder anchors variances reach"),
    "encoder": _ours("models.columns:Encoder", "columns centre scale owners values"),
    "diagnostics": _ours(
        "evaluation.diagnostics:Diagnostics",
        "bellman_error state_coverage action_coverage effective_samples blind cautions",
    ),
    "curve": _ours("solvers.results:Curve", "lams scores"),
    "advantage": _ours("features.actions:Advantage", "features coef intercept action_space"),
    "learned_advantage": _ours("models.features:LearnedAdvantage", "features unit action_space"),
    # Policies.
    "lspi_policy": _ours(
        "control.policy:LSPIPolicy",
        "observation_space action_space actions features weights offsets gamma dynamics coverage available "
        "examples steering needs_masks names training",
    ),
    "training": _ours("transitions.training:Training", "n_rows marks held_out"),
    "dynamics": _ours("control.dynamics:Dynamics", "basis moving weights offsets low high"),
    "steering": _ours("control.network:Steering", "weights low high curvature"),
    "coverage": _ours("control.coverage:Coverage", "tried directions offsets"),
    # Feature maps.
    "concatenate": _ours("features.base:Concatenate", "maps"),
    "compose": _ours("features.base:Compose", "inner outer"),
    "function": _ours("features.base:Function", "function columns batched"),
    "flatten": _ours("features.encodings:Flatten", "space columns labels"),
    "one_hot": _ours("features.encodings:OneHot", "space"),
    "identity": _ours("features.encodings:Identity", "columns"),
    "lookup": _ours("features.encodings:Lookup", "states"),
    "rbf": _ours("features.radial:RBF", "centres widths scale metric heavy_tails"),
    "chain_features": _ours("features.radial:ChainFeatures", "length n_noise n_rbf"),
    "tile_coding": _ours("features.classic:TileCoding", "low high n_tiles n_tilings"),
    "fourier": _ours("features.classic:Fourier", "low high order"),
    "polynomial": _ours("features.classic:Polynomial", "dimensions degree"),
    "random_fourier": _ours("features.classic:RandomFourier", "frequencies phases"),
    "timed": _ours("features.timed:Timed", "features knots n_varying"),
    "learned_features": _ours("models.features:LearnedFeatures", "encoder layers horizon"),
    "hidden_units": _ours("control.network:HiddenUnits", "encoder layers"),
    # Spaces.
    "box": _space("box:Box", "low high shape dtype"),
    "discrete": _space("discrete:Discrete", "n start dtype"),
    "multi_discrete": _space("multi_discrete:MultiDiscrete", "nvec start dtype"),
    "multi_binary": _space("multi_binary:MultiBinary", "n"),
    "tuple_space": _space("tuple:Tuple", "spaces"),
    "dict_space": _space("dict:Dict", "spaces"),
    "text_bytes": _ours("text:TextBytes", "length"),
    # What stands in for a user's code.
    "own_code": _ours("storage.records:OwnCode", "argument index name action_space"),
    # What only older files give rise to.
    "student_estimate": _ours("storage.migrations.estimates:StudentEstimate", _ESTIMATE),
    "padded_estimate": _ours("storage.migrations.estimates:PaddedEstimate", _ESTIMATE),
    "control_features": _ours(
        "storage.migrations.control_features:ControlFeatures",
        "coordinates mean spread pairs centres precisions",
    ),
}

_NAMES = {kind.path: name for name, kind in KINDS.items()}


def kind_of(value: object) -> str | None:
    """A subclass of a feature map may compute anything, so it has no kind. A subclass of a space has."""
    classes = type(value).__mro__[:1] if callable(value) else type(value).__mro__
    return next(filter(None, (_NAMES.get(f"{cls.__module__}:{cls.__qualname__}") for cls in classes)), None)
