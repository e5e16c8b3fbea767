"""What a reader makes of an annotation file: the labels as written, before any image is opened."""

import functools
import math
import re
import unicodedata
from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from keras_frcnn.data.problems import BROKEN, Problem
from keras_frcnn.data.records import CROWD, PackedImage
from keras_frcnn.errors import InputError

COLUMNS = 7  # xmin, ymin, xmax, ymax, ignore, row, area
IGNORE, ROW, AREA = 4, 5, 6
ONLY_CLASS = "object"  # Of labels that name no class at all.
IGNORE_REGION = "DontCare"
NO_ANNOTATION = "no annotation"
UNREADABLE = "unreadable box"  # An entry with such a problem gives no record.
_THOUSANDS_OR_DECIMALS = re.compile(r"\s*-?[1-9]\d{0,2},\d{3}\s*")


class NotAnnotations(Exception):
    """The file is sound, but holds something else."""


class Doubt(InputError):
    """Sound files that could mean two things. It stops the loading only if their labels are the ones used."""

    def __init__(self, file: str, message: str) -> None:
        super().__init__(f"{file}: {message.removeprefix(f'{file}: ')}")
        self.file = file


@dataclass(slots=True, eq=False)
class Entry:
    """One image's labels. With no `image_name` and no `image`, it only carries its file's problems."""

    file: str
    image_name: str = ""
    size: tuple[int, int] | None = None  # The width and height that the file declares.
    alone: bool = False  # The file describes this image alone, and is usually named after it.
    relative: bool = False  # Coordinates run from 0 to 1.
    is_upright: bool = False  # The tool showed the photo upright, whatever size the file declares.
    stretched_rows: tuple[int, ...] = ()  # Its boxes that were then scaled to the declared size.
    blank_rows: int | None = None  # Of a table.
    id: Any = None
    classes: Sequence[str] = ()  # The classes that the file declares, in its order.
    category_ids: Mapping[str, Any] | None = None
    splits: frozenset[str] = frozenset()
    embedded: PackedImage | None = None  # Stands in where no image file is found.
    image: str | PackedImage | None = None
    names: list[str] = field(default_factory=list)
    values: array = field(default_factory=lambda: array("d"))  # COLUMNS for each name.
    problems: tuple[Problem, ...] = ()

    def add(self, row: int, name: Any, box: Iterable[Any], ignore: int = 0, area: float = math.nan) -> None:
        """Adds a box given as four numbers or texts, or reports why it cannot."""
        corners = self.numbers(row, box)
        if corners is None:
            return
        name = class_name(name) if isinstance(name, str | int | float) else ""
        if not name:
            name = self.without_class(row, "the box has no class name")
        self.names.append(name)
        self.values.extend((*corners, ignore, row, area))

    def numbers(self, row: int, values: Iterable[Any]) -> list[float] | None:
        """The values as numbers; or None, with the reason reported."""
        try:
            return [value if type(value) is float else number(value) for value in values]
        except InputError as error:
            raise InputError(f"{self.file}, row {row}: {error}") from None
        except ValueError, TypeError, OverflowError:
            self.report_unreadable(row, f"{values!s:.80} are not all numbers")
            return None

    @property
    def wants_image(self) -> bool:
        return self.alone or bool(self.image_name)

    def labelled_boxes(self) -> list[tuple]:
        return list(zip(self.names, *(self.values[column::COLUMNS] for column in range(4)), strict=True))

    def corners(self) -> list[float]:
        return [value for column in range(4) for value in self.values[column::COLUMNS]]

    def report(self, kind: str, message: str, row: int | None = None) -> None:
        self.problems += (Problem(kind, self.file, message, row),)

    def without_class(self, row: int, reason: str) -> str:
        """Reports an object of no class, and returns the name that keeps it from being background."""
        self.report("no class", f"{reason}; it becomes an ignored region", row)
        return IGNORE_REGION

    def report_unreadable(self, row: int, reason: str) -> None:
        """An object in an unknown place would be taught as background, so its whole photo goes."""
        photo = "its photo" if self.alone else f"the photo {self.image_name}"
        self.report(UNREADABLE, f"{reason}, so {photo} is left out", row)

    def report_no_area(self, row: int, shape: object) -> None:
        self.report("not a box", f"a {shape} has no area, and is left out", row)


