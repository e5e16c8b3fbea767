"""The shipped models, and the format that they are packed in."""

import configparser
import json
from pathlib import Path

import keras
import numpy as np
import pytest
from matplotlib.cbook import get_sample_data
from PIL import Image, ImageDraw, ImageFilter
from safetensors.numpy import save_file

import keras_frcnn as frcnn
from keras_frcnn import zoo
from keras_frcnn.backbones import TRUNKS, Published, Trunk
from keras_frcnn.cli.main import main
from keras_frcnn.models.packing import pack, unpack
from keras_frcnn.presets import PRESETS
from tests.paper.test_custom_backbone import Subclassed, detector
from tests.tiny import tiny_model

ROOT = Path(__file__).parents[2]


def picture(size, background, shapes, blur):
    image = Image.new("RGB", size, background)
    for box, colour in shapes:
        ImageDraw.Draw(image).ellipse(box, colour)
    return image.filter(ImageFilter.GaussianBlur(blur))


SMEAR = picture(
    (640, 480),
    (205, 205, 195),
    [
        ((60, 60, 165, 160), (190, 150, 150)),
        ((95, 92, 130, 128), (200, 175, 170)),
        ((330, 190, 510, 370), (165, 150, 200)),
        ((360, 215, 480, 335), (90, 60, 170)),
        ((150, 350, 180, 378), (150, 125, 190)),
    ],
    blur=3,
)
THERMAL = picture(
    (640, 512),
    (70, 70, 70),
    [((x, y, x + 9, y + 26), (250, 250, 250)) for x, y in ((200, 150), (420, 330))],
    blur=1.2,
)


def assert_finds(name, image, expected):
    """The labels, scores and boxes that the file gave when it was released."""
    found = frcnn.load_model(name).detect(image)
    assert [each.label for each in found] == [label for label, *_ in expected]
    np.testing.assert_allclose([each.score for each in found], [row[1] for row in expected], atol=0.005)
    np.testing.assert_allclose([each.box for each in found], [row[2] for row in expected], atol=0.3)


def test_mobile_bccd_finds_the_three_cells_of_a_drawn_smear():
    expected = [
        ("RBC", 0.926, (51.8, 54.0, 172.7, 166.4)),
        ("Platelets", 0.888, (139.8, 339.1, 191.4, 386.9)),
        ("WBC", 0.871, (315.7, 177.0, 516.4, 372.9)),
    ]
    assert_finds("mobile_bccd", SMEAR, expected)


def test_mobile_voc_finds_the_person_in_a_portrait():
    photo = get_sample_data("grace_hopper.jpg", asfileobj=False)  # By the US Navy; public domain.
    expected = [
        ("person", 0.928, (15.6, 63.6, 511.8, 598.7)),
        ("person", 0.420, (0.0, 211.4, 41.9, 584.0)),  # A mistake of the model's: she is alone.
    ]
    assert_finds("mobile_voc", photo, expected)


def test_mobile_coco_finds_that_person_with_no_download(monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: pytest.fail("It downloads."))
    photo = get_sample_data("grace_hopper.jpg", asfileobj=False)
    expected = [
        ("person", 0.864, (4.5, 28.4, 508.2, 599.5)),
        ("person", 0.476, (206.2, 153.6, 504.9, 581.2)),  # A mistake of the model's: she is alone.
    ]
    assert_finds("mobile_coco", photo, expected)


def test_mobile_hituav_finds_the_warm_figures_on_cool_ground():
    expected = [
        ("Person", 0.866, (416.7, 326.9, 433.4, 359.6)),
        ("Person", 0.862, (196.6, 146.1, 213.0, 177.6)),
    ]
    assert_finds("mobile_hituav", THERMAL, expected)


def test_train_starts_from_mobile_coco_under_the_presets_settings(shapes, tmp_path):
    path = frcnn.train(shapes, tmp_path, minutes=0.001, image_size=64, learning_rate=1e-9)
    model, source = frcnn.load_model(path), frcnn.load_model("mobile_coco")
    ours, theirs = (each.box_head.get_layer("fc6").kernel for each in (model, source))
    np.testing.assert_allclose(ours, theirs, atol=1e-6)
    assert (
        frcnn.FasterRCNN.from_preset("mobile", ["a"], weights="mobile_voc").config == PRESETS["mobile"].config
    )
    with pytest.raises(frcnn.InputError, match="another architecture"):
        frcnn.FasterRCNN.from_preset("zf", ["a"], weights="mobile_coco")


