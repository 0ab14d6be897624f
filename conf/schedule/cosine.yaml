# Improved DDPM: alpha_bar follows a squared cosine.
_target_: diffusion_core.schedules.cosine
s: 0.008
