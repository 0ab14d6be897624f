training:
  target: noise # Or clean, velocity, flow, score.
  timesteps: uniform # Or stratified, logit_normal, log_normal.
  weighting: uniform # Or min_snr, p2, sigmoid, edm.
  noise_offset: 0.0
  # Parameters of the two choices above. null keeps the paper's value.
  mean: null # logit_normal, log_normal
  std: null # logit_normal, log_normal
  gamma: null # min_snr, p2
  k: null # p2
  bias: null # sigmoid
  sigma_data: null # edm
