"""torchvision's standard datasets, through its own loaders."""

from pathlib import Path
from typing import Any

from ..arguments import choice, flag
from ..files import FilePath
from .items import Items
from .reading import Reading
from .source import Source

_CHANNELS = {"CIFAR10": 3, "MNIST": 1, "FashionMNIST": 1, "CelebA": 3}


def torchvision_dataset(
    name: str, path: FilePath = "data", split: str = "train", download: bool = False, **reading: Any
) -> Source:
    """CIFAR10, MNIST, FashionMNIST or CelebA, from the folder that torchvision calls `root`."""
    reading.setdefault("channels", _CHANNELS[choice("name", name, _CHANNELS)])
    options = Reading(**reading)
    if name == "CelebA":
        part: dict[str, Any] = {"split": choice("split", split, ("train", "valid", "test", "all"))}
    else:
        part = {"train": choice("split", split, ("train", "test")) == "train"}
    from torchvision import datasets

    root = Path(path).expanduser()
    try:
        dataset = getattr(datasets, name)(root, download=flag("download", download), **part)
    except (RuntimeError, OSError) as error:
        cause = f"could not be downloaded ({error})" if download else "is missing or damaged there"
        raise ValueError(
            f"{root}: {name} {cause}. Set path to the folder that holds it"
            + ("." if download else ", or fetch it with dataset.download=true.")
        ) from error
    return Items(f"{name} ({split})", dataset, options)
