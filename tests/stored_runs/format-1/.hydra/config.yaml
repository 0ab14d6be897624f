schedule:
  path: null
  preset_shift: 0.0
  log_snr_shift: 0.0
  zero_terminal_snr: false
  respace: null
  spacing: trailing
  _target_: diffusion_core.schedules.cosine
  s: 0.008
dataset:
  path: null
  show: first
  channels: null
  value_range: null
  scale: null
  layout: null
  ignore_profiles: null
  skip_unreadable: false
  _target_: diffusion_core.data.builtin
experiment:
  marginal: {}
  markov: {}
  compare: {}
  training:
    target: noise
    timesteps: uniform
    weighting: uniform
    noise_offset: 0.0
    mean: null
    std: null
    gamma: null
    k: null
    bias: null
    sigma_data: null
  point:
    x0:
    - 2.0
    - 0.0
    noise:
    - 1.0
    - -1.0
    beta: 0.1
    timesteps:
    - 0
    - 2
    - 6
  diagnose:
    sample: 1000
    reference_level: null
num_steps: 20
image_size: 8
num_images: 1
timesteps:
- 0
- 5
- 20
against:
- linear
- cosine
sizes: null
seed: 7
device: auto
reproduce: null
trust: []
