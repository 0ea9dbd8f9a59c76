"""From a record of one format version to that of the next. Its fields have been upgraded before it."""

from collections.abc import Callable, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gym_lstd.checks import FloatArray

Fields: TypeAlias = dict[str, Any]
Record: TypeAlias = tuple[str, Fields]

_MOST_FREEDOM = 1e6


class _Noise(NamedTuple):
    """One source of an estimate's error in version 1. Estimates from the same draws share a `key`."""

    key: str
    terms: FloatArray
    degrees_of_freedom: float


def _without_doubt(fields: Fields) -> Fields:
    """It was a variance, which was infinite where the data could not tell."""
    doubt = fields.pop("doubt")
    return fields | ({"fit_variance": doubt} if np.isfinite(doubt) else {"unsupported": (np.inf, np.inf)})


def _student(fields: Fields, variances: Sequence[float], freedoms: Sequence[float]) -> Record:
    """With Welch and Satterthwaite's degrees of freedom. An infinite interval was not held within bounds."""
    total = fields["doubt"] + sum(variances)
    blur = sum(
        (part / total) ** 2 / freedom for part, freedom in zip(variances, freedoms, strict=True) if part
    )
    bounds = fields["bounds"] if np.isfinite(total) else (-np.inf, np.inf)
    return "student_estimate", fields | {"freedom": 1 / max(blur, 1 / _MOST_FREEDOM), "bounds": bounds}


def _estimate_of_version_1(fields: Fields) -> Record:
    given = [_Noise(**noise) for noise in fields.pop("noises")]
    noises = [noise for noise in given if noise.degrees_of_freedom]
    terms = [noise.terms * np.sqrt(1 + 1 / noise.degrees_of_freedom) for noise in noises]
    units = [
        int.from_bytes(blake2b(noise.key.encode(), digest_size=7).digest()) + np.arange(len(noise.terms))
        for noise in noises
    ]
    fields |= {
        "terms": np.concatenate([np.zeros(0), *terms]),
        "units": np.concatenate([np.zeros(0, np.int64), *units]),
        "doubt": fields["doubt"] if len(noises) == len(given) else np.inf,
    }
    return _student(fields, [part @ part for part in terms], [noise.degrees_of_freedom for noise in noises])


def _estimate_of_version_2(fields: Fields) -> Record:
    if fields.pop("padding"):
        return "scored_estimate", fields
    del fields["unseen"]  # with no padding, it came from a file of version 1 that was saved again
    return _student(fields, [fields["terms"] @ fields["terms"]], [fields["freedom"]])


# By the version that wrote a record, and its kind. A kind that is not here has at most gained fields.
_STEPS: dict[tuple[int, str], Callable[[Fields], Record]] = {
    (1, "noise"): lambda fields: ("dict", {"keys": list(fields), "values": list(fields.values())}),
    (1, "estimate"): _estimate_of_version_1,
    (2, "scored_estimate"): _estimate_of_version_2,
    (3, "scored_estimate"): lambda fields: ("padded_estimate", _without_doubt(fields)),
    (3, "student_estimate"): lambda fields: ("student_estimate", _without_doubt(fields)),
}


def upgraded(kind: str, fields: Fields, version: int) -> Record:
    """The kind and fields that a record of this version has today."""
    for (written, old_kind), step in _STEPS.items():
        if written >= version and kind == old_kind:
            kind, fields = step(fields)
    return kind, fields
