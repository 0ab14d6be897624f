"""What a source has read: fingerprints, and the images that were skipped or enlarged."""

import hashlib
from dataclasses import dataclass, field

MAX_NAMED = 10_000
REST = "(all further images)"


@dataclass
class ReadLog:
    """Past MAX_NAMED images, the rest share one fingerprint, so that memory stays flat."""

    fingerprints: dict[str, str] = field(default_factory=dict)  # name -> SHA-256
    skipped: dict[str, str] = field(default_factory=dict)  # name -> cause
    enlarged: dict[int, tuple[int, str]] = field(default_factory=dict)  # size -> least side, name
    all_grey: bool = True

    def add(self, name: str, digest: str) -> None:
        if name not in self.fingerprints and len(self.fingerprints) >= MAX_NAMED:
            name, digest = REST, sha256((self.fingerprints.get(REST, "") + digest).encode())
        self.fingerprints[name] = digest


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
