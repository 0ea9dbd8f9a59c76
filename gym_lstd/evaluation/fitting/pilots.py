"""Quick ridge fits on small dictionaries, which decide the trace and the shape of a rich dictionary."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from gym_lstd.checks import FloatArray
from gym_lstd.evaluation.fitting.design import Design, Dictionary, Validation
from gym_lstd.evaluation.fitting.sample import Sample
from gym_lstd.features import FeatureMap
from gym_lstd.features.auto import Bumps
from gym_lstd.solvers import RidgeLSTD

_RIDGES = np.array([1, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5])
_ADVANTAGE_FEATURES = 200
_CLEARLY = 1.0  # standard errors
_PROBES = 500
_FLATTEST = 0.05
_PILOT_ROWS = 12_000


@dataclass(frozen=True, eq=False)
class Pilot:
    dictionary: Dictionary
    validation: Validation


def _preferred(sample: Sample, pilots: Iterable[Pilot]) -> Pilot:
    """The first pilot, unless a later one misses held-out returns by clearly less."""
    groups = np.unique(sample.groups, return_inverse=True)[1]

    def keep_or_change(held: Pilot, rival: Pilot) -> Pilot:
        gains = np.bincount(groups, held.validation.misses - rival.validation.misses)
        return rival if gains.mean() > _CLEARLY * gains.std() / np.sqrt(len(gains)) else held

    return reduce(keep_or_change, pilots)


def best_pilot(sample: Sample, dictionary: Dictionary, traces: list[float]) -> Pilot:
    """The trace and ridge under which these features best predict held-out returns."""
    design = Design(sample, dictionary)

    def pilot(trace: float) -> Pilot:
        tried = design.scan(design.problem(trace), RidgeLSTD(), _RIDGES)
        return Pilot(replace(dictionary, trace=trace), min(tried, key=lambda one: one.score))

    return _preferred(sample, map(pilot, traces))


class _Tuner:
    """Shapes the automatic dictionary on one choice of coordinates."""

    def __init__(self, sample: Sample, coordinates: FeatureMap, rng: np.random.Generator) -> None:
        self.sample, self.rng = sample, rng
        self.bumps = Bumps(coordinates, sample.batch.observations, rng)
        self.coarse = self.bumps.coarse()

    def first_pilot(self, traces: list[float]) -> Pilot:
        each = max(_ADVANTAGE_FEATURES // max(self.sample.deviations.shape[1], 1), 4)
        value, advantage = self.bumps.features(self.coarse), self.bumps.few(each)
        return best_pilot(self.sample, Dictionary(value, advantage), traces)

    def refine(self, pilot: Pilot) -> Dictionary:
        """Stretch the bumps along the pilot's level sets if that pays, and add fine ones where it errs."""
        coarse = self.bumps.coarse(self._gradient_metric(pilot))
        stretched = replace(pilot.dictionary, value=self.bumps.features(coarse))
        rival = best_pilot(self.sample, stretched, [stretched.trace])
        pilot = _preferred(self.sample, [pilot, rival])
        coarse = coarse if pilot is rival else self.coarse
        fine = self.bumps.fine(np.abs(pilot.validation.errors), coarse.metric)
        return replace(pilot.dictionary, value=self.bumps.features(coarse, fine))

    def _gradient_metric(self, pilot: Pilot) -> FloatArray:
        """The root of the mean outer product of the pilot's gradients: small where the value is flat."""
        d = len(self.bumps.scale)
        coef = np.mean([fit.coef for fit in pilot.validation.fits], axis=0)
        probes = self.bumps.points[self.rng.integers(len(self.bumps.points), size=_PROBES)]
        pulls = self.coarse(probes) ** 2 * coef[d : d + len(self.coarse.centres)] / self.coarse.widths**2
        bumps = (pulls @ self.coarse.centres - pulls.sum(axis=1, keepdims=True) * probes) / self.bumps.scale
        _, sizes, directions = np.linalg.svd(bumps + coef[:d] * self.bumps.scale, full_matrices=False)
        return np.asarray(directions.T * (sizes / (sizes[0] or 1)).clip(_FLATTEST))


def design_bumps(
    sample: Sample, choices: list[FeatureMap], traces: list[float], rng: np.random.Generator
) -> Dictionary:
    """A rich dictionary on whichever of these coordinates does best."""
    sample = sample.thinned(_PILOT_ROWS)
    builders = [_Tuner(sample, coordinates, rng) for coordinates in choices]
    pilots = [builder.first_pilot(traces) for builder in builders]
    pilot = _preferred(sample, pilots)
    return builders[pilots.index(pilot)].refine(pilot)
