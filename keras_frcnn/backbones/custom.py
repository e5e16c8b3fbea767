"""Any Keras model as the trunk."""

import contextlib
import difflib
import math
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np

from keras_frcnn.errors import InputError
from keras_frcnn.layers.box_layer import serializable

# So large that the few cells which unpadded layers lose do not change a stride.
_PROBE_SIZE = 4096


@serializable
class CustomTrunk(keras.layers.Layer):
    """Runs a model in inference mode, so that its weights learn while its BatchNorm statistics stay fixed.

    That also stills dropout, and any random flip or crop, which would move pixels away from their boxes.
    """

    def __init__(self, model: keras.Model, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.model = model
        self.built = True

    def call(self, x: Any) -> list:
        return keras.tree.flatten(self.model(x, training=False))

    def compute_output_spec(self, x: Any) -> list[keras.KerasTensor]:
        return keras.tree.flatten(self.model.compute_output_spec(x))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "model": keras.saving.serialize_keras_object(self.model)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> CustomTrunk:
        return cls(**config | {"model": keras.saving.deserialize_keras_object(config["model"])})


def extract_trunk(
    model: keras.Model, feature_layers: Sequence[str] | None, bgr: bool = False
) -> tuple[keras.Model, tuple[int, ...]]:
    """A copy of `model` that takes any image size and ends at the named layers, and their strides.

    Both run from fine to coarse. With no names, the model's own outputs are the features.
    """
    if len(getattr(model, "inputs", None) or [None]) != 1:
        raise InputError("The backbone must have one input, for RGB images.")
    names = [feature_layers] if isinstance(feature_layers, str) else list(feature_layers or [])
    known = [layer.name for layer in all_layers(model)]
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(str(name), known, cutoff=0)
            raise InputError(f"The backbone has no layer {name!r}. The closest names are {', '.join(close)}.")
    try:
        trunk = copy_trunk(model, names, bgr)
        maps = keras.tree.flatten(
            trunk.compute_output_spec(keras.KerasTensor((1, _PROBE_SIZE, _PROBE_SIZE, 3)))
        )
    except (ValueError, TypeError, RuntimeError, NotImplementedError) as error:
        raise InputError(
            f"Up to its feature layers, the backbone must take RGB images of any size: {_one_line(error)}"
        ) from error
    labels = names or [f"output {index}" for index in range(len(maps))]
    strides = [_stride(label, found.shape) for label, found in zip(labels, maps, strict=True)]
    if len(set(strides)) < len(strides):
        listed = ", ".join(f"{label} has {stride}" for label, stride in zip(labels, strides, strict=True))
        raise InputError(f"Each feature layer must have a stride of its own, but {listed}.")
    trunk = keras.Model(trunk.input, [trunk.outputs[index] for index in np.argsort(strides)], name="trunk")
    _check_reloads(trunk)
    return trunk, tuple(sorted(strides))


def copy_trunk(model: keras.Model, names: Sequence[str] = (), bgr: bool = False) -> keras.Model:
    """A flat copy with the same weights, under the current dtype policy, up to `names` or to the end."""
    images = keras.Input((None, None, 3))
    copies: dict[int, keras.Layer] = {}
    found: dict[str, Any] = {}

    def run(step: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(step, keras.Sequential):
            (output,) = args
            for layer in step.layers:
                output = run(layer, output)
        elif isinstance(step, keras.Function):
            output = _replay(step, args[0], run)
            output = output[0] if isinstance(output, list) and len(output) == 1 else output
        elif not isinstance(step, keras.Layer):
            output = step(*args, **kwargs)
        elif id(step) in copies:
            output = copies[id(step)](*args, **kwargs)
        else:
            copy = copies[id(step)] = _copy_layer(step, {layer.name for layer in copies.values()})
            output = copy(*args, **kwargs)
            if step.weights and copy.weights:
                copy.set_weights(step.get_weights())
        if step.name in names:
            found[step.name] = output
            if found.keys() == set(names):
                raise _AllFound
        return output

    with contextlib.suppress(_AllFound):
        outputs = run(model, keras.ops.take(images, [2, 1, 0], axis=3) if bgr else images)
    return keras.Model(images, keras.tree.flatten([found[name] for name in names] or outputs), name="trunk")


def all_layers(model: keras.Model) -> list[keras.Layer]:
    """The layers in order, each nested model followed by its own."""
    if not isinstance(model, keras.Function | keras.Sequential):
        return []
    layers = [layer for layer in model.layers if not isinstance(layer, keras.layers.InputLayer)]
    return [inner for layer in layers for inner in (layer, *all_layers(layer))]


def _replay(model: keras.Function, inputs: Any, run: Callable) -> Any:
    """The outputs of a functional model, with `run(step, *args)` in the place of each of its steps."""
    end = keras.layers.Identity()

    def call(step: Any, *args: Any, **kwargs: Any) -> Any:
        if step is end:  # The clone itself is not wanted: it would hold copies of the tensors.
            raise _Replayed(args[0])
        return run(step, *args, **kwargs)

    ended = keras.Model(model.inputs, end(model.output))
    try:
        inputs = keras.tree.pack_sequence_as(ended.input, keras.tree.flatten(inputs))
        keras.models.clone_model(ended, inputs, lambda layer: layer, call)
    except _Replayed as replayed:
        return replayed.args[0]


class _Replayed(Exception):
    """Carries the outputs out of `clone_model`."""


class _AllFound(Exception):
    """Ends a copy early: what follows the last feature layer may need a fixed image size."""


def _copy_layer(layer: keras.Layer, taken: set[str]) -> keras.Layer:
    config = {key: value for key, value in layer.get_config().items() if key != "dtype"}
    if layer.name in taken:  # Two nested models may use one name.
        config["name"] = f"{layer.name}_{len(taken)}"
    if isinstance(layer, keras.layers.Normalization) and layer.weights:
        # As constants, since this layer goes on using its old statistics after `set_weights`.
        config |= {"mean": np.ravel(layer.mean).tolist(), "variance": np.ravel(layer.variance).tolist()}
    make: Callable = type(layer).from_config
    return make(config, safe_mode=False) if isinstance(layer, keras.layers.Lambda) else make(config)


def _stride(name: str, shape: tuple) -> int:
    if len(shape) != 4 or not shape[1] or shape[1] != shape[2] or shape[1] == 1:
        raise InputError(f"{name} is not a feature map: it must give [B, H, W, C] and grow with the image.")
    return 2 ** round(math.log2(_PROBE_SIZE / shape[1]))


def _check_reloads(trunk: keras.Model) -> None:
    """Better now than when the trained model is first opened."""
    try:
        for layer in trunk.layers:
            keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(layer))
    except (ValueError, TypeError) as error:
        raise InputError(
            f"A saved model with the backbone's layer {layer.name!r} could not be opened again. Make it a "
            "layer class, not a Lambda, and decorate that with keras.saving.register_keras_serializable()."
        ) from error


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:300]
