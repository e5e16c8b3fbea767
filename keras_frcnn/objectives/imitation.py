"""An objective under which a student also learns what a teacher sees in each training picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from keras_frcnn.errors import InputError
from keras_frcnn.objectives.losses import mean_over_devices
from keras_frcnn.objectives.objective import DetectorOutputs, Objective, Outputs, fast_objective
from keras_frcnn.objectives.targets import Targets

_TEMPERATURE = 2.0  # Softer scores also show which wrong classes are nearly right (Hinton et al., 2015).
_RIDGE = 1e-3  # Keeps the fit solvable where a channel is dead, or repeats another.


@dataclass(frozen=True)
class Imitation:
    """Adds two losses to an objective: one on a teacher's feature maps, and one on its scores of the regions.

    The teacher runs on every training picture, so a step also takes the teacher's time.

    ```python
    imitation = Imitation(frcnn.load_model("large_coco"), model.classes)
    model.compile(recipe=dataclasses.replace(FAST, objective=imitation))
    ```

    Args:
        teacher: A trained `FasterRCNN` of any trunk and width. Maps of the same stride are compared.
        classes: The student's. The teacher must know them all, unless `scores` is 0.
        features: The weight of `feature_loss`: the share of the teacher's features that no linear map of
            the student's explains.
        scores: The weight of `score_loss`: how far the student's scores are from the teacher's.
        objective: Gives the other losses.
    """

    teacher: Any
    classes: Sequence[str]
    features: float = 6.0
    scores: float = 1.0
    objective: Objective = fast_objective

    def __post_init__(self) -> None:
        if self.scores and (missing := [name for name in self.classes if name not in self.teacher.classes]):
            raise InputError(
                f"The teacher does not know {', '.join(missing)}. Give scores=0 for its features alone."
            )

    def __call__(self, outputs: Outputs, targets: Targets) -> dict[str, tf.Tensor]:
        """The losses of `objective`, with `feature_loss` and `score_loss`.

        Args:
            outputs: What the student gave.
            targets: The true boxes.
        """
        if outputs.images.shape[0] == 0:
            raise InputError("A teacher needs the pictures, so Imitation cannot go with stored views.")
        strides, ours = (
            self.teacher.config.backbone.strides,
            dict(zip(outputs.strides, outputs.features, strict=True)),
        )
        if self.features and ours.keys().isdisjoint(strides):
            raise InputError(f"The teacher's strides are {strides}, and the student has none of them.")
        losses = dict(self.objective(outputs, targets))
        taught = [tf.stop_gradient(level) for level in self.teacher.features(outputs.images)]
        if self.features:
            theirs = zip(strides, taught, strict=True)
            shares = tf.stack([_unexplained(ours[stride], maps) for stride, maps in theirs if stride in ours])
            losses["feature_loss"] = self.features * mean_over_devices(shares, tf.ones_like(shares))
        if self.scores and outputs.detector:
            losses["score_loss"] = self.scores * self._divergence(outputs.detector, taught)
        return losses

    def _divergence(self, student: DetectorOutputs, features: list[tf.Tensor]) -> tf.Tensor:
        """Kullback and Leibler's, on the student's regions. Classes that it lacks count as background."""
        logits = self.teacher.box_head({"features": features, "boxes": student.regions.boxes})["logits"]
        shared = [1 + self.teacher.classes.index(name) for name in self.classes]
        others = [column for column in range(logits.shape[-1]) if column not in shared]
        background = tf.reduce_logsumexp(tf.gather(logits, others, axis=-1), -1, keepdims=True)
        logits = tf.stop_gradient(tf.concat([background, tf.gather(logits, shared, axis=-1)], -1))
        wanted, given = (tf.nn.log_softmax(each / _TEMPERATURE) for each in (logits, student.logits))
        divergence = _TEMPERATURE**2 * tf.reduce_sum(tf.exp(wanted) * (wanted - given), -1)
        return mean_over_devices(divergence * student.regions.used, student.regions.used)


def _unexplained(student: tf.Tensor, teacher: tf.Tensor) -> tf.Tensor:
    """The best linear map is worked out anew for each batch, so the student needs no extra layer."""
    ours, theirs = _standardized(student), _standardized(teacher)
    ridge = _RIDGE * tf.cast(tf.shape(ours)[0], tf.float32) * tf.eye(ours.shape[1])
    gram, products = (tf.matmul(ours, each, transpose_a=True) for each in (ours, theirs))
    # At the best map, the loss does not change with the map.
    best = tf.stop_gradient(tf.linalg.cholesky_solve(tf.linalg.cholesky(gram + ridge), products))
    return tf.reduce_mean(tf.square(ours @ best - theirs))


def _standardized(maps: tf.Tensor) -> tf.Tensor:
    """A row for each cell. Each channel has a mean of 0, and all together a variance of 1."""
    rows = tf.cast(tf.reshape(maps, [-1, maps.shape[-1]]), tf.float32)
    rows -= tf.reduce_mean(rows, 0)
    return rows * tf.math.rsqrt(tf.reduce_mean(tf.square(rows)) + 1e-12)
