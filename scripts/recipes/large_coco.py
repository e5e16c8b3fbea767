"""`large` for COCO's classes, on one stored view of each photo."""

from pathlib import Path

import keras_frcnn as frcnn
from recipes.everyday import Everyday, for_whole_photos
from recipes.stages import train_in_stages

TRUNK = "facebook/dinov2-small"
_STAGE = {"minutes": 52, "image_size": (384, 384), "stored_views": 1, "batch_size": 8, "learning_rate": 1e-3}


def train(photos: Everyday, run: Path) -> frcnn.FasterRCNN:
    data, val = photos.listed("large_coco")
    start = frcnn.FasterRCNN.from_preset("large", data.classes, weights="mobile_voc")
    model = train_in_stages(start, run, val, {"data": data, "flip": True} | _STAGE)
    return for_whole_photos(model, (448, 512))
