"""Which split each image is in, from lists of names, from a data.yaml, or from the names of folders."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence

from keras_frcnn.data.entries import Entry
from keras_frcnn.data.folders import ImageIndex, is_inside, list_files, parts, stem_key
from keras_frcnn.data.formats import Contents
from keras_frcnn.data.parsing import read_lines
from keras_frcnn.data.splits import split_in, split_name


def listed_names(path: str) -> list[tuple[int, str]]:
    return [(row, line.strip('"')) for row, line in read_lines(path) if not line.startswith("#")]


class SplitLayout:
    def __init__(self, root: str, images: str | None, contents: Contents, entries: Sequence[Entry]) -> None:
        self._roots = [root, images] if images else [root]
        self._folders: list[tuple[str, str]] = []
        self._by_stem: dict[str, list[tuple[str, str]]] = defaultdict(list)
        self._lists: list[tuple[str, str]] = []
        self._by_image: dict[object, set[str]] = defaultdict(set)
        self.notes: list[Entry] = []

        for description in contents.descriptions:
            if is_inside(description.file, root):
                for split, place in description.places:
                    (self._folders if os.path.isdir(place) else self._lists).append((split, place))
                for message in description.missing:
                    self.notes.append(Entry(description.file))
                    self.notes[-1].report("missing split", message)
        lists = contents.lists
        if not lists and os.path.isdir(beside := os.path.join(os.path.dirname(root), "ImageSets")):
            lists = [path for path in list_files(beside) if path.endswith(".txt")]
        has_main = any(parts(path)[-2].lower() == "main" for path in lists)
        described = bool(self._folders or self._lists)
        for path in lists:
            if "imagesets" in parts(path.lower())[-3:-1]:
                if not has_main or parts(path)[-2].lower() == "main":
                    self._read_image_set(path)
            elif not described:
                self._lists.append((self.list_name(path), path))
        self._entries = entries
        self.read_lists([entry.image for entry in entries if isinstance(entry.image, str)])

    @staticmethod
    def list_name(path: str) -> str:
        stem = os.path.splitext(os.path.basename(path))[0]
        return split_name(stem) if "imagesets" in parts(path.lower())[-3:-1] else split_in([stem]) or stem

    def read_lists(self, images: Sequence[str]) -> None:
        index = ImageIndex(set(images)) if self._lists else None
        for split, path in self._lists:
            for _, name in listed_names(path):
                assert index is not None
                index.find(line := Entry(path, name))
                if line.image:
                    self._by_image[line.image].add(split)
                else:  # Perhaps a background image, which has no entry yet.
                    self._by_stem[stem_key(name)].append((split, os.sep))

    def _read_image_set(self, path: str) -> None:
        lines = listed_names(path)
        # `dog_train.txt` says of every image whether it has a dog: 1, 0 or -1.
        if lines and "_" in os.path.basename(path) and re.search(r"\s(-1|0|1)$", lines[0][1]):
            return
        home = path[: path.lower().rindex("imagesets")]
        for _, name in lines:
            self._by_stem[stem_key(name)].append((self.list_name(path), home))

    def splits_of(self, entry: Entry, use_file_name: bool = True) -> frozenset[str]:
        image = entry.image if isinstance(entry.image, str) else ""
        if self._by_stem or self._by_image or self._folders:
            stems = {stem_key(image), stem_key(os.path.splitext(entry.file)[0]) if entry.alone else ""}
            found = {
                *self._by_image.get(image, ()),
                *(split for split, place in self._folders if is_inside(image, place)),
                *(
                    s
                    for stem in stems
                    for s, home in self._by_stem.get(stem, ())
                    if is_inside(entry.file, home)
                ),
            }
            if found or (image and self._folders):
                return frozenset(found)
        is_named = use_file_name and not (entry.alone and entry.image)
        for path in (entry.file if is_named else os.path.dirname(entry.file), image.rpartition(os.sep)[0]):
            for root in self._roots:
                if is_inside(path, root) and (split := split_in(parts(path[len(root) :]))):
                    return frozenset([split])
        return frozenset()

    def in_labelled_folder(self, image: str, places: set[str]) -> bool:
        """Whether the image lies in a split's folder that has labelled images too."""
        return any(
            is_inside(image, folder) and any(is_inside(place, folder) for place in places)
            for _, folder in self._folders
        )
