"""Images and latents from files and datasets, behind one interface that streams batches."""

from .folders import builtin, folder, load_image
from .hub import huggingface
from .items import from_dataset
from .picture import to_display
from .source import Batch, Source
from .standard import torchvision_dataset
from .tensor_files import from_tensor, tensors

__all__ = [
    "Batch", "Source", "builtin", "folder", "from_dataset", "from_tensor", "huggingface",
    "load_image", "tensors", "to_display", "torchvision_dataset",
]  # fmt: skip
