"""Training"""

import contextlib
import time

from measuring import alone, peak_gigabytes

import keras_frcnn as frcnn
from keras_frcnn.presets import PRESETS
from speed.job import MOBILE_SIZE, Job
from speed.tables import Ratio, show_table

_RATE = "Images a second"
_WARM_UP_STEPS = 5


def compare(job: Job) -> list[Ratio]:
    ours, theirs = alone(_ours, job), alone(_theirs, job)
    show_table("Model", {"`mobile`": ours, "YOLO26n": theirs})
    return [Ratio("`mobile`, training", "YOLO26n", ours[_RATE] / theirs[_RATE])]


class _TimeIsUp(Exception):
    pass


class _Clock:
    """Counts the images of a run's steady steps, and ends the run."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._steps, self._images = seconds, 0, 0

    def tick(self, images: int) -> None:
        self._steps += 1
        if self._steps <= _WARM_UP_STEPS:
            self._began = time.perf_counter()
            return
        self._images += images
        if (seconds := time.perf_counter() - self._began) >= self._seconds:
            self.figures = {_RATE: self._images / seconds, "Peak GB": peak_gigabytes()}
            raise _TimeIsUp


def _ours(job: Job) -> dict[str, float]:
    import keras

    from keras_frcnn.training import device_defaults, devices

    data, clock = job.training_data(), _Clock(job.seconds)
    precision = device_defaults.precision_for(PRESETS["mobile"].config, devices.default_strategy())
    model = frcnn.FasterRCNN.from_preset("mobile", data=data, image_size=MOBILE_SIZE, dtype=precision)
    size = model.config.training.batch_size
    tick = keras.callbacks.LambdaCallback(on_train_batch_end=lambda step, logs: clock.tick(size))
    with contextlib.suppress(_TimeIsUp):
        model.fit(_whole_batches(job, size), epochs=1000, verbose=0, callbacks=[tick])
    return clock.figures


def _theirs(job: Job) -> dict[str, float]:
    from peers import yolo

    data, clock = _whole_batches(job, yolo.BATCH_SIZE), _Clock(job.seconds)
    folder, tick = job.out / "YOLO26n" / "training", lambda: clock.tick(yolo.BATCH_SIZE)
    with contextlib.suppress(_TimeIsUp):
        yolo.train("YOLO26n", data, data.subset([0]), MOBILE_SIZE, folder, tick, epochs=1000, save=False)
    return clock.figures


def _whole_batches(job: Job, size: int) -> frcnn.Dataset:
    data = job.training_data()
    return data.subset(range(len(data) // size * size))
