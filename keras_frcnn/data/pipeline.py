"""From records to the `tf.data` batches that `fit` takes."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import keras
import numpy as np
import tensorflow as tf

from keras_frcnn.config import ModelConfig
from keras_frcnn.cores import usable_cores
from keras_frcnn.data.augmentation import Augmentation, Example, flipped, resized
from keras_frcnn.data.image_cache import ImageCache
from keras_frcnn.data.records import Record
from keras_frcnn.data.tiles import as_seen
from keras_frcnn.errors import InputError

_MOST_FAVOUR = 20  # Or one stray label would put its image into every mosaic.
_FEWEST_ROWS = 64
_ALIGNMENT = 64  # Bytes.
_MOST_THREADS = 8  # Each holds a batch, and more would mostly wait for Python's lock.

# One entry for each `unaugmented` block that is open. Batches are made on tf.data's threads, behind any
# `map` or `prefetch` that the user has added, so nothing can be handed to them.
_scorings: list[None] = []


class Learner(Protocol):
    """What batches ask of the model that they are for."""

    @property
    def config(self) -> ModelConfig: ...

    @property
    def augmentation(self) -> Augmentation: ...

    @property
    def distribute_strategy(self) -> tf.distribute.Strategy: ...

    def is_ending(self, step: int) -> bool:
        """Whether this step belongs to the end of the run, which is on whole images."""
        ...

    def note_photos(self, records: Sequence[Record], is_training: bool) -> None:
        """Is told of the photos as each pass over them begins."""


@contextlib.contextmanager
def unaugmented() -> Iterator[None]:
    """Within, training batches give each image once, plain and in order. Scores on mosaics would mislead."""
    _scorings.append(None)
    try:
        yield
    finally:
        _scorings.pop()


def rarest_class_counts(records: Sequence[Record]) -> np.ndarray:
    """For each image, how many of the images show its rarest class. One with no object counts them all."""
    classes = [np.unique(record.labels[record.ignore == 0]) for record in records]
    images_with = np.bincount(np.concatenate(classes))
    return np.array([images_with[own].min(initial=len(records)) for own in classes])


def partner_chances(records: Sequence[Record]) -> np.ndarray:
    """How likely each image is to fill up a mosaic: the rarer its rarest class, the more.

    AP is a mean over classes, and a rare one would otherwise be seen too seldom to be learnt.
    """
    favour = np.minimum(len(records) / rarest_class_counts(records), _MOST_FAVOUR)
    return favour / favour.sum()


class Batches:
    """A training batch depends on the seed and its step alone, so a run can resume anywhere."""

    def __init__(
        self,
        records: Sequence[Record],
        model: Learner,
        size: int,
        flip: bool = False,
        seed: int | None = None,
        every_tile: bool = False,
    ) -> None:
        if not records or size < 1:
            raise InputError(f"Cannot make batches of {size} from {len(records)} images.")
        self._photos, self._model, self._size, self._flip = records, model, size, flip
        self._image = model.config.image
        self._records = as_seen(records, self._image, every_tile)
        self._seed = int(keras.random.randint((), 0, 2**31 - 1)) if seed is None else seed
        self._cache = ImageCache(self._records, self._image)
        self.count = len(self._records)  # Of photos or tiles.
        self.per_epoch = math.ceil(self.count / size)

    def plain(self) -> tf.data.Dataset:
        """Every image once, in order and only resized."""
        return self._as_dataset(self._plain_batch, lambda: 0, self.per_epoch)

    def epochs(self) -> tf.data.Dataset:
        """One epoch of training batches. Each pass over it gives the next."""
        passes = itertools.count()

        def batch(step: int) -> Any:
            return self._plain_batch(step % self.per_epoch) if _scorings else self._training_batch(step)

        return self._as_dataset(
            batch, lambda: 0 if _scorings else next(passes) * self.per_epoch, self.per_epoch
        )

    def steps_left(self, step: int) -> int:
        """From this step to the end of its epoch."""
        return self.per_epoch - step % self.per_epoch

    def rest_of_epoch(self, step: int) -> Any:
        """The training batches from this step to the end of its epoch. A worker makes only its own share."""
        strategy, steps = self._model.distribute_strategy, self.steps_left(step)
        if (replicas := strategy.num_replicas_in_sync) == 1:
            return self._as_dataset(self._training_batch, lambda: step, steps)

        def of_worker(context: tf.distribute.InputContext) -> tf.data.Dataset:
            local = replicas // context.num_input_pipelines

            def share(number: int) -> Any:
                own_step, device = divmod(number, local)
                return self._training_batch(own_step, context.input_pipeline_id * local + device, replicas)

            return self._as_dataset(share, lambda: step * local, steps * local)

        return strategy.distribute_datasets_from_function(of_worker)

    def _plain_batch(self, position: int) -> Any:
        indices = range(len(self._records))[position * self._size : (position + 1) * self._size]
        return self._stack([self._whole(index) for index in indices])

    def _training_batch(self, step: int, share: int = 0, shares: int = 1) -> Any:
        """Each picture has a generator of its own, so it is the same in whichever share it falls."""
        epoch, position = divmod(step, self.per_epoch)
        indices = _order(self._seed, epoch, len(self._records))[position * self._size :][: self._size]
        rows, is_ending = range(share, len(indices), shares), self._model.is_ending(step)
        examples = [
            self._training_example(
                int(indices[row]), is_ending, np.random.default_rng([self._seed, 1, step, row])
            )
            for row in rows or [0]
        ]
        batch = self._stack(examples)
        # A short batch can leave a device no picture, and its arrays still need their shapes.
        return batch if rows else tf.nest.map_structure(lambda array: array[:0], batch)

    def _whole(self, index: int) -> Example:
        example = self._cache[index]
        return resized(example, *self._image.resized(*example.pixels.shape[:2]))

    def _training_example(self, index: int, is_ending: bool, rng: np.random.Generator) -> Example:
        augmentation = self._model.augmentation
        if is_ending or augmentation.reframe is None:
            example = self._whole(index)
        else:
            example = augmentation.reframe(self._cache[index], lambda: self._partner(rng), self._image, rng)
        for step in augmentation.steps:
            example = step(example, rng)
        return flipped(example) if self._flip and rng.random() < 0.5 else example

    @functools.cached_property
    def _partner_limits(self) -> np.ndarray:
        return partner_chances(self._records).cumsum()[:-1]

    def _partner(self, rng: np.random.Generator) -> Example:
        return self._cache[int(self._partner_limits.searchsorted(rng.random()))]

    def _input_spec(self) -> Any:
        images = tf.TensorSpec([None, *((None, None) if self._image.keep_aspect else self._image.size), 3])
        sizes = tf.TensorSpec([None, 2], tf.int32)
        return {"images": images, "image_sizes": sizes} if self._image.keep_aspect else images

    def _inputs(self, pixels: Sequence[Any]) -> Any:
        if not self._image.keep_aspect:
            return np.stack(pixels, out=aligned((len(pixels), *pixels[0].shape)))
        sizes = np.array([image.shape[:2] for image in pixels], np.int32)
        return {"images": _padded(pixels, (*sizes.max(0), 3), 0, np.float32), "image_sizes": sizes}

    def _stack(self, examples: list[Example]) -> tuple[Any, dict[str, np.ndarray]]:
        pixels, boxes, labels, ignore = zip(*examples, strict=True)
        # A power of two, since XLA compiles again for every shape. Matching skips the padding.
        rows = max(_FEWEST_ROWS, 1 << max(map(len, labels)).bit_length())
        return self._inputs(pixels), {
            "boxes": _padded(boxes, (rows, 4), 0, np.float32),
            "labels": _padded(labels, (rows,), -1, np.int32),
            "ignore": _padded(ignore, (rows,), 0, np.int32),
        }

    def _as_dataset(
        self, batch: Callable[[int], Any], first_step: Callable[[], int], steps: int
    ) -> tf.data.Dataset:
        per_box = tf.TensorSpec([None, None], tf.int32)
        form = (
            self._input_spec(),
            {"boxes": tf.TensorSpec([None, None, 4]), "labels": per_box, "ignore": per_box},
        )
        specs = tf.nest.flatten(form)

        def begin() -> np.int64:
            self._model.note_photos(self._photos, is_training=not _scorings)
            return np.int64(first_step())

        def arrays_of(step: np.int64) -> list[np.ndarray]:
            try:
                return tf.nest.flatten(batch(int(step)))
            except OSError as error:
                raise InputError(str(error)) from error

        def load(step: tf.Tensor) -> Any:
            arrays = tf.numpy_function(arrays_of, [step], [spec.dtype for spec in specs])
            return tf.nest.pack_sequence_as(
                form, list(map(tf.ensure_shape, arrays, [s.shape for s in specs], strict=True))
            )

        def step_numbers(_: tf.Tensor) -> tf.data.Dataset:
            first = tf.ensure_shape(tf.numpy_function(begin, [], tf.int64), [])
            return tf.data.Dataset.range(first, first + steps)

        # Once glibc has freed a block this large, it keeps smaller ones, and batches take no page faults.
        np.empty(30 << 20, np.uint8)
        # Not `from_generator`: it retunes malloc for the whole process, which slows every training step.
        unconverted = tf.autograph.experimental.do_not_convert
        threads = min(usable_cores(), _MOST_THREADS)
        numbers = tf.data.Dataset.range(1).flat_map(unconverted(step_numbers))
        batches = numbers.map(unconverted(load), num_parallel_calls=threads, deterministic=True)
        options = tf.data.Options()
        options.autotune.enabled = False  # Nothing here is tunable, and its thread takes seconds to stop.
        options.threading.private_threadpool_size = threads  # Or they would hold up the training step's.
        options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
        return batches.apply(tf.data.experimental.assert_cardinality(steps)).prefetch(2).with_options(options)


def aligned(shape: tuple[int, ...]) -> np.ndarray:
    """An empty float32 array that TensorFlow takes over as it is. One that starts elsewhere, it copies."""
    size = 4 * math.prod(shape)
    room = np.empty(size + _ALIGNMENT, np.uint8)
    return room[-room.ctypes.data % _ALIGNMENT :][:size].view(np.float32).reshape(shape)


@functools.lru_cache(maxsize=2)
def _order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, 0, epoch]).permutation(count)


def _padded(arrays: Sequence[np.ndarray], shape: tuple, fill: int, dtype: type) -> np.ndarray:
    batch: np.ndarray = np.full((len(arrays), *shape), fill, dtype)
    for row, array in zip(batch, arrays, strict=True):
        row[tuple(map(slice, array.shape))] = array
    return batch
