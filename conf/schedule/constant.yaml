# The same beta at every step.
_target_: diffusion_core.schedules.constant
beta: 0.1
