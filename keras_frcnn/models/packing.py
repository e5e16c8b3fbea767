"""The zoo's weight files: a model in as little room as it takes."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from keras_frcnn.backbones import trunk_named
from keras_frcnn.backbones.published import load_trunk, published_layers, read_weights
from keras_frcnn.files import atomic_path
from keras_frcnn.models.network import Network
from keras_frcnn.models.weight_paths import weights_by_path


def pack(model: Network, path: Path, published_trunk: str | None = None) -> None:
    """Writes the config and the weights. A trunk that is still that of a hub repository is left out."""
    # Biases and BatchNorm's vectors are tiny, and a variance can be too small for float16.
    arrays = {
        name: weight.numpy().astype(np.float16 if weight.ndim > 1 else np.float32)
        for name, weight in _own_weights(model, published_trunk).items()
    }
    facts = {"model": model.get_config(), "published_trunk": published_trunk}
    with atomic_path(path) as partial:
        partial.write_bytes(save(arrays, {"keras_frcnn": json.dumps(facts)}))


def unpack[Model: Network](path: Path, kind: type[Model]) -> Model:
    with safe_open(path, "numpy") as file:
        facts = json.loads(file.metadata()["keras_frcnn"])
        model = kind.from_config(facts["model"])
        if repository := facts["published_trunk"]:
            load_trunk(model.trunk, read_weights(repository), trunk_named(model.config.backbone.trunk))
        for name, weight in _own_weights(model, repository).items():
            weight.assign(file.get_tensor(name).astype(np.float32))
    return model


def _own_weights(model: Network, published_trunk: str | None) -> dict[str, Any]:
    layers = (
        published_layers(model.trunk, trunk_named(model.config.backbone.trunk)) if published_trunk else []
    )
    left_out = {id(weight) for layer in layers for weight in layer.weights}
    return {path: weight for path, weight in weights_by_path(model).items() if id(weight) not in left_out}
