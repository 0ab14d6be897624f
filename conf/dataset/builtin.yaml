# Eight photographs that come with the package.
_target_: diffusion_core.data.builtin
