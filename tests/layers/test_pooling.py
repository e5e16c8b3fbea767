"""RoIPooling and RoIAlign."""

import numpy as np
import pytest
import tensorflow as tf

from keras_frcnn.layers import RoIAlign, RoIPooling, tensorflow_only
from tests.layers import by_hand
from tests.layers.by_hand import for_random_seeds, random_boxes
from tests.layers.lite import as_lite

ANY_SIZE = [tf.TensorSpec([None, None, None, 2]), tf.TensorSpec([None, None, 4])]


def noise(rng, *shape):
    return rng.normal(size=shape).astype(np.float32)


def for_each_region(pool, features, boxes, *settings):
    return np.array(
        [[pool(map_, box, *settings) for box in row] for map_, row in zip(features, boxes, strict=True)]
    )


def gradient(pool, features, boxes):
    features = tf.constant(features)
    with tf.GradientTape() as tape:
        tape.watch(features)
        pooled = pool(features, boxes)
    return tf.convert_to_tensor(tape.gradient(pooled, features)).numpy()


@for_random_seeds(25)
def test_max_pooling_is_the_papers_rule(rng):
    grid, stride = tuple(rng.integers(1, 8, 2).tolist()), int(rng.choice([4, 16]))
    features = noise(rng, 2, *rng.integers(1, 40, 2), 2)
    # Multiples of half a cell, so that many corners are ties to round; some boxes are inside out.
    boxes = (rng.integers(-20, 100, (2, 6, 4)) * stride / 2).astype(np.float32)
    boxes[:, :4] = np.sort(boxes[:, :4].reshape(2, 4, 2, 2), axis=2).reshape(2, 4, 4)
    expected = for_each_region(by_hand.max_pool, features, boxes, grid, stride)
    assert RoIPooling(grid, stride)(features, boxes).numpy().tobytes() == expected.tobytes()


@pytest.mark.parametrize("max_box_size", [None, 1008])
def test_max_pooling_of_every_width_in_every_kind_of_graph(max_box_size):
    features = noise(np.random.default_rng(0), 1, 5, 63, 2)
    boxes = np.float32([[[0, 0, 16 * last, 70] for last in range(64)]])
    expected = for_each_region(by_hand.max_pool, features, boxes, (7, 7), 16)
    layer = RoIPooling(max_box_size=max_box_size)
    graph = tf.function(layer, ANY_SIZE, autograph=False)
    np.testing.assert_array_equal(graph(features, boxes), expected)
    np.testing.assert_array_equal(as_lite(layer, features, boxes)(features, boxes)[0], expected)
    np.testing.assert_array_equal(gradient(graph, features, boxes), gradient(layer, features, boxes))


def test_a_box_beyond_max_box_size_is_never_pooled_wrongly():
    features, boxes = noise(np.random.default_rng(0), 1, 40, 40, 2), np.float32([[[0, 0, 640, 640]]])
    layer = RoIPooling(1, max_box_size=32)
    np.testing.assert_array_equal(layer(features, boxes)[0, 0, 0, 0], features.max(axis=(0, 1, 2)))
    with pytest.raises(tf.errors.InvalidArgumentError, match="max_box_size"):
        tf.function(layer, ANY_SIZE, autograph=False)(features, boxes)


def test_max_pooling_sends_each_bins_gradient_to_one_largest_cell():
    features = np.zeros((1, 6, 6, 1), np.float32)  # Every cell ties, but for one.
    features[0, 4, 1] = 1
    found = gradient(RoIPooling(2, 1), features, np.float32([[[0, 0, 5, 5]]]))[0, ..., 0]
    assert np.argwhere(found).tolist() == [[0, 0], [0, 3], [3, 3], [4, 1]] and found.sum() == 4


def test_an_empty_bin_is_zero_beside_an_infinite_cell():
    pooled = RoIPooling(2, 1)(np.full((1, 2, 2, 1), np.inf, np.float32), np.float32([[[0, 0, 3, 3]]]))
    assert pooled.numpy().ravel().tolist() == [np.inf, 0, 0, 0]


@for_random_seeds(15)
def test_align_is_a_mean_of_bilinear_samples(rng):
    grid, samples = tuple(rng.integers(1, 4, 2).tolist()), int(rng.integers(1, 4))
    features, boxes = noise(rng, 2, *rng.integers(1, 14, 2), 2), random_boxes(rng, (2, 4), -30, 130)
    expected = for_each_region(by_hand.align, features, boxes, grid, 8, samples)
    np.testing.assert_allclose(RoIAlign(grid, 8, samples)(features, boxes), expected, atol=2e-5)


