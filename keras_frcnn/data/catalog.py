"""From a path to its entries: one for each image, found on disk and placed in its splits."""

import functools
import logging
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from keras_frcnn.data import folders
from keras_frcnn.data.entries import Entry
from keras_frcnn.data.folders import ImageIndex, fold, is_image, list_files, suffix
from keras_frcnn.data.formats import FORMATS, NOT_READ, YOLO, Contents, read_files
from keras_frcnn.data.layouts import SplitLayout, listed_names
from keras_frcnn.data.problems import BROKEN, refuse_broken
from keras_frcnn.data.readers import yolo
from keras_frcnn.data.records import is_ignore_region
from keras_frcnn.errors import InputError

logger = logging.getLogger(__name__)
NO_IMAGES = "no images"


@dataclass
class Catalog:
    """All of a data set, whichever split is wanted, so that every split has the same classes."""

    path: str
    entries: list[Entry]
    notes: list[Entry]  # Those with no image to go with their problems.
    has_images: bool = True

    @functools.cached_property
    def splits(self) -> frozenset[str]:
        return frozenset().union(*{entry.splits for entry in self.entries})

    @functools.cached_property
    def classes(self) -> tuple[str, ...]:
        """In the order that the files declare, training files first; the rest by name."""
        ordered = sorted(self.entries, key=lambda entry: "train" not in entry.splits)
        declared = {id(entry.classes): entry.classes for entry in ordered}.values()
        found = {name for entry in self.entries for name in entry.names}
        rest = sorted(found, key=lambda name: (len(name) if name.isdecimal() else 999, name))
        names = dict.fromkeys([*(name for names in declared for name in names), *rest])
        return tuple(name for name in names if name and not is_ignore_region(name))


def read_catalog(path: str, images: str | None) -> Catalog:
    if not os.path.exists(path):
        raise InputError(f"{path}: no such file or folder")
    if images is not None and not os.path.isdir(images):
        raise InputError(f"{images}: no such folder of images")
    path, images = os.path.abspath(path), images and os.path.abspath(images)
    if suffix(path) in (".names", ".data", ".labels") or os.path.basename(path).lower() == "classes.txt":
        path = os.path.dirname(path)
    root = path if os.path.isdir(path) else os.path.dirname(path)
    is_lone = path != root and not yolo.is_yaml(path)
    files, descriptions = _gather(path, root)
    contents = read_files(files, descriptions, insist=is_lone)
    if is_lone and contents.lists:  # Darknet's train.txt stands for the labels of the images that it lists.
        return _listed_only(path, images)
    if not any(contents.entries.values()):
        _refuse(path, contents)

    @functools.cache
    def pictures() -> list[str]:
        listed = list_files(images or root) if images or is_lone else files
        return list(filter(is_image, listed))

    everything = [entry for entries in contents.entries.values() for entry in entries] + contents.failures
    searched = _find_images(everything, root, images, pictures)
    has_images = any(entry.image for entries in contents.entries.values() for entry in entries)
    if not has_images:
        _stand_in_for_images(path, contents)
    layout = SplitLayout(root, images, contents, everything)
    for entry in everything:
        entry.splits = entry.splits or layout.splits_of(entry, use_file_name=not is_lone)
    name, entries, notes = _one_entry_per_image(contents)
    if not has_images:
        notes.append(Entry(path))
        notes[-1].report(NO_IMAGES, _no_images_message(entries[0]))
    elif not is_lone:
        claimed = {fold(entry.image) for entry in everything if isinstance(entry.image, str)}
        unlabelled = [image for image in searched() if fold(image) not in claimed]
        _add_unlabelled(unlabelled, name == YOLO, layout, entries, notes)
    if is_lone and len({entry.splits for entry in entries}) == 1:
        for entry in entries:
            entry.splits = frozenset()
    return Catalog(path, entries, notes + layout.notes, has_images)


