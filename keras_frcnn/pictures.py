"""A photo or a frame on its way through a model, and how its pixels are had again afterwards."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from keras_frcnn.errors import InputError


@dataclass(eq=False)
class Picture:
    """Holds its pixels until `pixels` is set to None. After that, `read_again` supplies them, if it can."""

    pixels: np.ndarray | None
    read_again: Callable[[], np.ndarray] | None = None
    source: str | None = None
    frame: int | None = None
    seconds: float | None = None

    def load(self) -> np.ndarray:
        if (pixels := self.pixels) is not None:
            return pixels
        if self.read_again is None:
            raise InputError(
                "This result no longer holds its pixels, which cannot be read again. "
                "Draw or crop each result as it comes, in `for found in model.stream(...)`."
            )
        return self.read_again()

    def __deepcopy__(self, memo: dict) -> Picture:
        return replace(self)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle takes neither the pixels nor the model that reads them."""
        return vars(self) | {"pixels": None, "read_again": None}


def while_unchanged(path: str | os.PathLike, read: Callable[[Path], np.ndarray]) -> Callable[[], np.ndarray]:
    """Reads a file later on, and refuses if it is by then another picture than the boxes were found in."""
    file = Path(path).absolute()

    def version() -> tuple[int, int] | None:
        return (file.stat().st_size, file.stat().st_mtime_ns) if file.is_file() else None

    def read_again() -> np.ndarray:
        if first is None or version() != first:
            raise InputError(f"{path} has changed or gone since the objects in it were found")
        return read(file)

    first = version()
    return read_again
