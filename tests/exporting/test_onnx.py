import json
import shutil
import sys

import numpy as np
import onnx
import pytest

import keras_frcnn as frcnn
from keras_frcnn.cli.main import main
from keras_frcnn.exporting import ExportError, onnx_file, tflite
from keras_frcnn.exporting.lite_graph import LiteGraph
from keras_frcnn.prediction import open_predictor
from keras_frcnn.runtime import LiteDetector, OnnxDetector, OpenVinoDetector
from tests.exporting.helpers import assert_same, example, run_without
from tests.models.test_crowds import spot_finder, spots


@pytest.fixture(scope="module")
def path(exports, trained, tmp_path_factory):
    path = tmp_path_factory.mktemp("onnx") / "cells.onnx"
    with pytest.MonkeyPatch.context() as patch:  # This spares the TFLite converter's seconds.
        patch.setattr(tflite, "convert", lambda *_: LiteGraph(exports.float32.path.read_bytes()))
        report = frcnn.export(trained.model, path)
    assert "ONNX in float32" in str(report) and report.agreement.agreed > 100
    return path


@pytest.fixture(scope="module")
def int8(trained, tmp_path_factory):
    path = tmp_path_factory.mktemp("onnx") / "cells-int8.onnx"
    assert main(["export", str(trained.path), str(path), "--int8", "--data", str(trained.folder)]) == 0
    return path


def test_it_is_standard_and_finds_what_keras_finds(path, exports, trained):
    onnx.checker.check_model(path, full_check=True)
    assert [(each.domain, each.version) for each in onnx.load(path).opset_import] == [("", 17)]
    detector, lite = open_predictor(path), LiteDetector(exports.float32.path)
    for name in ("classes", "display_threshold", "score_floor", "image_config", "provenance"):
        assert getattr(detector, name) == getattr(lite, name)
    images = [record.read()[:80] for record in trained.data.records[:4]]
    for found, expected in zip(detector.find(images), trained.model.find(images), strict=True):
        assert_same(found, expected)


def test_detect_needs_only_onnx_runtime(path, trained):
    command, image = "from keras_frcnn.cli.main import main; sys.exit(main())", trained.data[0].image
    printed = run_without(
        "tensorflow keras ai_edge_litert onnx tf2onnx", command, "detect", path, image, "--json"
    )
    labels = [each["label"] for each in json.loads(printed)["detections"]]
    assert labels and labels == [each.label for each in trained.model.detect(image)]


def test_the_docs_own_client_names_the_objects(path, trained, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(path, "cells.onnx")
    shutil.copy(trained.data[0].image, "photo.jpg")
    exec(example("onnx.md", "In a client of your own"), {})
    labels = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert labels and labels == [each.label for each in trained.model.detect("photo.jpg", threshold=0.5)]


@pytest.mark.parametrize("engine", [OnnxDetector, pytest.param(OpenVinoDetector, marks=pytest.mark.external)])
def test_a_damaged_or_foreign_file_is_named(engine, path, tmp_path):
    content, copy, foreign = path.read_bytes(), tmp_path / "copy.onnx", onnx.load(path)
    with pytest.raises(frcnn.InputError, match="no such model file"):
        engine(copy)
    del foreign.metadata_props[:]
    half = len(content) // 2
    zeroed = content[:half] + bytes(64) + content[half + 64 :]
    for damaged in (b"", content[:half], zeroed, foreign.SerializeToString()):
        copy.write_bytes(damaged)
        with pytest.raises(frcnn.InputError, match=r"copy\.onnx is (damaged|not a whole)") as error:
            engine(copy)
        assert "\n" not in str(error.value)


def test_a_file_that_another_tool_rewrote_opens_and_is_not_replaced(path, trained, tmp_path):
    onnx.save(onnx.shape_inference.infer_shapes(onnx.load(path)), edited := tmp_path / "edited.onnx")
    assert OnnxDetector(edited).classes == trained.model.classes
    with pytest.raises(frcnn.InputError, match="is not replaced"):
        frcnn.export(trained.model, edited)


@pytest.mark.parametrize("missing", ["onnxruntime", "tf2onnx"])
def test_a_missing_extra_is_named_before_the_model_is_read(missing, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, missing, None)
    with pytest.raises(frcnn.InputError, match=f"`onnx` extra: pip install {missing}"):
        frcnn.export("missing.keras", tmp_path / "model.onnx")


@pytest.mark.external
def test_a_wrong_translation_leaves_the_earlier_file(path, exports, trained, monkeypatch):
    wrong, before = onnx.load(path), path.read_bytes()
    next(node for node in wrong.graph.node if node.op_type == "Exp").op_type = "Abs"
    monkeypatch.setattr(tflite, "convert", lambda *_: None)
    monkeypatch.setattr(onnx_file, "convert", lambda _: wrong)
    with pytest.raises(ExportError, match="differs from the Keras model"):
        frcnn.export(trained.model, path)
    assert [each.read_bytes() for each in path.parent.iterdir()] == [before]


@pytest.mark.external
def test_openvino_finds_what_keras_finds(path, trained):
    images = [record.read() for record in trained.data.records[:4]]
    for found, expected in zip(OpenVinoDetector(path).find(images), trained.model.find(images), strict=True):
        assert_same(found, expected)


@pytest.mark.external
def test_both_engines_find_no_object_and_a_thousand(tmp_path):
    path = frcnn.export(spot_finder(), tmp_path / "spots.onnx").path
    photos, expected = zip(*map(spots, (0, 7, 1000, 0)), strict=True)
    for engine in (OnnxDetector, OpenVinoDetector):
        found = engine(path).detect(list(photos))
        assert [sorted(each.boxes.round().tolist()) for each in found] == list(expected)


@pytest.mark.external
def test_int8_scores_as_keras_does_in_both_engines(int8, trained):
    expected = frcnn.evaluate(trained.model, trained.data)["ap"]
    for detector in (OnnxDetector(int8), OpenVinoDetector(int8), OpenVinoDetector(int8, exact=False)):
        assert frcnn.evaluate(detector, trained.data)["ap"] == pytest.approx(expected, abs=0.04)
    assert int8.stat().st_size < 3.5e6


@pytest.mark.external
def test_openvino_runs_every_convolution_in_int8(int8):
    import openvino

    steps = [each.get_rt_info() for each in openvino.compile_model(int8, "CPU").get_runtime_model().get_ops()]
    types = [
        each["runtimePrecision"].astype(str)
        for each in steps
        if "Convolution" in each["layerType"].astype(str)
    ]
    assert len(types) > 50 and np.isin(types, ["u8", "i8"]).all()


@pytest.mark.external
def test_no_pair_of_int8_products_overflows_16_bits(int8):
    arrays = map(onnx.numpy_helper.to_array, onnx.load(int8).graph.initializer)
    kernels = [array for array in arrays if array.dtype == np.int8 and array.ndim == 4]
    peaks = [int(np.abs(kernel).max()) for kernel in kernels if kernel.shape[1] > 1]  # Not the depthwise.
    assert len(peaks) > 20 and 2 * 255 * max(peaks) < 2**15
