"""int8 for trunks with attention, LayerNorm and GELU, in every engine."""

import keras
import numpy as np
import pytest
from PIL import Image

import keras_frcnn as frcnn
from keras_frcnn.backbones.detr import CellAttention
from keras_frcnn.exporting import onnx_file, tflite
from keras_frcnn.exporting.graph import describe
from keras_frcnn.exporting.int8_share import int8_share
from keras_frcnn.exporting.lite_graph import LiteGraph
from keras_frcnn.exporting.quantization import ONNX_PEAK, to_int8
from keras_frcnn.models import FasterRCNN
from keras_frcnn.runtime import LiteDetector, OnnxDetector, OpenVinoDetector
from tests.exporting.helpers import (
    assert_same,
    assert_xnnpack_runs_every_layer_in_int8,
    in_old_runtimes,
    photo,
)
from tests.tiny import CONFIG

pytestmark = pytest.mark.external
PHOTO = photo(64, 64)


@pytest.fixture(scope="module")
def model():
    """Its transformer has dense and 1x1 layers, and both kinds of GELU."""
    keras.utils.set_random_seed(0)
    layers, pixels = keras.layers, keras.Input((None, None, 3))
    x = layers.Conv2D(32, 8, 8, "same")(pixels)
    normalized = layers.LayerNormalization()(x)
    x += layers.Conv2D(32, 1)(CellAttention()(*(layers.Conv2D(32, 1)(normalized) for _ in range(3))))
    for approximate in (False, True):
        wide = layers.Dense(64)(layers.LayerNormalization()(x))
        x += layers.Dense(32)(keras.ops.gelu(wide, approximate))
    # Every anchor becomes a detection, so that rounding cannot change which ones NMS keeps.
    config = CONFIG.updated(rpn={"proposals": 192, "nms_iou": 1.0}, output={"nms_iou": 1.0})
    model = FasterRCNN(config, ["a", "b"], keras.Model(pixels, layers.LayerNormalization()(x)))
    logits = model.box_head.get_layer("logits").kernel
    logits.assign(logits * 30)  # So that the scores depend on the features.
    return model


@pytest.fixture(scope="module")
def exact(model, tmp_path_factory):
    return frcnn.export(model, tmp_path_factory.mktemp("transformer") / "float32.tflite").path


@pytest.fixture(scope="module")
def rounded(exact):
    graph = LiteGraph(exact.read_bytes())
    to_int8(graph, [np.float32(PHOTO)])
    return graph


def assert_close(scores, model):
    expected = model.find([PHOTO])[0].scores
    assert np.ptp(expected) > 0.05
    np.testing.assert_allclose(scores, expected, atol=0.015)


def test_every_layer_is_int8_and_the_rest_is_named(rounded, model, tmp_path):
    tflite.write_tflite(rounded, describe(model, 0), path := tmp_path / "int8.tflite")
    assert_xnnpack_runs_every_layer_in_int8(path)
    assert_close(LiteDetector(path).find([PHOTO])[0].scores, model)
    share = int8_share(rounded)
    assert share.layers == share.all_layers and 0.5 < share.multiplications < 0.9
    assert "In float32: attention, normalization, GELU," in str(share)


def test_int8_in_the_old_runtimes(rounded, model, tmp_path):
    tflite.write_tflite(rounded, describe(model, 0), path := tmp_path / "int8.tflite")
    Image.fromarray(PHOTO).save(tmp_path / "photo.png")
    for _, scores, _ in in_old_runtimes(path, tmp_path / "photo.png").values():
        assert_close(scores, model)


def test_onnx_in_float32_and_in_int8(exact, model, tmp_path):
    to_int8(rounded := LiteGraph(exact.read_bytes()), [np.float32(PHOTO)], ONNX_PEAK)
    for name, graph in {"float32": LiteGraph(exact.read_bytes()), "int8": rounded}.items():
        onnx_file.write_onnx(
            onnx_file.convert(graph), 0.005, describe(model, 0.005), tmp_path / f"{name}.onnx"
        )
    for engine in (OnnxDetector, OpenVinoDetector):
        assert_same(engine(tmp_path / "float32.onnx").find([PHOTO])[0], model.find([PHOTO])[0])
        assert_close(engine(tmp_path / "int8.onnx").find([PHOTO])[0].scores, model)
