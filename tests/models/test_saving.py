import json
import os
import subprocess
import sys

import keras
import numpy as np
import pytest

import keras_frcnn as frcnn
from tests.tiny import as_dataset, assert_same_detections, batch, same_weights, tiny_model

OPEN_AND_TRAIN = """
import json, sys
import keras, keras_frcnn.models, keras_frcnn as frcnn
model, data = keras.saving.load_model(sys.argv[1]), frcnn.load_dataset(sys.argv[2], "test")
found = model.detect(data[0].image)
steps = int(model.optimizer.iterations)
loss = model.fit(data.batches(model).take(2), verbose=0).history["loss"][0]
print(json.dumps([[[d.label, d.score, *d.box] for d in found], steps, int(model.optimizer.iterations), loss]))
"""


def test_a_saved_model_opens_offline_in_a_new_process_and_trains_on(trained, tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path)}
    command = [sys.executable, "-c", OPEN_AND_TRAIN, trained.path, trained.folder]
    found, before, after, loss = json.loads(subprocess.check_output(command, env=offline))
    expected = trained.model.detect(trained.data[0].image)
    assert expected
    assert [row[0] for row in found] == [d.label for d in expected]
    np.testing.assert_allclose([row[1:] for row in found], [[d.score, *d.box] for d in expected], atol=1e-3)
    assert (before, after) == (int(trained.model.optimizer.iterations), before + 2)
    assert loss < 0.7 * trained.history["loss"][0]


def test_a_model_saved_between_steps_keeps_both_backbones_and_its_optimizer(tmp_path):
    model, data = tiny_model(["chat ü", "=1+1"]), as_dataset(batch())
    for phase in ("rpn", "detector"):
        model.compile(phase=phase)
        model.fit(data, verbose=0)
    model.save(tmp_path / "step2.keras")
    loaded = frcnn.load_model(tmp_path / "step2.keras")
    assert (loaded.phase, loaded.classes, loaded.config) == ("detector", model.classes, model.config)
    for ours, theirs in zip(model.backbones_and_heads, loaded.backbones_and_heads, strict=True):
        assert same_weights(ours.get_weights(), theirs.get_weights())
    assert same_weights(model.optimizer.variables, loaded.optimizer.variables)
    assert_same_detections(model(batch()[0]), loaded(batch()[0]))


def test_files_that_are_not_our_models_are_named(tmp_path):
    tiny_model().save(tmp_path / "whole.keras")
    (tmp_path / "half.keras").write_bytes((tmp_path / "whole.keras").read_bytes()[:5000])
    keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)]).save(tmp_path / "other.keras")
    for name, message in (
        ("half", "not a whole"),
        ("other", "not a Faster R-CNN"),
        ("gone", "no model file"),
    ):
        with pytest.raises(frcnn.InputError, match=message):
            frcnn.load_model(tmp_path / f"{name}.keras")


def test_a_newer_format_is_refused():
    with pytest.raises(frcnn.InputError, match="newer"):
        frcnn.FasterRCNN.from_config(tiny_model().get_config() | {"format_version": 99})
