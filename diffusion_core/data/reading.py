"""The options that say how stored values become a tensor."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..arguments import choice, flag, number

LAYOUTS = ("NCHW", "NHWC", "NHW", "CHW", "HWC", "HW")


@dataclass(frozen=True)
class Reading:
    """Every source takes these as keyword arguments."""

    channels: int | None = None  # 1 or 3, for pictures. Arrays keep their own.
    value_range: Sequence[float] | None = None  # The stored values that become -1 and 1.
    scale: float | None = None  # Take an array as it is, times this.
    layout: str | None = None  # An array's axes.
    ignore_profiles: bool = False  # Read stored colours, as torchvision does, not displayed ones.
    skip_unreadable: bool = False

    def __post_init__(self) -> None:
        flag("ignore_profiles", self.ignore_profiles)
        flag("skip_unreadable", self.skip_unreadable)
        if self.channels not in (None, 1, 3) or isinstance(self.channels, (bool, float)):
            raise ValueError(f"channels: got {self.channels!r}. Use 1 for grey or 3 for colour.")
        if self.layout is not None:
            choice("layout", self.layout, LAYOUTS)
        if self.scale is not None:
            number("scale", self.scale, 0)
        if self.value_range is not None:
            if not isinstance(self.value_range, Sequence) or len(self.value_range) != 2:
                raise ValueError(f"value_range: got {self.value_range!r}. Give [lowest, highest].")
            number("value_range", self.value_range[1], number("value_range", self.value_range[0]))
            if self.scale is not None:
                raise ValueError("value_range and scale were both given. Choose one.")

    def refuse(self, names: Sequence[str], what: str) -> None:
        """Raise if one of these options is set, since `what` has no use for it."""
        for name in names:
            if getattr(self, name) is not None:
                raise ValueError(f"{name}: does not apply to {what}.")
