# Hang et al.: log SNR has a Laplace distribution.
_target_: diffusion_core.schedules.laplace
mu: 0.0
b: 0.5
