"""A very small model and batches for it. Tracing is what tests spend their time on, so it has few layers."""

import keras
import numpy as np

from keras_frcnn.anchors import pyramid_shapes
from keras_frcnn.config import BackboneConfig, HeadConfig, ImageConfig, ModelConfig, OutputConfig, RpnConfig
from keras_frcnn.models import FasterRCNN

CONFIG = ModelConfig(
    image=ImageConfig(size=(64, 64)),
    backbone=BackboneConfig(trunk="custom", pyramid="none", width=8, strides=(8,)),
    rpn=RpnConfig(pyramid_shapes((8,), (3,)), width=8, train_proposals=30, proposals=20),
    head=HeadConfig(pooled_size=3, widths=(16,)),
    output=OutputConfig(max_detections=20),
)


def tiny_model(classes=("circle", "square", "triangle"), dtype=None, **parts):
    keras.utils.set_random_seed(0)
    pixels = keras.Input((None, None, 3))
    x = keras.layers.Conv2D(8, 4, 4, padding="same", activation="relu", dtype=dtype)(pixels)
    x = keras.layers.Conv2D(8, 3, 2, padding="same", activation="relu", dtype=dtype)(x)
    return FasterRCNN(CONFIG.updated(**parts), classes, keras.Model(pixels, x, name="trunk"), dtype=dtype)


def batch(images=2, height=64, width=64, objects=3, seed=0):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 0.5, (images, objects, 2))
    boxes = np.concatenate([corners, corners + rng.uniform(0.2, 0.5, corners.shape)], -1) * (
        [width, height] * 2
    )
    targets = {"boxes": boxes.astype("float32"), "labels": rng.integers(0, 2, (images, objects), "int32")}
    return rng.uniform(0, 255, (images, height, width, 3)).astype("float32"), targets


def as_dataset(*batches):
    import tensorflow as tf

    dataset = tf.data.Dataset.from_tensors(batches[0])
    for other in batches[1:]:
        dataset = dataset.concatenate(tf.data.Dataset.from_tensors(other))
    return dataset


def same_weights(first, second):
    return all(np.array_equal(a, b) for a, b in zip(first, second, strict=True))


def assert_same_detections(first, second, atol=1e-3):
    assert np.asarray(first["num_detections"]).min() > 0
    for name in ("num_detections", "labels", "boxes", "confidence"):
        np.testing.assert_allclose(first[name], second[name], atol=atol, err_msg=name)
