"""COCO JSON."""

import math
from collections.abc import Iterable
from typing import Any

from keras_frcnn.data.entries import AREA, COLUMNS, Entry, class_name, declared_size, is_set, mark_if_relative
from keras_frcnn.data.readers.shapes import around_rectangle, around_turned_box, enclose, from_corner
from keras_frcnn.data.records import CROWD, DIFFICULT
from keras_frcnn.errors import InputError

# COCO's download has these beside `instances_*`, on the same images.
OTHER_TASKS = ("captions_", "person_keypoints_", "stuff_", "panoptic_", "image_info_")
_MASK, _OUTLINE = "mask", "outline"
_CORNER_MODES, _TURNED_MODE = (0, 2), 4  # Values of detectron2's `bbox_mode`.


def drop_outlines(item: dict) -> dict:
    """A JSON hook. Outlines are most of a COCO file: keeping only their kind saves gigabytes."""
    if (shape := item.get("segmentation")) and item.get("bbox") not in (None, [], [0, 0, 0, 0]):
        item["segmentation"] = _MASK if isinstance(shape, dict) else _OUTLINE
    return item


def read_coco(path: str, document: dict) -> list[Entry]:
    annotations = document.get("annotations") or []
    used = {_key(id_) for id_ in {item.get("category_id") for item in annotations}}
    categories = sorted(document.get("categories") or [], key=lambda item: _order(_key(item["id"])))
    names = _by_id(path, "category", categories, [_name(item) for item in categories])
    if nameless := [id_ for id_, name in names.items() if not name and id_ in used]:
        raise InputError(f"{path}: the category with the id {nameless[0]!r} has boxes, but no name")
    category_ids = {_name(item): item["id"] for item in reversed(categories)}
    # Roboflow lists a parent of all classes under id 0. Such a one becomes a class only if it has boxes.
    parents = {
        item.get("supercategory") for item in categories if item.get("supercategory") != item.get("name")
    }
    classes = [name for id_, name in names.items() if id_ in used or not (id_ == 0 or name in parents)]
    # Label Studio declares the size of the stored pixels, but its boxes are on the upright photo.
    info = document.get("info")
    is_label_studio = isinstance(info, dict) and info.get("contributor") == "Label Studio"

    entries = [
        Entry(
            path,
            str(
                next(filter(None, map(image.get, ("file_name", "filename", "coco_url", "path"))), image["id"])
            ),
            declared_size(image.get("width"), image.get("height")),
            is_upright=is_label_studio,
            id=image["id"],
            classes=classes,
            category_ids=category_ids,
        )
        for image in document["images"]
    ]
    images = _by_id(path, "image", document["images"], entries)
    strays = Entry(path)
    for row, item in enumerate(annotations, 1):
        entry = images.get(_key(item.get("image_id")))
        name = names.get(_key(item.get("category_id")))
        if entry is None:
            message = f"no image has the id {item.get('image_id')!r}; the box is left out"
            strays.report("unknown image", message, row)
            continue
        name = name or entry.without_class(row, f"no named category has the id {item.get('category_id')!r}")
        _add_annotation(entry, row, name, item)
    if not any("bbox_mode" in item for item in annotations[:1]):
        refuse_corners(path, entries)
    mark_if_relative(entries)
    return [*entries, strays]


def refuse_corners(path: str, entries: Iterable[Entry]) -> None:
    """Raises InputError where each `bbox`, read as a corner and a size, makes more sense as two corners."""
    count = outside = same_area = 0
    for entry in entries:
        for start in range(0, len(entry.values), COLUMNS):
            x, y, xmax, ymax = entry.values[start : start + 4]
            third, fourth = xmax - x, ymax - y
            if third <= x or fourth <= y:
                return
            count += 1
            width, height = entry.size or (math.inf, math.inf)
            outside += (xmax > width + 1 or ymax > height + 1) and third <= width and fourth <= height
            same_area += min(x, y) > 1 and abs((third - x) * (fourth - y) - entry.values[start + AREA]) < 0.5
    if 2 * same_area > count or outside >= max(3, count / 4):
        evidence = "its areas are those of" if 2 * same_area > count else "its boxes fit their images only as"
        raise InputError(
            f"{path}: `bbox` must be [x, y, width, height], but {evidence} [xmin, ymin, xmax, ymax]"
        )


