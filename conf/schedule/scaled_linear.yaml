# The square root of beta rises in a straight line.
_target_: diffusion_core.schedules.scaled_linear
beta_start: 0.00085
beta_end: 0.012
