"""ProposalLayer and PerClassNMS."""

import numpy as np
import pytest
import tensorflow as tf

from keras_frcnn.layers import PerClassNMS, ProposalLayer
from tests.layers import by_hand
from tests.layers.by_hand import for_random_seeds, random_boxes
from tests.layers.lite import as_lite

SIZE = np.int32([[80, 100]])


def rpn_output(rng, count):
    scores, deltas = (rng.normal(0, 0.3, shape).astype(np.float32) for shape in ((1, count), (1, count, 4)))
    return scores, deltas, random_boxes(rng, (count,), -10, 110)


def proposals_by_hand(scores, deltas, anchors, candidates, min_size):
    boxes = np.clip(list(map(by_hand.decode, deltas[0], anchors, strict=True)), 0, [100, 80, 100, 80])
    order = [i for i in np.argsort(-scores[0]) if min(boxes[i, 2:] - boxes[i, :2]) >= min_size][:candidates]
    return [(scores[0, order[i]], *boxes[order[i]]) for i in by_hand.nms(boxes[order], scores[0, order], 0.4)]


def assert_proposals(found, expected):
    boxes, scores, valid = (found[name][0].numpy() for name in ("boxes", "scores", "valid"))
    assert valid.tolist() == [slot < len(expected) for slot in range(len(valid))]
    rows = np.column_stack([scores, boxes])
    np.testing.assert_allclose(rows[valid], np.reshape(expected, (-1, 5)), atol=1e-4)
    assert not rows[~valid].any()


@for_random_seeds(15)
def test_proposals_are_decoded_clipped_filtered_and_suppressed(rng):
    output, layer = rpn_output(rng, 60), ProposalLayer(5, 12, 30, 40, iou_threshold=0.4)
    assert_proposals(layer(*output, SIZE), proposals_by_hand(*output, 12, 16)[:5])
    assert_proposals(layer(*output, SIZE, training=True), proposals_by_hand(*output, 40, 16)[:30])


def test_training_may_suppress_at_another_iou():
    output = rpn_output(np.random.default_rng(0), 60)
    layer = ProposalLayer(30, 40, 30, 40, iou_threshold=1, train_iou_threshold=0.4)
    expected = proposals_by_hand(*output, 40, 16)
    assert_proposals(layer(*output, SIZE, training=True), expected)
    assert np.sum(layer(*output, SIZE)["valid"]) > len(expected)


@for_random_seeds(8)
def test_each_level_has_its_own_candidates_and_suppression(rng):
    levels = [rpn_output(rng, count) for count in (40, 20, 5)]
    found = ProposalLayer(18, 10, iou_threshold=0.4)(*map(list, zip(*levels, strict=True)), SIZE)
    expected = sorted((row for level in levels for row in proposals_by_hand(*level, 10, 16)), reverse=True)
    assert_proposals(found, expected[:18])


def test_no_proposal_is_large_enough():
    assert_proposals(ProposalLayer(4, min_size=500)(*rpn_output(np.random.default_rng(0), 9), SIZE), [])


def test_no_gradient_passes_through_proposals():
    scores, deltas, anchors = map(tf.constant, rpn_output(np.random.default_rng(0), 9))
    with tf.GradientTape() as tape:
        tape.watch([scores, deltas])
        found = ProposalLayer(4)(scores, deltas, anchors, SIZE)
    assert tape.gradient([found["boxes"], found["scores"]], [scores, deltas]) == [None, None]


@pytest.mark.parametrize("min_size", [1, 16])
@pytest.mark.parametrize("level_count", [1, 2])
def test_anchors_whose_output_is_no_number_are_dropped(min_size, level_count):
    scores, deltas, anchors = rpn_output(np.random.default_rng(0), 30)
    layer = ProposalLayer(80, iou_threshold=0.4, min_size=min_size)
    expected = proposals_by_hand(scores[:, 2:], deltas[:, 2:], anchors[2:], 30, min_size)
    scores[0, :2], deltas[0, 0], anchors[:2] = (9, np.nan), np.nan, (0, 0, 50, 50)
    found = layer([scores] * level_count, [deltas] * level_count, [anchors] * level_count, SIZE)
    assert_proposals(found, sorted(expected * level_count, reverse=True))


@for_random_seeds(15)
def test_final_nms_works_class_by_class(rng):
    classes, limit = int(rng.integers(1, 6)), int(rng.integers(1, 40))
    boxes = random_boxes(rng, (1, 12, rng.choice([1, classes])))
    scores = rng.dirichlet(np.ones(classes + 1), (1, 12))[..., 1:].astype(np.float32)
    expected = []
    for label in range(classes):
        own, own_scores = boxes[0, :, label % boxes.shape[2]], scores[0, :, label]
        expected += [
            (own_scores[i], label, *own[i]) for i in by_hand.nms(own, own_scores, 0.3) if own_scores[i] > 0.1
        ]
    expected = sorted(expected, reverse=True)[:limit]

    found = PerClassNMS(0.3, 0.1, limit)(boxes, scores)
    rows = np.column_stack([found[name][0] for name in ("confidence", "labels", "boxes")])
    assert found["num_detections"] == [len(expected)]
    np.testing.assert_array_equal(rows, expected + [(0, -1, 0, 0, 0, 0)] * (limit - len(expected)))


@pytest.mark.parametrize("regions", [0, 3])
def test_nothing_to_detect(regions):
    found = PerClassNMS(max_detections=2)(tf.ones([1, regions, 1, 4]), tf.zeros([1, regions, 2]))
    assert found["labels"].numpy().tolist() == [[-1, -1]] and found["num_detections"] == [0]


def test_a_detection_that_is_no_number_spoils_no_other():
    boxes = np.float32([[[[np.nan] * 4], [[0, 0, 9, 9]], [[0, 0, 9, 8]], [[20, 20, 30, 30]]]])
    found = PerClassNMS(max_detections=3)(boxes, np.float32([[[0.9, 0], [0.8, 0], [0.7, 0], [np.nan, 0]]]))
    assert found["boxes"].numpy().tolist() == [[[0, 0, 9, 9], [0] * 4, [0] * 4]]


def test_a_thousand_classes_do_not_blur_small_boxes():
    boxes = np.float32([[[[0, 0, 1300, 1300]], [[0, 0, 4, 4]], [[0, 0, 4, 2.05]], [[0, 2.05, 4, 4]]]])
    scores = np.zeros((1, 4, 1000), np.float32)
    scores[0, :, -1] = 0.9, 0.8, 0.7, 0.6
    np.testing.assert_allclose(
        PerClassNMS(0.5, max_detections=4)(boxes, scores)["confidence"], [[0.9, 0.8, 0.6, 0]]
    )


@pytest.mark.parametrize(("threshold", "kept"), [(0.0, 2), (0.5, 3), (1.0, 3)])
def test_tflite_too_keeps_an_iou_equal_to_the_threshold(threshold, kept):
    inputs = (
        np.float32([[[[0, 0, 8, 8]], [[0, 0, 8, 4]], [[20, 0, 28, 8]]]]),
        np.float32([[[0.9], [0.8], [0.7]]]),
    )
    layer = PerClassNMS(threshold, max_detections=5)
    assert layer(*inputs)["num_detections"] == [kept]
    assert as_lite(layer, *inputs)(*inputs)[-1] == [kept]
