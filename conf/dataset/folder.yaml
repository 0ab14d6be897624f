# The images in a folder and all below it, or one file.
_target_: diffusion_core.data.folder
path: ???
