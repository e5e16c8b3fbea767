"""The precision and the batch that suit the devices, for a run that leaves them out."""

import math

import tensorflow as tf

from keras_frcnn.backbones.catalog import TRUNKS
from keras_frcnn.config import ModelConfig
from keras_frcnn.training import devices, hardware

_MOST_IMAGES = 16  # In one GPU's batch.
_MOST_PIXELS, _MOST_HEAVY_PIXELS = 6_000_000, 2_500_000  # The same, to bound its memory.
_FEWEST_STEPS_IN_EPOCH, _FEWEST_STEPS_IN_RUN = 16, 1000


def precision_for(config: ModelConfig, strategy: tf.distribute.Strategy) -> str:
    """The mixed precision that pays on every device of every worker, or else float32."""
    if gpus := devices.gpus_in_use(strategy):
        suited = {gpu.precision for gpu in gpus}
    else:
        # A Keras model of the user's may have layers that a CPU runs slowly in bfloat16.
        pays = config.backbone.trunk in TRUNKS and hardware.cpu_runs_bfloat16()
        suited = {"mixed_bfloat16" if pays else "float32"}
    for precision in ("mixed_bfloat16", "mixed_float16"):
        if devices.holds_for_all_workers(strategy, suited == {precision}):
            return precision
    return "float32"


def batch_growth(
    config: ModelConfig, images: int, epochs: int | None, strategy: tf.distribute.Strategy
) -> int:
    """How many times the model's own batch a GPU takes: it doubles while enough steps and memory remain.

    Models that keep each photo's shape keep their batch too, which is that of the paper or of torchvision.
    """
    on_gpus = devices.holds_for_all_workers(strategy, bool(devices.gpus_in_use(strategy)))
    if not on_gpus or config.image.keep_aspect:
        return 1
    steps = max(_FEWEST_STEPS_IN_EPOCH, _FEWEST_STEPS_IN_RUN / (epochs or math.inf))
    pixels = _MOST_HEAVY_PIXELS if is_heavy(config) else _MOST_PIXELS
    most = min(
        _MOST_IMAGES, pixels / math.prod(config.image.size), images / steps / strategy.num_replicas_in_sync
    )
    return 2 ** int(math.log2(max(1, most / config.training.batch_size)))


def is_heavy(config: ModelConfig) -> bool:
    return config.backbone.trunk in TRUNKS and TRUNKS[config.backbone.trunk].is_heavy
