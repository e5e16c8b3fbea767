"""The default optimizers, and the learning rate over a run."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from keras_frcnn.config import TrainingConfig
from keras_frcnn.layers.box_layer import serializable

_WARM_UP_STEPS = 100


@serializable
class FusedAdam(keras.optimizers.Adam):
    """Adam as one kernel a variable. Keras's own takes a dozen, each a pass over the weights."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._rate_shares: dict[str, float] = {}

    def slow_down(self, variables: Sequence[keras.Variable], share: float) -> None:
        """Has these variables learn at a share of the rate. The optimizer must be built."""
        self._rate_shares = {str(self._get_variable_index(variable)): share for variable in variables}

    def update_step(self, gradient: tf.Tensor, variable: Any, learning_rate: Any) -> None:
        index, step = self._get_variable_index(variable), tf.cast(self.iterations + 1, tf.float32)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self._momentums[index].value.handle,
            v=self._velocities[index].value.handle,
            beta1_power=self.beta_1**step,
            beta2_power=self.beta_2**step,
            lr=tf.cast(learning_rate, tf.float32) * self._rate_shares.get(str(index), 1.0),
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=self.epsilon,
            grad=tf.convert_to_tensor(gradient),
        )


@serializable
class CaffeSGD(keras.optimizers.SGD):
    """The paper's SGD: its weight decay joins the gradient, and so the momentum. Keras's bypasses both."""

    def _apply_weight_decay(self, variables: Any) -> None:
        """Left to `update_step`."""

    def update_step(self, gradient: tf.Tensor, variable: Any, learning_rate: Any) -> None:
        velocity = self.momentums[self._get_variable_index(variable)].value.handle
        rate = tf.cast(learning_rate, tf.float32)
        if variable.shape.rank > 1:
            # In place, ahead of the momentum's own decay: adding to the gradient would copy all of fc6 twice.
            decay = rate * (self.weight_decay / self.momentum)
            tf.raw_ops.ResourceApplyGradientDescent(var=velocity, alpha=decay, delta=variable)
        else:
            rate *= 2  # Biases learn twice as fast, and do not decay.
        tf.raw_ops.ResourceApplyKerasMomentum(
            var=variable.handle,
            accum=velocity,
            lr=rate,
            grad=tf.convert_to_tensor(gradient),
            momentum=self.momentum,
        )


def default_optimizer(config: TrainingConfig) -> keras.Optimizer:
    if config.recipe == "paper":
        return CaffeSGD(float(config.learning_rate), momentum=0.9, weight_decay=0.0005)
    return FusedAdam(float(config.learning_rate), beta_2=0.99)


def learning_rate(config: TrainingConfig, step: int, progress: float) -> float:
    """The rate after `step` steps of a phase, of which the share `progress` is done."""
    if config.recipe == "paper":
        return config.learning_rate * (1.0 if progress < 0.75 else 0.1)
    # A very short run warms up within its first fifth.
    warm_up = min(1.0, max((step + 1) / _WARM_UP_STEPS, 5 * progress))
    return config.learning_rate * warm_up * (0.01 + 0.495 * (1 + math.cos(math.pi * min(progress, 1.0))))
