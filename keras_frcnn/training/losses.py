"""The four losses: class and box, for the RPN and for the detector.

The "paper" recipe is equation 1 of Ren et al. The "fast" one teaches every anchor at every step, regresses
by GIoU (Rezatofighi et al., 2019), and trains each score towards the IoU of its box (Li et al., 2020), so
that the best-placed box also ranks first.
"""

import tensorflow as tf

from keras_frcnn.boxes import area, far_corners, overlap, paired_iou
from keras_frcnn.config import TrainingConfig
from keras_frcnn.layers import BBoxDeltas
from keras_frcnn.layers.suppression import take
from keras_frcnn.training.matching import Matches, Truth, match
from keras_frcnn.training.sampling import Sample, sample

Losses = tuple[tf.Tensor, tf.Tensor]  # Class, box.


def rpn_losses(
    logits: tf.Tensor,
    deltas: tf.Tensor,
    anchors: tf.Tensor,
    sizes: tf.Tensor,
    truth: Truth,
    config: TrainingConfig,
    seed: tf.Tensor,
) -> Losses:
    coder = BBoxDeltas()
    matches, positive, negative = label_anchors(anchors, sizes, truth, config)
    if config.recipe == "paper":
        chosen = sample(positive, negative, config.anchors_sampled, 0.5, seed)
        entropy = tf.nn.sigmoid_cross_entropy_with_logits(chosen.positive, take(logits, chosen.indices))
        targets = coder.encode(take(matches.boxes, chosen.indices), tf.gather(anchors, chosen.indices))
        errors = smooth_l1(take(deltas, chosen.indices) - targets, beta=1 / 9)
        return _mean(entropy * chosen.used, chosen.used), _mean(errors * chosen.positive, chosen.used)

    objects = tf.cast(positive, tf.float32)
    boxes = coder.decode(deltas, anchors)
    quality = tf.stop_gradient(paired_iou(boxes, matches.boxes)) * objects
    focal = tf.nn.sigmoid_cross_entropy_with_logits(quality, logits) * tf.square(quality - tf.sigmoid(logits))
    class_loss = _mean(focal * tf.cast(positive | negative, tf.float32), objects)
    return class_loss, _mean(giou_loss(boxes, matches.boxes) * objects, objects)


def label_anchors(
    anchors: tf.Tensor, sizes: tf.Tensor, truth: Truth, config: TrainingConfig
) -> tuple[Matches, tf.Tensor, tf.Tensor]:
    """The anchors' matches, and which of [B, A] are positive and negative (section 3.1.2 of the paper)."""
    paper, corners = config.recipe == "paper", far_corners(sizes)
    if paper:
        usable = tf.reduce_all((anchors >= 0) & (anchors <= corners), axis=-1)
    else:
        usable = tf.reduce_all((anchors[:, :2] + anchors[:, 2:]) / 2 < corners[..., :2], axis=-1)
    matches = match(anchors[None], usable, truth, favourite_share=1.0 if paper else 0.75)
    positive = matches.favourite | (matches.iou > 0.7)
    negative = usable & ~positive & (matches.ignored < 0.3)
    return matches, positive, negative & (matches.iou < 0.3) if paper else negative


def sample_regions(
    proposals: dict[str, tf.Tensor], truth: Truth, config: TrainingConfig, seed: tf.Tensor
) -> tuple[tf.Tensor, Matches, Sample]:
    """The regions that the detector learns from at this step, and their matches. True boxes join in."""
    regions = tf.concat([proposals["boxes"], truth.boxes], axis=1)
    usable = tf.concat([proposals["valid"], area(truth.boxes) > 0], axis=1)
    matches = match(regions, usable, truth)
    positive = matches.iou >= 0.5
    negative = usable & ~positive & (matches.ignored < 0.5)
    chosen = sample(positive, negative, config.rois_sampled, config.roi_positive_share, seed)
    return take(regions, chosen.indices), Matches(*(take(part, chosen.indices) for part in matches)), chosen


def detector_losses(
    head: dict[str, tf.Tensor],
    regions: tf.Tensor,
    matches: Matches,
    chosen: Sample,
    coder: BBoxDeltas,
    config: TrainingConfig,
) -> Losses:
    deltas = head["deltas"]
    deltas = deltas[:, :, 0] if deltas.shape[2] == 1 else tf.gather(deltas, matches.labels, batch_dims=2)
    log_scores = tf.nn.log_softmax(head["logits"])
    # Unlike one_hot, gather fails on a label that the model has no class for.
    log_own, log_background = tf.gather(log_scores, matches.labels + 1, batch_dims=2), log_scores[..., 0]
    if config.recipe == "paper":
        target = chosen.positive
        errors = smooth_l1(deltas - coder.encode(matches.boxes, regions), beta=1.0)
        box_loss = _mean(errors * chosen.positive, chosen.used)
    else:
        boxes = coder.decode(deltas, regions)
        target = tf.stop_gradient(paired_iou(boxes, matches.boxes)) * chosen.positive
        box_loss = 2 * _mean(giou_loss(boxes, matches.boxes) * chosen.positive, chosen.positive)
    entropy = -(target * log_own + (1 - target) * log_background)
    return _mean(entropy * chosen.used, chosen.used), box_loss


def smooth_l1(errors: tf.Tensor, beta: float) -> tf.Tensor:
    """Quadratic within `beta` of zero and linear beyond, summed over a box's four deltas."""
    size = tf.abs(errors)
    return tf.reduce_sum(tf.where(size < beta, 0.5 * size**2 / beta, size - 0.5 * beta), axis=-1)


def giou_loss(boxes: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """1 - IoU, plus the share of the smallest box around both that neither covers."""
    shared = overlap(boxes, targets)
    union = area(boxes) + area(targets) - shared + 1e-6
    low, high = tf.minimum(boxes, targets)[..., :2], tf.maximum(boxes, targets)[..., 2:]
    return 2 - shared / union - union / (area(tf.concat([low, high], axis=-1)) + 1e-6)


def across_replicas(value: tf.Tensor) -> tf.Tensor:
    """The sum of a value over all devices."""
    return tf.distribute.get_replica_context().all_reduce("SUM", value)


def _mean(values: tf.Tensor, counted: tf.Tensor) -> tf.Tensor:
    """This device's part of a mean over the global batch; the optimizer adds the parts' gradients."""
    return tf.reduce_sum(values) / tf.maximum(across_replicas(tf.stop_gradient(tf.reduce_sum(counted))), 1.0)
