"""Published weights, read from safetensors files in PyTorch's layout."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import keras
import numpy as np
from safetensors.numpy import load_file

from keras_frcnn.backbones.catalog import TRUNKS
from keras_frcnn.backbones.conv_norm import ConvNorm
from keras_frcnn.backbones.trunk import Trunk
from keras_frcnn.errors import InputError


def read_weights(source: str | Path) -> dict[str, np.ndarray]:
    """The arrays of a `.safetensors` file, or of `model.safetensors` in a Hugging Face repository."""
    from huggingface_hub import hf_hub_download

    known = {each.published.repository: each.published for each in TRUNKS.values() if each.published}
    revision = known[str(source)].revision if str(source) in known else None
    try:
        if Path(source).suffix != ".safetensors":
            source = hf_hub_download(str(source), "model.safetensors", revision=revision)
        arrays = load_file(source)
    except Exception as error:  # The hub's client and the file reader each raise types of their own.
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"Cannot get the trunk's weights from {source}: {cause} "
            "Connect once to download them, or give the path of a .safetensors file as the weights."
        ) from error
    for published in known.values():  # A file may be a copy of any of them.
        arrays = {name.removeprefix(published.prefix): array for name, array in arrays.items()}
    return arrays


def load_trunk(model: keras.Model, weights: Mapping[str, np.ndarray], trunk: Trunk) -> None:
    """Sets `published_layers` from the arrays of `read_weights`."""
    if trunk.published is None or trunk.published.convert is None:
        load_layers(model.layers, weights, trunk)
    else:
        try:
            converted = trunk.published.convert(weights)
            for layer in published_layers(model, trunk):
                layer.set_weights(converted[layer.name])
        except (KeyError, ValueError) as error:
            raise InputError(f"The weights are of another architecture: {error} does not fit.") from error
    if trunk.level:
        trunk.level(model)


def published_layers(model: keras.Model, trunk: Trunk) -> list[keras.Layer]:
    """The layers of a built trunk that have weights, without those of the trunk beside it."""
    start = trunk.published.layers if trunk.published else ""
    return [layer for layer in model.layers if layer.weights and layer.name.startswith(start)]


def load_layers(layers: Iterable[keras.Layer], weights: Mapping[str, np.ndarray], trunk: Trunk) -> None:
    """Sets convolutions, dense layers and layer norms from the PyTorch arrays that carry their names."""
    for layer in filter(lambda layer: layer.weights, layers):
        keys = [f"{layer.name}.{part}" for part in ("weight", "bias")[: len(layer.weights)]]
        if isinstance(layer, ConvNorm):
            norm = trunk.norm_of(layer.name)
            keys[1:] = [f"{norm}.{part}" for part in ("weight", "bias", "running_mean", "running_var")]
        if missing := [key for key in keys if key not in weights]:
            raise InputError(f"The weights are of another architecture: they have no {missing[0]}.")
        kernel, *others = (weights[key] for key in keys)
        # PyTorch's kernels are [out, in, rows, columns] or [out, in].
        kernel = kernel.transpose(2, 3, 1, 0) if kernel.ndim == 4 else kernel.T
        if kernel.size != np.prod(shape := layer.weights[0].shape):
            raise InputError(f"The weights are of another architecture: {keys[0]} has the wrong size.")
        layer.set_weights([kernel.reshape(shape), *others])
