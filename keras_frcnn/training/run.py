"""A whole training run, from labelled photos to a folder with the best model."""

import contextlib
import logging
import os
import signal
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from keras_frcnn.data.checks import check_for_training
from keras_frcnn.data.dataset import Dataset
from keras_frcnn.data.earlier_split import load_earlier_training_data
from keras_frcnn.data.loading import load_run_data
from keras_frcnn.detections import Predictor
from keras_frcnn.errors import InputError
from keras_frcnn.models import FasterRCNN, load_model
from keras_frcnn.models.weight_paths import copy_weights
from keras_frcnn.prediction import open_predictor
from keras_frcnn.provenance import Provenance
from keras_frcnn.training import beginning, devices, thrift
from keras_frcnn.training.distillation import distilled
from keras_frcnn.training.going_on import advice_on_going_on
from keras_frcnn.training.run_folder import RunFolder, State
from keras_frcnn.training.settings import MODEL_OBJECT, RunSettings
from keras_frcnn.training.trainer import Trainer

logger = logging.getLogger(__name__)

_TAUGHT = "taught"  # The fingerprint of the data with a teacher's labels.


def train(
    data: Dataset | str | Path,
    out: str | Path,
    *,
    model: FasterRCNN | str | Path | None = None,
    weights: str | Path | None = None,
    val: Dataset | str | Path | None = None,
    split: str | None = None,
    images: str | Path | None = None,
    minutes: float | None = None,
    epochs: int | None = None,
    schedule: str | None = None,
    seed: int | None = None,
    image_size: int | tuple[int, int] | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    flip: bool | None = None,
    precision: str | None = None,
    stored_views: int | None = None,
    teacher: Predictor | str | Path | None = None,
    unlabelled: Dataset | str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    strategy: tf.distribute.Strategy | None = None,
) -> Path:
    """What `keras-frcnn train` does. Returns the path of the best model, `out/model.keras`.

    ```python
    model = frcnn.load_model(frcnn.train("BCCD", "runs/cells", minutes=5))
    ```

    Args:
        data: Labelled photos: a `Dataset`, or a path as for `load_dataset`.
        out: The run's folder.
        model: An architecture (by default `mobile`), a zoo model or a `.keras` file. Or a model object, which
            trains with its own recipe and optimizer, and ends with the best weights.
        weights: What an architecture starts from, as for `from_preset`; or "random".
        val: Validation data. By default the data's own, or else a small hold-out.
        split: The split to train on, where `data` is a path.
        images: The pictures' folder, where they cannot be found from `data`.
        minutes: The time for the whole schedule. By default five, and thirty for `large`.
        epochs: Passes over the data, in the place of minutes.
        schedule: "joint", or "alternating" for the paper's four steps. By default the model's own.
        seed: By default 0.
        image_size: By default it follows the labels.
        batch_size: Images in a step, over all devices. By default it suits the device.
        learning_rate: The highest rate of the schedule.
        flip: Whether to mirror photos. By default yes, unless that turns one class into another.
        precision: "float32", "mixed_float16" or "mixed_bfloat16". By default it suits the device.
        stored_views: Freezes the trunk, stores its features of this many views of each photo, and trains
            the rest on those. A run in minutes does so by itself where that pays, as for `large` on a CPU.
        teacher: A trained model in any form that knows the data's classes. The model learns from it too.
        unlabelled: A folder of more photos, for the teacher to label. A `Dataset`'s own labels go unused.
        resume: Goes on from the checkpoint in `out`. Options that are left out are the earlier ones.
        overwrite: Replaces an earlier run in `out`. Its model stays until there is a new one.
        strategy: By default the workers in `TF_CONFIG`, or all GPUs.
    """
    given = model if isinstance(model, FasterRCNN) else None
    options: dict[str, Any] = {
        "model": MODEL_OBJECT if given else model and str(model),
        "weights": weights and str(weights),
        **{"split": split, "minutes": minutes, "epochs": epochs, "schedule": schedule, "seed": seed},
        **{"image_size": image_size, "batch_size": batch_size, "learning_rate": learning_rate},
        **{"flip": flip, "precision": precision, "stored_views": stored_views},
    }
    options = {name: value for name, value in options.items() if value is not None}
    settings, folder = RunSettings(**options), RunFolder(out)
    if given:
        beginning.refuse_building_options(given, options, strategy)
    # Workers must meet before TensorFlow runs anything.
    strategy = given.distribute_strategy if given else strategy or devices.default_strategy()
    is_chief = devices.is_chief(strategy)
    with folder.locked() if is_chief else contextlib.nullcontext():
        state, saved = _earlier_state(folder, resume, overwrite)
        settings, places = (state.settings, state.places) if state else (settings, {})
        inputs: dict[str, Any] = {"val": val, "images": images, "teacher": teacher, "unlabelled": unlabelled}
        inputs = {name: places.get(name) if value is None else value for name, value in inputs.items()}
        val, images, teacher, unlabelled = inputs.values()
        if unlabelled is not None and teacher is None:
            raise InputError("Unlabelled photos need a teacher to label them: give a trained model as that.")
        teacher = teacher if isinstance(teacher, Predictor | None) else open_predictor(teacher)
        training, validation, test = load_run_data(data, settings.split, val, images, settings.seed)
        fingerprints = {"training": training.fingerprint(), "validation": validation.fingerprint()}
        if state and fingerprints != state.data and state.batch_size is None:  # A checkpoint of version 1.
            earlier = load_earlier_training_data(state.data, data, settings.split, val, images, settings.seed)
            if earlier:
                (training, validation), fingerprints = earlier, state.data
        keras.utils.set_random_seed(settings.seed)
        if state:
            beginning.refuse_changes(state, options, training, fingerprints, has_val=val is not None)
            learner = beginning.resumed_model(state, saved, given, strategy)
        else:
            learner = beginning.new_model(settings, training, given, strategy)
            places = {
                name: _absolute(path) for name, path in inputs.items() if isinstance(path, str | os.PathLike)
            }
        training, validation = (part.with_classes(learner.classes) for part in (training, validation))
        check_for_training(training, learner.config, validation)
        if not state:
            learner.settle_flip(training.records, settings.flip)
        if teacher:
            notes = folder.teacher_labels if is_chief else None
            training = distilled(training, teacher, unlabelled, [*validation, *test], notes)
            fingerprints = fingerprints | {_TAUGHT: training.fingerprint()}
        if state and state.data.get(_TAUGHT) != fingerprints.get(_TAUGHT):
            raise InputError(
                "Cannot resume: the teacher or the unlabelled photos are not those that the run began with. "
                "Give the same again, or build on its model by giving that as --model."
            )
        learner.provenance = (learner.provenance or Provenance.unknown()).after_training(training, validation)
        if not state:
            state = beginning.first_state(settings, learner, training, fingerprints, places)
            thrift.plan(learner, state, training, validation, folder.path)
        devices.announce(
            strategy, learner.dtype_policy.name, state.batch_size or learner.config.training.batch_size
        )
        _run(Trainer(learner, state, folder, training, validation), is_resumed=bool(saved), is_chief=is_chief)
    if is_chief and (advice := advice_on_going_on(state, folder, data)):
        logger.warning("%s", advice)
    if given and is_chief:
        best = load_model(folder.model)
        copy_weights(best, given)
        given.display_threshold = best.display_threshold
    return folder.model