def _name(category: dict) -> str:
    return class_name(name) if isinstance(name := category.get("name"), str | int | float) else ""


def _add_annotation(entry: Entry, row: int, name: str, item: dict) -> None:
    ignore = CROWD if is_set(item.get("iscrowd")) else 0
    attributes = item["attributes"] if isinstance(item.get("attributes"), dict) else {}
    shape = item.get("segmentation")
    if ignore and "occluded" in attributes and (shape == _MASK or isinstance(shape, dict)):
        # CVAT sets `iscrowd` on every mask. A crowd is what its user marked as one.
        ignore = CROWD if is_set(attributes.get("is_crowd") or attributes.get("iscrowd")) else 0
    if not ignore and is_set(item.get("ignore") or item.get("difficult")):
        ignore = DIFFICULT
    if entry.is_upright and shape == _OUTLINE:
        entry.stretched_rows += (row,)
    degrees = 0 if shape else attributes.get("rotation")  # An outline's box is already around the turn.
    if not (degrees or "bbox_mode" in item or (isinstance(shape, list | dict) and shape)):
        try:  # Plain numbers, as nearly always, take half the time this way.
            x, y, width, height = item["bbox"]
            entry.values.fromlist([x, y, x + width, y + height, ignore, row, item.get("area", math.nan)])
            entry.names.append(name)
            return
        except KeyError, TypeError, ValueError, OverflowError:
            pass
    if corners := _unusual_corners(entry, row, item, degrees or 0):
        area = item.get("area")
        entry.add(row, name, corners, ignore, area if isinstance(area, int | float) else math.nan)


def _unusual_corners(entry: Entry, row: int, item: dict, degrees: Any) -> list[float] | None:
    box, shape, mode = item.get("bbox"), item.get("segmentation"), item.get("bbox_mode")
    if isinstance(shape, dict) and shape:
        return _around_mask(shape)
    if isinstance(shape, list) and shape:
        outlines = shape if isinstance(shape[0], list) else [shape]
        points = entry.numbers(row, [value for outline in outlines for value in outline])
        return points and enclose(points)
    if not isinstance(box, list) or len(box) != (5 if mode == _TURNED_MODE else 4):
        entry.report_unreadable(row, f"bbox is {box!s:.80}, not [x, y, width, height]")
        return None
    if not (values := entry.numbers(row, [*box, degrees])):
        return None
    if mode == _TURNED_MODE:
        return around_rectangle(*[*values[:4], math.radians(values[4])])
    are_corners = mode in _CORNER_MODES or "XYXY" in str(mode)
    return around_turned_box(values[:4] if are_corners else from_corner(*values[:4]), values[4])


def _around_mask(mask: dict) -> list[float]:
    """The box around a run-length mask, whose counts may be a list or COCO's compressed text."""
    from faster_coco_eval.core import mask as masks

    height, width = map(int, mask["size"])
    if min(height, width) < 1:
        raise ValueError(f"a mask has the size {mask['size']}")
    encoded = {"size": [height, width], "counts": mask["counts"]}
    if isinstance(mask["counts"], list):
        encoded = masks.frPyObjects(encoded, height, width)
    return from_corner(*masks.toBbox(encoded).tolist())


def _key(id_: Any) -> Any:
    """Scripts write the same id as 7 in one list and "7" in another."""
    return int(id_) if type(id_) is str and id_.isdecimal() and id_ == str(int(id_)) else id_


def _order(id_: Any) -> tuple[bool, Any]:
    return isinstance(id_, str), id_


def _by_id(path: str, kind: str, items: list[dict], values: list) -> dict:
    table: dict = {}
    for item, value in zip(items, values, strict=True):
        if table.setdefault(_key(item["id"]), value) != value:
            raise InputError(
                f"{path}: the {kind} id {item['id']!r} is used twice, so its boxes are ambiguous"
            )
    return table
