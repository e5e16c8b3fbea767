"""Boxes and pooling against torchvision's own operations."""

import numpy as np
import pytest
import tensorflow as tf

import keras_frcnn as frcnn
from keras_frcnn.layers import BBoxDeltas, RoIAlign, RoIPooling
from tests.layers.by_hand import for_random_seeds, random_boxes
from tests.layers.lite import as_lite

pytestmark = pytest.mark.external

# On an 800x608 image: all of it, beyond it, outside it, no area, within a cell, and on the rounding ties.
EDGE_BOXES = np.float32(
    [
        [0, 0, 800, 608],
        [-40, -200, 830, 900],
        [900, 700, 990, 790],
        [-300, -300, -100, -100],
        [100, 100, 100, 100],
        [100, 50, 100, 400],
        [33, 33, 35, 36],
        [8, 24, 40, 56],
        [-8, -24, 7.9999995, 8],
        [790, 600, 800, 608],
    ]
)


def with_gradients(function, weights, *inputs):
    """The output, and the gradient of its weighted sum for each input."""
    inputs = list(map(tf.constant, inputs))
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        output = function(*inputs)
    gradients = tape.gradient(output, inputs, output_gradients=tf.constant(weights))
    return output.numpy(), *(tf.convert_to_tensor(gradient).numpy() for gradient in gradients)


def with_torch_gradients(torch, function, weights, *inputs):
    inputs = [torch.tensor(array, requires_grad=True) for array in inputs]
    output = function(*inputs)
    output.backward(torch.tensor(weights))
    return output.detach().numpy(), *(tensor.grad.numpy() for tensor in inputs)


def assert_all_close(ours, theirs, rtol=0.0, atol=0.0):
    for one, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(one, other, rtol, atol, equal_nan=False, strict=True)


def noise(rng, *shape):
    return rng.normal(size=shape).astype(np.float32)


def regions(rng, count):
    return np.concatenate([random_boxes(rng, (2, count), -30, 830), [EDGE_BOXES] * 2], axis=1)


def channels_last(torch, pool, boxes, **settings):
    """One of torchvision's pooling functions, on [B, H, W, C] maps."""

    def run(features):
        pooled = pool(features.permute(0, 3, 1, 2), list(torch.tensor(boxes)), **settings)
        return pooled.permute(0, 2, 3, 1).unflatten(0, boxes.shape[:2])

    return run


@for_random_seeds(20)
def test_iou(torch, torchvision, rng):
    a, b, weights = random_boxes(rng, (20,)), random_boxes(rng, (30,)), noise(rng, 20, 30)
    theirs = with_torch_gradients(torch, torchvision.ops.box_iou, weights, a, b)
    assert_all_close(with_gradients(frcnn.iou, weights, a, b), theirs, rtol=1e-4, atol=1e-6)


def test_iou_of_edge_boxes(torch, torchvision):
    theirs = torchvision.ops.box_iou(*[torch.tensor(EDGE_BOXES)] * 2)
    # For two boxes with no area, torchvision divides 0 by 0 and we give 0.
    np.testing.assert_allclose(frcnn.iou(EDGE_BOXES, EDGE_BOXES), theirs.nan_to_num(0), atol=1e-7)


@pytest.mark.parametrize("threshold", [0.0, 0.25, 0.5, 0.7, 1.0])
@for_random_seeds(10)
def test_nms(torch, torchvision, threshold, rng):
    # The small whole boxes bring repeats, boxes with no area, and IoUs that equal the threshold.
    boxes = np.concatenate([random_boxes(rng, (200,)), random_boxes(rng, (60,), 0, 4).round(), EDGE_BOXES])
    scores = rng.integers(-50, 50, len(boxes)).astype(np.float32)
    theirs = torchvision.ops.nms(torch.tensor(boxes), torch.tensor(scores), threshold)
    assert frcnn.nms(boxes, scores, threshold).numpy().tolist() == theirs.tolist()


