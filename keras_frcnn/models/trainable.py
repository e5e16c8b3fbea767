"""One step of training, of scoring or of prediction, in any phase and on any number of devices."""

import contextlib
from collections import ChainMap
from typing import Any

import keras
import tensorflow as tf

from keras_frcnn.backbones import build_backbone
from keras_frcnn.errors import InputError
from keras_frcnn.layers import tensorflow_only
from keras_frcnn.models import crowds, resizing, rpn
from keras_frcnn.models.feeding import unpack_batch, with_known_labels
from keras_frcnn.models.network import Network, Tensors
from keras_frcnn.models.parts import dtype_policy
from keras_frcnn.models.phases import PHASES
from keras_frcnn.objectives import DetectorOutputs, Outputs, Targets, sample_regions
from keras_frcnn.recipes import RECIPES, Recipe

_LOSSES = ("loss", "rpn_class_loss", "rpn_box_loss", "detector_class_loss", "detector_box_loss")
_ADDED = "regularization_loss"


class Trainable(Network):
    """A network with the steps that Keras's `fit`, `evaluate` and `predict` run."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._keep("_own_recipe", None)
        self._keep("_trackers", {name: keras.metrics.Mean(name=name, dtype="float32") for name in _LOSSES})
        # Keras saves a dict's metrics but not a ChainMap's, so a user's losses leave the file's layout alone.
        self._keep("_all_trackers", ChainMap({}, self._trackers))
        self.phase = "joint"
        self._enter("joint")

    @property
    def recipe(self) -> Recipe:
        """The one that `compile` was given, or else the one that the config names."""
        return self._own_recipe or RECIPES[self.config.training.recipe]

    def _enter(self, phase: str) -> None:
        """Step 1 puts the untrained backbone aside. Step 2 takes it up, and leaves step 1's to propose."""
        shown = {"loss": True, "rpn": PHASES[phase].rpn, "detector": PHASES[phase].detector}
        self._keep("_logged", [name for name in _LOSSES if shown[name.split("_")[0]]])
        if phase == self.phase:
            return
        spare = self._spare_backbone
        if (self.phase, phase) == ("rpn", "detector"):
            trained, untrained = self.backbone.get_weights(), spare.get_weights()
            self.backbone.set_weights(untrained)
            spare.set_weights(trained)
        elif phase in ("rpn", "detector"):
            with dtype_policy(self.dtype_policy):
                spare = build_backbone(self.config, self.custom_trunk, name="spare_backbone").whole
            spare.set_weights(self.backbone.get_weights())
        else:
            spare = None
        self.phase = phase
        self._keep("_spare_backbone", spare)
        self._use_proposal_backbone(spare if phase == "detector" else None)

    @property
    def trainable_weights(self) -> list[keras.Variable]:
        """The weights that learn in the current phase."""
        phase = PHASES[self.phase]
        parts = (
            (phase.backbone, self.backbone),
            (phase.rpn, self.anchor_head),
            (phase.detector, self.box_head),
        )
        resting = {id(weight) for learns, part in parts if not learns for weight in part.weights}
        return [weight for weight in super().trainable_weights if id(weight) not in resting]

    trainable_variables = trainable_weights

    @property
    def metrics(self) -> list[keras.Metric]:
        of_subclass = [metric for metric in super().metrics if metric.name not in self._all_trackers]
        return [self._all_trackers[name] for name in self._logged] + of_subclass

    def reset_metrics(self) -> None:
        for metric in (*self._all_trackers.values(), *self.metrics):
            metric.reset_state()

    def compute_losses(self, data: Any, training: bool = False) -> Tensors:
        """The current phase's losses on one batch. Each is logged, and training lowers `loss`, their sum.

        A subclass may override this. Regularizers and `add_loss` come to `regularization_loss`.

        Args:
            data: `(images, {"boxes", "labels"})`, as `fit` takes it.
            training: Whether dropout is on, and each step samples anew.
        """
        self._forget_added_losses()
        with self._fastest_ops():
            outputs, targets = self._training_outputs(*unpack_batch(data), training)
            losses = dict(self.recipe.objective(outputs, targets))
        if "loss" in losses:
            raise InputError("An objective gives only the parts of the loss: `loss` is their sum.")
        return self._with_added_losses({"loss": tf.add_n(list(map(_as_scalar, losses.values()))), **losses})

    def compute_loss(self, *_: Any, **__: Any) -> None:
        raise InputError("A detector's losses need the targets midway: use compute_losses(data, training).")

    def _training_outputs(
        self, inputs: Any, labels: dict[str, Any], training: bool
    ) -> tuple[Outputs, Targets]:
        phase, config = PHASES[self.phase], self.config.training
        images, sizes, features, targets = self._shared_features(inputs, labels, training and phase.backbone)
        if not self.jit_compile:  # XLA has no assertions.
            targets = with_known_labels(targets, len(self.classes))
        # Seeded by the step, so that a resumed run samples as an unbroken one does.
        step = tf.cast(self.optimizer.iterations, tf.int32) if training and self.compiled else 0
        anchors, second = self._score_anchors(images, features, training), None
        if phase.detector:
            regions = sample_regions(
                self._propose(anchors, sizes, training=True),
                targets,
                self.recipe.region_matcher,
                config.rois_sampled,
                config.roi_positive_share,
                seed=tf.stack([step, 1]),
            )
            head = self.box_head({"features": features, "boxes": regions.boxes}, training=training)
            second = DetectorOutputs(head["logits"], head["deltas"], regions, self.box_coder)
        first = rpn.join_levels(anchors) if phase.rpn else None
        return Outputs(images, sizes, features, first, second, config, tf.stack([step, 0])), targets

    def _shared_features(self, inputs: Any, labels: dict[str, Any], training: bool) -> tuple:
        """The images at the network's size, their sizes, the backbone's maps, and the targets."""
        if isinstance(inputs, dict) and "trunk_maps" in inputs:
            batch = list(inputs["trunk_maps"]), inputs["image_sizes"], Targets.from_batch(labels)
            maps, sizes, targets = self._on_this_device(batch)
            multiple = self.config.image.pad_multiple
            height, width = tf.unstack(-(-tf.reduce_max(sizes, axis=0) // multiple) * multiple)
            features = maps if self.pyramid is None else self.pyramid(maps, training=training)
            return tf.zeros([0, height, width, 3]), sizes, keras.tree.flatten(features), targets
        images, sizes, scale = resizing.resize(*resizing.unpack(inputs), self.config.image)
        images, sizes, targets = self._on_this_device((images, sizes, Targets.from_batch(labels, scale)))
        return images, sizes, self.features(images, training), targets

    def _on_this_device(self, batch: Any) -> Any:
        is_shared = self.distribute_strategy.num_replicas_in_sync > 1
        return tf.nest.map_structure(_at_least_one_row, batch) if is_shared else batch

    def _fastest_ops(self) -> Any:
        return contextlib.nullcontext() if self.jit_compile else tensorflow_only()

    def _forget_added_losses(self) -> None:
        """Keras does this for a layer's parts when the layer is called, and a step calls only parts."""
        _Holder(self)(tf.zeros(()))

    def _with_added_losses(self, losses: Tensors) -> Tensors:
        """With the regularizers' and `add_loss`'s as they now stand, in the place of any counted before."""
        if not (added := self.losses):
            return losses
        total = tf.add_n(list(map(_as_scalar, added))) / self.distribute_strategy.num_replicas_in_sync
        return losses | {"loss": losses["loss"] + (total - losses.get(_ADDED, 0.0)), _ADDED: total}

    def _step_losses(self, data: Any, training: bool) -> Tensors:
        self._forget_added_losses()
        # Again, since a subclass may call `add_loss` after ours have been summed.
        return self._with_added_losses(self.compute_losses(data, training=training))

    def train_step(self, data: Any) -> Tensors:
        weights = self.trainable_weights
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch([weight.value for weight in weights])
            losses = self._step_losses(data, training=True)
            loss = self.optimizer.scale_loss(losses["loss"])
        gradients = tape.gradient(loss, weights)
        is_scaled = isinstance(self.optimizer, keras.optimizers.LossScaleOptimizer)
        if is_scaled and self.distribute_strategy.num_replicas_in_sync > 1:
            gradients = _overflowing_together(gradients)
        self.optimizer.apply(gradients, weights)
        return self._log(losses)

    def test_step(self, data: Any) -> Tensors:
        return self._log(self._step_losses(data, training=False))

    def predict_step(self, data: Any) -> Tensors:
        inputs, _, _ = keras.utils.unpack_x_y_sample_weight(data)
        with self._fastest_ops():
            if self.distribute_strategy.num_replicas_in_sync == 1:
                return self(inputs)
            images, sizes = resizing.unpack(inputs)
            padded = {"images": _at_least_one_row(images)}
            if sizes is not None:
                padded["image_sizes"] = tf.maximum(_at_least_one_row(sizes), 1)
            found = crowds.with_all_rows(self(padded), self.config)  # The devices' results are joined.
            return {name: values[: tf.shape(images)[0]] for name, values in found.items()}

    def _log(self, losses: Tensors) -> Tensors:
        self._keep("_logged", list(dict.fromkeys(["loss", *losses])))
        for name, value in losses.items():
            if name not in self._all_trackers:
                with tf.init_scope():
                    self._all_trackers[name] = keras.metrics.Mean(name=name, dtype="float32")
            # Each device holds its part of the loss, and the trackers take a mean over devices.
            self._all_trackers[name].update_state(
                _as_scalar(value) * self.distribute_strategy.num_replicas_in_sync
            )
        logs = self.get_metrics_result()
        if isinstance(self.distribute_strategy, tf.distribute.MultiWorkerMirroredStrategy):
            return {name: value[None] for name, value in logs.items()}  # Keras averages along a first axis.
        return logs

    def _maybe_symbolic_build(self, *_: Any, **__: Any) -> None:
        """All is built. Under a strategy Keras would average the devices' batches, and fail on ours."""


class _Holder(keras.Layer):
    def __init__(self, held: keras.Layer) -> None:
        super().__init__(name="holder")
        self.held = held

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return x


def _as_scalar(loss: Any) -> tf.Tensor:
    loss = tf.cast(loss, tf.float32)
    return tf.reduce_sum(loss) if loss.shape.rank else loss


def _overflowing_together(gradients: list) -> list:
    """Not finite on any device unless on all. Keras would skip the step by one device's gradients alone."""
    own = tf.linalg.global_norm(gradients)
    is_finite = tf.math.is_finite(tf.distribute.get_replica_context().all_reduce("SUM", own))
    return [part if part is None else tf.where(is_finite, part, float("nan")) for part in gradients]


def _at_least_one_row(batch: tf.Tensor) -> tf.Tensor:
    """A last batch can leave a device no image, which convolutions refuse. One of size 0 adds no loss."""
    spare = 1 - tf.minimum(tf.shape(batch)[0], 1)
    padded = tf.pad(batch, [[0, spare]] + [[0, 0]] * (batch.shape.rank - 1))
    return tf.ensure_shape(padded, [None, *batch.shape[1:]])
