point:
  x0: [2.0, 0.0]
  noise: [1.0, -1.0]
  beta: 0.1 # null follows the run's schedule.
  timesteps: [0, 2, 6]
