# EDM. Variance exploding.
_target_: diffusion_core.schedules.karras
sigma_min: 0.002
sigma_max: 80.0
rho: 7.0