def _gather(path: str, root: str) -> tuple[list[str], list[str]]:
    """The files to read, and those that may name YOLO's classes."""
    if yolo.is_yaml(path):
        description = yolo.read_description(path)
        if description is None:
            raise InputError(f"{path}: has no `names`, so it is not a YOLO data.yaml")
        files = _described_files(description, skip="") or list_files(root)
        return [file for file in files if is_image(file) or suffix(file) == ".txt"], [path]
    files = list_files(root) if path == root else [path]
    descriptions = list(filter(yolo.is_description, files))
    for file in filter(yolo.is_yaml, descriptions):
        try:
            description = yolo.read_description(file)
        except InputError:
            continue  # It is refused later, if it turns out to matter.
        if description and not any(map(is_image, files)):
            files = sorted({*files, *_described_files(description, skip=root)})
    above = root if path != root else os.path.dirname(root)
    for _ in range(3):
        if any(not yolo.is_yaml(file) or "data" in os.path.basename(file) for file in descriptions):
            break
        if any(suffix(file) == ".txt" for file in files) and os.access(above, os.R_OK):
            descriptions += filter(yolo.is_description, list_files(above, recursive=False))
        above = os.path.dirname(above)
    return files, descriptions


def _described_files(description: yolo.Description, skip: str) -> list[str]:
    """The images and labels in the places that a data.yaml names."""
    places = set()
    for _, place in description.places:
        if os.path.isdir(place):
            places.add(place)
        else:
            listed = [Entry(place, name) for _, name in listed_names(place)]
            folders.find_as_written(listed, [os.path.dirname(description.file)])
            places |= {os.path.dirname(str(entry.image or place)) for entry in listed}
    places |= {yolo.label_folder(place) for place in places}
    return sorted({file for place in places - {skip} if os.path.isdir(place) for file in list_files(place)})


def _listed_only(path: str, images: str | None) -> Catalog:
    is_voc = os.path.basename(os.path.dirname(os.path.dirname(path))).lower() == "imagesets"
    catalog = read_catalog(os.path.normpath(os.path.join(path, "../../.." if is_voc else "..")), images)
    split = SplitLayout.list_name(path)
    entries = [replace(entry, splits=frozenset()) for entry in catalog.entries if split in entry.splits]
    notes = [note for note in catalog.notes if not note.splits or split in note.splits]
    listed = Catalog(path, entries, notes, catalog.has_images)
    listed.classes = catalog.classes
    return listed


def _refuse(path: str, contents: Contents) -> None:
    problems = [problem for failure in contents.failures for problem in failure.problems]
    refuse_broken(problems)
    if problems and problems[0].file == path:
        raise InputError(str(problems[0]))
    reason = f". {problems[0]}" if problems else ""
    raise InputError(f"{path}: no annotations found (the formats read are {', '.join(FORMATS)}){reason}")


def _find_images(
    entries: Sequence[Entry], root: str, images: str | None, pictures: Callable[[], list[str]]
) -> Callable[[], list[str]]:
    """Sets each entry's `image`, and returns what lists the images among which they were found."""

    def search(files: Callable[[], list[str]]) -> None:
        if missing := [entry for entry in entries if not entry.image and (entry.alone or entry.image_name)]:
            index = ImageIndex(files())
            for entry in missing:
                index.find(entry)

    bases = [images] if images else [root, os.path.dirname(root)]
    folders.find_as_written((entry for entry in entries if not entry.alone), bases[:1], not images)
    search(pictures)
    if not images and not any(entry.image for entry in entries):
        folders.find_as_written((entry for entry in entries if not entry.alone), bases)
        pictures = functools.cache(lambda: list(filter(is_image, folders.list_nearby(root))))
        search(pictures)
    folders.find_as_written(entries, bases[:1], not images)
    for entry in entries:
        entry.image = entry.image or entry.embedded
    return pictures


def _no_images_message(example: Entry) -> str:
    name = example.image_name or f"the one for {os.path.basename(example.file)}"
    return f"none of its images was found, such as {name}; name their folder with --images"


def _stand_in_for_images(path: str, contents: Contents) -> None:
    """Labels that declare their images' sizes are of use without them, to score detections against."""
    entries = [e for entries in contents.entries.values() for e in entries if e.alone or e.image_name]
    if not entries:
        raise InputError(f"{path}: lists no images")
    if not all(entry.size for entry in entries):
        raise InputError(f"{path}: {_no_images_message(entries[0])}")
    for entry in entries:
        entry.image = os.path.join(os.path.dirname(entry.file), entry.image_name)


