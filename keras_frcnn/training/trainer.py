"""The loop of a training run: its phases, its clock, validation and checkpoints."""

import contextlib
import math
import sys
import time
from typing import Any

import numpy as np
from tqdm import tqdm

from keras_frcnn.data.dataset import Dataset
from keras_frcnn.data.image_cache import ImageCache
from keras_frcnn.data.pipeline import Batches
from keras_frcnn.data.stored_views import StoredViews
from keras_frcnn.data.tiles import as_seen
from keras_frcnn.evaluation import best_threshold
from keras_frcnn.evaluation.coco import average_precision
from keras_frcnn.evaluation.finding import find_all
from keras_frcnn.models import FasterRCNN
from keras_frcnn.models.pace import Pace
from keras_frcnn.models.phases import ALTERNATING, PHASES
from keras_frcnn.models.saving import copy_model
from keras_frcnn.models.weight_paths import copy_weights
from keras_frcnn.training import devices, thrift
from keras_frcnn.training.averaging import WeightAverage
from keras_frcnn.training.run_folder import RunFolder, State

_CHECKPOINT_SECONDS = 300  # Within an epoch that takes longer.
_VALIDATIONS = 8  # In a run that is measured in minutes. One that is measured in epochs validates after each.
_TRAINING_PER_VALIDATION = 10  # Where one is slow, there are fewer.
# Each of the four steps' share of a run. The paper's 80k, 40k, 80k and 40k iterations see equal numbers of
# images, and these are about the times that equal numbers take.
_EPOCH_SHARES = 0.25, 0.25, 0.25, 0.25
_TIME_SHARES = 0.2, 0.5, 0.1, 0.2


