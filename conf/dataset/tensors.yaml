# Latents or other arrays: .npy, .npz, .pt or .safetensors.
_target_: diffusion_core.data.tensors
path: ???
key: null # Which array, if the file holds several.
