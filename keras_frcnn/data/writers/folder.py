"""A folder for new labels. It is refused where they would replace, or mix with, someone's own."""

import itertools
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from keras_frcnn.data.folders import fold
from keras_frcnn.data.formats import read_files
from keras_frcnn.data.writers.formats import CLASS_LIST, FORMATS, Labels
from keras_frcnn.errors import InputError
from keras_frcnn.listing import leads_to_itself, list_files
from keras_frcnn.results import Detections
from keras_frcnn.sources import is_photo

_CLASS_LISTS = {CLASS_LIST, "data.yaml", "obj.names"}
_LABEL_FOLDERS = {"labels", "train", "obj_train_data"}
_LEVELS_ABOVE = 3
_FILES_AT_ONCE = 50


class LabelFolder:
    """Checks the folder before the model runs, gathers the results, and writes all the files or none.

    Args:
        out: Where the labels go.
        form: A key of FORMATS.
        named: The files and folders that the user gave.
        photos: The photos among and below those.
    """

    def __init__(self, out: Path, form: str, named: Sequence[str], photos: Sequence[str]) -> None:
        if leads_to_itself(out):
            raise InputError(f"Cannot write in {out}")
        self._out, self._format = out, FORMATS[form]
        home = _absolute(out)
        folders = [_absolute(Path(path) if Path(path).is_dir() else Path(path).parent) for path in named]
        self.root = Path(os.path.commonpath(folders))
        # In a folder above the photos, each label file must lie beside its photo, and not beside a namesake.
        is_in_place = self.root.resolve().is_relative_to(home.resolve())
        below = self.root.resolve().relative_to(home.resolve()) if is_in_place else Path()
        self._names = {
            path: PurePosixPath((below / _absolute(path).relative_to(self.root)).as_posix())
            for path in photos
        }
        self.root = home if is_in_place else self.root
        self._found: dict[PurePosixPath, Detections] = {}
        _refuse_labelled(out, is_in_place)
        if self._format.suffix:
            self._refuse_namesakes(self._format.suffix)

    def add(self, photo: str, found: Detections) -> None:
        self._found[self._names[photo]] = found

    def write(self, classes: Sequence[str], model_classes: Sequence[str]) -> int:
        """Returns how many photos have labels now."""
        if not self._found:
            return 0
        written = []
        try:
            for name, text in self._format.files(Labels(self.root, self._found, classes, model_classes)):
                path = self._out / name
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("x", encoding="utf-8", errors="surrogateescape", newline="") as file:
                    written.append(path)
                    file.write(text)
        except BaseException as error:
            for path in written:  # Half a set of labels would make the other photos background.
                path.unlink()
            if isinstance(error, FileExistsError):
                raise _taken(error.filename) from None
            raise
        return len(self._found)

    def _refuse_namesakes(self, suffix: str) -> None:
        owners: dict[str, PurePosixPath] = {}
        for name in self._names.values():
            file = name.with_suffix(suffix)
            owner = owners.setdefault(fold(str(file)), name)
            if owner != name or fold(file.name) == CLASS_LIST:
                rival = owner if owner != name else "the list of classes"
                raise InputError(f"{name} and {rival} would share the file {file}; rename the photo")
            if os.path.lexists(self._out / file):
                raise _taken(self._out / file)


def _absolute(path: str | Path) -> Path:
    return Path(os.path.abspath(path))


def _taken(path: str | Path) -> InputError:
    return InputError(f"{path} is already there, and labels are never replaced; give --out a new folder")


def _refuse_labelled(out: Path, is_in_place: bool) -> None:
    files = list_files(str(out)) if out.is_dir() else []
    if labels := _labels_among(files):
        raise InputError(
            f"{out} holds labels already, such as {labels}. They are never replaced or added to; "
            "give --out a new folder"
        )
    if not is_in_place and (photo := next(filter(is_photo, files), None)):
        raise InputError(f"{out} holds other photos, such as {photo}; give --out a new folder")
    catch_alls = {Path.home().resolve(), Path(tempfile.gettempdir()).resolve()}
    for folder in out.resolve().parents[:_LEVELS_ABOVE]:
        if folder not in catch_alls and os.access(folder, os.R_OK) and _is_labelled_set(folder):
            raise InputError(
                f"{out} is inside the labelled folder {folder}, so a model's labels would be read as part "
                "of it; give --out a folder outside it"
            )


def _is_labelled_set(folder: Path) -> bool:
    """Whether it is laid out as a data set, and does not just have one somewhere below it."""
    inside = {path.name.lower(): path for path in folder.iterdir()}
    if inside.keys() & _CLASS_LISTS and inside.keys() & _LABEL_FOLDERS:
        return True
    files = list_files(str(folder), recursive=False)
    has_photos = any(map(is_photo, files)) or bool(inside.keys() & {"images", "jpegimages"})
    for name in inside.keys() & {"annotations", "labels"}:
        files += list_files(str(inside[name])) if inside[name].is_dir() else []
    return has_photos and _labels_among(files) is not None


def _labels_among(files: Sequence[str]) -> str | None:
    """The first file that the readers take for labels."""
    others = [path for path in files if not is_photo(path)]
    for some in itertools.batched(others, _FILES_AT_ONCE, strict=False):
        for entries in read_files(some, []).entries.values():
            if entries:  # Notes come among them, and may name a folder.
                return max(entries, key=lambda entry: entry.wants_image).file
    return None
