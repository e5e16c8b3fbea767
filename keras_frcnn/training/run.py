"""A whole training run, from a folder of labelled photos to a folder with the best model."""

import contextlib
import logging
import signal
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from keras_frcnn.data.checks import check_for_training
from keras_frcnn.data.dataset import Dataset
from keras_frcnn.data.loading import load_training_data
from keras_frcnn.errors import InputError
from keras_frcnn.models import FasterRCNN
from keras_frcnn.training import devices
from keras_frcnn.training.run_folder import RunFolder, State
from keras_frcnn.training.settings import Settings
from keras_frcnn.training.trainer import Trainer

logger = logging.getLogger(__name__)


def train(
    data: str | Path,
    out: str | Path,
    *,
    val: str | Path | None = None,
    images: str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    strategy: tf.distribute.Strategy | None = None,
    **options: Any,
) -> Path:
    """What `keras-frcnn train` does. Returns the path of the best model, `out/model.keras`.

    `options` are the fields of `Settings`; a resumed run takes those that are left out from its checkpoint.
    `strategy` is by default the workers in `TF_CONFIG`, or all GPUs.

        model = frcnn.load_model(frcnn.train("BCCD", "runs/cells", minutes=5))
    """
    settings, folder = Settings(**options), RunFolder(out)
    state, model_config = folder.read_state() if resume and folder.checkpoint.exists() else (None, {})
    if state is None and folder.files and not overwrite:
        advice = "--resume goes on with it, " if folder.checkpoint.exists() else ""
        raise InputError(
            f"{out} holds an earlier run: {advice}--overwrite replaces it, another --out keeps it."
        )
    if state is None and resume:
        logger.warning("%s has no checkpoint yet, so the run starts from the beginning.", out)
    settings = state.settings if state else settings

    strategy = strategy or devices.default_strategy()  # Workers must meet before TensorFlow runs anything.
    training, validation = load_training_data(data, settings.split, val, images, settings.seed)
    fingerprints = {"training": training.fingerprint(), "validation": validation.fingerprint()}
    if state:
        _refuse_changes(state, options, training, fingerprints)
    keras.utils.set_random_seed(settings.seed)
    with strategy.scope():
        model = FasterRCNN.from_config(model_config) if state else _new_model(settings, training, strategy)
    training, validation = (part.with_classes(model.classes) for part in (training, validation))
    check_for_training(training, model.config, validation)

    trainer = Trainer(
        model, state or State(settings, list(model.classes), fingerprints), folder, training, validation
    )
    trainer.compile()
    is_chief = devices.is_chief(strategy)
    if state:
        folder.restore_variables(model)
        trainer.average.values = folder.read_average()
    if is_chief:
        folder.remove_partial_files()
        if not state:
            for path in folder.files:
                path.unlink()
            folder.write_checkpoint(trainer.state, model)
    with _stopping_gently(trainer):
        trainer.run()
    if is_chief and trainer.state.history:
        folder.write_curves(trainer.state.history)
    if not trainer.finished:
        logger.warning("Stopped. To go on, run the same command with --out %s --resume", out)
        raise KeyboardInterrupt
    return folder.model


def _new_model(settings: Settings, training: Dataset, strategy: tf.distribute.Strategy) -> FasterRCNN:
    recipe = {name: getattr(settings, name) for name in ("schedule", "batch_size", "learning_rate")}
    weights = settings.weights or ("mobile_voc" if settings.model == "mobile" else "imagenet")
    model = FasterRCNN.from_preset(
        settings.model,
        data=training,
        image_size=settings.image_size,
        weights=None if weights == "random" else weights,
        dtype=settings.precision,
        training={name: value for name, value in recipe.items() if value is not None},
    )
    if settings.batch_size is None:  # The recipe's batch is for one device.
        size = model.config.training.batch_size * strategy.num_replicas_in_sync
        model.config = model.config.updated(training={"batch_size": size})
    return model


def _refuse_changes(
    state: State, options: dict[str, Any], training: Dataset, fingerprints: dict[str, str]
) -> None:
    changes = state.settings.changes(options)
    if state.classes != list(training.classes):
        changes.append(f"the classes were {', '.join(state.classes)} and are {', '.join(training.classes)}")
    else:
        changed = [name for name, fingerprint in fingerprints.items() if fingerprint != state.data[name]]
        changes += [f"the {name} data's images or labels have changed" for name in changed]
    if changes:
        raise InputError(f"Cannot resume: {'; '.join(changes)}. To build on its model, give that as --model.")


@contextlib.contextmanager
def _stopping_gently(trainer: Trainer) -> Iterator[None]:
    """Ctrl-C or a scheduler's SIGTERM ends the run with a checkpoint; a second one ends it at once."""

    def stop(*_: Any) -> None:
        if trainer.interrupted:
            raise KeyboardInterrupt
        trainer.interrupted = True

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
