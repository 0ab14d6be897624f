defaults:
  - schema
  - placing # Where runs go: outputs/<time>_<id>. hydra.run.dir and hydra.sweep.dir override it.
  - _self_
  - schedule: cosine
  - dataset: builtin
  - experiment: [marginal, markov, compare, training, point]
  - help
  - override hydra/job_logging: none

num_steps: null # A file's own, else 1000.
image_size: null # The dataset's own, else 64.
num_images: 4
timesteps: null # 0, 25, 100, 250, 500, 750 and 1000, scaled to num_steps.
against: [linear, cosine] # Options of the schedule group to compare with.
sizes: null # For experiment=diagnose. Else image_size alone.
seed: 7
device: auto # CUDA, then MPS, then the CPU. Or cpu, cuda, cuda:1, mps.
reproduce: null # A run directory to run again and compare.
trust: [] # Targets from outside this package that reproduce may build.

# Every schedule has these, applied in this order.
schedule:
  path: null
  preset_shift: 0.0
  log_snr_shift: 0.0
  zero_terminal_snr: false
  respace: null # Keep this many steps.
  spacing: trailing # Or linspace, leading.

# Every dataset has these.
dataset:
  path: null
  show: first # Or random, or a list of indices and file names.
  channels: null # 1 or 3.
  value_range: null # The stored values that become -1 and 1.
  scale: null # For latents: take the values as they are, times this.
  layout: null # NCHW, NHWC, NHW, CHW, HWC or HW.
  ignore_profiles: null
  skip_unreadable: false

# A job writes .hydra/ and its log itself, once it has made sure that the folder is unused.
hydra:
  output_subdir: null
  job_logging:
    incremental: true
    root: { level: WARNING } # Or libraries' notes would be printed as Hydra's.
  job:
    name: diffusion-lab
