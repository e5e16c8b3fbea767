"""The Fast R-CNN detector, which names and refines each proposal (Girshick, 2015)."""

import math
from typing import Any

import keras
import tensorflow as tf

from keras_frcnn.boxes import clip
from keras_frcnn.config import ModelConfig
from keras_frcnn.layers import BBoxDeltas, RoIAlign, RoIPooling
from keras_frcnn.layers.box_layer import serializable
from keras_frcnn.models.parts import feature_inputs, small_normal

# torchvision pools from no level coarser than this; its last level serves the RPN alone.
_COARSEST_POOLED_STRIDE = 32


@serializable
class RegionsAsBatch(keras.layers.Layer):
    """[B, R, ...] as [B * R, ...]; given the [B, R, 4] boxes too, the other way."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)

    def call(self, x: tf.Tensor, boxes: tf.Tensor | None = None) -> tf.Tensor:
        if boxes is None:
            return tf.reshape(x, [-1, *x.shape[2:]])
        return tf.reshape(x, [*keras.ops.shape(boxes)[:2], *x.shape[1:]])

    def compute_output_spec(self, x: Any, boxes: Any = None) -> keras.KerasTensor:
        shape = (None, *x.shape[2:]) if boxes is None else (*boxes.shape[:2], *x.shape[1:])
        return keras.KerasTensor(shape, x.dtype)


def build_box_head(config: ModelConfig, backbone: keras.Model, class_count: int) -> keras.Model:
    """The detector's own layers.

    Takes `features` and `boxes` [B, R, 4]. Gives `logits` [B, R, 1 + K], the background first, and
    `deltas` [B, R, K, 4], or [B, R, 1, 4] where the classes share them.
    """
    head = config.head
    features, boxes = feature_inputs(backbone), keras.Input((None, 4), dtype="float32", name="boxes")
    x = RegionsAsBatch()(_pool(config, features, boxes))
    for index in range(head.convolutions):
        x = keras.layers.Conv2D(
            x.shape[-1],
            3,
            padding="same",
            activation="relu",
            kernel_initializer="he_normal",
            name=f"conv_{index}",
        )(x)
    x = keras.layers.Reshape((math.prod(x.shape[1:]),))(x)
    for index, width in enumerate(head.widths):
        x = keras.layers.Dense(width, activation="relu", name=f"fc{6 + index}")(x)
        if head.dropout:
            x = keras.layers.Dropout(head.dropout)(x)
    box_count = class_count if head.deltas_per_class else 1
    logits = keras.layers.Dense(
        head.backgrounds + class_count, kernel_initializer=small_normal(0.01), name="logits"
    )(x)
    deltas = keras.layers.Dense(box_count * 4, kernel_initializer=small_normal(0.001), name="deltas")(x)
    logits = keras.layers.Reshape((logits.shape[-1],), dtype="float32")(logits)
    outputs = {
        "logits": logits if head.backgrounds == 1 else _join_backgrounds(logits, head.backgrounds),
        "deltas": keras.layers.Reshape((box_count, 4), dtype="float32")(deltas),
    }
    outputs = {name: RegionsAsBatch()(output, boxes) for name, output in outputs.items()}
    return keras.Model({"features": features, "boxes": boxes}, outputs, name="box_head")


def _join_backgrounds(logits: keras.KerasTensor, count: int) -> keras.KerasTensor:
    """The first `count` logits as their log-sum-exp, which leaves every class its share of the softmax."""
    joined = logits[:, :1] - keras.ops.log_softmax(logits[:, :count])[:, :1]
    return keras.ops.concatenate([joined, logits[:, count:]], axis=1)


def _pool(config: ModelConfig, features: list, boxes: keras.KerasTensor) -> keras.KerasTensor:
    head, strides = config.head, config.backbone.strides
    if head.pooling == "max":
        (feature,), (stride,) = features, strides
        return RoIPooling(head.pooled_size, stride, max_box_size=max(config.image.size))(feature, boxes)
    strides = tuple(stride for stride in strides if stride <= max(_COARSEST_POOLED_STRIDE, strides[0]))
    align = RoIAlign(head.pooled_size, strides, head.samples, head.pooling == "align", head.canonical_size)
    return align(features[: len(strides)], boxes)


@serializable
class RefineRegions(keras.layers.Layer):
    """From the box head's outputs to refined boxes [B, R, K or 1, 4] and the classes' scores [B, R, K].

    Given the images' sizes, it clips the boxes. Given which proposals are real, the others score 0.
    """

    def __init__(self, coder: BBoxDeltas, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.coder = coder

    def call(self, head: dict[str, Any], proposals: Any, valid: Any = None, sizes: Any = None) -> tuple:
        boxes = self.coder(head["deltas"], tf.expand_dims(proposals, 2))
        scores = tf.nn.softmax(head["logits"])[..., 1:]
        if sizes is not None:
            count, regions, per_region, _ = shape = keras.ops.shape(boxes)
            boxes = tf.reshape(clip(tf.reshape(boxes, [count, regions * per_region, 4]), sizes), shape)
        return boxes, scores if valid is None else scores * tf.cast(valid, tf.float32)[..., None]

    def compute_output_spec(self, head: Any, proposals: Any, valid: Any = None, sizes: Any = None) -> tuple:
        *leading, logits = head["logits"].shape
        return keras.KerasTensor(head["deltas"].shape), keras.KerasTensor((*leading, logits - 1))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "coder": keras.saving.serialize_keras_object(self.coder)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> RefineRegions:
        return cls(**config | {"coder": keras.saving.deserialize_keras_object(config["coder"])})
