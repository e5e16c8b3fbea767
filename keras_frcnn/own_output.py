"""Marks the files that we write, so that a later run replaces those and nothing else.

refuse_to_replace(path)                      # Before the work starts.
save_marked(picture, path)                   # A JPEG or PNG file.
file.write(text + TEXT_MARK)                 # JSON, HTML, XML or YAML.
"""

import os
from pathlib import Path
from typing import Any

from PIL import Image, PngImagePlugin

from keras_frcnn.errors import InputError
from keras_frcnn.files import atomic_path

PICTURE_MARK = b"keras-frcnn"
# A last line of blanks, since JSON has no comments. Parsers skip it, and a file saved anew loses it.
TEXT_MARK = " \t\t \t \t\t \t\t  \t\t \n"


def save_marked(picture: Image.Image, path: Path, mark: bytes = PICTURE_MARK, **options: Any) -> None:
    """Writes a JPEG or PNG file, whole or not at all, with `mark` as its comment. `options` go to Pillow."""
    texts = PngImagePlugin.PngInfo()
    texts.add_text("comment", mark)
    with atomic_path(path) as partial:
        picture.save(partial, comment=mark, pnginfo=texts, **options)


def is_own_output(path: Path, mark: bytes = PICTURE_MARK) -> bool:
    """Whether this is a text file that ends in TEXT_MARK, or a picture whose comment is `mark`."""
    if path.is_symlink() or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - 2 * len(TEXT_MARK)))
            if file.read().replace(b"\r", b"").endswith(TEXT_MARK.encode()):
                return True
        with Image.open(path, formats=["JPEG", "PNG"]) as picture:
            return picture.info.get("comment") in (mark, mark.decode())
    except OSError, Image.DecompressionBombError:
        return False


def refuse_to_replace(path: Path) -> None:
    """Raises InputError if there is something at `path` that we did not write."""
    if os.path.lexists(path) and not is_own_output(path):
        raise InputError(
            f"{path} is already there, and is not marked as keras-frcnn's own output; "
            "move it, or choose another --out"
        )
