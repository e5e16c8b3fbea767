"""`mobile_coco`, fine-tuned on VOC2007: long on small images, then on larger ones."""

from pathlib import Path

import keras_frcnn as frcnn
from recipes.coco_as_voc import VOC_NAMES
from recipes.everyday import Everyday
from recipes.stages import train_in_stages

_STAGES = (
    {"minutes": 50, "image_size": (288, 352), "batch_size": 8, "learning_rate": 8e-4},
    {"minutes": 32, "image_size": (448, 512), "batch_size": 6, "learning_rate": 3e-4},
)


def train(photos: Everyday, run: Path) -> frcnn.FasterRCNN:
    data, val = photos.voc()
    coco_names = {theirs: ours for ours, theirs in VOC_NAMES.items()}
    known = frcnn.FasterRCNN.from_preset("mobile_coco", [coco_names.get(name, name) for name in data.classes])
    start = frcnn.FasterRCNN.from_preset("mobile", data.classes, weights="mobile_coco")
    start.set_weights(known.get_weights())
    return train_in_stages(start, run, val, *(stage | {"data": data, "flip": True} for stage in _STAGES))
