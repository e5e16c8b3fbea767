"""IoU, NMS, anchors and deltas."""

import numpy as np
import pytest
import tensorflow as tf

import keras_frcnn as frcnn
from keras_frcnn.layers import AnchorGenerator, BBoxDeltas
from tests.layers import by_hand
from tests.layers.by_hand import for_random_seeds, random_boxes


@for_random_seeds(20)
def test_iou_of_every_pair(rng):
    a, b = random_boxes(rng, (5,), -50), random_boxes(rng, (7,), -50)
    np.testing.assert_allclose(frcnn.iou(a, b), [[by_hand.iou(x, y) for y in b] for x in a], atol=1e-6)


def test_iou_of_boxes_that_touch_or_have_no_area():
    others = [[10, 0, 20, 10], [5, 5, 5, 5], [8, 8, 2, 2]]
    assert not frcnn.iou([[0, 0, 10, 10], [5, 5, 5, 5]], others).numpy().any()


def test_iou_takes_batches_empty_lists_and_narrow_types():
    assert frcnn.iou(np.zeros((2, 3, 4)), np.zeros((2, 5, 4))).shape == (2, 3, 5)
    assert frcnn.iou([], [[0, 0, 1, 1]]).shape == (0, 1)
    box = tf.constant([[0, 0, 300, 300]], tf.float16)
    assert frcnn.iou(box, box) == 1
    with pytest.raises(ValueError, match="N, 4"):
        frcnn.iou([0, 0, 1, 1], [[0, 0, 1, 1]])


@for_random_seeds(20)
def test_nms_is_the_greedy_rule(rng):
    boxes, scores, threshold = random_boxes(rng, (30,)), rng.integers(-5, 5, 30), rng.uniform()
    assert frcnn.nms(boxes, scores, threshold).numpy().tolist() == by_hand.nms(boxes, scores, threshold)


def test_nms_keeps_an_iou_equal_to_the_threshold():
    boxes = [[0, 0, 10, 10], [0, 0, 10, 5]]
    assert frcnn.nms(boxes, [2, 1], 0.5).numpy().tolist() == [0, 1]
    assert frcnn.nms(boxes, [2, 1], 0.499).numpy().tolist() == [0]


def test_nms_of_nothing_and_of_scores_that_are_no_numbers():
    assert frcnn.nms([], [], 0.5).shape == (0,)
    assert frcnn.nms([[0, 0, 9, 9]] * 2, [np.nan, 0.1], 0.5).numpy().tolist() == [1]


def test_default_anchors_are_the_papers_nine_on_every_cell():
    anchors = AnchorGenerator()(tf.zeros([1, 3, 5, 1])).numpy().reshape(3, 5, 9, 4)
    assert anchors[0, 0, 0].tolist() == [-84, -40, 100, 56]
    sizes = [
        (184, 96),
        (368, 192),
        (736, 384),
        (128, 128),
        (256, 256),
        (512, 512),
        (88, 176),
        (176, 352),
        (352, 704),
    ]
    assert (anchors[..., 2:] - anchors[..., :2] == sizes).all()
    for row, column in np.ndindex(3, 5):
        centres = (anchors[row, column, :, :2] + anchors[row, column, :, 2:]) / 2
        assert (centres == [16 * column + 8, 16 * row + 8]).all()


def test_anchors_spaced_by_the_image():
    anchors = AnchorGenerator(64, shapes=[(2, 2)], offset=0)(
        tf.zeros([1, 2, 2, 1]), tf.zeros([1, 96, 128, 3])
    )
    assert (anchors[:, :2] + 1).numpy().tolist() == [[0, 0], [64, 0], [0, 48], [64, 48]]


def test_impossible_settings_are_refused():
    with pytest.raises(ValueError, match="above 0"):
        AnchorGenerator(ratios=(0, 1))
    with pytest.raises(ValueError, match="mode"):
        BBoxDeltas("apply")


@for_random_seeds(20)
def test_deltas_are_equation_2_and_decode_undoes_encode(rng):
    boxes, anchors = (random_boxes(rng, (8,)) + np.float32([0, 0, 2, 2]) for _ in range(2))
    std = rng.uniform(0.1, 1, 4)
    coder = BBoxDeltas(std=std)
    deltas = coder.encode(boxes, anchors)
    np.testing.assert_allclose(
        deltas * std, list(map(by_hand.encode, boxes, anchors, strict=True)), rtol=1e-4, atol=1e-5
    )
    np.testing.assert_allclose(coder.decode(deltas, anchors), boxes, atol=1e-3)


def test_wild_deltas_and_padding_stay_finite():
    coder, deltas, boxes = BBoxDeltas(), tf.constant([[0.0, 0, 1000, -1000]]), tf.zeros([1, 4])
    with tf.GradientTape() as tape:
        tape.watch([deltas, boxes])
        results = [coder.decode(deltas, [[0, 0, 16, 16]]), coder.encode(boxes, boxes)]
    np.testing.assert_allclose(results[0], [[-492, 8, 508, 8]], rtol=1e-5)
    assert np.isfinite([*results, *tape.gradient(results, [deltas, boxes])]).all()


def test_deltas_of_no_boxes():
    assert BBoxDeltas()(tf.zeros([2, 0, 4]), tf.zeros([0, 4])).shape == (2, 0, 4)
