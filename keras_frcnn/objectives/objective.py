"""An objective maps what the network gave at one step, and the targets, to a dict of losses."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from keras_frcnn.boxes import far_corners
from keras_frcnn.config import TrainingConfig
from keras_frcnn.layers import BBoxDeltas
from keras_frcnn.objectives import losses
from keras_frcnn.objectives.matching import Matcher
from keras_frcnn.objectives.sampling import Regions, sample
from keras_frcnn.objectives.targets import Targets

PAPER_ANCHORS = Matcher(positive=0.7, negative=0.3, ignored=0.3, best_share=1.0)
FAST_ANCHORS = Matcher(positive=0.7, negative=0.7, ignored=0.3, best_share=0.75)
_RPN_LOSSES = "rpn_class_loss", "rpn_box_loss"
_DETECTOR_LOSSES = "detector_class_loss", "detector_box_loss"


class RpnOutputs(NamedTuple):
    """What the RPN says of every anchor, with all levels of the pyramid joined.

    Args:
        logits: [B, A], how surely each anchor is an object.
        deltas: [B, A, 4], how it should move.
        anchors: [A, 4].
    """

    logits: tf.Tensor
    deltas: tf.Tensor
    anchors: tf.Tensor


class DetectorOutputs(NamedTuple):
    """What the detector says of the sampled regions.

    Args:
        logits: [B, R, 1 + K], with the background first.
        deltas: [B, R, K, 4], or [B, R, 1, 4] where the classes share them.
        regions: The regions, with what each should give.
        coder: Turns the deltas into boxes.
    """

    logits: tf.Tensor
    deltas: tf.Tensor
    regions: Regions
    coder: BBoxDeltas


class Outputs(NamedTuple):
    """All that the network worked out at one training step.

    Args:
        images: [B, H, W, 3], as the network saw them. With stored features there are none: B is 0.
        sizes: [B, 2], their heights and widths without any padding.
        features: The backbone's maps, finest first.
        rpn: The first stage's outputs. None in a phase that does not train it.
        detector: The second stage's outputs. None in a phase that does not train it.
        config: The model's training settings.
        seed: Two whole numbers for random choices. They differ at each step, and repeat in a resumed run.
    """

    images: tf.Tensor
    sizes: tf.Tensor
    features: list[tf.Tensor]
    rpn: RpnOutputs | None
    detector: DetectorOutputs | None
    config: TrainingConfig
    seed: tf.Tensor


Objective = Callable[[Outputs, Targets], dict[str, tf.Tensor]]
"""Any function from the `Outputs` and the `Targets` to a dict of named losses, which training sums."""


def paper_objective(
    outputs: Outputs, targets: Targets, matcher: Matcher = PAPER_ANCHORS
) -> dict[str, tf.Tensor]:
    """The four losses of Ren et al. Anchors that cross the image's border are left out.

    Args:
        outputs: What the network gave.
        targets: The true boxes.
        matcher: Labels the anchors.
    """
    found: dict[str, tf.Tensor] = {}
    if rpn := outputs.rpn:
        inside = tf.reduce_all((rpn.anchors >= 0) & (rpn.anchors <= far_corners(outputs.sizes)), axis=-1)
        matches = matcher(rpn.anchors, targets, inside)
        chosen = sample(matches, outputs.config.anchors_sampled, 0.5, outputs.seed)
        found.update(zip(_RPN_LOSSES, losses.sampled_rpn_losses(*rpn, matches, chosen), strict=True))
    if outputs.detector:
        found.update(zip(_DETECTOR_LOSSES, losses.paper_detector_losses(*outputs.detector), strict=True))
    return found


def fast_objective(
    outputs: Outputs, targets: Targets, matcher: Matcher = FAST_ANCHORS
) -> dict[str, tf.Tensor]:
    """The four losses of the default recipe. Every anchor whose centre lies on the image teaches.

    Args:
        outputs: What the network gave.
        targets: The true boxes.
        matcher: Labels the anchors.
    """
    found: dict[str, tf.Tensor] = {}
    if rpn := outputs.rpn:
        centres = (rpn.anchors[:, :2] + rpn.anchors[:, 2:]) / 2
        on_image = tf.reduce_all(centres < far_corners(outputs.sizes)[..., :2], axis=-1)
        matches = matcher(rpn.anchors, targets, on_image)
        found.update(zip(_RPN_LOSSES, losses.dense_rpn_losses(*rpn, matches), strict=True))
    if outputs.detector:
        found.update(zip(_DETECTOR_LOSSES, losses.quality_detector_losses(*outputs.detector), strict=True))
    return found
