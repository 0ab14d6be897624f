# DDPM: beta rises in a straight line.
_target_: diffusion_core.schedules.linear
beta_start: 0.0001
beta_end: 0.02
