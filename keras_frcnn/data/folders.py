"""Finding the image that an annotation means."""

import functools
import itertools
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import unquote

from keras_frcnn.data.entries import Entry
from keras_frcnn.data.problems import BROKEN
from keras_frcnn.data.splits import split_in
from keras_frcnn.images import IMAGE_SUFFIXES
from keras_frcnn.listing import list_files

Places = dict[str, list[str]]  # The images of one name, by folder.
SHEET_NAME = "labels.jpg"  # The picture that `check` draws.
_IMAGE_FOLDER = re.compile(
    r"((train|val|valid|validation|test|all|raw|jpe?g|png"
    r"|images?|imgs?|photos|pictures|pics|frames)[-_ ]?){1,2}\d*",
    re.IGNORECASE,
)
# What Label Studio puts before the name of an uploaded file. A date is no such prefix.
_UPLOAD_PREFIX = re.compile(r"^(?!(19|20)\d{6})[0-9a-f]{8}(-|__)")
_MANY_NAMESAKES = 8


def list_nearby(folder: str) -> list[str]:
    """Files where the images of a folder of annotations usually are: beside it, or beside its `labels`."""
    parent = os.path.dirname(folder)
    is_nested = re.fullmatch("labels?|annotations?", os.path.basename(parent), re.IGNORECASE)
    files = []
    for above in [parent, os.path.dirname(parent)] if is_nested else [parent]:
        if os.access(above, os.R_OK):
            files += list_files(above, recursive=False)
            for name in sorted(filter(_IMAGE_FOLDER.fullmatch, os.listdir(above))):
                if os.path.isdir(path := os.path.join(above, name)) and not is_inside(folder, path):
                    files += list_files(path)
    return files


def suffix(path: str) -> str:
    return path[path.rfind(".") :].lower()


def is_image(path: str) -> bool:
    return suffix(path) in IMAGE_SUFFIXES


def is_inside(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder.rstrip(os.sep) + os.sep)


def parts(path: str) -> list[str]:
    return [part for part in path.replace("\\", "/").split("/") if part not in ("", ".")]


def swap_folder(path: str, old: str, new: str) -> str:
    """The path with its last folder `old` renamed, as Ultralytics pairs `images` with `labels`."""
    before, found, after = (path + os.sep).rpartition(f"{os.sep}{old}{os.sep}")
    return os.sep.join([before, new, after])[:-1] if found else path


def shared_depth(first: str, second: str) -> int:
    return _shared_start(parts(first), parts(second))


def _shared_start(first: Iterable[str], second: Iterable[str]) -> int:
    return sum(itertools.takewhile(bool, map(str.__eq__, first, second, strict=False)))


def fold(name: str) -> str:
    """A name without what the eye or the file system passes over: case, split accents, odd spaces."""
    return unicodedata.normalize("NFKC", name).casefold().strip()


def stem_key(name: str) -> str:
    """The folded last part of a path, without its suffix if that is an image's."""
    name = fold(name[max(name.rfind("/"), name.rfind("\\")) + 1 :])
    return name[: name.rfind(".")] if is_image(name) else name


def own_key(annotation: str) -> str:
    """The `stem_key` of the image that an annotation file is named after: `a` for `a.xml` or `a.jpg.xml`."""
    return stem_key(os.path.splitext(annotation)[0])


def find_as_written(entries: Iterable[Entry], bases: Sequence[str], beside_file: bool = True) -> None:
    """Sets `image` where the written path leads to a file, from the annotation's folder or from a base."""

    @functools.cache
    def starts(file: str) -> list[str]:
        return list(dict.fromkeys([os.path.dirname(file), *bases] if beside_file else bases))

    for entry in entries:
        if entry.image is None and entry.image_name:
            for base in starts(entry.file):
                path = os.path.normpath(os.path.join(base, entry.image_name.replace("\\", "/")))
                if (beside_file or is_inside(path, base)) and os.path.isfile(path):
                    entry.image = path
                    break


def _plain_key(key: str) -> str:
    """A `stem_key` without what tools add: an upload's prefix, and the suffix from before a conversion."""
    return stem_key(_UPLOAD_PREFIX.sub("", key))


