"""New models: from a named architecture and published weights, or from a trained model."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_frcnn import zoo
from keras_frcnn.backbones import trunk_layers
from keras_frcnn.backbones.custom import extract_trunk
from keras_frcnn.backbones.input_scaling import Preprocess, input_scaling, settle_untrained_norms
from keras_frcnn.backbones.published import load_layers, read_weights
from keras_frcnn.config import ModelConfig
from keras_frcnn.data.dataset import Dataset
from keras_frcnn.errors import InputError
from keras_frcnn.models.faster_rcnn import FasterRCNN
from keras_frcnn.models.saving import load_model
from keras_frcnn.presets import PRESETS, fit_to_data, with_image_size, with_trunk_strides

logger = logging.getLogger(__name__)


def create(
    name: str | Path,
    classes: Sequence[str] | None = None,
    *,
    data: Dataset | None = None,
    image_size: int | tuple[int, int] | None = None,
    weights: str | Path | None = "imagenet",
    dtype: str | None = None,
    backbone: keras.Model | dict[str, Any] | None = None,
    feature_layers: Sequence[str] | None = None,
    preprocess: Preprocess = None,
    **parts: dict[str, Any],
) -> FasterRCNN:
    """What `FasterRCNN.from_preset` does.

    Args:
        name: An architecture (`mobile`, `resnet50`, `resnet50_fpn`, `vgg16`, `zf`), a model of the zoo
            (`keras-frcnn zoo` lists them) or a `.keras` file.
        classes: Their names, with no background. A saved model keeps its weights for those that it knows.
        data: Training data. It gives the classes and, unless the paper or torchvision fixes them, the image
            size, the anchors, and the caps on proposals and detections.
        image_size: Height and width; where the aspect ratio is kept, the short side and the long side's cap.
        weights: The trunk's: "imagenet", a hub repository, a `.safetensors` file, or None for random.
            Or a zoo model of this architecture, which gives all its weights and none of its settings.
        dtype: A Keras dtype policy, such as "mixed_float16". By default the global one.
        backbone: A Keras model to take the place of the architecture's trunk. It is copied, with its weights.
        feature_layers: The names of its layers whose outputs are the features. By default, its own outputs.
        preprocess: How it wants its pixels: its `preprocess_input` function, or "caffe", "tf", "torch",
            "unit" or "none". The models of `keras.applications` are recognized without it.
        **parts: Fields of the `ModelConfig` to change, such as `output={"nms_iou": 0.3}`.
    """
    classes = data.classes if classes is None and data is not None else classes

    if isinstance(backbone, dict):
        parts, backbone = parts | {"backbone": backbone}, None
    if backbone is None and (feature_layers or preprocess):
        raise InputError("feature_layers and preprocess describe a Keras model: give that as `backbone`.")
    if backbone is not None and (name not in PRESETS or weights not in ("imagenet", None)):
        raise InputError(f"A backbone brings its own weights, and goes with one of {', '.join(PRESETS)}.")

    def adapt(config: ModelConfig) -> ModelConfig:
        if data is not None:
            config = fit_to_data(config, data, image_size)
        elif image_size is not None:
            config = with_image_size(config, image_size)
        return config.updated(**parts)

    if name not in PRESETS:
        if name not in zoo.names() and not Path(name).is_file():
            raise InputError(
                f"{name} is neither a model file nor one of {', '.join([*PRESETS, *zoo.names()])}."
            )
        source = load_model(name, compile=False)
        return _fine_tunable(
            source, adapt(source.config), source.classes if classes is None else classes, dtype
        )
    if classes is None:
        raise InputError(f"{name} is an untrained architecture: give it `classes` or `data`.")
    preset = PRESETS[str(name)]
    if backbone is not None:
        scaling = input_scaling(backbone, preprocess)
        trunk, strides = extract_trunk(backbone, feature_layers, scaling.bgr)
        settle_untrained_norms(trunk, scaling)
        config = with_trunk_strides(preset.config, strides).updated(
            image={"mean": scaling.mean, "std": scaling.std}
        )
        return FasterRCNN(adapt(config), classes, trunk, dtype=dtype)
    if weights in zoo.names():
        source = load_model(str(weights))
        if source.config.backbone != preset.config.backbone:
            raise InputError(f"{weights} is of another architecture than {name}: give it as the model.")
        return _fine_tunable(source, adapt(preset.config), classes, dtype)
    if weights == "imagenet":
        weights = preset.weights
        if weights is None:
            logger.warning("%s has no published weights, so it starts from random ones.", name)
    published = None if weights is None else read_weights(weights)
    config = preset.config if published else preset.config.updated(training={"trunk_rate_share": 1.0})
    model = FasterRCNN(adapt(config), classes, dtype=dtype)
    if published is None:
        model.backbone.trainable = True  # Only layers that have learnt something are worth freezing.
    else:
        _load_trunk(model, published)
    return model


def _load_trunk(model: FasterRCNN, published: dict[str, np.ndarray]) -> None:
    layers = trunk_layers(model.backbone)
    head = model.config.head
    if model.config.backbone.trunk == "vgg16" and (head.pooled_size, head.widths) == (7, (4096, 4096)):
        # The paper's detector starts from the classifier's two wide layers.
        for ours, theirs in (("fc6", "pre_logits.fc1"), ("fc7", "pre_logits.fc2")):
            layers.append(model.box_head.get_layer(ours))
            published |= {
                key.replace(theirs, ours): value for key, value in published.items() if theirs in key
            }
    load_layers(layers, published)


def _fine_tunable(
    source: FasterRCNN, config: ModelConfig, classes: Sequence[str], dtype: str | None
) -> FasterRCNN:
    """A model with the source's weights. In the output layers, each class finds its own by name."""
    model = FasterRCNN(config, classes, source.custom_trunk, dtype=dtype)
    for weight, trained_weight in zip(model.weights, source.weights, strict=True):
        weight.trainable = trained_weight.trainable
    model.backbone.set_weights(source.backbone.get_weights())
    model.anchor_head.set_weights(source.anchor_head.get_weights())
    known = {
        new: source.classes.index(name) for new, name in enumerate(model.classes) if name in source.classes
    }
    first = config.head.backgrounds
    columns = {
        "logits": {i: i for i in range(first)} | {first + new: first + old for new, old in known.items()}
    }
    if config.head.deltas_per_class:
        columns["deltas"] = {
            4 * new + side: 4 * old + side for new, old in known.items() for side in range(4)
        }
    for layer in filter(lambda layer: layer.weights, model.box_head.layers):
        weights = trained = source.box_head.get_layer(layer.name).get_weights()
        if layer.name in columns:
            weights = layer.get_weights()
            for fresh, old in zip(weights, trained, strict=True):
                fresh[..., list(columns[layer.name])] = old[..., list(columns[layer.name].values())]
        layer.set_weights(weights)
    return model
