"""Run by test_devices.py in processes of their own, since TensorFlow's devices are fixed at its start."""

import json
import sys

import keras
import numpy as np
import tensorflow as tf

from keras_frcnn.cli.main import main
from tests.tiny import as_dataset, batch, tiny_model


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


if sys.argv[1] == "logical":
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    START = tiny_model().get_weights()
    strategies = tf.distribute.get_strategy(), tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    print(json.dumps([one_step(strategy, 3) for strategy in strategies]))
sys.exit(main(sys.argv[2:]))