class ImageIndex:
    """Finds images by name, whatever the letter case, the suffix or the stale folders in front.

    Video frames repeat their names in hundreds of folders, so a search starts from the folder where it can.
    """

    def __init__(self, files: Iterable[str]) -> None:
        self._by_stem: dict[str, Places] = defaultdict(dict)
        for path in filter(is_image, files):
            self._by_stem[stem_key(path)].setdefault(path.rpartition(os.sep)[0], []).append(path)
        self._folders = {folder for places in self._by_stem.values() for folder in places}
        self._by_ending: dict[tuple[str, ...], set[str]] = defaultdict(set)
        self._by_pattern: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for folder in self._folders:
            steps = tuple(parts(fold(folder)))
            for start in range(len(steps)):
                self._by_ending[steps[start:]].add(folder)
            for pattern in _patterns(folder):
                self._by_pattern[pattern].add(folder)

    def __contains__(self, key: str) -> bool:
        return key in self._by_stem

    @functools.cached_property
    def _by_plain_stem(self) -> dict[str, Places]:
        index: dict[str, Places] = defaultdict(dict)
        for key, places in self._by_stem.items():
            for folder, paths in places.items() if (plain := _plain_key(key)) != key else ():
                index[plain].setdefault(folder, []).extend(paths)
        return index

    def find(self, entry: Entry) -> None:
        """Sets the entry's `image`, if there is one. Two that fit equally well make the entry broken."""
        for places in filter(None, self._namesakes(entry)):
            if found := self._best(entry, places):
                entry.image = found[0]
                if len(found) > 1:
                    message = f"the image may be {found[0]} or {found[1]}; rename one, or give --images"
                    entry.report(BROKEN, message)
                return

    def _namesakes(self, entry: Entry) -> Iterator[Places | None]:
        # A renamed or exported file keeps its old <filename>, so its own name counts first.
        own = [own_key(entry.file)] if entry.alone else []
        keys = list(
            dict.fromkeys([*own, *(stem_key(name) for name in (entry.image_name, unquote(entry.image_name)))])
        )
        yield from map(self._by_stem.get, keys)
        # One side only: two uploads of one name are two photos.
        yield from (self._by_stem.get(_plain_key(unquote(key))) for key in keys)
        yield from map(self._by_plain_stem.get, keys)

    def _folders_near(self, home: str, places: Places) -> Iterable[str]:
        """Those of `places` that the image of a label file in `home` may be in."""
        twin = swap_folder(home, "labels", "images")
        if usual := [folder for folder in (home, twin) if folder in places]:
            return usual
        if twin != home and twin in self._folders:  # The image is missing, and another clip's will not do.
            return [folder for folder in places if is_inside(folder, twin)]
        if len(places) < _MANY_NAMESAKES:
            return places
        alike = (folder for pattern in _patterns(home) for folder in self._by_pattern.get(pattern, ()))
        return sorted(folder for folder in alike if folder in places) or places

    def _folders_written(self, written: Sequence[str], places: Places) -> Iterable[str]:
        """Those of `places` that end as the written path does, if any folder does: `cam1` is not `cam2`."""
        steps = tuple(map(fold, written))
        for start in range(len(steps)):
            if folders := self._by_ending.get(steps[start:]):
                return sorted(places.keys() & folders)
        return places

    def _best(self, entry: Entry, places: Places) -> list[str]:
        *written_folders, written = parts(entry.image_name) or [""]
        if entry.alone:
            home = os.path.dirname(entry.file)
            ranks = {folder: _closeness(home, folder) for folder in self._folders_near(home, places)}
            ranks = {folder: rank for folder, rank in ranks.items() if rank[0] >= 0}
        else:
            home = os.path.splitext(entry.file)[0]
            ranks = {
                folder: _closeness(home, folder) for folder in self._folders_written(written_folders, places)
            }
        paths = [(path, folder) for folder in ranks for path in places[folder]]
        if len(paths) < 2:
            return [path for path, _ in paths]

        def score(path: str, folder: str) -> tuple:
            name = os.path.basename(path)
            tail = _shared_start(reversed(parts(fold(folder))), map(fold, reversed(written_folders)))
            by_name = (fold(name) == fold(written), tail)
            is_own = os.path.splitext(name)[0] == os.path.splitext(os.path.basename(entry.file))[0]
            if entry.alone:
                return ranks[folder], is_own, by_name, name == written
            return by_name, ranks[folder], name == written

        scores = {path: score(path, folder) for path, folder in paths}
        top = max(scores.values())
        return [path for path in scores if scores[path] == top]


def _patterns(folder: str) -> list[tuple[str, ...]]:
    """The path with each of its parts blanked in turn: `Annotations/clip` and `frames/clip` share one."""
    steps = parts(folder)
    return [(*steps[:at], "", *steps[at + 1 :]) for at in range(len(steps))]


@functools.lru_cache(100_000)
def _closeness(labels: str, images: str) -> tuple[int, ...]:
    """How well two folders belong together. The first number is -1 if they are of different splits."""
    depth = shared_depth(labels, images)
    ours, theirs = parts(fold(labels))[depth:], parts(fold(images))[depth:]
    splits = {split_in(ours), split_in(theirs)}
    agreement = 0 if None in splits else 1 if len(splits) == 1 else -1
    words = [set(re.split(r"[\W_]+", " ".join(side))) for side in (ours, theirs)]
    # VOC keeps masks of the same names beside JPEGImages, and people keep previews.
    is_usual = not theirs or bool(_IMAGE_FOLDER.fullmatch(theirs[0]))
    shared_words = len(words[0] & words[1] - {"images"})
    usual_parts = sum(bool(_IMAGE_FOLDER.fullmatch(part)) for part in theirs)
    return min(agreement, 0), depth, agreement, shared_words, is_usual, -len(theirs), usual_parts
