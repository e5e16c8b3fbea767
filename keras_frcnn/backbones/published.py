"""Published weights, read from safetensors files in PyTorch's layout."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import keras
import numpy as np
from safetensors.numpy import load_file

from keras_frcnn.backbones.conv_norm import ConvNorm
from keras_frcnn.errors import InputError

# The commits that the presets were measured with, so that a later upload cannot change a result.
_REVISIONS = {
    "timm/mobilenetv4_conv_small.e2400_r224_in1k": "331fb803779522b685cf942e15f914fb6741c1eb",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "timm/vgg16.tv_in1k": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
}
_DETR_TRUNK = "model.backbone.conv_encoder.model."  # Below this, DETR has timm's names.

# How timm and torchvision name the BatchNorm that follows a convolution.
_NORM_NAMES = (
    (r"(conv_stem|(?<=\d\.)conv)$", "bn1"),
    (r"conv(\d?)$", r"bn\1"),
    (r"downsample\.0$", "downsample.1"),
)


def read_weights(source: str | Path) -> dict[str, np.ndarray]:
    """The arrays of a `.safetensors` file, or of `model.safetensors` in a Hugging Face repository."""
    from huggingface_hub import hf_hub_download

    try:
        if Path(source).suffix != ".safetensors":
            source = hf_hub_download(str(source), "model.safetensors", revision=_REVISIONS.get(str(source)))
        return {name.removeprefix(_DETR_TRUNK): array for name, array in load_file(source).items()}
    except Exception as error:  # The hub's client and the file reader each raise types of their own.
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"Cannot get the trunk's weights from {source}: {cause} "
            "Connect once to download them, or give the path of a .safetensors file as the weights."
        ) from error


def load_layers(layers: Iterable[keras.Layer], weights: Mapping[str, np.ndarray]) -> None:
    """Sets convolutions, dense layers and layer norms from the PyTorch arrays that carry their names."""
    for layer in layers:
        keys = [f"{layer.name}.weight", f"{layer.name}.bias"]
        if isinstance(layer, ConvNorm):
            norm = _norm_name(layer.name)
            keys[1:] = [f"{norm}.{part}" for part in ("weight", "bias", "running_mean", "running_var")]
        if missing := [key for key in keys if key not in weights]:
            raise InputError(f"The weights are of another architecture: they have no {missing[0]}.")
        kernel, *others = (weights[key] for key in keys)
        # PyTorch's kernels are [out, in, rows, columns] or [out, in].
        kernel = kernel.transpose(2, 3, 1, 0) if kernel.ndim == 4 else kernel.T
        if kernel.size != np.prod(shape := layer.weights[0].shape):
            raise InputError(f"The weights are of another architecture: {keys[0]} has the wrong size.")
        layer.set_weights([kernel.reshape(shape), *others])


def _norm_name(convolution: str) -> str:
    for pattern, norm in _NORM_NAMES:
        if re.search(pattern, convolution):
            return re.sub(pattern, norm, convolution)
    raise ValueError(f"No rule names the BatchNorm of {convolution}.")
