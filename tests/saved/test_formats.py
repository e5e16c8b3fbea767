"""Files that released versions wrote. They are never rewritten: a change of format adds a folder."""

import hashlib
import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import keras_frcnn as frcnn
from keras_frcnn.training.run_folder import RunFolder
from tests.tiny import batch

FORMAT_1 = Path(__file__).parent / "format_1"
LAYOUTS = {
    "mobile": "f579e89ab85a",
    "resnet50": "0c185fcae146",
    "resnet50_fpn": "6157848a78ab",
    "vgg16": "b05c985ab76c",
    "zf": "59f745f6425a",
}


def layout_of(preset, folder):
    """A digest of the name and shape of every array in an architecture's file."""
    model = frcnn.FasterRCNN.from_preset(preset, classes=["a", "b"], weights=None, head={"widths": (4, 4)})
    model.save_weights(folder / "model.weights.h5")
    arrays = []
    with h5py.File(folder / "model.weights.h5") as file:
        file.visititems(
            lambda name, item: arrays.append((name, item.shape)) if hasattr(item, "shape") else None
        )
    return hashlib.sha256(repr(sorted(arrays)).encode()).hexdigest()[:12]


def test_a_model_of_format_1_detects_as_it_did():
    model = frcnn.load_model(FORMAT_1 / "model.keras")
    found = model(batch()[0])
    for name, expected in json.loads((FORMAT_1 / "detections.json").read_text()).items():
        np.testing.assert_allclose(found[name][0, :3], expected, atol=1e-3)
    assert int(model.optimizer.iterations) == 30


def test_a_checkpoint_of_format_1_resumes_within_the_second_step(tmp_path):
    shutil.copy(FORMAT_1 / "checkpoint.npz", tmp_path)
    before = RunFolder(tmp_path).read_state()[0]
    assert (before.phase, before.step) == (1, 1)
    assert frcnn.train(FORMAT_1 / "data", tmp_path, resume=True).exists()
    history = RunFolder(tmp_path).read_state()[0].history
    assert len(history) == 8 and history[:3] == before.history


@pytest.mark.parametrize("preset", LAYOUTS)
def test_each_architecture_files_its_weights_as_format_1_did(preset, tmp_path):
    assert layout_of(preset, tmp_path) == LAYOUTS[preset]