def test_packing_halves_the_kernels_and_keeps_the_detections(trained, tmp_path):
    pack(trained.model, tmp_path / "shapes.safetensors")
    assert (tmp_path / "shapes.safetensors").stat().st_size < 2.1 * trained.model.count_params()
    model = unpack(tmp_path / "shapes.safetensors", frcnn.FasterRCNN)
    assert (model.config, model.classes) == (trained.model.config, trained.model.classes)
    ours, theirs = (each.detect(trained.data[0].image)[0] for each in (model, trained.model))
    assert ours.label == theirs.label
    np.testing.assert_allclose([ours.score, *ours.box], [theirs.score, *theirs.box], atol=0.1, rtol=0.01)


def test_packing_keeps_the_weights_of_nested_layers(tmp_path):
    source = Subclassed()
    source(np.zeros((1, 64, 64, 3), np.float32))
    for number, model in enumerate([tiny_model(), detector(source, None, preprocess="none")]):
        pack(model, tmp_path / f"{number}.safetensors")
        unpacked = unpack(tmp_path / f"{number}.safetensors", frcnn.FasterRCNN)
        for ours, theirs in zip(unpacked.get_weights(), model.get_weights(), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_a_new_trunk_is_one_description(tmp_path, monkeypatch):
    def build(x):
        fine = keras.layers.Conv2D(4, 8, 8, name="stem")(x)
        return {
            8: fine,
            16: keras.layers.AveragePooling2D(2)(fine),
            32: keras.layers.AveragePooling2D(4)(fine),
        }

    weights = {"stem.weight": np.ones((4, 3, 8, 8), np.float32), "stem.bias": np.ones(4, np.float32)}
    save_file(weights, tmp_path / "model.safetensors")
    asked = []
    monkeypatch.setitem(TRUNKS, "new", Trunk(build, Published("us/new", "abc"), mean=(1, 2, 3)))
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download", lambda *a, **k: asked.append((a[0], k)) or tmp_path / a[1]
    )
    frcnn.FasterRCNN.from_preset("mobile", ["a"], backbone={"trunk": "new"}).save(tmp_path / "new.keras")
    model = frcnn.load_model(tmp_path / "new.keras")
    assert asked == [("us/new", {"revision": "abc"})] and model.config.image.mean == (1, 2, 3)
    assert [weight.mean() for weight in model.trunk.get_weights()] == [1, 1]


def test_the_command_lists_every_model_with_its_cards_figures(capsys):
    assert main(["zoo", "--json"]) == 0
    models = json.loads(capsys.readouterr().out)
    assert [model["name"] for model in models] == zoo.names() and "mobile_bccd" in zoo.names()
    assert sum(model["megabytes"] for model in models) < 70
    assert main(["zoo"]) == 0
    rows = {line.split()[0]: line for line in capsys.readouterr().out.splitlines() if line}
    assert all(f"{model['ap50']:.3f}" in rows[model["name"]] for model in models)
    assert main(["zoo", "mobile_bccd"]) == 0
    assert "| Platelets |" in capsys.readouterr().out


def test_detect_and_export_take_a_name_even_beside_a_folder_of_that_name(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("mobile_bccd").mkdir()
    SMEAR.save("smear.png")
    assert main(["export", "mobile_bccd", "cells.tflite"]) == 0
    capsys.readouterr()
    for model in ("mobile_bccd", "cells.tflite"):
        assert main(["detect", model, "smear.png", "--json"]) == 0
        assert {"RBC", "WBC"} <= {each["label"] for each in json.loads(capsys.readouterr().out)["detections"]}


def test_fine_tuning_from_a_name_keeps_a_known_class():
    source = frcnn.load_model("mobile_bccd")
    model = frcnn.FasterRCNN.from_preset("mobile_bccd", classes=["parasite", "WBC"])
    old, new = (each.box_head.get_layer("logits").kernel.numpy() for each in (source, model))
    np.testing.assert_array_equal(new[:, 2], old[:, 1 + source.classes.index("WBC")])


def test_a_wheel_would_hold_every_package_and_the_zoo():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    found = {
        ".".join(path.parent.relative_to(ROOT).parts) for path in ROOT.glob("keras_frcnn/**/__init__.py")
    }
    assert set(setup["options"]["packages"].split()) == found | {"keras_frcnn.saved_models"}
    assert all(zoo.card_path(name).is_file() for name in zoo.names())
