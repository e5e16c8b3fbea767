"""An objective under which a student also learns what a teacher sees in each training picture."""

from dataclasses import dataclass

import tensorflow as tf

import keras_frcnn as frcnn
from keras_frcnn.objectives import DetectorOutputs, Outputs, Targets, fast_objective

_TEMPERATURE = 2.0  # Softer scores also show which wrong classes are nearly right (Hinton et al., 2015).
_RIDGE = 1e-3  # Keeps the fit solvable where a channel is dead, or repeats another.


@dataclass(frozen=True)
class Imitation:
    """The default losses, and with these weights, two more. It is for one device.

    The teacher must have the student's classes, and its strides must be the student's coarsest.
    """

    teacher: frcnn.FasterRCNN
    features: float = 0.0
    scores: float = 0.0

    def __call__(self, outputs: Outputs, targets: Targets) -> dict[str, tf.Tensor]:
        losses = fast_objective(outputs, targets)
        taught = [tf.stop_gradient(level) for level in self.teacher.features(outputs.images)]
        if self.features:
            pairs = zip(outputs.features[-len(taught) :], taught, strict=True)
            losses["feature_loss"] = self.features * tf.reduce_mean([unexplained(*pair) for pair in pairs])
        if self.scores and outputs.detector:
            head = self.teacher.box_head({"features": taught, "boxes": outputs.detector.regions.boxes})
            losses["score_loss"] = self.scores * divergence(outputs.detector, head["logits"])
        return losses


def divergence(student: DetectorOutputs, logits: tf.Tensor) -> tf.Tensor:
    """Kullback and Leibler's, from the teacher's scores of the student's regions to the student's own."""
    wanted, given = (
        tf.nn.log_softmax(each / _TEMPERATURE) for each in (tf.stop_gradient(logits), student.logits)
    )
    by_region, used = tf.reduce_sum(tf.exp(wanted) * (wanted - given), -1), student.regions.used
    return _TEMPERATURE**2 * tf.reduce_sum(by_region * used) / tf.maximum(tf.reduce_sum(used), 1.0)


def unexplained(student: tf.Tensor, teacher: tf.Tensor) -> tf.Tensor:
    """The share of the teacher's map that no linear function of the student's explains.

    The best one is worked out anew for each batch, so the student needs no extra layer.
    """
    ours, theirs = _standardized(student), _standardized(teacher)
    ridge = _RIDGE * tf.cast(tf.shape(ours)[0], tf.float32) * tf.eye(ours.shape[1])
    gram, products = (tf.matmul(ours, each, transpose_a=True) for each in (ours, theirs))
    # At the best function, the loss does not change with the function.
    best = tf.stop_gradient(tf.linalg.cholesky_solve(tf.linalg.cholesky(gram + ridge), products))
    return tf.reduce_mean(tf.square(ours @ best - theirs))


def _standardized(maps: tf.Tensor) -> tf.Tensor:
    """A row for each cell. Each channel has a mean of 0, and all together a variance of 1."""
    rows = tf.cast(tf.reshape(maps, [-1, maps.shape[-1]]), tf.float32)
    rows -= tf.reduce_mean(rows, 0)
    return rows * tf.math.rsqrt(tf.reduce_mean(tf.square(rows)) + 1e-12)
