"""Tells each file's format from its content, and reads it."""

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tqdm import tqdm

from keras_frcnn.data.entries import Entry, NotAnnotations, note
from keras_frcnn.data.folders import is_image, suffix
from keras_frcnn.data.parsing import read_json, read_text, read_xml
from keras_frcnn.data.problems import Problem
from keras_frcnn.data.readers import coco, cvat, labelme, table, tfrecord, voc, yolo
from keras_frcnn.data.splits import split_in
from keras_frcnn.errors import InputError

# Where two formats label equally many images, the earlier is used: it is less likely to be a conversion.
FORMATS = ("VOC XML", "CVAT XML", "COCO JSON", "LabelMe JSON", "YOLO text", "CSV", "TFRecord")
VOC, CVAT, COCO, LABELME, YOLO, TABLE, TFRECORD = FORMATS
NOT_READ = "not read"
_ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar", ".xlsx", ".xls", ".ods")


@dataclass
class Contents:
    """Everything that was read from a set of files."""

    entries: dict[str, list[Entry]] = field(default_factory=lambda: {name: [] for name in FORMATS})
    failures: list[Entry] = field(default_factory=list)  # Files that are broken, or hold something else.
    lists: list[str] = field(default_factory=list)  # Text files that name the images of a split.
    descriptions: list[yolo.Description] = field(default_factory=list)  # Those that YOLO labels use.

    @contextlib.contextmanager
    def reading(self, path: str) -> Iterator[None]:
        try:
            yield
            return
        except NotAnnotations as error:
            problem = Problem(NOT_READ, path, str(error))
        except InputError as error:
            problem = Problem.broken(path, error)
        except (KeyError, TypeError, AttributeError, ValueError, OverflowError) as error:
            # Sound JSON or XML of the wrong shape can fail at any look-up in a reader.
            reason = f"{error} is missing" if isinstance(error, KeyError) else error
            problem = Problem.broken(path, InputError(f"not laid out as its format asks: {reason}"))
        self.failures.append(Entry(path, alone=True, problems=(problem,)))


def read_files(files: Sequence[str], descriptions: Sequence[str], insist: bool = False) -> Contents:
    """Reads all that look like annotations. With `insist`, any other file is tried as a table."""
    contents = Contents()
    has_instances = any(os.path.basename(path).startswith("instances_") for path in files)
    texts: dict[str, dict[str, str]] = defaultdict(dict)
    for path in tqdm(files, "Reading labels", unit=" files", delay=2, leave=False, disable=None):
        kind, name = suffix(path), os.path.basename(path).lower()
        if is_image(path) or tfrecord.is_tfrecord(name):
            continue
        with contents.reading(path):
            if kind == ".xml":
                _read_xml(path, contents)
            elif kind == ".json":
                if not (has_instances and name.startswith(coco.OTHER_TASKS)):
                    _read_json(path, contents)
            elif kind == ".txt" and not name.startswith(("readme", "_readme", "license", "requirements")):
                if not _read_list_or_table(path, text := read_text(path), contents):
                    texts[os.path.dirname(path)][path] = text
                    if insist and not yolo.has_label_line(text):
                        contents.entries[TABLE] += table.read_table(path, text)
            elif kind in _ARCHIVES:
                raise NotAnnotations("this is an archive or a workbook; unpack it, or save it as CSV")
            elif kind in (".csv", ".tsv") or (insist and not yolo.is_description(path)):
                contents.entries[TABLE] += table.read_table(path, read_text(path))
    _read_yolo(texts, descriptions, contents)
    # Records beside other annotations were made from them, and would bring every image a second time.
    if not any(contents.entries.values()):
        for path in filter(tfrecord.is_tfrecord, files):
            with contents.reading(path):
                contents.entries[TFRECORD] += tfrecord.read_tfrecord(path)
    return contents


def image_sets_home(path: str) -> str:
    """The devkit folder whose `ImageSets` holds this list; empty for any other file."""
    match = re.fullmatch(r"(.*[/\\])imagesets([/\\][^/\\]+){1,2}", path, re.IGNORECASE)
    return match[1] if match else ""


def _read_xml(path: str, contents: Contents) -> None:
    root = read_xml(path)
    if root.tag == "annotations" and any(root.find(tag) is not None for tag in ("image", "track", "meta")):
        contents.entries[CVAT] += cvat.read_cvat(path, root)
    elif root.tag == "annotation" or root.find("object/bndbox") is not None:
        contents.entries[VOC] += voc.read_voc(path, root)
    else:
        raise NotAnnotations(f"its root is <{root.tag}>, not VOC's <annotation> or CVAT's <annotations>")


def _read_json(path: str, contents: Contents) -> None:
    document = read_json(path, coco.drop_outlines)
    keys = document.keys() if isinstance(document, dict) else set()
    if "images" in keys and keys & {"annotations", "categories"}:
        contents.entries[COCO] += coco.read_coco(path, document)
    elif "shapes" in keys:
        contents.entries[LABELME] += labelme.read_labelme(path, document)
    else:
        raise NotAnnotations(
            "it has neither COCO's `images` and `annotations` nor LabelMe's `shapes`; export it as COCO"
        )


def _read_list_or_table(path: str, text: str, contents: Contents) -> bool:
    if image_sets_home(path):
        contents.lists.append(path)
        return True
    if yolo.has_label_line(text):
        return False
    if re.search(r"([,;\t|].*){5}", text[:2000]):
        with contextlib.suppress(NotAnnotations):
            contents.entries[TABLE] += table.read_table(path, text)
            return True
    if text.strip() and split_in([os.path.basename(path)]):
        contents.lists.append(path)
        return True
    return yolo.is_description(path)


def _read_yolo(texts: dict[str, dict[str, str]], paths: Sequence[str], contents: Contents) -> None:
    folders = [folder for folder, files in texts.items() if any(map(yolo.has_label_line, files.values()))]
    if not folders:
        return
    descriptions: list[yolo.Description] = []
    for path in paths:
        try:
            descriptions += filter(None, [yolo.read_description(path)])
        except InputError:
            if os.path.basename(path).lower().startswith(("data", "obj", "classes")) or len(paths) == 1:
                raise
    for folder, files in texts.items():
        if folder not in folders and any(text.strip() for text in files.values()):
            continue
        description = yolo.choose_description(folder, descriptions)
        if description and description not in contents.descriptions:
            contents.descriptions.append(description)
        for path, text in files.items():
            with contents.reading(path):
                contents.entries[YOLO].append(yolo.read_yolo(path, text, description))
        if description is None:
            message = "there is no data.yaml, obj.names or classes.txt, so classes go by their numbers"
            contents.entries[YOLO].append(note("no class names", folder, message))
