# Variational Diffusion Models: log SNR falls in a straight line.
_target_: diffusion_core.schedules.log_snr_linear
start: 13.3
end: -5.0
