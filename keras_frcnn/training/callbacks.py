"""Callbacks that `FasterRCNN.fit` adds by itself."""

import math
from collections.abc import Callable
from typing import Any

import keras

from keras_frcnn.data.pipeline import Batches, varied_epochs
from keras_frcnn.errors import InputError
from keras_frcnn.training.optimizers import learning_rate

# A healthy loss is below 10. Under Adam a wild rate can leave it finite and yet far beyond recovery.
_DIVERGED = 1e4


class RateSchedule(keras.callbacks.Callback):
    """Sets the recipe's learning rate before every step.

    `progress` says what share of the phase is done; by default, that of this `fit`'s epochs.
    """

    def __init__(self, progress: Callable[[], float] | None = None) -> None:
        super().__init__()
        self._progress = progress

    def on_train_begin(self, logs: Any = None) -> None:
        rate = float(self.model.optimizer.learning_rate.numpy())
        if not math.isclose(rate, self.model.scheduled_rate, rel_tol=1e-6):  # The user has set another.
            self.model.config = self.model.config.updated(training={"learning_rate": rate})

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._epoch = epoch

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        if self._progress:
            progress = self._progress()
        else:
            progress = (self._epoch + batch / (self.params["steps"] or math.inf)) / self.params["epochs"]
        step = int(self.model.optimizer.iterations.numpy())
        self._set(learning_rate(self.model.config.training, step, progress))

    def on_train_end(self, logs: Any = None) -> None:
        self._set(self.model.config.training.learning_rate)

    def _set(self, rate: float) -> None:
        self.model.optimizer.learning_rate = self.model.scheduled_rate = rate


class EndOnWholeImages(keras.callbacks.Callback):
    """Turns the zooming and tiling of `Dataset.batches` off for the last epochs."""

    def __init__(self, batches: Batches) -> None:
        super().__init__()
        self._batches = batches

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        ending = epoch + 0.5 >= varied_epochs(self.params["epochs"])
        self._batches.whole_from_step = 0 if ending else math.inf


class StopOnDivergence(keras.callbacks.Callback):
    """Raises before a ruined model can be saved over a good one."""

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if not float(logs["loss"]) < _DIVERGED:
            raise InputError(
                f"Training diverged: the loss is {float(logs['loss']):.3g}. Lower the learning rate."
            )
