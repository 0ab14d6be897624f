"""Which schedule suits a dataset: `measure` reads it once, then `assess` and `recommend` answer."""

from .assessing import REFERENCE_LEVEL, Diagnosis, Recommendation, assess, lost_steps, recommend
from .denoising import measured_error
from .measuring import measure
from .spectrum import Estimate, Spectrum
from .transform import low_pass

__all__ = [
    "REFERENCE_LEVEL", "Diagnosis", "Estimate", "Recommendation", "Spectrum", "assess",
    "lost_steps", "low_pass", "measure", "measured_error", "recommend",
]  # fmt: skip