class Trainer(Pace):
    """Takes a model from `state` to the end of its schedule: one `fit` an epoch, at this run's pace."""

    def __init__(
        self, model: FasterRCNN, state: State, folder: RunFolder, train: Dataset, val: Dataset
    ) -> None:
        super().__init__()
        self.set_model(model)
        self.state, self.folder, self.rate_scale = state, folder, state.rate_scale
        self.interrupted = False  # May be set from a signal handler; the run stops after the present step.
        self._stopping = False
        settings, config = state.settings, model.config.training
        self._batch_size = state.batch_size or config.batch_size
        self._train, self._val = train, val
        self._open_images()
        self._val_count = len(as_seen(val.records, model.config.image, every_tile=True))
        joint = config.schedule == "joint"
        self._phases = ("joint",) if joint else ALTERNATING
        self._shares = (1.0,) if joint else _EPOCH_SHARES if settings.epochs else _TIME_SHARES
        self._seconds = settings.seconds
        self._is_chief = devices.is_chief(model.distribute_strategy)
        self._sum_over_workers = devices.summing_over_workers(model.distribute_strategy)
        self._to_save: FasterRCNN | None = None

    def _open_images(self) -> None:
        settings, config = self.state.settings, self.model.config
        kind = StoredViews if settings.stored_views else Batches
        records, flip = self._train.records, config.training.flip
        self._batches = kind(records, self.model, self._batch_size, flip, settings.seed)
        self._val_images = ImageCache(self._val.records, config.image)

    @property
    def finished(self) -> bool:
        return self.state.phase == len(self._phases)

    def compile(self) -> None:
        self.model.compile_again(self._phases[min(self.state.phase, len(self._phases) - 1)])
        self.average = WeightAverage(
            self.model.trainable_weights if self.model.recipe.averages_weights else []
        )

    def run(self) -> None:
        self._began = time.monotonic() - self.state.seconds
        bar_format = "{desc} {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
        quiet = None if self._is_chief else True  # None: a bar only on a terminal.
        with tqdm(total=1.0, bar_format=bar_format, disable=quiet) as self._bar:
            try:
                self._store_views()
                while not self.finished and not self._stopping:
                    self._train_to_next_checkpoint()
            finally:
                self._bar.leave = False

    def _store_views(self) -> None:
        if not isinstance(self._batches, StoredViews) or self.finished:
            return
        views, trunk = self.state.settings.stored_views or 0, thrift.trunk_function(self.model)
        state, began, done = self.state, self.state.seconds, 0
        for done, _ in enumerate(self._batches.store(self.folder.views, views, trunk), 1):
            self._bar.set_description_str(f"stored {done:,} of {views * self._batches.count:,} views")
            if self.interrupted:
                break
        self._tick()
        if not state.step:  # The schedule spans the time that is left.
            state.phase_began = state.validated_at = state.seconds
        if done >= self._batches.count:  # A validation runs the trunk too, and costs many epochs.
            state.validation_seconds = self._val_count * (state.seconds - began) / done

    def _train_to_next_checkpoint(self) -> None:
        state, per_epoch = self.state, self._batches.per_epoch
        first_step, self._checkpoint_due = state.step, state.seconds + _CHECKPOINT_SECONDS
        self._plan_augmentation()
        batches, steps = self._batches.rest_of_epoch(first_step), self._batches.steps_left(first_step)
        self.model.fit(batches, steps_per_epoch=steps, verbose=0, callbacks=[self])
        steps = state.step - first_step
        for name, (mean,) in self.model.history.history.items():
            state.loss_sums[name] = state.loss_sums.get(name, 0.0) + float(mean) * steps

        phase_ends = self._progress() >= 1
        if self._is_due_to_grow():
            self._grow()
        with self.average.applied():
            if phase_ends or state.step % per_epoch == 0:
                self._end_epoch(phase_ends)
            detector_has_trained = self.model.phase != "rpn"
            if self._stopping and self._is_chief and detector_has_trained and not self.folder.model.exists():
                self._save_model(None)
        self._tick()
        if phase_ends:
            state.phase, state.step, state.phase_began = state.phase + 1, 0, state.seconds
            if not self.finished:
                state.best_ap = None  # A finished model comes from the last step, and has one backbone.
                self._to_save = None
                self.compile()
        if self._is_chief:
            self.folder.write_history(state.history)
            self.folder.write_checkpoint(state, self.model, self.average.values)

    def _is_due_to_grow(self) -> bool:
        return bool(self.state.grows_to) and self._progress() >= thrift.SMALL_SHARE

    def _grow(self) -> None:
        small, full = self.model.config.image.size, tuple(self.state.grows_to or ())
        self.model.config = self.model.config.updated(image={"size": full})
        if self.state.validation_seconds:  # The last one needs this much time kept free.
            self.state.validation_seconds *= math.prod(full) / math.prod(small)
        self._open_images()
        self.state.grows_to = self.state.best_ap = self._to_save = None  # The run's model has the full size.

    def progress(self, batch: int) -> float:
        return self._progress()

    def is_ending(self, step: int) -> bool:
        return step >= self._whole_from_step

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        super().on_train_batch_end(batch, logs)
        state, size = self.state, self._batch_size
        state.images += min(size, self._batches.count - state.step % self._batches.per_epoch * size)
        state.step += 1
        self.average.update(state.step)
        self._tick()
        self._plan_augmentation()
        progress = min(self._progress(), 1.0)
        if progress == 1 or self._stopping or state.seconds > self._checkpoint_due or self._is_due_to_grow():
            self.model.stop_training = True
        self._bar.set_description_str(self.model.phase, refresh=False)
        self._bar.set_postfix_str(f"loss {float(logs['loss']):.3f}", refresh=False)
        self._bar.update(
            min(1.0, sum(self._shares[: state.phase]) + progress * self._shares[state.phase]) - self._bar.n
        )

    def _tick(self) -> None:
        """Reads the clock. Every worker gets the chief's time, so all stop at the same step."""
        own = (time.monotonic() - self._began) * self._is_chief, float(self.interrupted)
        self.state.seconds, interruptions = self._sum_over_workers(own)
        self._stopping = interruptions > 0

    def _progress(self) -> float:
        """The share of the present phase that is done."""
        state = self.state
        if self._seconds is None:
            return state.step / self._steps_in_phase()
        length = self._seconds * sum(self._shares[: state.phase + 1]) - state.phase_began
        # Time stays free for the last validation. Until one is timed, an image counts as half a training one.
        guess = 2 + 0.5 * self._val_count * state.seconds / max(state.images, self._val_count)
        length -= min(state.validation_seconds or guess, length / 2)
        return (state.seconds - state.phase_began) / length if length > 0 else min(state.step, 1)

    def _steps_in_phase(self) -> int:
        """In a run that is measured in epochs."""
        phase, epochs = self.state.phase, self.state.settings.epochs or 0
        first, last = (round(epochs * sum(self._shares[:end])) for end in (phase, phase + 1))
        return max(1, last - first) * self._batches.per_epoch

    def _plan_augmentation(self) -> None:
        """By step number, since batches are made ahead and a run in epochs must repeat."""
        if self._seconds is None:
            steps = float(self._steps_in_phase())
        else:
            steps = self.state.step / self._progress() if self.state.step and self._progress() else math.inf
        per_epoch = self._batches.per_epoch
        self._whole_from_step = self.model.augmentation.reframed_epochs(steps / per_epoch) * per_epoch

    def _end_epoch(self, phase_ends: bool) -> None:
        state, per_epoch = self.state, self._batches.per_epoch
        steps = (state.step - 1) % per_epoch + 1
        row: dict[str, Any] = {"phase": self.model.phase, "epoch": math.ceil(state.step / per_epoch)}
        row |= {"images": state.images, "seconds": round(state.seconds, 1)}
        row |= {name: total / steps for name, total in sorted(state.loss_sums.items())}
        state.loss_sums = {}
        pause = max(
            (self._seconds or 0) / _VALIDATIONS, _TRAINING_PER_VALIDATION * (state.validation_seconds or 0)
        )
        due = self._seconds is None or state.seconds - state.validated_at >= pause
        began = state.seconds
        if phase_ends or (due and PHASES[self.model.phase].detector):
            row |= {f"val_{name}": value for name, value in self._validate().items()}
        state.history.append(row)
        scores = [
            f"{name} {value:.3f}" for name, value in row.items() if name == "loss" or name.startswith("val_")
        ]
        if due or phase_ends:
            self._tick()
            state.validated_at = state.seconds
            if len(scores) > 1:
                state.validation_seconds = state.seconds - began + 0.5  # The checkpoint follows.
            if self._is_chief:
                clock = f"{int(state.seconds // 60)}:{int(state.seconds % 60):02d}"
                line = f"{clock} {row['phase']} epoch {row['epoch']}: {', '.join(scores)}"
                with contextlib.suppress(OSError):  # The terminal may have been closed.
                    self._bar.write(line, file=sys.stderr)

    def _validate(self) -> dict[str, float]:
        """Scores the model, and saves it if no earlier one was better. An RPN alone gives its recall."""
        truths = self._val.records
        from_copies = None if self.model.config.image.tiles else lambda index: self._val_images[index].pixels
        found, recall = find_all(self.model, truths, read=from_copies)
        if not PHASES[self.model.phase].detector:
            return {name: recall[name] for name in ("recall50", "recall70")} if recall else {}
        scores = average_precision(truths, found, len(self.model.classes))
        if self.state.best_ap is None or scores["ap"] >= self.state.best_ap:
            self.state.best_ap = scores["ap"]
            if self._is_chief:
                limits = self.model.recipe.threshold_range
                self._save_model(limits and float(np.clip(best_threshold(truths, found), *limits)))
        return scores

    def _save_model(self, display_threshold: float | None) -> None:
        """In float32 and with no optimizer: a third of the size, and ready for any use."""
        if self._to_save is None:
            self._to_save = copy_model(self.model)
        copy_weights(self.model, self._to_save)
        if display_threshold is not None:
            self._to_save.display_threshold = display_threshold
        self.folder.write_model(self._to_save)