@pytest.mark.parametrize("std", [(1, 1, 1, 1), (0.1, 0.1, 0.2, 0.2)])
@for_random_seeds(10)
def test_deltas(torch, torchvision, std, rng):
    ours, theirs = BBoxDeltas(std=std), torchvision.models.detection._utils.BoxCoder([1 / s for s in std])
    boxes, anchors = (random_boxes(rng, (50,)) + np.float32([0, 0, 1, 1]) for _ in range(2))
    deltas, weights = noise(rng, 50, 4), noise(rng, 50, 4)
    deltas[:2, 2:] = [[1000, -1000], [30, 0]]
    for one, other, values in (
        (ours.encode, theirs.encode_single, boxes),
        (ours.decode, theirs.decode_single, deltas),
    ):
        expected = with_torch_gradients(torch, other, weights, values, anchors)
        assert_all_close(with_gradients(one, weights, values, anchors), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("grid", [(7, 7), (6, 6), (2, 5)])
def test_max_pooling_is_bit_exact_in_keras_and_tflite(torch, torchvision, grid):
    rng, layer = np.random.default_rng(0), RoIPooling(grid, 16)
    boxes = np.concatenate([regions(rng, 300), [EDGE_BOXES[:, [2, 3, 0, 1]]] * 2], axis=1)  # Inside out, too.
    features = noise(rng, 2, 38, 50, 8)
    weights = rng.integers(-8, 8, (*boxes.shape[:2], *grid, 8)).astype(np.float32)  # Their sums are exact.
    pool = channels_last(torch, torchvision.ops.roi_pool, boxes, output_size=grid, spatial_scale=1 / 16)
    theirs = with_torch_gradients(torch, pool, weights, features)
    ours = with_gradients(lambda features: layer(features, boxes), weights, features)
    assert_all_close(ours, theirs)
    assert (
        ours[0].tobytes()
        == as_lite(layer, features, boxes)(features, boxes)[0].tobytes()
        == theirs[0].tobytes()
    )


def test_max_pooling_differs_only_where_torchvision_reads_past_the_box(torch, torchvision):
    """In float32, 7 * (57 / 7) is a little over 57, so torchvision's last bin takes in a 58th cell."""
    ramp = np.arange(120, dtype=np.float32).reshape(1, 1, -1, 1)
    boxes = np.float32([[[0, 0, last, 0] for last in range(113)]])
    theirs = channels_last(torch, torchvision.ops.roi_pool, boxes, output_size=(1, 7))(
        torch.tensor(ramp)
    ).numpy()
    ours = RoIPooling((1, 7), 1)(ramp, boxes).numpy()
    assert np.argwhere(ours != theirs).tolist() == [[0, 56, 0, 6, 0]]
    assert (ours[0, 56].max(), theirs[0, 56].max()) == (56, 57)


@pytest.mark.parametrize("aligned", [True, False])
@pytest.mark.parametrize("samples", [1, 2, 3])
def test_align_in_keras_and_tflite(torch, torchvision, aligned, samples):
    rng, layer = np.random.default_rng(samples), RoIAlign((7, 5), 16, samples, aligned)
    boxes, features, weights = regions(rng, 40), noise(rng, 2, 38, 50, 4), noise(rng, 2, 50, 7, 5, 4)
    settings = {"output_size": (7, 5), "spatial_scale": 1 / 16, "sampling_ratio": samples, "aligned": aligned}
    pool = channels_last(torch, torchvision.ops.roi_align, boxes, **settings)
    theirs = with_torch_gradients(torch, pool, weights, features)
    assert_all_close(
        with_gradients(lambda features: layer(features, boxes), weights, features), theirs, atol=1e-4
    )
    assert_all_close(as_lite(layer, features, boxes)(features, boxes), theirs[:1], atol=1e-4)


def test_align_on_a_pyramid(torch, torchvision):
    rng, strides = np.random.default_rng(0), (4, 8, 16, 32)
    maps = [noise(rng, 2, 608 // stride, 800 // stride, 2) for stride in strides]
    on_the_limits = np.float32([[0, 0, side, side] for side in (111.9, 112, 223.9, 224, 447.9, 448)])
    boxes = np.concatenate([regions(rng, 100), [on_the_limits] * 2], axis=1)
    named = {str(index): torch.tensor(level).permute(0, 3, 1, 2) for index, level in enumerate(maps)}
    theirs = torchvision.ops.MultiScaleRoIAlign(list(named), 7, 2)(
        named, list(torch.tensor(boxes)), [(608, 800)] * 2
    )
    ours = RoIAlign(7, strides, 2, aligned=False)(maps, boxes).numpy()
    np.testing.assert_allclose(ours.reshape(-1, 7, 7, 2), theirs.permute(0, 2, 3, 1), atol=1e-4)
