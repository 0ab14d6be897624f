"""Side-by-side timings against diffusers and torchvision. Run them with `make bench`."""
