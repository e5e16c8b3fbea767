"""Faster R-CNN as a Keras model that trains with `fit`."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from keras_frcnn.backbones import build_backbone, trunk_layers
from keras_frcnn.config import ModelConfig, from_dict
from keras_frcnn.errors import InputError
from keras_frcnn.layers import tensorflow_only
from keras_frcnn.layers.box_layer import serializable
from keras_frcnn.models import resizing
from keras_frcnn.models.network import Network, Outputs
from keras_frcnn.models.parts import dtype_policy
from keras_frcnn.models.rpn import join_levels
from keras_frcnn.training import losses
from keras_frcnn.training.callbacks import EndOnWholeImages, RateSchedule, StopOnDivergence
from keras_frcnn.training.devices import at_least_one_row, has_workers
from keras_frcnn.training.matching import Truth
from keras_frcnn.training.optimizers import CaffeSGD, FusedAdam, default_optimizer
from keras_frcnn.training.phases import ALTERNATING, PHASES
from keras_frcnn.training.validation import batch_precision

FORMAT_VERSION = 1
_LOSSES = ("loss", "rpn_class_loss", "rpn_box_loss", "detector_class_loss", "detector_box_loss")
_SETS_THE_RATE = RateSchedule, keras.callbacks.LearningRateScheduler, keras.callbacks.ReduceLROnPlateau


@serializable
class FasterRCNN(Network):
    """Faster R-CNN (Ren, He, Girshick and Sun, 2015).

    ```python
    data = frcnn.load_dataset("BCCD", split="trainval")
    model = frcnn.FasterRCNN.from_preset("mobile", classes=data.classes)
    model.compile()
    model.fit(data.batches(model), epochs=20)
    model.detect("smear.jpg")
    ```

    `model.rpn` and `model.detector` are the two stages as functional models. They share `model.backbone`;
    their own layers are `model.anchor_head` and `model.box_head`.
    """

    def __init__(
        self, config: ModelConfig, classes: Sequence[str], trunk: keras.Model | None = None, **kwargs: Any
    ) -> None:
        super().__init__(config, classes, trunk, **kwargs)
        self.phase = "joint"
        self._keep("_spare_backbone", None)
        self._keep("_trackers", {name: keras.metrics.Mean(name=name, dtype="float32") for name in _LOSSES})

    @classmethod
    def from_preset(
        cls, name: str | Path, classes: Sequence[str] | None = None, **options: Any
    ) -> "FasterRCNN":
        """A new model of a named architecture, or a saved one. See `keras_frcnn.models.creation.create`."""
        from keras_frcnn.models.creation import create

        return create(name, classes, **options)

    def compile(
        self, optimizer: Any = None, phase: str = "joint", jit_compile: Any = False, **kwargs: Any
    ) -> None:
        """Prepares `fit` for joint training, or for one of the four alternating steps.

        `phase` is "joint", or in the paper's order "rpn", "detector", "shared_rpn" and "shared_detector".
        With no optimizer, the recipe's own is used and `fit` schedules its rate.
        """
        if phase not in PHASES:
            raise InputError(f"There is no phase {phase!r}. Choose from {', '.join(PHASES)}.")
        with self.distribute_strategy.scope():
            self._enter(phase)
            optimizer = default_optimizer(self.config.training) if optimizer is None else optimizer
            super().compile(optimizer=optimizer, jit_compile=jit_compile, **kwargs)
            if not self.optimizer.built:
                self.optimizer.build(self.trainable_weights)
        if isinstance(self._update_rule, FusedAdam) and PHASES[phase].backbone:
            trunk = [weight for layer in trunk_layers(self.backbone) for weight in layer.trainable_weights]
            self._update_rule.slow_down(trunk, self.config.training.trunk_rate_share)
        self.scheduled_rate = self.config.training.learning_rate  # The last that `RateSchedule` set.
        self._keep("_compiled_for", [id(weight) for weight in self.trainable_weights])

    @property
    def _update_rule(self) -> keras.Optimizer:
        """The optimizer, without the loss scaling that float16 wraps it in."""
        return getattr(self.optimizer, "inner_optimizer", self.optimizer)

    def _enter(self, phase: str) -> None:
        """Step 1 puts the untrained backbone aside. Step 2 takes it up, and leaves step 1's to propose."""
        if phase == self.phase:
            return
        spare = self._spare_backbone
        if (self.phase, phase) == ("rpn", "detector"):
            trained, untrained = self.backbone.get_weights(), spare.get_weights()
            self.backbone.set_weights(untrained)
            spare.set_weights(trained)
        elif phase in ("rpn", "detector"):
            with dtype_policy(self.dtype_policy):
                spare = build_backbone(self.config, self.custom_trunk, name="spare_backbone")
            spare.set_weights(self.backbone.get_weights())
        else:
            spare = None
        self.phase = phase
        self._keep("_spare_backbone", spare)
        self._use_proposal_backbone(spare if phase == "detector" else None)

    @property
    def backbones_and_heads(self) -> Iterator[keras.Model]:
        """Every part that has weights, with the second backbone of steps 1 and 2."""
        return filter(None, (self.backbone, self.anchor_head, self.box_head, self._spare_backbone))

    @property
    def trainable_weights(self) -> list[keras.Variable]:
        """The weights that learn in the current phase."""
        phase = PHASES[self.phase]
        parts = (
            (phase.backbone, self.backbone),
            (phase.rpn, self.anchor_head),
            (phase.detector, self.box_head),
        )
        return [weight for learns, part in parts if learns for weight in part.trainable_weights]

    trainable_variables = trainable_weights

    @property
    def metrics(self) -> list[keras.Metric]:
        phase = PHASES[self.phase]
        shown = {"loss": True, "rpn": phase.rpn, "detector": phase.detector}
        return [tracker for name, tracker in self._trackers.items() if shown[name.split("_")[0]]]

    def compute_losses(self, data: Any, training: bool) -> Outputs:
        """The current phase's losses on one batch of `(images, {"boxes", "labels"})`, and their sum."""
        inputs, targets, _ = keras.utils.unpack_x_y_sample_weight(data)
        if not isinstance(targets, dict) or not {"boxes", "labels"} <= targets.keys():
            raise ValueError('Each batch must be (images, {"boxes": [B, G, 4], "labels": [B, G]}).')
        images, sizes, scale = resizing.resize(*resizing.unpack(inputs), self.config.image)
        truth = Truth.from_targets(targets, scale)
        if self.distribute_strategy.num_replicas_in_sync > 1:
            images, sizes, truth = tf.nest.map_structure(at_least_one_row, (images, sizes, truth))
        features = self.features(images, training and PHASES[self.phase].backbone)
        return self.losses_from(features, images, sizes, truth, training)

    @tensorflow_only()
    def losses_from(
        self, features: list, images: tf.Tensor, sizes: tf.Tensor, truth: Truth, training: bool
    ) -> Outputs:
        """`compute_losses` from the backbone's features on."""
        phase, recipe = PHASES[self.phase], self.config.training
        # Seeded by the step, so that a resumed run samples as an unbroken one does.
        step = tf.cast(self.optimizer.iterations, tf.int32) if training else 0
        found = {}
        if phase.rpn:
            anchor_head = self.anchor_head({"features": features, "images": images})
            found["rpn_class_loss"], found["rpn_box_loss"] = losses.rpn_losses(
                *join_levels(anchor_head), sizes, truth, recipe, seed=tf.stack([step, 0])
            )
        if phase.detector:
            if phase.rpn:
                proposals = self.proposals_from(anchor_head, sizes, training=True)
            else:
                proposals = self.proposals(images, sizes, features, training=True)
            regions, matches, chosen = losses.sample_regions(
                proposals, truth, recipe, seed=tf.stack([step, 1])
            )
            box_head = self.box_head({"features": features, "boxes": regions}, training=training)
            found["detector_class_loss"], found["detector_box_loss"] = losses.detector_losses(
                box_head, regions, matches, chosen, self.box_coder, recipe
            )
        found["loss"] = tf.add_n(list(found.values()))
        for name, value in found.items():
            # Each device holds its part of the loss, and the trackers take a mean over devices.
            self._trackers[name].update_state(value * self.distribute_strategy.num_replicas_in_sync)
        return found

    def train_step(self, data: Any) -> Outputs:
        weights = self.trainable_weights
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch([weight.value for weight in weights])
            loss = self.optimizer.scale_loss(self.compute_losses(data, training=True)["loss"])
        self.optimizer.apply(tape.gradient(loss, weights), weights)
        return self._step_logs()

    def test_step(self, data: Any) -> Outputs:
        self.compute_losses(data, training=False)
        return self._step_logs()

    @tensorflow_only()
    def predict_step(self, data: Any) -> Outputs:
        inputs, _, _ = keras.utils.unpack_x_y_sample_weight(data)
        if self.distribute_strategy.num_replicas_in_sync == 1:
            return self(inputs)
        images, sizes = resizing.unpack(inputs)
        padded = {"images": at_least_one_row(images)}
        if sizes is not None:
            padded["image_sizes"] = tf.maximum(at_least_one_row(sizes), 1)
        return {name: values[: tf.shape(images)[0]] for name, values in self(padded).items()}

    def _step_logs(self) -> Outputs:
        logs = self.get_metrics_result()
        if has_workers(self.distribute_strategy):  # Keras averages workers' logs along a first axis.
            return {name: value[None] for name, value in logs.items()}
        return logs

    def _maybe_symbolic_build(self, *_: Any, **__: Any) -> None:
        """All is built. Under a strategy Keras would average the devices' batches, and fail on ours."""

    def fit(self, x: Any = None, *args: Any, callbacks: Any = None, **kwargs: Any) -> keras.callbacks.History:
        """Keras's `fit`. Its logs hold each loss and, given validation data, `val_ap` and `val_ap50`."""
        if not self.compiled:
            self.compile(phase=self.phase)
        elif self._compiled_for != [id(weight) for weight in self.trainable_weights]:
            # Layers were frozen or thawed; Keras would go on training the old set.
            optimizer = keras.optimizers.deserialize(keras.optimizers.serialize(self.optimizer))
            self.compile(optimizer, self.phase, self.jit_compile, run_eagerly=self.run_eagerly)
        callbacks = [StopOnDivergence(), *(callbacks or [])]
        is_default = isinstance(self._update_rule, FusedAdam | CaffeSGD)
        if is_default and not any(isinstance(callback, _SETS_THE_RATE) for callback in callbacks):
            callbacks.append(RateSchedule())
        if hasattr(x, "source"):
            callbacks.append(EndOnWholeImages(x.source))
        if isinstance(x, tf.data.Dataset):
            kwargs.setdefault("shuffle", False)  # Keras warns that it cannot shuffle one.
        if "validation_data" in kwargs:
            kwargs["validation_data"] = unaugmented(kwargs["validation_data"])
        return super().fit(x, *args, callbacks=callbacks, **kwargs)

    def fit_alternating(
        self, x: Any, epochs: int | Sequence[int] = (8, 4, 8, 4), optimizer: Any = None, **kwargs: Any
    ) -> dict[str, keras.callbacks.History]:
        """The paper's four steps, each a `fit` with a fresh copy of `optimizer`. Returns their histories."""
        epochs = [epochs] * len(ALTERNATING) if isinstance(epochs, int) else epochs
        if len(epochs) != len(ALTERNATING):
            raise InputError(f"epochs must give a number for each of the four steps, not {epochs}.")
        histories = {}
        for phase, count in zip(ALTERNATING, epochs, strict=True):
            with self.distribute_strategy.scope():
                fresh = optimizer and keras.optimizers.get(keras.saving.serialize_keras_object(optimizer))
            self.compile(fresh, phase, self.jit_compile)
            histories[phase] = self.fit(x, epochs=count, **kwargs)
        return histories

    def evaluate(
        self, x: Any = None, y: Any = None, *args: Any, return_dict: bool = False, **kwargs: Any
    ) -> Any:
        """Keras's `evaluate`: the losses and, in phases that train the detector, `ap` and `ap50`."""
        x = unaugmented(x)
        logs = super().evaluate(x, y, *args, return_dict=True, **kwargs)
        if PHASES[self.phase].detector:
            logs |= batch_precision(self.find_in_batch, len(self.classes), x, y, kwargs.get("steps"))
        return logs if return_dict else list(logs.values())

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "dtype": self.dtype_policy.name,
            "format_version": FORMAT_VERSION,
            "config": dataclasses.asdict(self.config),
            "classes": list(self.classes),
            "trunk": self.custom_trunk and keras.saving.serialize_keras_object(self.custom_trunk),
            "phase": self.phase,
            "trainable_weights": [weight.trainable for weight in self.weights],
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "FasterRCNN":
        if config["format_version"] > FORMAT_VERSION:
            raise InputError("This model was saved by a newer keras_frcnn. Upgrade the package to open it.")
        trunk = config["trunk"] and keras.saving.deserialize_keras_object(config["trunk"], custom_objects)
        settings = from_dict(ModelConfig, config["config"])
        model = cls(settings, config["classes"], trunk, name=config["name"], dtype=config["dtype"])
        for weight, trainable in zip(model.weights, config["trainable_weights"], strict=True):
            weight.trainable = trainable
        model._enter(config["phase"])
        return model

    def get_compile_config(self) -> dict[str, Any]:
        options = super().get_compile_config()
        return options and {"options": options, "scheduled_rate": self.scheduled_rate}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(phase=self.phase, **keras.saving.deserialize_keras_object(config["options"]))
        self.scheduled_rate = config["scheduled_rate"]


def unaugmented(batches: Any) -> Any:
    """For `Dataset.batches`, the same images plain and in order: scores on mosaics would mislead."""
    return batches.source.plain() if hasattr(batches, "source") else batches
