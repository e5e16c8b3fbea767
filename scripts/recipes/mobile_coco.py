"""`mobile` for COCO's classes: on COCO's photos, then with model-labelled ones too, on ever larger images."""

from pathlib import Path

import numpy as np

import keras_frcnn as frcnn
from keras_frcnn.data.pipeline import rarest_class_counts
from recipes.everyday import Everyday, for_whole_photos
from recipes.stages import train_in_stages

_STAGES = (
    {"minutes": 35, "image_size": (224, 256), "batch_size": 12, "learning_rate": 1.2e-3},
    {"minutes": 38, "image_size": (256, 320), "batch_size": 16, "learning_rate": 1.2e-3},
    {"minutes": 17, "image_size": (416, 480), "batch_size": 8, "learning_rate": 4e-4},
)
_COMMON = 0.04  # A class is, if this share of the photos show it.


def train(photos: Everyday, run: Path) -> frcnn.FasterRCNN:
    data, val = photos.listed("everyday.txt", "more_coco.txt")
    of_coco = {record.image for record in photos.load("coco", "train")}
    coco = data.subset(index for index, record in enumerate(data) if record.image in of_coco)
    repeated = with_rare_classes_repeated(data)
    parts = coco, repeated, repeated
    stages = (stage | {"data": part, "flip": True} for stage, part in zip(_STAGES, parts, strict=True))
    start = frcnn.FasterRCNN.from_preset("mobile", data.classes, weights="imagenet")
    model = train_in_stages(start, run, val, *stages)
    return for_whole_photos(model, model.config.image.size)


def with_rare_classes_repeated(data: frcnn.Dataset) -> frcnn.Dataset:
    """Repeat factor sampling (Gupta et al., 2019): a class a quarter as common is shown twice as often."""
    shares = rarest_class_counts(data.records) / len(data)
    factors = np.sqrt(_COMMON / np.minimum(shares, _COMMON))
    repeats = np.diff(factors.cumsum().astype(int), prepend=0)
    return data.subset(np.arange(len(data)).repeat(repeats))
