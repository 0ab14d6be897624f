diagnose:
  sample: 1000 # How many images to draw at random. null reads them all.
  reference_level: null # The level to shift to. null is ImageNet's at 64 px, for pixels only.
