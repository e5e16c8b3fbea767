"""What every public layer promises."""

import doctest
import importlib
import json
from collections.abc import Callable
from typing import NamedTuple

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_frcnn import layers
from keras_frcnn.models.parts import dtype_policy
from tests.layers.by_hand import random_boxes
from tests.layers.lite import as_lite

rng = np.random.default_rng(0)
IMAGES = 3
ANCHORS = random_boxes(rng, (40,))
BOXES = random_boxes(rng, (IMAGES, 6), -20, 120)


def noise(*shape):
    """Multiples of 1/64 within 2 of zero, which every float type holds exactly."""
    return (rng.integers(-128, 128, (IMAGES, *shape)) / 64).astype(np.float32)


def scores(*shape):
    count = int(np.prod(shape))
    return np.array([rng.permutation(count).reshape(shape) / 64 for _ in range(IMAGES)], np.float32)


class Case(NamedTuple):
    kind: type
    settings: dict
    inputs: tuple  # Each leads with the batch axis.
    from_network: tuple = (0,)  # The inputs that mixed precision narrows.
    call: Callable = lambda layer, *inputs: layer(*inputs)
    pools: bool = False

    def make(self):
        return self.kind(**self.settings)


def propose(layer, scores, deltas, anchors, sizes):
    return layer(scores, deltas, anchors[0], sizes)


CASES = {
    "anchors": Case(
        layers.AnchorGenerator, {"stride": 8, "scales": (2, 3), "ratios": (1, 2)}, (noise(3, 5, 2),)
    ),
    "anchor_shapes": Case(layers.AnchorGenerator, {"shapes": [(10, 300)], "offset": 0}, (noise(3, 5, 2),)),
    "decode": Case(layers.BBoxDeltas, {"std": (0.1, 0.1, 0.2, 0.2)}, (noise(6, 4), BOXES)),
    "encode": Case(layers.BBoxDeltas, {"mode": "encode"}, (BOXES[::-1].copy(), BOXES), ()),
    "proposals": Case(
        layers.ProposalLayer,
        {"proposals": 25, "candidates": 30, "iou_threshold": 0.3, "min_size": 8},
        (
            scores(40),
            noise(40, 4) / 4,
            np.stack([ANCHORS] * IMAGES),
            np.int32([[90, 70], [50, 100], [99, 99]]),
        ),
        (0, 1),
        propose,
    ),
    "pooling": Case(
        layers.RoIPooling, {"output_size": (2, 3), "stride": 8}, (noise(11, 13, 4), BOXES), pools=True
    ),
    "align": Case(
        layers.RoIAlign,
        {"output_size": (2, 3), "stride": 8, "samples": 1, "aligned": False},
        (noise(11, 13, 4), BOXES),
        pools=True,
    ),
    "align_pyramid": Case(
        layers.RoIAlign,
        {"output_size": 2, "stride": (8, 16), "canonical_size": 40},
        (noise(12, 14, 4), noise(6, 7, 4), BOXES),
        (0, 1),
        lambda layer, fine, coarse, boxes: layer([fine, coarse], boxes),
        pools=True,
    ),
    "final_nms": Case(
        layers.PerClassNMS,
        {"iou_threshold": 0.1, "score_floor": 0.05, "max_detections": 16},
        (random_boxes(rng, (IMAGES, 6, 3)), scores(6, 3)),
        (1,),
    ),
}


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]


def run(case, layer=None, inputs=None):
    return case.call(layer or case.make(), *map(tf.constant, inputs or case.inputs))


def assert_same(found, expected, atol=1e-5):
    for one, other in zip(tf.nest.flatten(found), tf.nest.flatten(expected), strict=True):
        np.testing.assert_allclose(np.float64(one), np.float64(other), rtol=1e-5, atol=atol, strict=True)


def test_every_public_layer_has_a_case():
    assert {case.kind.__name__ for case in CASES.values()} == set(layers.__all__) - {"tensorflow_only"}


def test_config_survives_json(case):
    saved = json.loads(json.dumps(keras.saving.serialize_keras_object(case.make())))
    assert_same(run(case, keras.saving.deserialize_keras_object(saved)), run(case))


def test_functional_model_knows_its_shapes_and_reloads(case, tmp_path):
    inputs = [keras.Input(array.shape[1:], dtype=array.dtype.name) for array in case.inputs]
    model, expected = keras.Model(inputs, case.call(case.make(), *inputs)), run(case)
    for promised, real in zip(model.outputs, tf.nest.flatten(expected), strict=True):
        assert promised.dtype == real.dtype.name
        assert real.shape.is_compatible_with(promised.shape) and None not in promised.shape[1:]
    model.save(tmp_path / "layer.keras")
    assert_same(keras.saving.load_model(tmp_path / "layer.keras")(list(case.inputs)), expected)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_mixed_precision_keeps_coordinates_in_float32(case, dtype):
    with dtype_policy(keras.DTypePolicy(f"mixed_{dtype}")):
        layer = case.make()
    inputs = [tf.cast(x, dtype) if index in case.from_network else x for index, x in enumerate(case.inputs)]
    found = run(case, layer, inputs)
    floats = {part.dtype.name for part in tf.nest.flatten(found) if part.dtype.is_floating}
    assert floats == {dtype if case.pools else "float32"}
    assert_same(found, run(case), atol=0.03 if case.pools else 1e-5)


def test_an_image_gives_the_same_alone_and_in_a_batch(case):
    together = run(case)
    for index in range(IMAGES):
        alone = run(case, inputs=[array[index : index + 1] for array in case.inputs])
        if case.kind is layers.AnchorGenerator:
            assert_same(alone, together)
        else:
            assert_same(alone, [part[index : index + 1] for part in tf.nest.flatten(together)])


def test_graph_with_unknown_sizes(case):
    def spec(array):
        """Only channels, classes and coordinates stay fixed."""
        is_map = case.kind is not layers.PerClassNMS and array.ndim == 4
        unknown = 3 if is_map else 1 if array.dtype == np.int32 else 2
        return tf.TensorSpec([None] * unknown + list(array.shape[unknown:]), array.dtype)

    layer = case.make()
    graph = tf.function(lambda *x: case.call(layer, *x), list(map(spec, case.inputs)), autograph=False)
    assert_same(graph(*case.inputs), run(case))


def test_tflite_gives_the_same_with_built_in_ops(case):
    layer = case.make()
    lite = as_lite(lambda *inputs: case.call(layer, *inputs), *case.inputs)
    assert_same(lite(*case.inputs), run(case), atol=1e-4)


@pytest.mark.parametrize(
    "name", [*sorted({getattr(layers, n).__module__ for n in layers.__all__}), "keras_frcnn.boxes"]
)
def test_docstring_examples(name):
    failed, attempted = doctest.testmod(importlib.import_module(name))
    assert attempted and not failed
