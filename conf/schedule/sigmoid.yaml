# Jabri et al.: alpha_bar follows a sigmoid.
_target_: diffusion_core.schedules.sigmoid
start: -3.0
end: 3.0
tau: 1.0
