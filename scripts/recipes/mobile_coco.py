"""`mobile` for COCO's classes: long on small images, and then on larger ones."""

from pathlib import Path

import keras_frcnn as frcnn
from recipes.everyday import Everyday, for_whole_photos
from recipes.stages import train_in_stages

_STAGES = (
    {"minutes": 32, "image_size": (288, 320), "batch_size": 16, "learning_rate": 1.5e-3},
    {"minutes": 18, "image_size": (416, 480), "batch_size": 8, "learning_rate": 5e-4},
)


def train(photos: Everyday, run: Path) -> frcnn.FasterRCNN:
    data, val = photos.listed()
    start = frcnn.FasterRCNN.from_preset("mobile", data.classes, weights="mobile_voc")
    shared = {"data": data, "flip": True, "precision": "mixed_bfloat16"}
    model = train_in_stages(start, run, val, *(shared | stage for stage in _STAGES))
    return for_whole_photos(model, model.config.image.size)