def test_align_reads_a_ramp_at_the_centres_of_its_bins():
    ramp = np.broadcast_to((np.arange(10, dtype=np.float32)[:, None] + 0.5) * 16, (1, 10, 10, 1))
    pooled = RoIAlign((1, 4), 16)(ramp, np.float32([[[30, 30, 110, 90]]]))
    np.testing.assert_allclose(np.ravel(pooled), [40, 60, 80, 100], rtol=1e-6)


def test_align_picks_the_level_by_the_boxs_size():
    maps = [np.full((1, 1024 // stride, 1024 // stride, 1), stride, np.float32) for stride in (8, 16, 32)]
    boxes = np.float32([[[0, 0, side, side] for side in (5, 223, 224, 447, 448, 1000)]])
    np.testing.assert_allclose(np.ravel(RoIAlign(1, (8, 16, 32))(maps, boxes)), [8, 8, 16, 16, 32, 32])
    with pytest.raises(ValueError, match="3 feature maps for 1 strides"):
        RoIAlign()(maps, boxes)


@for_random_seeds(5)
def test_aligns_gradient_is_its_transpose(rng):
    features, boxes, layer = noise(rng, 2, 9, 7, 2), random_boxes(rng, (2, 4), -10), RoIAlign(3, 8)
    change = noise(rng, *features.shape)
    expected = np.sum(layer(change, boxes))  # The layer is linear in the features.
    assert np.sum(gradient(layer, features, boxes) * change) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("graph", ["plain", "tensorflow_only", "xla", "saved"])
def test_align_and_its_gradient_are_the_same_in_every_kind_of_graph(graph, tmp_path):
    rng = np.random.default_rng(0)
    features, boxes, layer = noise(rng, 2, 9, 7, 2), random_boxes(rng, (2, 4), -10), RoIAlign(3, 8, 1)
    call = tensorflow_only()(layer.call) if graph == "tensorflow_only" else layer.call
    module = tf.Module()
    module.pool = tf.function(call, ANY_SIZE, autograph=False, jit_compile=graph == "xla")
    if graph == "saved":
        tf.saved_model.save(module, tmp_path)
        module = tf.saved_model.load(tmp_path)
    np.testing.assert_allclose(module.pool(features, boxes), layer(features, boxes), atol=1e-5)
    np.testing.assert_allclose(
        gradient(module.pool, features, boxes), gradient(layer, features, boxes), atol=1e-5
    )


def test_a_cpu_runs_align_as_a_sparse_product_in_a_plain_function(tmp_path):
    rng = np.random.default_rng(0)
    features, boxes = noise(rng, 1, 9, 7, 2), random_boxes(rng, (1, 4))
    pool = tf.function(RoIAlign(3, 8, 1), ANY_SIZE, autograph=False)
    with tf.device("CPU"), tf.profiler.experimental.Profile(str(tmp_path)):
        pool(features, boxes)
    assert b":SparseMatrixMatMul" in next(tmp_path.rglob("*.xplane.pb")).read_bytes()


@pytest.mark.parametrize("kind", [RoIPooling, RoIAlign])
def test_no_regions(kind):
    assert kind()(tf.ones([2, 4, 4, 3]), tf.zeros([2, 0, 4])).shape == (2, 0, 7, 7, 3)


@pytest.mark.parametrize("kind", [RoIPooling, RoIAlign])
@pytest.mark.parametrize("wild", [np.nan, np.inf, -np.inf, 1e30])
def test_a_wild_box_leaves_the_others_alone(kind, wild):
    features, good = noise(np.random.default_rng(0), 1, 8, 8, 2), [10, 20, 90, 100]
    pooled = kind()(features, np.float32([[[wild] * 4, [0, 0, wild, wild], [wild, 0, 50, 50], good]]))
    np.testing.assert_array_equal(pooled[:, 3:], kind()(features, np.float32([[good]])))


@pytest.mark.parametrize("images", [0, 1])
def test_no_regions_give_a_gradient_of_zeros(images):
    features = tf.ones([images, 6, 6, 3])
    with tf.GradientTape() as tape:
        tape.watch(features)
        pooled = RoIAlign(output_size=2, stride=16)(features, tf.zeros([images, 0, 4]))
    assert pooled.shape == (images, 0, 2, 2, 3)
    np.testing.assert_array_equal(tape.gradient(pooled, features), np.zeros(features.shape))
