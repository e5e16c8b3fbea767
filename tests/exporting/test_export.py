import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

import keras_frcnn as frcnn
from keras_frcnn.cli.main import main
from keras_frcnn.detections import Found
from keras_frcnn.exporting import ExportError, checks, quantization, run, saved_model, tflite
from keras_frcnn.exporting.accuracy import choose_images
from keras_frcnn.exporting.calibration import observe
from keras_frcnn.exporting.equalization import equalize
from keras_frcnn.exporting.lite_graph import LiteGraph, Op
from keras_frcnn.runtime import LiteDetector
from keras_frcnn.runtime.resizing import resize
from tests.exporting.helpers import assert_runs_anywhere, assert_same, assert_trunk_is_one_int8_piece, photo
from tests.tiny import tiny_model


@pytest.fixture
def converted(exports, monkeypatch):
    """Spares a test the converter's seconds."""
    monkeypatch.setattr(tflite, "convert", lambda *_: LiteGraph(exports.float32.path.read_bytes()))


@pytest.mark.parametrize(
    ("form", "loss"), [("float32", 0.001), ("served", 0.001), ("float16", 0.01), ("int8", 0.04)]
)
def test_each_form_scores_as_keras_does(form, loss, exports, trained):
    expected = frcnn.evaluate(trained.model, trained.data)["ap"]
    assert expected > 0.25
    assert frcnn.evaluate(getattr(exports, form).path, trained.data)["ap"] == pytest.approx(
        expected, abs=loss
    )


def test_int8_is_small_delegated_and_measured(exports):
    report = exports.int8
    assert report.size_in_bytes == report.path.stat().st_size < 3.5e6
    assert_runs_anywhere(report.path)
    assert_trunk_is_one_int8_piece(report.path)
    # The model trained on all of the training split, so only the test photos are new to it.
    assert report.accuracy.images == 24 and report.accuracy.keras != report.accuracy.export
    layers, all_layers, multiplications, _ = report.int8
    assert layers == all_layers - 2 and 0.99 < multiplications < 1
    assert f"In int8: {layers} of {all_layers} " in str(report) and "In float32: the other 2," in str(report)
    assert f"AP lost: {report.accuracy.lost:.4f}" in str(report)


def test_equalizing_changes_the_weights_and_not_the_result(exports, trained):
    graph = LiteGraph(exports.float32.path.read_bytes())
    image = resize(trained.data[0].read(), *trained.model.config.image.size)

    def scores():
        return Interpreter(model_content=graph.to_bytes()).get_signature_runner()(image=image[None])["score"]

    def spread():
        seen = observe(graph, tensors, [image])
        return seen, np.mean([each.high.mean() / each.high.max() for each in seen.values()])

    chosen = quantization._int8_operators(graph)
    tensors = [operator.outputs[0] for operator in chosen]
    before, (seen, share_of_range) = scores(), spread()
    equalize(graph, chosen, seen)
    np.testing.assert_allclose(scores(), before, atol=1e-4)
    assert spread()[1] > 1.2 * share_of_range


def test_calibration_never_reads_the_test_split(shapes):
    for data in (shapes, frcnn.load_dataset(shapes)):
        for chosen in choose_images(tiny_model(["circle"]), data, None, None):
            assert len(chosen) and all(record.image.name.startswith("train") for record in chosen)
    with pytest.raises(frcnn.InputError, match="no box of the model's classes"):
        choose_images(tiny_model(["cat"]), shapes, None, None)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda found: found._replace(boxes=found.boxes[:, [1, 0, 3, 2]]),
        lambda found: found._replace(boxes=found.boxes + 1),
        lambda found: found._replace(labels=found.labels + 1),
        lambda found: found._replace(scores=found.scores * 0.95),
        lambda found: Found(*(column[:0] for column in found)),
        lambda found: Found(*(column[[0] * 20] for column in found)),
    ],
)
def test_the_check_sees_each_kind_of_fault(spoil):
    reference = checks.Reference(_Fixed(), (64, 64))
    assert reference.require_same(_Fixed().find_untiled, checks.FLOAT32) == (120, 120)
    with pytest.raises(ExportError):
        reference.require_same(lambda photos: list(map(spoil, _Fixed().find_untiled(photos))), checks.FLOAT32)


class _Fixed:
    def find_untiled(self, photos):
        corners = np.random.default_rng(0).uniform(0, 40, (30, 2)).astype(np.float32)
        found = Found(np.hstack([corners, corners + 20]), np.geomspace(0.9, 1e-4, 30), np.arange(30) % 3)
        return [found] * len(photos)