def _one_entry_per_image(contents: Contents) -> tuple[str, list[Entry], list[Entry]]:
    """The format that labels most images, its entries (with other formats' where it has none), and notes."""
    counts = {name: len({e.image for e in entries} - {None}) for name, entries in contents.entries.items()}
    main, *others = sorted(FORMATS, key=lambda name: -counts[name])
    chosen: dict[object, Entry] = {}
    repeats, notes = [], []
    # Where two claim an image, the file that lies nearer to it has the better claim.
    for entry in contents.entries[main]:
        if entry.image is None:
            if entry.alone or entry.image_name:
                name = entry.image_name or "its image"
                entry.report(
                    "missing image", f"{name} is not there; its {len(entry.names)} boxes are left out"
                )
            notes.append(entry)
        elif (first := chosen.setdefault(entry.image, entry)) is not entry:
            if entry.file == first.file and entry.id is not None and entry.image_name == first.image_name:
                entry.report("listed twice", f"{entry.image_name} has the ids {first.id} and {entry.id}")
                repeats.append(entry)
            else:
                chosen[entry.image] = _settle(first, entry)

    classes = {name for entry in chosen.values() for name in entry.names}
    places = functools.cache(lambda: {os.path.dirname(str(image)) for image in chosen})
    for name in (name for name in others if counts[name]):
        is_related = not classes.isdisjoint(label for e in contents.entries[name] for label in e.names)
        unused: dict[str, int] = defaultdict(int)
        borrowed: dict[Entry, frozenset[str]] = defaultdict(frozenset)
        for entry in (entry for entry in contents.entries[name] if entry.image):
            if first := chosen.get(entry.image):
                borrowed[first] |= entry.splits
                if is_related and len(first.names) != len(entry.names):
                    message = (
                        f"has {len(first.names)} boxes, which are used; {entry.file} has {len(entry.names)}"
                    )
                    first.report("labelled twice", f"{entry.image_name or entry.image} {message}")
            elif is_related and os.path.dirname(str(entry.image)) in places():
                chosen[entry.image] = entry
            else:
                unused[entry.file] += 1
        for first, splits in borrowed.items():
            first.splits = first.splits or splits
        for file, count in unused.items():
            notes.append(Entry(file))
            notes[-1].report(NOT_READ, f"{name} for {count} other images, in a set of {main}")
        logger.info("Found %s and %s. Where both label an image, the %s is used.", main, name, main)

    suffixes = {suffix(entry.file) for entry in chosen.values() if entry.file}
    for failure in contents.failures:
        (problem, *_), is_own_kind = failure.problems, suffix(failure.file) in suffixes
        if problem.kind == BROKEN and is_own_kind and (failure.image or suffix(failure.file) != ".txt"):
            notes.append(failure)
        elif problem.kind == BROKEN or is_own_kind or failure.image:
            notes.append(replace(failure, problems=(replace(problem, kind=NOT_READ),)))
    return main, [*chosen.values(), *repeats], notes


def _settle(first: Entry, second: Entry) -> Entry:
    """One entry of two in the same format for the same image."""
    if first.file == second.file and fold(first.image_name) == fold(second.image_name):
        first.names += second.names
        first.values += second.values
        first.problems += second.problems
        return first

    def claim(entry: Entry) -> tuple:
        image = str(entry.image)
        is_named = folders.stem_key(os.path.splitext(entry.file)[0]) == folders.stem_key(image)
        return is_named, folders.shared_depth(entry.file, image), image.endswith(entry.image_name)

    if claim(second) > claim(first):
        first, second = second, first
    if (first.names, first.corners()) == (second.names, second.corners()):
        first.splits |= second.splits
    else:
        first.report("labelled twice", f"{second.file} has other boxes for {first.image}, which are left out")
    return first


def _add_unlabelled(
    images: Sequence[str], is_yolo: bool, layout: SplitLayout, entries: list[Entry], notes: list[Entry]
) -> None:
    """Photos with no annotation: background by YOLO's convention, and otherwise skipped and counted."""
    places = {os.path.dirname(str(entry.image)) for entry in entries}
    for image in images:
        entry = Entry(image, image=image, alone=True)
        entry.splits = layout.splits_of(entry)
        if is_yolo and (os.path.dirname(image) in places or layout.in_labelled_folder(image, places)):
            entries.append(entry)
        elif os.path.dirname(image) in places or entry.splits or "segmentation" not in image.lower():
            entry.report("no annotation", "the image has no annotation, and is skipped")
            notes.append(entry)
