# NCSN. Variance exploding.
_target_: diffusion_core.schedules.geometric
sigma_min: 0.01
sigma_max: 50.0
