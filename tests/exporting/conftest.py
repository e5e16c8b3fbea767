import shutil
from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_frcnn as frcnn
from keras_frcnn.exporting.served_detector import ServedDetector
from keras_frcnn.presets import PRESETS
from keras_frcnn.runtime import LiteDetector
from tests.exporting.helpers import BLANK, OBJECT_BOX, ONE_OBJECT


@pytest.fixture(scope="session")
def exports(trained, tmp_path_factory):
    """The reports of each form of the trained model."""
    folder = tmp_path_factory.mktemp("exports")
    return SimpleNamespace(
        float32=frcnn.export(trained.model, folder / "float32.tflite"),
        float16=frcnn.export(trained.model, folder / "float16.tflite", float16=True),
        int8=frcnn.export(trained.model, folder / "int8.tflite", int8=True, data=trained.folder),
        served=frcnn.export(trained.model, folder / "served"),
    )


@pytest.fixture(scope="session")
def served(exports):
    return ServedDetector(exports.served.path)


# These are slow, so they run with the second group.
SLOW = "large", "resnet50", "resnet50_fpn", "vgg16"
ARCHITECTURES = [pytest.param(name, marks=[pytest.mark.external] * (name in SLOW)) for name in PRESETS]


@pytest.fixture(scope="module", params=ARCHITECTURES)
def architecture(request, tmp_path_factory):
    """A small model whose heads have learnt two pictures by heart, and its exports."""
    keras.utils.set_random_seed(0)
    model = frcnn.FasterRCNN.from_preset(
        request.param,
        classes=["other", "thing"],
        weights=None,
        image_size=(48, 64),
        backbone={"width": 16},
        rpn={"width": 64, "proposals": 20, "train_proposals": 20},
        head={"widths": (256,), "dropout": 0.0},
        output={"max_detections": 20, "nms_iou": 0.3, "score_floor": 1e-5},
        training={"recipe": "fast", "rois_sampled": 32},
    )
    model.backbone.trainable = False
    model.compile(keras.optimizers.Adam(3e-4))
    targets = {"boxes": np.float32([[OBJECT_BOX], [[0, 0, 0, 0]]]), "labels": np.int32([[1], [-1]])}
    batch = tf.data.Dataset.from_tensors((np.stack([ONE_OBJECT, BLANK]), targets))
    for _ in range(12):
        model.fit(batch.repeat(20), verbose=0)
        one, nothing = (found.scores for found in model.find([ONE_OBJECT, BLANK]))
        if one.max(initial=0) > 0.8 and max([*one[1:], *nothing], default=0) < 0.35:
            break

    folder = tmp_path_factory.mktemp(request.param)
    lite, version = (frcnn.export(model, folder / name).path for name in ("model.tflite", "served"))
    yield SimpleNamespace(
        model=model, lite_path=lite, lite=LiteDetector(lite), version=version, served=ServedDetector(version)
    )
    shutil.rmtree(folder)  # Some are 100 MB, and pytest keeps its last few runs.
