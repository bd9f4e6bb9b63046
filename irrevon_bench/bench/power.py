"""`power`: the power of a design, or the trials that a wanted power takes."""

from dataclasses import dataclass

from irrevon_bench.prereg.analysis.power import Design, power, trials_needed

_VISIBLE_LOSS = 0.001  # power is printed to three places


@dataclass(frozen=True, slots=True)
class Sizing:
    design: Design
    trials: int | None
    """A seed, over all four cells. It is None, as are both powers, if the wanted power is out of reach."""
    power: float | None
    power_with_floor: float | None
    wanted_power: float | None = None
    trials_with_floor: int | None = None

    @property
    def floor_is_tighter(self) -> bool:
        if self.power is None or self.power_with_floor is None:
            return False
        if self.wanted_power is not None:
            return self.power_with_floor < self.wanted_power
        return self.power - self.power_with_floor >= _VISIBLE_LOSS


def for_trials(design: Design, trials: int) -> Sizing:
    return Sizing(design, trials, power(design, trials), power(design, trials, floor=True))


def for_power(design: Design, wanted: float) -> Sizing:
    if (trials := trials_needed(design, wanted)) is None:
        return Sizing(design, None, None, None, wanted)
    floored = trials_needed(design, wanted, floor=True)
    return Sizing(design, trials, power(design, trials), power(design, trials, floor=True), wanted, floored)
