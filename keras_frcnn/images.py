"""Reading pictures as upright 8-bit RGB."""

from typing import Any

import numpy as np
from PIL import Image, ImageOps


def read_image(source: Any) -> np.ndarray:
    """A path, PIL image or array as an upright uint8 [H, W, 3] array."""
    if isinstance(source, np.ndarray):
        return source
    image = source if isinstance(source, Image.Image) else Image.open(source)
    return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))
