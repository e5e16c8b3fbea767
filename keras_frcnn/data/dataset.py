"""A set of records, with the names of their classes."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from keras_frcnn.data.problems import Problem
from keras_frcnn.data.records import ANY_CLASS, Record
from keras_frcnn.data.splits import TEST, VAL, role
from keras_frcnn.errors import InputError


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Labelled photos, and the names of their classes. `load_dataset` makes one, and `a + b` joins two.

    Args:
        records: One for each photo. Indexing and looping over the data set give them too.
        classes: The names that the records' labels index.
        split: The split that was loaded, or None for everything.
        problems: What loading left out or changed.
        category_ids: The annotation file's own id of each class.
    """

    records: Sequence[Record]
    classes: tuple[str, ...]
    split: str | None = None
    problems: Sequence[Problem] = ()
    category_ids: Mapping[str, Any] = field(default_factory=dict)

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

    def subset(self, indices: Iterable[int]) -> Dataset:
        """The records at these positions, with the same classes.

        Args:
            indices: Their positions, in the order wanted.
        """
        return replace(self, records=[self.records[index] for index in indices])

    def __add__(self, other: Dataset) -> Dataset:
        return self.join(other)

    def join(self, *others: Dataset) -> Dataset:
        """These photos and those of the `others`. Classes match by name.

        Args:
            *others: Data sets. A class that only one of them has is background in the rest.
        """
        parts = self, *others
        classes = tuple({name: None for part in parts for name in part.classes})
        records = [record for part in parts for record in part.with_classes(classes)]
        splits = [part.split for part in parts if part.split]
        split = "+".join(dict.fromkeys(splits)) if len(splits) == len(parts) else None
        return Dataset(records, classes, split, [problem for part in parts for problem in part.problems])

    def rename_classes(self, names: Mapping[str, str]) -> Dataset:
        """The same boxes under new names. Classes that get one name become one.

        Args:
            names: From the old name to the new. A class that is left out keeps its name.
        """
        self._require_classes(names)
        renamed = [names.get(name, name) for name in self.classes]
        return self._relabelled(renamed, tuple(dict.fromkeys(renamed)))

    def drop_classes(self, names: Iterable[str]) -> Dataset:
        """The same photos without the boxes of some classes, whose objects become background.

        Args:
            names: The classes to drop.
        """
        names = self._require_classes([names] if isinstance(names, str) else names)
        return self._relabelled(self.classes, tuple(name for name in self.classes if name not in names))

    def with_classes(self, classes: Iterable[str]) -> Dataset:
        """The same boxes, with their labels numbered by another list of classes.

        Args:
            classes: The names in their new order. Every class that has boxes must be among them.
        """
        classes = tuple(classes)
        if classes == self.classes:
            return self
        known = set(classes)
        if unknown := [name for name, count in self.class_counts().items() if count and name not in known]:
            raise InputError(
                f"The data has boxes of {', '.join(unknown)}, but the classes are {', '.join(classes)}"
            )
        return self._relabelled(self.classes, classes)

    def _require_classes(self, names: Iterable[str]) -> list[str]:
        names = list(names)
        if unknown := [name for name in names if name not in self.classes]:
            raise InputError(f"The data has no class {unknown[0]!r}; it has {', '.join(self.classes)}")
        return names

    def _relabelled(self, names: Sequence[str], classes: tuple[str, ...]) -> Dataset:
        """`names` is what each class is called in `classes`. One that is not there loses its boxes."""
        position = {name: index for index, name in enumerate(classes)}
        # The last two places are where the negative labels, ANY_CLASS and padding, find themselves.
        table = np.array([*(position.get(name, -1) for name in names), ANY_CLASS, -1], np.int32)

        def relabel(record: Record) -> Record:
            labels = table[record.labels]
            kept = labels != -1
            areas = None if record.areas is None else record.areas[kept]
            return replace(
                record, boxes=record.boxes[kept], labels=labels[kept], ignore=record.ignore[kept], areas=areas
            )

        return replace(self, records=list(map(relabel, self.records)), classes=classes)

    def fingerprint(self) -> str:
        """A digest of the labels and of each image's name, length and last bytes, wherever they lie."""
        digest = hashlib.sha256(repr(self.classes).encode())
        for record in self.records:
            facts = (record.image.name, record.width, record.height, len(record.boxes))
            digest.update(ascii((facts, record.signature())).encode())
            for array in (record.boxes, record.labels, record.ignore):
                digest.update(np.asarray(array, "<f4").tobytes())
        return digest.hexdigest()

    def batches(
        self,
        model: Any,
        batch_size: int | None = None,
        training: bool | None = None,
        flip: bool | None = None,
        seed: int | None = None,
    ) -> Any:
        """One epoch of `(images, {"boxes", "labels", "ignore"})` as a `tf.data.Dataset`, for `model.fit`.

        Training batches are shuffled and augmented anew on every pass. In `evaluate`, `predict` and
        validation they are plain and in order, also after a `map` or `prefetch` of your own.

        Args:
            model: It gives the image size, the order of the classes and the augmentation.
            batch_size: By default the model's own.
            training: Whether to shuffle and augment. By default yes, except for a validation or test split.
            flip: Whether to mirror photos. By default yes, unless that turns one class into another.
            seed: By default, `keras.utils.set_random_seed` decides.
        """
        from keras_frcnn.data.pipeline import Batches

        data = self.with_classes(model.classes)
        size = model.config.training.batch_size if batch_size is None else batch_size
        if training is None:
            training = role(self.split or "") not in (VAL, TEST)
        if not training:
            return Batches(data.records, model, size, seed=seed, every_tile=True).plain()
        return Batches(data.records, model, size, model.settle_flip(data.records, flip), seed).epochs()
