"""How a run in minutes sees more photos in its time: by stored views, or by a start on smaller images."""

import dataclasses
import logging
import math
import shutil
import timeit
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from keras_frcnn.config import ModelConfig
from keras_frcnn.data.dataset import Dataset
from keras_frcnn.data.tiles import as_seen
from keras_frcnn.models import FasterRCNN, resizing
from keras_frcnn.presets import MIN_SIDE, PRESETS
from keras_frcnn.recipes import RECIPES
from keras_frcnn.training import device_defaults, devices
from keras_frcnn.training.run_folder import State
from keras_frcnn.training.settings import RunSettings

logger = logging.getLogger(__name__)

SMALL_SHARE = 0.55  # Of the run.
_SMALL_AREA = 0.5
_LEAST_SAVING = 1.5  # Less would not pay for tracing the step again.
# Of the run without its last validation. Many steps on one view beat a few on varied ones, so it gets more.
_STORING_SHARE, _ONE_VIEW_SHARE = 0.55, 0.8
_ENOUGH_VIEWS, _MOST_VIEWS = 3, 40  # The first two are not augmented.
_MOST_BYTES, _MOST_OF_FREE = 12e9, 0.5


def plan(model: FasterRCNN, state: State, training: Dataset, validation: Dataset, folder: Path) -> None:
    """Writes into a new run's state which way it takes, if either."""
    settings = state.settings
    if not settings.seconds or settings.stored_views or model.config.training.schedule != "joint":
        return
    if views := views_to_store(model, training, validation, settings.seconds, folder):
        state.settings = dataclasses.replace(settings, stored_views=views)
    elif size := first_size(model.config, settings):
        state.grows_to = list(model.config.image.size)
        model.config = model.config.updated(image={"size": size})


def views_to_store(
    model: FasterRCNN, training: Dataset, validation: Dataset, seconds: float, folder: Path
) -> int | None:
    """Of each photo, for a heavy frozen trunk on a CPU. None where time or room allows too few."""
    strategy, image = model.distribute_strategy, model.config.image
    # A user's own class or loss may read the images, and stored views have none.
    is_ours = type(model) is FasterRCNN and model.recipe in RECIPES.values()
    if not is_ours or model.trunk.trainable_weights or not device_defaults.is_heavy(model.config):
        return None
    if strategy.num_replicas_in_sync > 1 or devices.gpus_in_use(strategy):
        return None
    records, trunk = as_seen(training.records, image), trunk_function(model)
    pixels = np.zeros((*image.resized(records[0].height, records[0].width), 3), np.float32)
    size = len(records) * sum(math.prod(values.shape) for values in trunk(pixels))
    photo_seconds = min(timeit.repeat(lambda: trunk(pixels), number=1, repeat=3))
    seconds -= len(as_seen(validation.records, image, every_tile=True)) * photo_seconds
    passes = seconds / (len(records) * photo_seconds)
    room = min(_MOST_BYTES, _MOST_OF_FREE * shutil.disk_usage(folder).free)
    in_time = max(int(_STORING_SHARE * passes), int(_ONE_VIEW_SHARE * passes >= 1))
    views = min(in_time, int(room / size), _MOST_VIEWS)
    if not views or views < min(in_time, _ENOUGH_VIEWS):
        return None
    logger.info(
        "Storing the trunk's features of each photo (views: %d), in %.1f GB.", views, views * size / 1e9
    )
    return views


def trunk_function(model: FasterRCNN) -> Callable[[np.ndarray], list[tf.Tensor]]:
    """From one [H, W, 3] image at the network's size to the trunk's maps."""

    @tf.function(input_signature=[tf.TensorSpec([None, None, 3])], autograph=False)
    def trunk(pixels: tf.Tensor) -> list[tf.Tensor]:
        maps = model.trunk(resizing.pad_to_multiple(pixels[None], model.config.image))
        return [tf.cast(values[0], tf.float32) for values in keras.tree.flatten(maps)]

    return trunk


def first_size(config: ModelConfig, settings: RunSettings) -> tuple[int, int] | None:
    """None where the user has chosen the size, or where it is small already."""
    if settings.image_size or settings.model not in PRESETS:
        return None
    area = math.prod(config.image.size)
    share = max(_SMALL_AREA, math.prod(PRESETS["mobile"].config.image.size) / area)
    if share * _LEAST_SAVING > 1 or config.image.keep_aspect or config.image.tiles:
        return None
    height, width = (
        MIN_SIDE * max(2, round(side * math.sqrt(share) / MIN_SIDE)) for side in config.image.size
    )
    return height, width
