"""What a schedule does to data of a given spectrum, and how to mend it."""

import math
from dataclasses import dataclass
from typing import Any

import torch

from .. import schedules
from ..arguments import number
from ..schedules import EXPLODING, Schedule
from ..schedules.diffusers_export import sigma_options
from .spectrum import Estimate, Spectrum

REFERENCE_LEVEL = -3.955  # 1,000 ImageNet photos at 64 px.
PASS_R2, PASS_OFFSET, FAIL_R2, FAIL_OFFSET = 0.01, 0.1, 0.1, 1.0
FIRM_COUNT = 30
SAMPLER_STEPS = 10


@dataclass(frozen=True)
class Diagnosis:
    """One schedule on one spectrum. `docs/choosing.md` defines each figure."""

    leak_r2: Estimate
    leak_offset: Estimate
    idle_share: Estimate
    verdict: str
    firm: bool  # Enough images, and the same verdict at both ends of the intervals.
    sampler_leak_r2: Estimate  # Where ten steps of "leading" spacing start.
    log_snr_shift: Estimate | None


@dataclass(frozen=True)
class Recommendation:
    """A schedule that passes, and what was done to get it."""

    schedule: Schedule
    log_snr_shift: float = 0.0
    zero_terminal_snr: bool = False
    sigma_max: float | None = None

    def to_diffusers(self) -> dict[str, Any]:
        """A config that predicts the velocity, if the schedule is variance preserving.

        A schedule that passes ends at a tiny SNR. There DDIM, Euler and the DPM solvers multiply
        the error of a noise prediction by 1/sqrt(SNR), which ruins their samples.
        """
        is_preserving = self.schedule.scaling == schedules.PRESERVING
        return self.schedule.to_diffusers("v_prediction" if is_preserving else None)


def assess(
    spectrum: Spectrum, schedule: Schedule, reference_level: float | None = None
) -> Diagnosis:
    """Latents get a shift only against a `reference_level`: the default is for pixels."""
    if not isinstance(spectrum, Spectrum):
        raise TypeError("spectrum: expected one Spectrum. `measure` gives a list, one per size.")
    snr = schedule.snr
    leak, strongest = _leak(spectrum, float(snr[-1])), spectrum.strongest
    offset = Estimate(*(math.sqrt(snr[-1]) * length for length in spectrum.offset))
    idle, most, least = (float((snr[1:] * power < 1).double().mean()) for power in strongest)
    verdict, best, worst = map(_verdict, leak, offset)
    start = schedule.respaced(min(SAMPLER_STEPS, schedule.num_steps), "leading")
    return Diagnosis(
        leak_r2=leak,
        leak_offset=offset,
        idle_share=Estimate(idle, least, most),
        verdict=verdict,
        firm=spectrum.count >= FIRM_COUNT and best == worst,
        sampler_leak_r2=_leak(spectrum, float(start.snr[-1])),
        log_snr_shift=_shift(spectrum, reference_level),
    )


def recommend(
    spectrum: Spectrum, schedule: Schedule, reference_level: float | None = None
) -> Recommendation:
    """The schedule shifted, then with zero terminal SNR if it still does not pass.

    An exploding schedule instead gets the smallest sigma_max that passes, to three digits.
    """
    if schedule.scaling == EXPLODING:
        least = max(
            math.sqrt(spectrum.strongest.value * (1 / PASS_R2 - 1)),
            spectrum.offset.value / PASS_OFFSET,
            2 * float(schedule.noise_scale[1]),
        )
        exponent = math.floor(math.log10(least)) - 2
        sigma_max = round((math.floor(least / 10**exponent) + 1) * 10.0**exponent, -exponent)
        return Recommendation(_ending_at(schedule, sigma_max), sigma_max=sigma_max)
    estimate = _shift(spectrum, reference_level)
    shift = estimate.value if estimate else 0.0
    shifted = schedule.shifted(shift)
    if assess(spectrum, shifted).verdict == "pass":
        return Recommendation(shifted, shift)
    return Recommendation(shifted.with_zero_terminal_snr(), shift, zero_terminal_snr=True)


def lost_steps(schedule: Schedule, dtype: torch.dtype) -> int:
    """How many steps add no noise, or none over the step before, once alpha_bar is in `dtype`."""
    held = schedule.alpha_bar.to(dtype)
    return int((held[1:] == held[:-1]).sum())


def _leak(spectrum: Spectrum, snr: float) -> Estimate:
    return Estimate(*(snr * power / (1 + snr * power) for power in spectrum.strongest))


def _verdict(leak_r2: float, leak_offset: float) -> str:
    if leak_r2 < PASS_R2 and leak_offset < PASS_OFFSET:
        return "pass"
    return "fail" if leak_r2 > FAIL_R2 or leak_offset > FAIL_OFFSET else "warn"


def _shift(spectrum: Spectrum, reference_level: float | None) -> Estimate | None:
    if spectrum.level is None or (reference_level is None and not spectrum.holds_pixels):
        return None
    reference = (
        REFERENCE_LEVEL if reference_level is None else number("reference_level", reference_level)
    )
    return Estimate(*(level - reference for level in spectrum.level))


def _ending_at(schedule: Schedule, sigma_max: float) -> Schedule:
    if schedule.num_steps == 1:
        return Schedule([-2 * math.log(sigma_max)], EXPLODING)
    try:
        options = sigma_options(schedule) | {"sigma_max": sigma_max}
    except ValueError:  # Of no known family, so stretch its log SNR and keep the first step.
        log_snr = schedule.log_snr[1:]
        stretch = (-2 * math.log(sigma_max) - log_snr[0]) / (log_snr[-1] - log_snr[0])
        return Schedule(log_snr[0] + (log_snr - log_snr[0]) * stretch, EXPLODING)
    family = schedules.FAMILIES["karras" if "rho" in options else "geometric"]
    return family(schedule.num_steps, **options)
