# Stable Diffusion 1, 2 and XL.
defaults: [scaled_linear, _self_]
