# Song et al.: the linear schedule, made independent of num_steps.
_target_: diffusion_core.schedules.vp_sde
beta_min: 0.1
beta_max: 20.0