def note(kind: str, file: str, message: str) -> Entry:
    """An entry that only carries a problem."""
    return Entry(file, problems=(Problem(kind, file, message),))


def broken_note(path: str, error: InputError) -> Entry:
    """A note for a reader's error, which starts with the file and perhaps its row."""
    place = re.match(rf"{re.escape(path)}(?:, row (\d+))?: ", str(error))
    message, row = (str(error)[place.end() :], place[1]) if place else (str(error), None)
    return Entry(path, problems=(Problem(BROKEN, path, message, int(row) if row else None),))


def number(value: Any) -> float:
    """A number, or its text with a decimal point or comma."""
    try:
        return float(value)
    except ValueError:
        if _THOUSANDS_OR_DECIMALS.fullmatch(value):
            raise InputError(ambiguity(value)) from None
        text = unicodedata.normalize("NFKC", value)
        return float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))


def ambiguity(text: str) -> str:
    whole, decimal = re.sub("[.,]", "", text), text.replace(",", ".")
    return f"{text!r} may mean {whole} or {decimal}; write it as {whole} or as {decimal}0"


@functools.lru_cache(4096, typed=True)
def class_name(name: str | float) -> str:
    """One spelling for names that look the same: macOS splits accents, and spaces creep in."""
    return " ".join(re.sub("[\0\u200b]", "", unicodedata.normalize("NFC", str(name))).split())


def is_set(flag: Any) -> bool:
    """Whether a flag such as `difficult` or `iscrowd` is on."""
    return bool(flag) and str(flag).strip().lower() in ("1", "1.0", "true", "yes")


def declared_size(width: Any, height: Any) -> tuple[int, int] | None:
    """None for the zeros, blanks and nulls that tools write when they do not know."""
    try:
        size = round(number(width)), round(number(height))
    except ValueError, TypeError, OverflowError:
        return None
    return size if min(size) > 0 else None


def is_ignore_region(name: str) -> bool:
    """KITTI's `DontCare` and LabelMe's `__ignore__` are not classes."""
    return name.lower() in ("dontcare", "__ignore__")


def are_backgrounds(unlabelled: int, labelled: int) -> bool:
    """Whether photos without labels are few enough to be empty scenes, and not work that is still to do."""
    return unlabelled <= max(labelled / 3, min(labelled, 2))


def mark_if_relative(entries: Sequence[Entry]) -> None:
    """Some converters write fractions of the image where pixels belong: no real file stays within 1.5."""
    has_fraction = False
    for entry in entries:
        corners = entry.corners()
        if any(value > 1.5 for value in corners):
            return
        has_fraction = has_fraction or any(0 < value < 1 for value in corners)
    if has_fraction:
        for entry in entries:
            entry.relative = True
        entries[0].report("fractions", "no coordinate is above 1, so they are read as fractions of the image")


def uncrowd_single_objects(entries: Sequence[Entry]) -> list[Entry]:
    """Tools mark every mask as a crowd, so a class that has nothing but crowds is objects. Returns notes."""
    crowded = [entry for entry in entries if CROWD in entry.values[IGNORE::COLUMNS]]
    if not crowded:
        return []
    flags = (zip(entry.names, entry.values[IGNORE::COLUMNS], strict=True) for entry in entries)
    plain = {name for pairs in flags for name, flag in pairs if flag != CROWD}
    files = {}
    for entry in crowded:
        for at, name in enumerate(entry.names):
            if name not in plain and not is_ignore_region(name):
                entry.values[at * COLUMNS + IGNORE] = 0
                files[name] = entry.file
    message = "every {} box is marked as a crowd, so they are read as single objects"
    return [note("only crowds", file, message.format(name)) for name, file in files.items()]
