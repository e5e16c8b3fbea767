"""One entry for each image, where several files or formats speak of it."""

import logging
import os
from collections import Counter, defaultdict
from dataclasses import replace

from keras_frcnn.data.entries import Entry, note
from keras_frcnn.data.folders import fold, own_key, shared_depth, stem_key, suffix
from keras_frcnn.data.formats import FORMATS, NOT_READ, VOC, Contents
from keras_frcnn.data.problems import BROKEN, Problem

logger = logging.getLogger(__name__)
Chosen = dict[object, Entry]  # By image.


def merge(contents: Contents) -> tuple[str, list[Entry], list[Entry]]:
    """The format that labels most images; an entry for each image; and entries that only carry problems."""
    counts = {name: len({e.image for e in entries} - {None}) for name, entries in contents.entries.items()}
    main, *others = sorted((name for name in FORMATS if counts[name]), key=lambda name: -counts[name])
    chosen: Chosen = {}
    repeats, notes = [], []
    for entry in contents.entries[main]:
        if entry.image is None:
            if entry.wants_image:
                name = entry.image_name or "its image"
                entry.report("missing image", f"{name} is not there; its boxes are left out")
            notes.append(entry)
        elif (first := chosen.setdefault(entry.image, entry)) is not entry:
            if entry.id is not None and (entry.file, entry.image_name) == (first.file, first.image_name):
                entry.report("listed twice", f"{entry.image_name} has the ids {first.id} and {entry.id}")
                repeats.append(entry)
            else:
                chosen[entry.image] = _settle(first, entry)
    for failure in [failure for failure in contents.failures if main == VOC and _is_blank_xml(failure)]:
        contents.failures.remove(failure)
        failure.problems = (
            Problem("empty file", failure.file, "the file is empty; its image is background"),
        )
        chosen.setdefault(failure.image, failure)
    for name in others:
        notes += _add_other_format(chosen, contents.entries[name])
    if others:
        logger.info("Found %s, and also %s. Where they overlap, the first is used.", main, ", ".join(others))
    return main, [*chosen.values(), *repeats], notes + _failures_that_matter(contents, chosen)


def _is_blank_xml(failure: Entry) -> bool:
    return (
        bool(failure.image)
        and suffix(failure.file) == ".xml"
        and os.path.getsize(failure.file) <= len("\r\n")
    )


def _settle(first: Entry, second: Entry) -> Entry:
    """One entry of two in the same format for the same image."""
    if first.file == second.file and fold(first.image_name) == fold(second.image_name):
        first.names += second.names
        first.values += second.values
        first.problems += second.problems
        return first

    def claim(entry: Entry) -> tuple:
        image = str(entry.image)
        is_named = entry.alone and own_key(entry.file) == stem_key(image)
        depth = shared_depth(os.path.dirname(entry.file), image)
        return is_named, depth, image.endswith(entry.image_name)

    if claim(second) > claim(first):
        first, second = second, first
    if sorted(first.labelled_boxes()) == sorted(second.labelled_boxes()):
        first.splits |= second.splits
    elif claim(first) == claim(second):
        first.splits |= second.splits
        first.report(BROKEN, f"{second.file} has other boxes for {first.image}; keep or give only one file")
    else:
        first.report("labelled twice", f"{second.file} has other boxes for {first.image}, which are left out")
    return first


def _add_other_format(chosen: Chosen, entries: list[Entry]) -> list[Entry]:
    """Takes splits from a second format, and the labels of neighbouring images that the first lacks."""
    classes = {name for entry in chosen.values() for name in entry.names}
    is_related = not classes.isdisjoint(name for entry in entries for name in entry.names)
    folders = {os.path.dirname(str(image)) for image in chosen}
    unused: Counter[str] = Counter()
    splits: dict[Entry, frozenset[str]] = defaultdict(frozenset)
    for entry in entries:
        if first := chosen.get(entry.image):
            splits[first] |= entry.splits
            if is_related and sorted(first.names) != sorted(entry.names):
                message = f"{entry.file} has other objects for {entry.image}, which are left out"
                first.report("labelled twice", message)
        elif entry.image and is_related and os.path.dirname(str(entry.image)) in folders:
            chosen[entry.image] = entry
        elif entry.image:
            unused[entry.file] += 1
    for first, found in splits.items():
        first.splits = first.splits or found
    reason = "in another format than the rest, with other classes or in other folders"
    return [note(NOT_READ, file, f"labels for {count} images {reason}") for file, count in unused.items()]


def _failures_that_matter(contents: Contents, chosen: Chosen) -> list[Entry]:
    """A broken file stops the loading only if it is of the kind that holds this set's labels."""
    suffixes = {suffix(entry.file) for entry in chosen.values()}
    notes = []
    for failure in contents.failures:
        problem, kind = failure.problems[0], suffix(failure.file)
        if problem.kind == BROKEN and kind in suffixes and (failure.image or kind != ".txt"):
            notes.append(failure)
        elif problem.kind == BROKEN or kind in suffixes or failure.image:
            notes.append(replace(failure, problems=(replace(problem, kind=NOT_READ),)))
    return notes
