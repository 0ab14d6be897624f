# Your own betas: a text or CSV column, JSON, .npy, or a run's schedule.csv.
_target_: diffusion_core.schedules.from_file
path: ???
column: null # Its name, if that is not beta.