def test_a_wrong_graph_is_refused_even_if_nothing_passes_the_threshold(
    exports, trained, tmp_path, monkeypatch, capsys
):
    def spoil(model):
        layer = model.box_head.get_layer("deltas")
        layer.bias.assign(layer.bias + 1)

    monkeypatch.setattr(run, "fold_norms", spoil)
    earlier = exports.float32.path.read_bytes()
    (tmp_path / "model.tflite").write_bytes(earlier)
    assert main(["export", str(trained.path), str(tmp_path / "model.tflite"), "--threshold", "1"]) == 2
    assert "differs from the Keras model" in capsys.readouterr().err
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [earlier]


def test_a_wrong_decoder_leaves_no_version(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(saved_model, "decode_upright", lambda file, _: tf.io.decode_png(file, 3)[..., ::-1])
    with pytest.raises(ExportError):
        frcnn.export(trained.model, tmp_path)
    assert not list(tmp_path.iterdir())


def test_ruinous_int8_is_refused(converted, trained, tmp_path, monkeypatch):
    mean_colour = np.full((*trained.model.config.image.size, 3), trained.model.config.image.mean, np.float32)
    monkeypatch.setattr(run, "to_int8", lambda graph, *_: quantization.to_int8(graph, [mean_colour]))
    with pytest.raises(ExportError, match="loses too much"):
        frcnn.export(trained.model, tmp_path / "model.tflite", int8=True, data=trained.data)
    assert not list(tmp_path.iterdir())


def test_a_threshold_raises_the_floor_and_leaves_the_model(converted, trained, tmp_path):
    model, pixels = trained.model, trained.data[0].read()
    config, weights = model.config, model.get_weights()
    detector = LiteDetector(frcnn.export(model, tmp_path / "model.tflite", threshold=0.55).path)
    (everything,) = model.find([pixels])
    assert_same(
        detector.find([pixels])[0], Found(*(column[everything.scores > 0.55] for column in everything))
    )
    assert detector.display_threshold == detector.score_floor == 0.55
    assert model.config == config and all(map(np.array_equal, model.get_weights(), weights, strict=True))


def test_a_users_own_trunk_and_class_names(tmp_path):
    keras.utils.set_random_seed(0)
    trunk = keras.Sequential(
        [
            keras.Input((None, None, 3)),
            keras.layers.Conv2D(8, 4, 4, activation="relu6"),
            keras.layers.Conv2D(8, 3, padding="same", groups=2, activation="relu"),
            keras.layers.DepthwiseConv2D(3, 2, "same", depth_multiplier=2, activation="hard_swish"),
            keras.layers.Conv2D(8, 2, 2, use_bias=False),
        ]
    )
    classes = ["Käfer 🐞", "two\nlines"]
    model = frcnn.FasterRCNN.from_preset(
        "mobile", classes, backbone=trunk, image_size=64, dtype="mixed_float16"
    )
    path = frcnn.export(model, tmp_path / "own.tflite").path
    assert list(LiteDetector(path).classes) == classes
    assert zipfile.ZipFile(path).read("labels.txt").decode() == "Käfer 🐞\ntwo lines\n"

    exact, rounded = (LiteGraph(path.read_bytes()) for _ in range(2))
    inputs = [photo(64, 64).astype(np.float32)]
    quantization.to_int8(rounded, inputs)
    (features,) = rounded.find(Op.DEQUANTIZE)[-4].outputs  # The RPN's two outputs and fc7's follow.
    found, expected = (np.stack(observe(graph, [features], inputs)[features]) for graph in (rounded, exact))
    np.testing.assert_allclose(found, expected, atol=0.03 * expected.max())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("m.tflite --int8", "needs --data"),
        ("m.tflite --int8 --float16", "one of"),
        ("m.tflite --size 8x8", "from 32"),
        ("m.tflite --threshold 50", "from 0 to 1"),
        ("folder --int8 --data d", "for TFLite"),
        ("m.tflite --split val", "--data, which was not given"),
        ("folder --images photos", "--data, which was not given"),
        ("theirs.tflite", "is not replaced"),
        ("m.pb", "no export to .pb"),
        ("m.onnx --float16", "for TFLite"),
        ("file", "is a file"),
        ("version", "itself a SavedModel"),
        ("folder.tflite", "is a folder"),
        ("m.tflite", "no model file"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(words, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for folder in ("version", "folder.tflite"):
        (tmp_path / folder).mkdir()
    for file in ("file", "theirs.tflite", "version/saved_model.pb"):
        (tmp_path / file).write_text("someone's work")
    before = set(tmp_path.rglob("*"))
    assert main(["export", "missing.keras", *words.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and set(tmp_path.rglob("*")) == before


def test_an_export_cannot_be_exported(exports, tmp_path):
    with pytest.raises(frcnn.InputError, match=r"\.keras file"):
        frcnn.export(exports.float32.path, tmp_path / "again.tflite")
