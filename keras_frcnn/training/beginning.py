"""The model that a run begins or resumes with, and what it refuses to begin with."""

import dataclasses
import math
from typing import Any

import tensorflow as tf

from keras_frcnn.backbones.freezing import set_trainable
from keras_frcnn.config import ModelConfig, from_dict
from keras_frcnn.data.dataset import Dataset
from keras_frcnn.data.tiles import as_seen
from keras_frcnn.errors import InputError
from keras_frcnn.models import FasterRCNN
from keras_frcnn.models.saving import copy_model
from keras_frcnn.provenance import Provenance
from keras_frcnn.training import device_defaults, devices
from keras_frcnn.training.run_folder import State
from keras_frcnn.training.settings import MODEL_OBJECT, RunSettings


def refuse_building_options(model: FasterRCNN, options: dict[str, Any], strategy: Any) -> None:
    """A model object is built already, so these could not take effect."""
    for name, argument in (("weights", "weights"), ("image_size", "image_size"), ("precision", "dtype")):
        if name in options:
            raise InputError(f"{name} cannot change a model object: give {argument} to from_preset.")
    if strategy not in (None, model.distribute_strategy):
        raise InputError("To train a model object with a strategy, make it inside strategy.scope().")
    if "learning_rate" in options and model.has_own_rate:
        raise InputError("The model was compiled with an optimizer that has its own rate: set that one.")


def new_model(
    settings: RunSettings, training: Dataset, given: FasterRCNN | None, strategy: tf.distribute.Strategy
) -> FasterRCNN:
    model = given or _built(settings, training, strategy)
    each_device = settings.batch_size and max(1, settings.batch_size // strategy.num_replicas_in_sync)
    asked = {
        "schedule": settings.schedule,
        "learning_rate": settings.learning_rate,
        "batch_size": each_device,
    }
    model.config = model.config.updated(training={name: value for name, value in asked.items() if value})
    if settings.stored_views:
        if model.config.training.schedule != "joint" or devices.has_workers(strategy):
            raise InputError("Stored views need the joint schedule, and one machine.")
        model.trunk.trainable = False
    return model


def _built(settings: RunSettings, training: Dataset, strategy: tf.distribute.Strategy) -> FasterRCNN:
    with strategy.scope():
        model = FasterRCNN.from_preset(
            settings.model,
            data=training,
            image_size=settings.image_size,
            weights=settings.weights or "default",
            dtype=settings.precision or "float32",
        )
    # The default depends on the trunk, which a model's file shows only once it is open.
    precision = settings.precision or device_defaults.precision_for(model.config, strategy)
    with strategy.scope():
        return model if precision == model.dtype_policy.name else copy_model(model, dtype=precision)


def first_state(
    settings: RunSettings, model: FasterRCNN, training: Dataset, data: dict[str, str], places: dict[str, str]
) -> State:
    """A run before its first step. It holds what the devices decided, so that it resumes alike on any.

    The model keeps its own batch and rate, or each fine-tuning would raise them again.
    """
    config, strategy, growth = model.config, model.distribute_strategy, 1
    if settings.model != MODEL_OBJECT:
        settings = dataclasses.replace(settings, precision=model.dtype_policy.name)
        if not settings.batch_size:
            images = len(as_seen(training.records, config.image, every_tile=False))
            growth = device_defaults.batch_growth(config, images, settings.epochs, strategy)
    batch_size = settings.batch_size or config.training.batch_size * growth * strategy.num_replicas_in_sync
    # Under Adam and Muon, the rate that suits a batch grows with its square root.
    rate_scale = 1.0 if settings.learning_rate else math.sqrt(growth)
    return State(
        settings, list(model.classes), data, batch_size=batch_size, places=places, rate_scale=rate_scale
    )


def resumed_model(
    state: State, saved: dict[str, Any], given: FasterRCNN | None, strategy: tf.distribute.Strategy
) -> FasterRCNN:
    """A model with the checkpoint's settings, ready for its variables."""
    if given is None:
        if state.settings.model == MODEL_OBJECT:
            raise InputError(
                "This run began with a model object: make it in the same way, and give it again."
            )
        with strategy.scope():
            model = FasterRCNN.from_config(saved)
    elif (list(given.classes), len(given.weights)) != (saved["classes"], len(saved["trainable_weights"])):
        raise InputError(
            "Cannot resume: the model object has other classes or layers than the run began with."
        )
    else:
        model = given
        model.config = from_dict(ModelConfig, saved["config"])
        model.provenance = Provenance.from_json(saved["provenance"])
        set_trainable(model, dict(zip(map(id, model.weights), saved["trainable_weights"], strict=True)))
    if state.settings.flip is not None:  # A checkpoint of version 1 has this in its settings alone.
        model.config = model.config.updated(training={"flip": state.settings.flip})
    return model


def refuse_changes(
    state: State, options: dict[str, Any], training: Dataset, fingerprints: dict[str, str], has_val: bool
) -> None:
    changes = state.settings.changes(options)
    if state.settings.model != MODEL_OBJECT and state.classes != list(training.classes):
        changes.append(f"the classes were {', '.join(state.classes)} and are {', '.join(training.classes)}")
    elif changed := [name for name, fingerprint in fingerprints.items() if fingerprint != state.data[name]]:
        changes.append(f"the {' and '.join(changed)} data's images or labels have changed")
        if "validation" in changed and not has_val:
            changes[-1] += ", or the run had validation data of its own, which must be given again"
    if changes:
        raise InputError(f"Cannot resume: {'; '.join(changes)}. To build on its model, give that as --model.")
