"""`resnet50_voc`, taught COCO's classes on one stored view of each photo."""

import functools
from dataclasses import replace
from pathlib import Path
from typing import Any

import keras_frcnn as frcnn
from keras_frcnn.recipes import FAST, Muon
from recipes.everyday import Everyday, for_whole_photos
from recipes.stages import for_fine_tuning

_OPTIONS = {"epochs": 6, "stored_views": 1, "batch_size": 8, "learning_rate": 3e-4, "flip": True}


class FasterLaterals(Muon):
    """DETR's features are small, so the kernels that read them are ten times the size of the others."""

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        is_lateral = "lateral" in variable.name and variable.shape.rank > 1
        super().update_step(gradient, variable, learning_rate * (10 if is_lateral else 1))


def train(photos: Everyday, run: Path) -> frcnn.FasterRCNN:
    data, val = photos.listed("everyday.txt")
    model = frcnn.FasterRCNN.from_preset(
        "resnet50_voc", data.classes, image_size=(416, 560), output={"nms_iou": 0.5}, dtype="mixed_bfloat16"
    )
    model.compile(recipe=replace(FAST, optimizer=functools.partial(FasterLaterals, beta_2=0.99)))
    trained = frcnn.train(data, run / "stage1", model=model, val=val, resume=True, **_OPTIONS)
    return for_whole_photos(for_fine_tuning(trained), (480, 640))
