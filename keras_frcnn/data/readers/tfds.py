"""Detection sets from tensorflow-datasets, each by its builder's own convention."""

import functools
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from keras_frcnn.data.entries import ONLY_CLASS, Entry, class_name
from keras_frcnn.data.readers.tfrecord import image_in_record, parse_example, read_records
from keras_frcnn.data.readers.voc import from_one_based
from keras_frcnn.data.records import CROWD, DIFFICULT, PackedImage
from keras_frcnn.data.splits import select, split_name
from keras_frcnn.errors import InputError
from keras_frcnn.images import read_header

_LABEL_KEYS = ("label", "category", "type", "category_id")
_READING = threading.Lock()  # Batches are made on several threads, which share a source's open files.


@dataclass(frozen=True)
class _Convention:
    """How a builder differs from the library's rule: fractions from the top left, under `objects`."""

    objects: str = "objects"
    is_one_based: bool = False  # It divides VOC's values as they are.
    y_runs_up: bool = False
    only_class: str = ONLY_CLASS


# Read from each builder's source. Others are refused: `ref_coco` and `gref` label only some objects.
_CHECKED = {
    "bccd": _Convention(is_one_based=True),
    "coco": _Convention(),
    "coco_captions": _Convention(),
    "kitti": _Convention(y_runs_up=True),
    "lvis": _Convention(),
    "open_images_challenge2019_detection": _Convention("bobjects"),
    "open_images_v4": _Convention("bobjects"),
    "stanford_dogs": _Convention(),
    "voc": _Convention(is_one_based=True),
    "wider_face": _Convention("faces", only_class="face"),
}


def read_tfds(name: str, needed: str | None = None) -> list[Entry]:
    """The needed splits, or all. The library downloads and prepares the set if it has not yet."""
    builder, convention = _prepare(name)
    label_key, classes = _labels(builder.info.features, convention)
    entries = []
    splits = {split_name(split): split for split in builder.info.splits}
    chosen = select(needed or "", splits)
    for split in (split for key, split in splits.items() if not chosen or key in chosen):
        for example, image in _examples(builder, split):
            entry = Entry(image.container, image.name, classes=classes, image=image)
            entry.splits = frozenset([split_name(split)])
            entry.id = next(iter(example.get("image/id", [])), None)
            _add_objects(entry, image.index, example, convention, label_key)
            entries.append(entry)
    # COCO's test split and VOC2012's come without labels: they would score as all background.
    labelled = {entry.splits for entry in entries if entry.names}
    return [entry for entry in entries if entry.splits in labelled]


def _labels(features: Any, convention: _Convention) -> tuple[str, list[str]]:
    """The key of the boxes' labels, and the names of their numbers."""
    objects = features[convention.objects]
    if key := next((key for key in _LABEL_KEYS if key in objects.keys()), None):  # noqa: SIM118
        return f"{convention.objects}/{key}", list(
            map(class_name, getattr(objects[key], "names", None) or [])
        )
    if names := "label" in features.keys() and getattr(features["label"], "names", None):  # noqa: SIM118
        return "label", list(map(class_name, names))  # One for the whole photo, such as a dog's breed.
    return "", [convention.only_class]


def _add_objects(entry: Entry, row: int, example: dict, convention: _Convention, label_key: str) -> None:
    def value(key: str, at: int, default: Any = 0) -> Any:
        values = example.get(f"{convention.objects}/{key}", [])
        return values[at] if at < len(values) else default

    width, height, orientation = read_header(example["image"][0])
    # The library's builders divide by the size of the pixels as they are stored.
    width, height = entry.size = (height, width) if orientation > 4 else (width, height)
    corners = example.get(f"{convention.objects}/bbox", [])
    labels = example.get(label_key, [0])
    for at in range(len(corners) // 4):
        ymin, xmin, ymax, xmax = corners[4 * at : 4 * at + 4]
        if convention.y_runs_up:
            ymin, ymax = 1 - ymax, 1 - ymin
        box: tuple[float, ...] = (xmin * width, ymin * height, xmax * width, ymax * height)
        if convention.is_one_based:
            box = from_one_based(*(round(corner, 2) for corner in box))
        label = labels[at if "/" in label_key else 0]
        label = (
            label.decode() if isinstance(label, bytes) else entry.classes[label] if entry.classes else label
        )
        is_crowd = 1 in (value("is_crowd", at), value("is_group_of", at))
        is_difficult = value("is_difficult", at) or value("invalid", at)
        ignore = CROWD if is_crowd else DIFFICULT if is_difficult else 0
        entry.add(row, label, box, ignore, value("area", at, float("nan")))


def _prepare(name: str) -> tuple[Any, _Convention]:
    import tensorflow_datasets as tfds

    try:
        builder = tfds.builder(name)
        features = builder.info.features
        convention = _CHECKED.get(builder.name, _Convention())
        try:
            _, boxes = features["image"], features[convention.objects]["bbox"]
        except KeyError, TypeError:
            raise InputError(f"tfds:{name} has no `image` with `objects/bbox`") from None
        if builder.name not in _CHECKED and builder.__module__.startswith("tensorflow_datasets."):
            raise InputError(
                f"tfds:{name} is not among the library's sets that are read: {', '.join(_CHECKED)}"
            )
        form = getattr(boxes, "bbox_format", None)
        if form and (form := getattr(form, "value", form)) != "REL_YXYX":
            raise InputError(f"tfds:{name} has {form} boxes, and only the library's usual REL_YXYX are read")
        if not builder.is_prepared():
            builder.download_and_prepare()
    except InputError:
        raise
    except Exception as error:  # The library raises many kinds, for unknown names and failed downloads.
        raise InputError(f"tfds:{name}: {str(error).strip().splitlines()[0]}") from error
    return builder, convention


def _examples(builder: Any, split: str) -> Iterator[tuple[dict, PackedImage]]:
    def file_name(example: dict) -> str:
        return b"".join(example.get("image/filename") or example.get("image/file_name", [])).decode(
            errors="replace"
        )

    file_format = builder.info.file_format
    if file_format is None or file_format.value == "tfrecord":
        for path in map(str, builder.info.splits[split].filepaths):
            for row, (offset, data) in enumerate(read_records(path), 1):
                example = parse_example(data, f"{path}, row {row}")
                yield (
                    example,
                    image_in_record(path, row, file_name(example), offset, data, example["image"][0]),
                )
    else:
        from tensorflow_datasets.core.decode import DeserializeMethod

        where = f"tfds:{builder.info.full_name}/{split}"
        source = builder.as_data_source(split, deserialize_method=DeserializeMethod.RAW_BYTES)
        for index in range(len(source)):
            example = parse_example(source[index], where)
            read = functools.partial(_image_at, source, index, where)
            yield example, PackedImage(where, index + 1, file_name(example) or f"{index + 1}.jpg", read)


def _image_at(source: Any, index: int, where: str) -> bytes:
    with _READING:
        return parse_example(source[index], where)["image"][0]
