"""The one record type that every reader makes, and a set of them."""

import hashlib
import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from keras_frcnn.data.problems import Problem
from keras_frcnn.errors import InputError
from keras_frcnn.images import read_image

# Values of `ignore`. A difficult box matches a candidate by IoU, a crowd by the share of it that it covers.
DIFFICULT = 1
CROWD = 2
# The label of a region that is ignored for every class, such as `DontCare`. Its `ignore` is CROWD.
ANY_CLASS = -2


@dataclass(frozen=True)
class PackedImage:
    """An encoded image inside another file, such as a TFRecord. It is read from there at each use."""

    container: str
    index: int
    name: str
    read_bytes: Callable[[], bytes] = field(compare=False, repr=False)

    @property
    def stem(self) -> str:
        return PurePath(self.name).stem

    def __str__(self) -> str:
        return f"{self.container}#{self.index}/{self.name}"


@dataclass(frozen=True, eq=False)
class Record:
    """One image and its boxes, in the pixels of the upright image."""

    image: Path | PackedImage  # Either has `name`, `stem` and `read_bytes()`.
    width: int
    height: int
    boxes: np.ndarray  # [N, 4] float32
    labels: np.ndarray  # [N] int32, indices into the data set's classes, or ANY_CLASS
    ignore: np.ndarray  # [N] int32: 0, DIFFICULT or CROWD
    id: int | str | None = None  # The annotation file's own id for the image.
    areas: np.ndarray | None = None  # [N] float64: the annotation file's own areas, as in COCO.
    splits: frozenset[str] = frozenset()

    def read(self, at_least: tuple[int, int] | None = None) -> np.ndarray:
        """Upright uint8 RGB pixels. With `at_least` (height, width), a large JPEG may decode smaller."""
        return read_image(self.image, at_least)

    def signature(self) -> tuple[int, bytes]:
        """The encoded image's length and last bytes: enough to tell photos apart, at the cost of one read."""
        with (
            io.BytesIO(self.image.read_bytes())
            if isinstance(self.image, PackedImage)
            else self.image.open("rb") as file
        ):
            length = file.seek(0, io.SEEK_END)
            file.seek(max(0, length - 256))
            return length, file.read()


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Records and the names of their classes.

    data = load_dataset("BCCD", split="test")
    pixels, boxes = data[0].read(), data[0].boxes
    """

    records: Sequence[Record]
    classes: tuple[str, ...]
    split: str | None = None  # None where everything was loaded.
    problems: Sequence[Problem] = ()
    category_ids: Mapping[str, Any] = field(default_factory=dict)  # The file's own, by class name.

    def __len__(self) -> int:
        return len(self.records)

    def __iter__(self) -> Iterator[Record]:
        return iter(self.records)

    def __getitem__(self, index: int) -> Record:
        return self.records[index]

    def __repr__(self) -> str:
        return f"Dataset({len(self)} images, classes={self.classes}, split={self.split!r})"

    def class_counts(self) -> dict[str, int]:
        """The number of boxes of each class, difficult and crowd boxes included."""
        labels = np.concatenate([np.zeros(0, np.int32), *(record.labels for record in self.records)])
        counts = np.bincount(labels[labels >= 0], minlength=len(self.classes))
        return dict(zip(self.classes, counts.tolist(), strict=True))

    def subset(self, indices: Iterable[int]) -> "Dataset":
        """The records at these positions, with the same classes."""
        return replace(self, records=[self.records[index] for index in indices])

    def with_classes(self, classes: Iterable[str]) -> "Dataset":
        """The same boxes, labelled by their names' positions in `classes`.

        A class that has boxes and is not in `classes` is an error. To keep such classes, append them:

            data.with_classes(dict.fromkeys([*model.classes, *data.classes]))
        """
        classes = tuple(classes)
        if classes == self.classes:
            return self
        position = {name: index for index, name in enumerate(classes)}
        unknown = [name for name, count in self.class_counts().items() if count and name not in position]
        if unknown:
            raise InputError(
                f"The data has boxes of {', '.join(unknown)}, but the classes are {', '.join(classes)}"
            )
        # The last two places are where the negative labels, ANY_CLASS and padding, find themselves.
        table = np.array([*(position.get(name, -1) for name in self.classes), ANY_CLASS, -1], np.int32)
        records = [replace(record, labels=table[record.labels]) for record in self.records]
        return replace(self, records=records, classes=classes)

    def fingerprint(self) -> str:
        """A digest of the labels and of each image's name, length and last bytes, wherever they lie."""
        digest = hashlib.sha256(repr(self.classes).encode())
        for record in self.records:
            facts = (record.image.name, record.width, record.height, len(record.boxes))
            digest.update(ascii((facts, record.signature())).encode())
            for array in (record.boxes, record.labels, record.ignore):
                digest.update(np.asarray(array, "<f4").tobytes())
        return digest.hexdigest()

    def batches(self, model: Any, **options: Any) -> Any:
        """A `tf.data.Dataset` for `model.fit`. See `keras_frcnn.data.pipeline.make_batches`."""
        from keras_frcnn.data.pipeline import make_batches

        return make_batches(self, model, **options)
