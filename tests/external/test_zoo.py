"""The zoo models whose trunk comes from the hub."""

import numpy as np
import pytest
from PIL import Image

import keras_frcnn as frcnn
from keras_frcnn.data.dataset import Dataset
from keras_frcnn.data.records import Record
from keras_frcnn.runtime import LiteDetector

pytestmark = pytest.mark.external

# By a photo's place in `photos`: what the file gave when it was released.
RELEASED = {
    0: ("person", 0.909, (21.0, 7.9, 403.0, 512.0)),
    1: ("cat", 0.927, (5.8, 1.6, 387.5, 290.5)),
    4: ("motorbike", 0.946, (84.2, 74.6, 701.5, 459.3)),
}


@pytest.fixture(scope="module")
def model():
    return frcnn.load_model("resnet50_voc")


def test_resnet50_voc_finds_a_person_a_cat_and_a_motorbike(model, photos):
    for index, (label, score, box) in RELEASED.items():
        (found,) = model.detect(photos[index])
        assert (found.label, found.score) == (label, pytest.approx(score, abs=0.005))
        np.testing.assert_allclose(found.box, box, atol=0.3)


def test_its_int8_export_leaves_the_transformer_in_floats_and_finds_them_too(model, photos, tmp_path):
    records = []
    for index, (label, _, box) in RELEASED.items():
        Image.fromarray(photos[index]).save(path := tmp_path / f"{index}.png")
        labels = np.int32([model.classes.index(label)])
        records.append(Record(path, *photos[index].shape[1::-1], np.float32([box]), labels, np.int32([0])))
    data = Dataset(records, model.classes)
    lite = LiteDetector(frcnn.export(model, tmp_path / "int8.tflite", int8=True, data=data).path)
    for index, (label, score, _) in RELEASED.items():
        found = lite.detect(photos[index])[0]
        assert (found.label, found.score) == (label, pytest.approx(score, abs=0.05))


def test_large_coco_finds_a_cup_and_a_spoon_on_a_table(photos):
    found = frcnn.load_model("large_coco").detect(photos[2])
    assert [each.label for each in found] == ["cup", "dining table", "spoon"]
    np.testing.assert_allclose(found.scores, [0.981, 0.962, 0.608], atol=0.005)
    np.testing.assert_allclose(found.boxes[0], (168.7, 20.2, 412.6, 293.6), atol=0.3)


def test_large_voc_finds_the_cat(photos):
    (found,) = frcnn.load_model("large_voc").detect(photos[1])
    assert (found.label, found.score) == ("cat", pytest.approx(0.909, abs=0.005))
    np.testing.assert_allclose(found.box, (2.2, 0.0, 426.8, 298.9), atol=0.3)
