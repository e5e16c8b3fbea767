"""`resnet50_voc` on larger images, which show its coarse maps more of small objects."""

from pathlib import Path

import keras_frcnn as frcnn
from recipes.everyday import Everyday
from recipes.stages import train_in_stages

_STAGE = {"epochs": 2, "stored_views": 1, "image_size": (576, 768), "batch_size": 8, "learning_rate": 1e-4}
_EVERY = 4  # It has learnt these photos already, and needs only some to get used to their size.


def train(photos: Everyday, run: Path) -> frcnn.FasterRCNN:
    data, val = (part.subset(range(0, len(part), _EVERY)) for part in photos.voc())
    start = frcnn.load_model("resnet50_voc")
    model = train_in_stages(start, run, val, _STAGE | {"data": data, "flip": True})
    model.display_threshold = start.display_threshold  # The start has seen `val`, so that cannot tune it.
    return model