def _absolute(path: str | os.PathLike) -> str:
    return str(Path(path).absolute()) if Path(path).exists() else os.fspath(path)


def _earlier_state(folder: RunFolder, resume: bool, overwrite: bool) -> tuple[State | None, dict[str, Any]]:
    if resume and folder.checkpoint.exists():
        return folder.read_state()
    if folder.files and not overwrite:
        advice = "--resume goes on with it, " if folder.checkpoint.exists() else ""
        raise InputError(
            f"{folder.path} holds an earlier run: {advice}--overwrite replaces it, another --out keeps it."
        )
    if resume:
        logger.warning("%s has no checkpoint yet, so the run starts from the beginning.", folder.path)
    return None, {}


def _run(trainer: Trainer, is_resumed: bool, is_chief: bool) -> None:
    folder = trainer.folder
    trainer.compile()
    if is_resumed:
        folder.restore_variables(trainer.model)
        trainer.average.values = folder.read_average()
    elif is_chief:
        folder.remove_all_but_model()
        folder.write_checkpoint(trainer.state, trainer.model)
    with _stopping_gently(trainer):
        trainer.run()
    if is_chief and trainer.state.history:
        folder.write_curves(trainer.state.history)
    if not trainer.finished:
        logger.warning("Stopped. To go on, run the same command with --out %s --resume", folder.path)
        raise KeyboardInterrupt
    if is_chief:
        folder.remove_views()


@contextlib.contextmanager
def _stopping_gently(trainer: Trainer) -> Iterator[None]:
    """Ctrl-C, SIGTERM or a closed terminal ends the run with a checkpoint; a second Ctrl-C, at once."""

    def stop(number: int, _: Any) -> None:
        if trainer.interrupted and number == signal.SIGINT:
            raise KeyboardInterrupt
        trainer.interrupted = True

    numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As under `nohup`.
        numbers.append(signal.SIGHUP)
    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, stop) for number in numbers if is_main}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
