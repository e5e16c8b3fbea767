"""A detector's weights, out of a PyTorch checkpoint, without running anything that the file names."""

import hashlib
import logging
import re
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from keras_frcnn.conversion.old_checkpoint import Inert, read_old_checkpoint
from keras_frcnn.errors import InputError

logger = logging.getLogger(__name__)

CLASSIFIER = "roi_heads.box_predictor.cls_score.weight"

# The start of the SHA-256 of fasterrcnn_resnet50_fpn_coco-258fb6c6.pth.
_PUBLISHED_V1 = "258fb6c6"

# Before torchvision 0.13, these convolutions were not wrapped in sequences.
_OLD_NAMES = (
    (r"^(backbone\.fpn\.\w+_blocks\.\d+)\.(weight|bias)$", r"\1.0.\2"),
    (r"^(rpn\.head\.conv)\.(weight|bias)$", r"\1.0.0.\2"),
)


def read_detector(source: Any) -> dict[str, np.ndarray]:
    """The arrays of a file, a state dict or a training checkpoint, under torchvision's present names."""
    content = _load(Path(source)) if isinstance(source, str | Path) else source
    tensors = dict(_flatten(content))
    prefixes = [key.removesuffix(CLASSIFIER) for key in tensors if key.endswith(CLASSIFIER)]
    if not prefixes:
        raise InputError(
            "The checkpoint holds no state dict of a torchvision Faster R-CNN. "
            "Write one with torch.save(model.state_dict(), path)."
        )
    if len(prefixes) > 1:
        logger.warning("The checkpoint holds %d detectors. Taking the first, %r.", len(prefixes), prefixes[0])
    weights = {}
    for key, tensor in tensors.items():
        if key.startswith(prefixes[0]) and not key.endswith("num_batches_tracked"):
            key = key.removeprefix(prefixes[0])
            for old, new in _OLD_NAMES:
                key = re.sub(old, new, key)
            weights[key] = tensor if isinstance(tensor, np.ndarray) else tensor.detach().cpu().float().numpy()
    return weights


def is_published_v1(source: Any) -> bool:
    """Whether this is torchvision's own COCO file for `fasterrcnn_resnet50_fpn`."""
    if not isinstance(source, str | Path):
        return False
    with Path(source).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().startswith(_PUBLISHED_V1)


def _load(path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"There is no checkpoint file {path}.")
    try:
        import torch
    except ImportError as error:
        raise InputError("Reading a checkpoint needs PyTorch: pip install torch") from error
    try:
        if not zipfile.is_zipfile(path):
            return read_old_checkpoint(path)
        named = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        with torch.serialization.safe_globals([(Inert, name) for name in named]):
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise InputError(
            f"{path} is not a whole PyTorch checkpoint, or cannot be opened without running code from it. "
            "Write one with torch.save(model.state_dict(), path)."
        ) from error


def _flatten(content: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every tensor in nested dicts, under its dotted path."""
    for key, value in content.items() if isinstance(content, Mapping) else ():
        if hasattr(value, "shape"):
            yield f"{prefix}{key}", value
        else:
            yield from _flatten(value, f"{prefix}{key}.")
