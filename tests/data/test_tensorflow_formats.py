"""TFRecord files and tensorflow-datasets sets, written by the real libraries."""

import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds

from keras_frcnn import InputError, load_dataset
from keras_frcnn.data.dataset import CROWD, DIFFICULT
from keras_frcnn.data.loading import load_evaluation_data, load_training_data
from keras_frcnn.images import read_image
from tests.data.samples import boxes_of, photo, write


def write_records(path, images, with_text=True):
    with tf.io.TFRecordWriter(str(path)) as writer:
        for image in images:
            example = tf.train.Example()
            features = example.features.feature
            features["image/encoded"].bytes_list.value.append(image.read_bytes())
            features["image/filename"].bytes_list.value.append(image.name.encode())
            for corner, value in {"xmin": 0.1, "ymin": 0.2, "xmax": 0.5, "ymax": 0.6}.items():
                features[f"image/object/bbox/{corner}"].float_list.value.append(value)
            features["image/object/class/label"].int64_list.value.append(2)
            features["image/object/difficult"].int64_list.value.append(1)
            if with_text:
                features["image/object/class/text"].bytes_list.value.append(b"cat")
            writer.write(example.SerializeToString())
    return path


@pytest.fixture
def images(tmp_path):
    return [photo(tmp_path / "photos" / f"{seed}.jpg", (200, 100), seed=seed) for seed in range(2)]


@pytest.mark.parametrize("with_text", [True, False])
def test_sharded_records(tmp_path, images, with_text):
    write(tmp_path / "tf/label_map.pbtxt", "item {\n id: 1\n name: 'dog'\n}\nitem { name: \"cat\", id: 2 }")
    write_records(tmp_path / "tf/train.record-00000-of-00001", images, with_text)
    write_records(tmp_path / "tf/val.tfrecord", images[:1], with_text)
    data = load_dataset(tmp_path / "tf", "train")
    assert boxes_of(data) == {f"{seed}.jpg": [("cat", 20, 20, 100, 60)] for seed in range(2)}
    assert (data.classes, data[0].ignore.tolist()) == (("dog", "cat"), [DIFFICULT])
    np.testing.assert_array_equal(data[1].read(), read_image(images[1]))
    assert len({str(record.image) for record in load_dataset(tmp_path / "tf")}) == 3


def test_a_half_written_record_file_is_named(tmp_path, images):
    path = write_records(tmp_path / "a.record", images)
    with pytest.raises(InputError, match=r"a\.record.*half-written"):
        load_dataset(write(path, path.read_bytes()[:-50]))


def test_reading_does_not_import_tensorflow(tmp_path, images):
    code = "import sys, keras_frcnn as k; k.load_dataset(sys.argv[1])[0].read(); print('tensorflow' in sys.modules)"
    command = [sys.executable, "-c", code, write_records(tmp_path / "a.record", images)]
    assert subprocess.check_output(command, text=True).strip() == "False"


def build(name, flag, images, monkeypatch, file_format="tfrecord"):
    """Prepares a set where the library looks for it by name, as a download would."""
    data_dir = images[0].parents[1] / "tfds"
    monkeypatch.setenv("TFDS_DATA_DIR", str(data_dir))
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    objects = {"bbox": tfds.features.BBoxFeature(), "label": tfds.features.ClassLabel(names=["dog", "cat"])}
    features = {
        "image": tfds.features.Image(),
        "image/filename": tfds.features.Text(),
        "objects": tfds.features.Sequence({**objects, flag: np.bool_}),
    }
    cat = {"bbox": tfds.features.BBox(0.2, 0.1, 0.6, 0.5), "label": "cat", flag: True}

    def examples(image, objects):
        return [(0, {"image": str(image), "image/filename": image.name, "objects": objects})]

    class Builder(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

        def _split_generators(self, dl_manager):
            splits = {"train": (images[0], [cat]), "validation": (images[1], [cat]), "test": (images[1], [])}
            return {split: self._generate_examples(*content) for split, content in splits.items()}

        def _generate_examples(self, image, objects):
            yield from examples(image, objects)

    Builder.name = name
    Builder(data_dir=data_dir, file_format=file_format).download_and_prepare()


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record"])
def test_tfds_by_name(images, monkeypatch, file_format):
    build("pets", "is_crowd", images, monkeypatch, file_format)
    train, val = load_training_data("tfds:pets")
    assert boxes_of(train) == {"0.jpg": [("cat", 20, 20, 100, 60)]}
    assert (train.classes, train[0].ignore.tolist()) == (("dog", "cat"), [CROWD])
    np.testing.assert_array_equal(val[0].read(), read_image(images[1]))
    assert load_evaluation_data("tfds:pets").split == "val"  # Its test split has no labels.


def test_tfds_voc_minima_lose_one(images, monkeypatch):
    build("voc", "is_difficult", images, monkeypatch)
    data = load_dataset("tfds:voc:1.0.0", "train")
    assert (boxes_of(data), data[0].ignore.tolist()) == ({"0.jpg": [("cat", 19, 19, 100, 60)]}, [DIFFICULT])
