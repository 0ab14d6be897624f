"""Image files on disk."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor

from ..files import FilePath, existing
from .decoding import EXTENSIONS
from .entries import Entry
from .reading import Reading
from .source import Source, checked

_CLUTTER = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "lost+found")
_RUN_FILES = ("run.log", "manifest.json", ".hydra")  # Our own figures are not data.
_PHOTOS = ("astronaut", "cat", "coffee", "rocket", "galaxies", "camera", "retina", "grass")


class Files(Source):
    """Image files, named by their paths under `root`."""

    def __init__(self, description: str, root: Path, paths: list[str], reading: Reading) -> None:
        reading.refuse(("scale", "layout"), "image files")
        super().__init__(description, reading)
        self._root, self._paths = root, paths

    def __len__(self) -> int:
        return len(self._paths)

    def entries(self, indices: Sequence[int] | None) -> Iterator[Entry]:
        for i in checked(indices, len(self)):
            name = os.fsencode(self._paths[i]).decode(errors="backslashreplace")
            yield Entry(i, _composed(name), self._root / self._paths[i])

    def index_of(self, name: str) -> int:
        wanted, paths = _composed(name), [_composed(path) for path in self._paths]
        found = [paths.index(wanted)] if wanted in paths else []
        found = found or [i for i, path in enumerate(paths) if path.endswith("/" + wanted)]
        if not found:
            raise ValueError(
                f"{self.description} has no image {name!r}. Its first is {paths[0]!r}."
            )
        if len(found) > 1:
            raise ValueError(f"{name!r} fits {len(found)} images. Write, say, {paths[found[0]]!r}.")
        return found[0]


def folder(path: FilePath, **reading: Any) -> Source:
    """The images in a folder and all below it, sorted by path, or one file."""
    root = existing(path)
    if not root.is_dir():
        return Files(str(root.parent), root.parent, [root.name], Reading(**reading))
    paths = sorted(_walk(root), key=_composed)
    if not paths:
        raise ValueError(f"{root}: holds no images ({', '.join(EXTENSIONS)}).")
    return Files(str(root), root, paths, Reading(**reading))


def builtin(**reading: Any) -> Source:
    """Eight photographs, public domain or CC0. `photos/CREDITS.md` credits them."""
    root, paths = Path(__file__).with_name("photos"), [f"{name}.jpg" for name in _PHOTOS]
    return Files("the built-in photos", root, paths, Reading(**reading))


def load_image(path: FilePath, size: int, **reading: Any) -> Tensor:
    """float32 [3, size, size] in [-1, 1]: the short side resized, then the centre cropped."""
    if existing(path).is_dir():
        raise IsADirectoryError(f"{path}: is a folder. Give one image, or use data.folder.")
    return folder(path, **reading).take(1, size).images[0]


def _walk(root: Path) -> Iterator[str]:
    """Links are followed, after the real folders, and no folder is entered twice."""
    folders, links, seen = [""], list[str](), set()
    while folders or links:
        prefix = (folders or links).pop()
        status = (root / prefix).stat()
        if (status.st_dev, status.st_ino) in seen:
            continue
        seen.add((status.st_dev, status.st_ino))
        if prefix and all((root / prefix / name).exists() for name in _RUN_FILES):
            continue
        with os.scandir(root / prefix) as entries:
            for entry in entries:
                name = entry.name
                if name[0] == "." or name in _CLUTTER:
                    continue
                is_link = entry.is_symlink()
                if os.path.isdir(entry) if is_link else entry.is_dir():
                    if not (is_link and root.resolve().is_relative_to(Path(entry).resolve())):
                        (links if is_link else folders).append(f"{prefix}{name}/")
                elif name.lower().endswith(EXTENSIONS) and (is_link or entry.is_file()):
                    yield prefix + name
        links.sort(reverse=True)


def _composed(name: str) -> str:
    """One spelling of an accent, whichever the file system uses."""
    return unicodedata.normalize("NFC", name)
