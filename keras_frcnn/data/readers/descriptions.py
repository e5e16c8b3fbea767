"""The files that name numbered classes: Ultralytics' `data.yaml`, Label Studio's notes, and plain lists."""

import functools
import os
from dataclasses import dataclass, field

from keras_frcnn.data.entries import class_name
from keras_frcnn.data.folders import parts
from keras_frcnn.data.parsing import read_json, read_text, read_yaml
from keras_frcnn.data.splits import split_name
from keras_frcnn.errors import InputError

NOTES = "notes.json"
_NAME_FILES = ("classes.txt", "_classes.txt", "_darknet.labels", "labels.txt", "names.txt", NOTES)


@dataclass(frozen=True)
class Description:
    """What one such file says. Only a `data.yaml` has more than names, and it may lack those."""

    file: str
    names: dict[int, str]
    has_keypoints: bool | None = None  # None where the file does not say.
    places: list[tuple[str, str]] = field(default_factory=list)  # A split, and its folder or list of images.
    missing: list[str] = field(default_factory=list)

    @functools.cached_property
    def classes(self) -> list[str]:
        return [self.names[index] for index in sorted(self.names)]


def is_yaml(path: str) -> bool:
    return path.lower().endswith((".yaml", ".yml"))


def is_description(path: str) -> bool:
    name = os.path.basename(path).lower()
    return is_yaml(name) or name.endswith(".names") or name in _NAME_FILES


def read_description(path: str) -> Description | None:
    """None for a YAML or JSON file about something else."""
    if is_yaml(path):
        return _read_data_yaml(path)
    if path.lower().endswith(".json"):
        return _read_notes(path)
    names = [class_name(line) for line in read_text(path).rstrip().splitlines()]
    if "" in names:
        raise InputError(
            f"{path}: line {names.index('') + 1} is blank, and tools differ on whether it takes a class "
            "number; remove it, or write a name there"
        )
    return Description(path, dict(enumerate(names)))


def _read_notes(path: str) -> Description | None:
    document = read_json(path)
    try:
        return Description(
            path, {int(item["id"]): class_name(item["name"]) for item in document["categories"]}
        )
    except KeyError, TypeError, ValueError:
        return None


def _read_data_yaml(path: str) -> Description | None:
    document = read_yaml(path)
    document = {k.strip().lower(): v for k, v in document.items()} if isinstance(document, dict) else {}
    names = document.get("names") or {}
    if not names and not ("nc" in document and "train" in document):
        if os.path.basename(path).lower() != "data.yaml":
            return None
        if "train" not in document:
            raise InputError(f"{path}: has no `names`")
    if isinstance(names, list):
        names = dict(enumerate(names))
    if not isinstance(names, dict) or not all(
        str(index).isdecimal() and isinstance(name, str) for index, name in names.items()
    ):
        raise InputError(f"{path}: `names` must be a list of class names, or a map from 0, 1, ... to them")
    if names and (count := str(document.get("nc", ""))).isdecimal() and int(count) != len(names):
        raise InputError(f"{path}: `nc` is {count}, but `names` has {len(names)}")
    names = {int(index): class_name(name) for index, name in names.items()}
    has_outlines = document.get("task") in ("segment", "obb")
    description = Description(
        path, names, True if "kpt_shape" in document else False if has_outlines else None
    )
    base = document.get("path")
    for key in ("train", "val", "valid", "validation", "test"):
        value = document.get(key) or []
        for written in value if isinstance(value, list) else [value]:
            if not isinstance(written, str) or written in ("null", "~", "None", ""):
                continue
            if place := _locate(written, base if isinstance(base, str) else "", os.path.dirname(path)):
                description.places.append((split_name(key), place))
            else:
                description.missing.append(f"`{key}` names {written}, which is not there")
    return description


def _locate(written: str, base: str, folder: str) -> str | None:
    """Exports keep paths of the machine that made them, and Roboflow's start with a `..` too many."""
    written, base = (os.path.expanduser(text.strip().replace("\\", "/")) for text in (written, base))
    steps = parts(os.path.join(base, written))
    # Never so short a tail that `train/images` and `valid/images` both become `images`.
    shortest = min(2, len([step for step in parts(written) if step != ".."]))
    tails = [os.path.join(folder, *steps[start:]) for start in range(len(steps) - shortest + 1)]
    inside = [tail for tail in tails if ".." not in parts(tail)]
    as_written = [os.path.join(start, base, written) for start in (folder, os.path.dirname(folder))]
    last = [os.path.join(folder, steps[-1])] if steps and steps[-1].lower() != "images" else []
    order = as_written[:1] + inside if base and not os.path.isabs(base) else inside + as_written[:1]
    return next((os.path.normpath(p) for p in order + as_written[1:] + last if os.path.exists(p)), None)
