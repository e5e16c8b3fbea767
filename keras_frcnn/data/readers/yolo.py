"""YOLO text, with the Ultralytics `data.yaml` or Darknet's list of names."""

import functools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from keras_frcnn.data.entries import Entry, class_name, enclose
from keras_frcnn.data.folders import parts, shared_depth
from keras_frcnn.data.parsing import read_lines, read_yaml
from keras_frcnn.data.splits import split_name
from keras_frcnn.errors import InputError

_NAME_FILES = ("classes.txt", "_classes.txt", "_darknet.labels", "labels.txt", "names.txt")
_LABEL_LINE = re.compile(r"^[ \t]*\d+(\.0*)?(,?[ \t]+[-+.,\deE]+){4,}[ \t]*(#.*)?$", re.MULTILINE)


@dataclass(frozen=True)
class Description:
    """A `data.yaml`, or a plain list of class names."""

    file: str
    names: dict[int, str]
    has_keypoints: bool = False
    places: list[tuple[str, str]] = field(
        default_factory=list
    )  # A split, and a folder or list of its images.
    missing: list[str] = field(default_factory=list)

    @functools.cached_property
    def classes(self) -> list[str]:
        return [self.names[index] for index in sorted(self.names)]


def is_yaml(path: str) -> bool:
    return path.lower().endswith((".yaml", ".yml"))


def is_description(path: str) -> bool:
    name = os.path.basename(path).lower()
    return is_yaml(name) or name.endswith(".names") or name in _NAME_FILES


def has_label_line(text: str) -> bool:
    return _LABEL_LINE.search(text[:100_000].replace("\r", "\n")) is not None


def read_description(path: str) -> Description | None:
    """None for a YAML file about something else."""
    if not is_yaml(path):
        return Description(
            path, {index: class_name(line) for index, (_, line) in enumerate(read_lines(path))}
        )
    document = read_yaml(path)
    document = (
        {key.strip().lower(): value for key, value in document.items()} if isinstance(document, dict) else {}
    )
    names = document.get("names")
    if not names:
        if os.path.basename(path).lower() == "data.yaml":
            raise InputError(f"{path}: has no `names`")
        return None
    if isinstance(names, list):
        names = dict(enumerate(names))
    if not isinstance(names, dict) or not all(
        str(index).isdecimal() and isinstance(name, str) for index, name in names.items()
    ):
        raise InputError(f"{path}: `names` must be a list of class names, or a map from 0, 1, ... to them")
    if (count := str(document.get("nc", ""))).isdecimal() and int(count) != len(names):
        raise InputError(f"{path}: `nc` is {count}, but `names` has {len(names)}")
    names = {int(index): class_name(name) for index, name in names.items()}
    description = Description(path, names, "kpt_shape" in document)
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


def choose_description(folder: str, descriptions: Sequence[Description]) -> Description | None:
    """The one that names the classes of the label files in `folder`."""

    def rank(item: Description) -> tuple:
        is_usual = os.path.basename(item.file).lower() in ("data.yaml", "obj.names", "classes.txt")
        home = os.path.dirname(item.file)
        depth = shared_depth(home, folder)
        return depth == len(parts(home)), is_yaml(item.file), depth, is_usual

    best = max(descriptions, key=rank, default=None)
    for item in descriptions:
        if best and rank(item) == rank(best) and item.names != best.names:
            raise InputError(f"{best.file} and {item.file} name different classes; keep or give only one")
    return best


def read_yolo(path: str, text: str, description: Description | None) -> Entry:
    entry = Entry(path, alone=True, relative=True, classes=description.classes if description else ())
    lines = [(row, line.partition("#")[0].split()) for row, line in enumerate(text.splitlines(), 1)]
    if any(words for _, words in lines) and not has_label_line(text):
        raise InputError(f"{path}: no line is `class x y width height`, in numbers")
    for row, words in lines:
        if not words or (values := entry.numbers(row, [word.rstrip(",") for word in words])) is None:
            continue
        index, *points = values
        # A sixth value is a score or a track id. Keypoints are told from outlines by their flag, 2.
        is_pose = (description and description.has_keypoints) or 2 in points[6::3]
        if len(points) in (4, 5) or (is_pose and len(points) > 4):
            x, y, width, height = points[:4]
            box = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
        elif len(points) >= 6 and len(points) % 2 == 0:
            box = enclose(points)
        else:
            message = f"{len(words)} values are neither `class x y width height` nor an outline; left out"
            entry.report("unreadable box", message, row)
            continue
        if max(box) > 2:
            entry.report("unreadable box", "YOLO coordinates run from 0 to 1, not in pixels; left out", row)
        elif not index.is_integer() or index < 0:
            entry.report("no class", f"{words[0]} is not a class number; the box is left out", row)
        elif description is None:
            entry.add(row, int(index), box)
        elif int(index) in description.names:
            entry.add(row, description.names[int(index)], box)
        else:
            entry.report("no class", f"{description.file} has no class {words[0]}; the box is left out", row)
    return entry
