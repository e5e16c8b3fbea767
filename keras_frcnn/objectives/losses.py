"""A class loss and a box loss for each stage: as in the paper, and in a form that learns faster."""

from typing import Any

import tensorflow as tf

from keras_frcnn.boxes import area, overlap, paired_iou
from keras_frcnn.layers import BBoxDeltas
from keras_frcnn.layers.suppression import gather_rows
from keras_frcnn.objectives.matching import Matches
from keras_frcnn.objectives.sampling import Regions, Sample

ClassAndBox = tuple[tf.Tensor, tf.Tensor]


def sampled_rpn_losses(
    logits: Any, deltas: Any, anchors: Any, matches: Matches, chosen: Sample
) -> ClassAndBox:
    """Equation 1 of the paper: a cross-entropy over the sampled anchors, and a smooth L1 over the positives.

    Args:
        logits: [B, A], how surely each anchor is an object.
        deltas: [B, A, 4], how it should move.
        anchors: [A, 4].
        matches: What a `Matcher` says of the anchors.
        chosen: The anchors that teach.
    """
    logits, deltas, gt_boxes = (gather_rows(part, chosen.indices) for part in (logits, deltas, matches.boxes))
    entropy = tf.nn.sigmoid_cross_entropy_with_logits(chosen.positive, logits)
    errors = smooth_l1(deltas - BBoxDeltas().encode(gt_boxes, tf.gather(anchors, chosen.indices)), beta=1 / 9)
    return _mean(entropy * chosen.used, chosen.used), _mean(errors * chosen.positive, chosen.used)


def dense_rpn_losses(logits: Any, deltas: Any, anchors: Any, matches: Matches) -> ClassAndBox:
    """Every anchor teaches. Its score learns its box's IoU by the quality focal loss (Li et al., 2020).

    Args:
        logits: [B, A], how surely each anchor is an object.
        deltas: [B, A, 4], how it should move.
        anchors: [A, 4].
        matches: What a `Matcher` says of the anchors.
    """
    # Few anchors are objects, and only those need boxes.
    objects, places = tf.cast(matches.positive, tf.float32), tf.cast(tf.where(matches.positive), tf.int32)
    boxes = BBoxDeltas().decode(tf.gather_nd(deltas, places), tf.gather(anchors, places[:, 1]))
    gt_boxes = tf.gather_nd(matches.boxes, places)
    quality = tf.scatter_nd(places, tf.stop_gradient(paired_iou(boxes, gt_boxes)), tf.shape(objects))
    focal = tf.nn.sigmoid_cross_entropy_with_logits(quality, logits) * tf.square(quality - tf.sigmoid(logits))
    class_loss = _mean(focal * tf.cast(matches.positive | matches.negative, tf.float32), objects)
    return class_loss, _mean(giou_loss(boxes, gt_boxes), objects)


def paper_detector_losses(logits: Any, deltas: Any, regions: Regions, coder: BBoxDeltas) -> ClassAndBox:
    """Fast R-CNN's losses: a cross-entropy over the regions, and a smooth L1 over the positives.

    Args:
        logits: [B, R, 1 + K], with the background first.
        deltas: [B, R, K, 4], or [B, R, 1, 4] where the classes share them.
        regions: What `sample_regions` gave.
        coder: The one that decodes these deltas in use.
    """
    errors = smooth_l1(_own_deltas(deltas, regions) - coder.encode(regions.gt_boxes, regions.boxes), beta=1.0)
    return _class_loss(logits, regions, regions.positive), _mean(errors * regions.positive, regions.used)


def quality_detector_losses(logits: Any, deltas: Any, regions: Regions, coder: BBoxDeltas) -> ClassAndBox:
    """Boxes learn by GIoU, and each score learns its box's IoU, so that the best-placed box ranks first.

    Args:
        logits: [B, R, 1 + K], with the background first.
        deltas: [B, R, K, 4], or [B, R, 1, 4] where the classes share them.
        regions: What `sample_regions` gave.
        coder: The one that decodes these deltas in use.
    """
    boxes = coder.decode(_own_deltas(deltas, regions), regions.boxes)
    quality = tf.stop_gradient(paired_iou(boxes, regions.gt_boxes)) * regions.positive
    box_loss = 2 * _mean(giou_loss(boxes, regions.gt_boxes) * regions.positive, regions.positive)
    return _class_loss(logits, regions, quality), box_loss


def smooth_l1(errors: Any, beta: float) -> tf.Tensor:
    """A loss that is quadratic near zero and linear beyond, summed over each box's four deltas.

    >>> float(smooth_l1([0.5, -2.0, 0.0, 0.0], beta=1.0))
    1.625

    Args:
        errors: [..., 4], the deltas less their targets.
        beta: Where it turns linear.
    """
    size = tf.abs(errors)
    return tf.reduce_sum(tf.where(size < beta, 0.5 * size**2 / beta, size - 0.5 * beta), axis=-1)


def giou_loss(boxes: Any, gt_boxes: Any) -> tf.Tensor:
    """1 - IoU, plus the share of the smallest box around both that neither covers (Rezatofighi et al., 2019).

    >>> round(float(giou_loss([0.0, 0, 10, 5], [0.0, 0, 10, 10])), 3)
    0.5

    Args:
        boxes: [..., 4].
        gt_boxes: [..., 4], the box that each should be.
    """
    shared = overlap(boxes, gt_boxes)
    union = area(boxes) + area(gt_boxes) - shared + 1e-6
    low, high = tf.minimum(boxes, gt_boxes)[..., :2], tf.maximum(boxes, gt_boxes)[..., 2:]
    return 2 - shared / union - union / (area(tf.concat([low, high], axis=-1)) + 1e-6)


def _own_deltas(deltas: tf.Tensor, regions: Regions) -> tf.Tensor:
    return deltas[:, :, 0] if deltas.shape[2] == 1 else tf.gather(deltas, regions.gt_labels, batch_dims=2)


def _class_loss(logits: tf.Tensor, regions: Regions, wanted: tf.Tensor) -> tf.Tensor:
    """Teaches each region this score for its object's class, and the rest for the background."""
    log_scores = tf.nn.log_softmax(logits)
    log_own = tf.gather(log_scores, regions.gt_labels + 1, batch_dims=2)
    return _mean(-(wanted * log_own + (1 - wanted) * log_scores[..., 0]) * regions.used, regions.used)


def _mean(values: tf.Tensor, counted: tf.Tensor) -> tf.Tensor:
    """This device's part of a mean over the global batch; the optimizer adds the parts' gradients."""
    count = tf.distribute.get_replica_context().all_reduce("SUM", tf.stop_gradient(tf.reduce_sum(counted)))
    return tf.reduce_sum(values) / tf.maximum(count, 1.0)
