"""A Faster R-CNN on DETR's frozen ResNet-50 and encoder, for VOC2007."""

from pathlib import Path

import keras_frcnn as frcnn
from keras_frcnn.anchors import pyramid_shapes
from recipes.coco_as_voc import coco_as_voc
from recipes.everyday import Everyday
from recipes.stages import train_in_stages

TRUNK = "facebook/detr-resnet-50"
_STAGES = (
    {"epochs": 8, "stored_views": 3, "learning_rate": 6e-4, "batch_size": 8, "precision": "mixed_bfloat16"},
    {"epochs": 4, "stored_views": 2, "learning_rate": 2e-4, "precision": "mixed_bfloat16"},
)


def untrained(classes: tuple[str, ...]) -> frcnn.FasterRCNN:
    return frcnn.FasterRCNN.from_preset(
        "resnet50",
        classes,
        image={"size": (480, 640), "keep_aspect": True, "pad_multiple": 32},
        backbone={"trunk": "detr", "strides": (16, 32), "width": 128},
        rpn={
            "width": 128,
            "anchors": (*pyramid_shapes([16], (2.5, 4.25, 7)), *pyramid_shapes([32], (5.5, 9, 14))),
            "train_proposals": 200,
            "train_candidates": 1200,
        },
        head={"widths": (768, 768), "canonical_size": 160.0},
        output={"nms_iou": 0.4},
        training={"rois_sampled": 48},
    )


def train(photos: Everyday, run: Path) -> frcnn.FasterRCNN:
    own, val = photos.voc()
    both = own + coco_as_voc(photos.load("coco", "train"), own.classes)
    stages = (stage | {"data": part} for stage, part in zip(_STAGES, (both, own), strict=True))
    return train_in_stages(untrained(val.classes), run, val, *stages)
