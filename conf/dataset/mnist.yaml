# MNIST, through torchvision. path is the folder that it calls root.
_target_: diffusion_core.data.torchvision_dataset
name: MNIST
path: data
split: train
download: false
