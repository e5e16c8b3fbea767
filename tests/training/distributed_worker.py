"""Run by test_devices.py in processes of their own, since TensorFlow's devices are fixed at its start."""

import json
import sys
from unittest import mock

import keras
import numpy as np
import tensorflow as tf

from keras_frcnn import FasterRCNN, load_dataset
from keras_frcnn.cli.main import main
from keras_frcnn.data.augmentation import Example, resized
from keras_frcnn.data.pipeline import Batches
from keras_frcnn.recipes import Muon
from keras_frcnn.training import averaging, devices, hardware
from tests.tiny import CONFIG, as_dataset, batch, same_weights, tiny_model


def one_step(strategy, images):
    with strategy.scope():
        model = tiny_model()
        model.set_weights(START)
        model.compile(keras.optimizers.SGD(0.01))
    found = model.predict(batch(images)[0], batch_size=2, verbose=0)  # The last batch leaves a device empty.
    data = as_dataset(batch(images))
    logs = model.fit(data, validation_data=data, verbose=0).history
    update = np.concatenate(
        [(new - old).ravel() for new, old in zip(model.get_weights(), START, strict=True)]
    )
    logs = {name: float(values[0]) for name, values in logs.items()}
    return {"logs": logs, "update": update.tolist(), "boxes": found["boxes"].tolist()}


class OverflowsOnSecondDevice(FasterRCNN):
    def compute_losses(self, data, training=False):
        device = tf.cast(tf.distribute.get_replica_context().replica_id_in_sync_group, tf.float32)
        return {"loss": tf.reduce_sum(self.trainable_weights[0]) * (1 + 1e38 * device)}


def skips_an_overflow(strategy):
    with strategy.scope():
        model = OverflowsOnSecondDevice(CONFIG, ["circle", "square"], tiny_model().custom_trunk)
        model.compile(keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.01)))
    before = model.get_weights()
    model.fit(as_dataset(batch()), verbose=0)
    return same_weights(before, model.get_weights())


def muon_steps(strategy):
    """Each device's copy of a kernel after three steps."""
    with strategy.scope():
        kernel, optimizer = keras.Variable(np.zeros((40, 32), np.float32)), Muon(0.01)
        optimizer.build([kernel])
    step = tf.function(lambda part: strategy.run(lambda: optimizer.apply([tf.identity(part)], [kernel])))
    for gradient in np.random.default_rng(0).normal(size=(3, 40, 32)):
        step(tf.constant(gradient / strategy.num_replicas_in_sync, tf.float32))
    return [copy.numpy().tolist() for copy in strategy.experimental_local_results(kernel.value)]


def pictures(strategy, records):
    """Each step's pictures from all devices, in no order."""
    with strategy.scope():
        batches = Batches(records, tiny_model(), 4, flip=True, seed=1)
    return [
        sorted(float(np.sum(image)) for part in strategy.experimental_local_results(images) for image in part)
        for images, _ in batches.rest_of_epoch(1)
    ]


def devices_that_resize():
    """With the second device as the default, as a GPU would be."""
    used, resize = [], tf.raw_ops.ResizeBilinear

    def watched(**inputs):
        used.append((pixels := resize(**inputs)).device)
        return pixels

    with mock.patch.object(tf.raw_ops, "ResizeBilinear", watched), tf.device("CPU:1"):
        resized(Example(np.zeros((9, 9, 3), np.uint8), np.zeros((0, 4)), None, None), 4, 4)
    return used


def noting_photos(self, index, is_ending, rng, prepare=Batches._training_example):
    """Notes the photos that this process prepares for step 0."""
    if rng.bit_generator.seed_seq.entropy[2] == 0:
        PREPARED.append(index)
    return prepare(self, index, is_ending, rng)


if sys.argv[1] == "logical":
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    START, photos = tiny_model().get_weights(), load_dataset(sys.argv[3], "train").records[:9]
    strategies = tf.distribute.get_strategy(), devices.default_strategy()
    steps = [one_step(each, 3) | {"pictures": pictures(each, photos)} for each in strategies]
    print(
        json.dumps([step | {"muon": muon_steps(each)} for step, each in zip(steps, strategies, strict=True)])
    )
    print(json.dumps([*devices_that_resize(), skips_an_overflow(strategies[1])]))
    devices.gpus_in_use = lambda _: [hardware.Gpu("Tesla T4", (7, 5))] * 2
    averaging._EVERY, averaging._SPAN = 1, 0.5
PREPARED = []
Batches._training_example = noting_photos
status = main(sys.argv[2:])
print(json.dumps(PREPARED))
sys.exit(status)
