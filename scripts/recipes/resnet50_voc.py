"""A Faster R-CNN on DETR's frozen ResNet-50 and encoder, for VOC2007."""

from pathlib import Path

import keras

import keras_frcnn as frcnn
from keras_frcnn.anchors import pyramid_shapes
from keras_frcnn.data.dataset import Dataset
from keras_frcnn.files import atomic_path
from keras_frcnn.models.saving import copy_weights
from recipes.frozen_trunk import AboveTrunk, stored_batches
from recipes.stored_features import WHOLE_VIEWS, View, store_views, views_in

TRUNK = "facebook/detr-resnet-50"
_SIZE, _COCO_SIZE = (480, 640), (384, 384)
_BATCH = 8
_TUNING_SLICE = 8  # The first stage leaves out one VOC photo in so many, to choose settings on.
_STAGES = (72_000, 6e-4), (20_000, 2e-4)  # Views, and the highest learning rate.


def untrained(classes: tuple[str, ...]) -> frcnn.FasterRCNN:
    return frcnn.FasterRCNN.from_preset(
        "resnet50",
        classes,
        weights=TRUNK,
        image={"size": _SIZE, "keep_aspect": True, "pad_multiple": 32},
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


def train(voc: Dataset, coco: Dataset, run: Path) -> tuple[frcnn.FasterRCNN, int]:
    """The model, and how many images it saw. Stored views and finished stages in `run` are not made again."""
    keras.utils.set_random_seed(0)
    model = untrained(voc.classes)
    own, extra = (
        views_in(run / "voc", voc, range(3), _SIZE),
        views_in(run / "coco", coco, range(1), _COCO_SIZE),
    )
    store_views(model, voc, own)
    store_views(model, coco, extra)

    learner = AboveTrunk(model.config, model.classes, dtype="mixed_bfloat16")
    copy_weights(model, learner)
    learner.start(own, dropout=0.1)
    mixed = [view for view in own if view.photo % _TUNING_SLICE] + extra
    for stage, views in enumerate((mixed, [view for view in own if view.number < WHOLE_VIEWS])):
        _train_stage(learner, stage, views, run / f"stage{stage + 1}.weights.h5")
    learner.finish()
    copy_weights(learner, model)
    for weight, learnt in zip(model.weights, learner.weights, strict=True):
        weight.trainable = learnt.trainable
    return model, sum(count for count, _ in _STAGES)


def _train_stage(learner: AboveTrunk, stage: int, views: list[View], path: Path) -> None:
    count, rate = _STAGES[stage]
    learner.config = learner.config.updated(training={"learning_rate": rate})
    learner.compile()
    if path.exists():
        learner.load_weights(path)
        return
    learner.fit(
        stored_batches(views, _BATCH, stage), epochs=10, steps_per_epoch=count // _BATCH // 10, verbose=2
    )
    with atomic_path(path) as partial:
        learner.save_weights(partial)
