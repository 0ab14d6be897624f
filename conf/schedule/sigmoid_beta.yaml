# What diffusers calls sigmoid: beta follows one.
_target_: diffusion_core.schedules.sigmoid_beta
beta_start: 0.0001
beta_end: 0.02
