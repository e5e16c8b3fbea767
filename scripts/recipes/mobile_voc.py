"""`mobile` for VOC2007: long on small images with COCO's photos added, then on larger ones of VOC's alone."""

from pathlib import Path

import keras_frcnn as frcnn
from recipes.everyday import Everyday
from recipes.stages import train_in_stages

_STAGES = (
    {"minutes": 55, "image_size": (256, 320), "batch_size": 8},
    {"minutes": 30, "image_size": (352, 416), "learning_rate": 5e-4},
    {"minutes": 15, "image_size": (448, 512), "learning_rate": 3e-4},
)


def train(photos: Everyday, run: Path) -> frcnn.FasterRCNN:
    val, stages = photos.for_voc(*_STAGES)
    start = frcnn.FasterRCNN.from_preset(
        "mobile", val.classes, weights="imagenet", training={"trunk_rate_share": 0.2}
    )
    return train_in_stages(start, run, val, *stages)
