"""The zoo's weight files: a model in as little room as it takes."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from keras_frcnn.backbones import trunk_layers
from keras_frcnn.backbones.published import load_layers, read_weights
from keras_frcnn.files import atomic_path
from keras_frcnn.models.faster_rcnn import FasterRCNN


def pack(model: FasterRCNN, path: Path, published_trunk: str | None = None) -> None:
    """Writes the config and the weights. A trunk that is still that of a hub repository is left out."""
    # Biases and BatchNorm's vectors are tiny, and a variance can be too small for float16.
    arrays = {
        name: weight.numpy().astype(np.float16 if weight.ndim > 1 else np.float32)
        for name, weight in _own_weights(model, published_trunk).items()
    }
    facts = {"model": model.get_config(), "published_trunk": published_trunk}
    with atomic_path(path) as partial:
        partial.write_bytes(save(arrays, {"keras_frcnn": json.dumps(facts)}))


def unpack(path: Path) -> FasterRCNN:
    with safe_open(path, "numpy") as file:
        facts = json.loads(file.metadata()["keras_frcnn"])
        model = FasterRCNN.from_config(facts["model"])
        if facts["published_trunk"]:
            load_layers(trunk_layers(model.backbone), read_weights(facts["published_trunk"]))
        for name, weight in _own_weights(model, facts["published_trunk"]).items():
            weight.assign(file.get_tensor(name).astype(np.float32))
    return model


def _own_weights(model: FasterRCNN, published_trunk: str | None) -> dict[str, Any]:
    left_out = trunk_layers(model.backbone) if published_trunk else []
    return {
        f"{part.name}/{layer.name}/{weight.name}": weight
        for part in model.backbones_and_heads
        for layer in part.layers
        if layer not in left_out
        for weight in layer.weights
    }
