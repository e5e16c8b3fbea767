"""The devices and machines that a run trains on."""

import functools
import logging
import os
from collections.abc import Callable, Sequence

import tensorflow as tf

from keras_frcnn.training import hardware

logger = logging.getLogger(__name__)


def default_strategy() -> tf.distribute.Strategy:
    """The workers that `TF_CONFIG` names, else all GPUs if there are several, else the one device."""
    if os.environ.get("TF_CONFIG"):
        return _made_once(tf.distribute.MultiWorkerMirroredStrategy)
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    if len(devices) > 1:
        return _made_once(tf.distribute.MirroredStrategy, tuple(device.name for device in devices))
    return tf.distribute.get_strategy()


@functools.cache
def _made_once(kind: type, *arguments: tuple[str, ...]) -> tf.distribute.Strategy:
    """A second strategy would number its messages as the first did, and fail on a model of another size."""
    return kind(*arguments)


def gpus_in_use(strategy: tf.distribute.Strategy) -> list[hardware.Gpu]:
    """This machine's cards, unless the strategy keeps to the CPU."""
    names = _local_devices(strategy)
    is_on_cpu = names and all(tf.DeviceSpec.from_string(name).device_type == "CPU" for name in names)
    return [] if is_on_cpu else hardware.visible_gpus()


def _local_devices(strategy: tf.distribute.Strategy) -> Sequence[str]:
    """Nothing for the default strategy, which leaves the choice to TensorFlow."""
    with strategy.scope():
        return strategy.extended.worker_devices if tf.distribute.has_strategy() else ()


def announce(strategy: tf.distribute.Strategy, precision: str, batch_size: int) -> None:
    """Names what the run trains on, and any NVIDIA card that it leaves unused."""
    gpus, replicas = gpus_in_use(strategy), strategy.num_replicas_in_sync
    where = " and ".join(sorted({gpu.name for gpu in gpus})) or "the CPU"
    where += f" ({replicas} devices in all)" if replicas > 1 else ""
    logger.info("Training on %s in %s, with batches of %d.", where, precision, batch_size)
    if not gpus and (reason := hardware.why_no_gpu()):
        logger.warning("This machine's NVIDIA card is unused: %s", reason)


def is_chief(strategy: tf.distribute.Strategy) -> bool:
    """Whether this process is the one that keeps the time and writes the files."""
    return not has_workers(strategy) or strategy.extended.should_checkpoint


def summing_over_workers(strategy: tf.distribute.Strategy) -> Callable[[Sequence[float]], Sequence[float]]:
    """A function that every worker calls with its own numbers, and that gives all of them the same sums."""
    if not has_workers(strategy):
        return lambda values: values
    local_devices = len(strategy.extended.worker_devices)

    @tf.function(autograph=False)
    def total(values: tf.Tensor) -> tf.Tensor:
        return strategy.reduce("SUM", strategy.run(tf.identity, (values,)), axis=None) / local_devices

    return lambda values: total(tf.constant(values, tf.float64)).numpy().tolist()


def holds_for_all_workers(strategy: tf.distribute.Strategy, fact: bool) -> bool:
    """Every worker must ask, in the same order."""
    return not summing_over_workers(strategy)([float(not fact)])[0]


def has_workers(strategy: tf.distribute.Strategy) -> bool:
    return isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy)
