"""How well a value function fits, and how well the data covers what it rests on."""

from dataclasses import dataclass

from gym_lstd.inference import Estimate

# Past this share of guessed value there is no interval; past the smaller one the answer is not to be trusted.
MAX_UNCOVERED = 0.3
TRUSTED_UNCOVERED = 0.05
TRUSTED_SAMPLES = 20


@dataclass(frozen=True)
class Diagnostics:
    """How well the value fits data that it has not seen, and how well the data covers the target.

    Attributes:
        bellman_error: root mean square of the held-out one-step error. It includes the environment's noise.
        state_coverage: the share of the start value that rests on states like those in the data.
        action_coverage: the share for which the data also holds actions like the target's; 1 on-policy.
        effective_samples: how many equally weighted transitions the start value is worth.
        blind: off-policy, every step in the data is worth the same, so no policy can be told from another.
        cautions: what else the episodes show, such as a heavy tail.
    """

    bellman_error: float
    state_coverage: float
    action_coverage: float
    effective_samples: float
    blind: bool = False
    cautions: tuple[str, ...] = ()

    @property
    def uncovered(self) -> float:
        return 1.0 if self.blind else 1 - self.state_coverage * self.action_coverage

    def limit(self, estimate: Estimate, reach: float | tuple[float, float]) -> Estimate:
        """The estimate, give or take `reach` for what is uncovered. If too much is, it is unknown."""
        return estimate.unknown() if self.uncovered > MAX_UNCOVERED else estimate.give_or_take(reach)

    @property
    def concerns(self) -> list[str]:
        """Reasons not to trust the answer, each with its remedy. Empty if there are none."""
        concerns = []
        if 1 - self.state_coverage > TRUSTED_UNCOVERED:
            concerns.append(
                f"{1 - self.state_coverage:.0%} of the value rests on states that the data never leaves or "
                "never reaches. Collect more or longer episodes."
            )
        if 1 - self.action_coverage > TRUSTED_UNCOVERED:
            concerns.append(
                f"{1 - self.action_coverage:.0%} of the value rests on actions that the data never tries "
                "there. Log data closer to the target, or with more exploration."
            )
        if self.blind:
            concerns.append(
                "Every step in the data pays the same, so it cannot show what the target would reach and the "
                "logging policy did not. Log data closer to the target."
            )
        if self.effective_samples < TRUSTED_SAMPLES:
            concerns.append(
                f"The start value rests on about {self.effective_samples:.0f} transitions. Collect more."
            )
        return concerns + [caution for caution in self.cautions if caution not in concerns]
