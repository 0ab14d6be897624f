# Rectified flow: a straight line from image to noise.
_target_: diffusion_core.schedules.flow
