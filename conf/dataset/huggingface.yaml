# A dataset on the Hugging Face hub (set name), or local Parquet files (set path).
_target_: diffusion_core.data.huggingface
name: null
subset: null
split: null
column: null
