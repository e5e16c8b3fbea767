"""Reading pictures as upright 8-bit RGB."""

import contextlib
import io
import os
import struct
import threading
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageFile, TiffImagePlugin

from keras_frcnn.deep_files import DeepFile, deep_file
from keras_frcnn.errors import InputError
from keras_frcnn.pixel_values import PixelRange, array_values, to_rgb

MAX_PIXELS = 400_000_000
# HEIC is listed so that an iPhone's photos are refused by name, and not passed over.
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif"}
    | {".ppm", ".pgm", ".avif", ".jp2", ".heic", ".heif"}
)
DRAWN_SUFFIX = ".detected.jpg"  # Of the pictures that `detect` draws, which are never taken for photos.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF", "JPEG2000")
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_LIMIT_LOCK = threading.Lock()


class Header(NamedTuple):
    """The size of the upright image, and the EXIF orientation (1 to 8) that makes it so."""

    width: int
    height: int
    orientation: int


def read_image(
    source: Any, at_least: tuple[int, int] | None = None, pixel_range: PixelRange | None = None
) -> np.ndarray:
    """An image as an upright uint8 [H, W, 3] array of RGB.

        pixels = read_image("photo.jpg")

    Args:
        source: A path, encoded bytes, an open binary file, a PIL image or an array.
        at_least: A height and width. A JPEG file then decodes at a half, quarter or eighth of its size
            where that is still as large, which is several times faster.
        pixel_range: The stored values that become 0 and 255, in an image deeper than 8 bits.
            By default the range is judged from the image itself.
    """
    if isinstance(source, Image.Image):
        with _naming_errors(getattr(source, "filename", "") or "The image"):
            # Until Pillow has loaded the first frame, the file still has all its bits to give.
            unloaded = isinstance(source, ImageFile.ImageFile) and source.tile and not source.tell()
            file = getattr(source, "fp", None) if unloaded else None
            if file and (deep := deep_file(file)):
                return _deep_pixels(file, deep, pixel_range)
            return _upright_pixels(source, pixel_range)
    if hasattr(source, "__array__") or isinstance(source, list):
        return to_rgb(array_values(np.asarray(source), pixel_range), pixel_range)
    with _open(source) as file:
        if deep := deep_file(file):
            return _deep_pixels(file, deep, pixel_range)
        image = _identify(file)
        if at_least:
            image.draft("RGB", at_least if _orientation(image.info.get("exif")) > 4 else at_least[::-1])
        return _upright_pixels(_loaded(image), pixel_range)


def read_deep_values(source: Any) -> np.ndarray | None:
    """The [H, W, C] values that a file of more than 8 bits stores. Any other gives None, undecoded.

    Args:
        source: A path or encoded bytes.
    """
    with _open(source) as file:
        if deep := deep_file(file):
            _check_size(deep.width, deep.height)
            return deep.decode(file)
        image = _identify(file)
        return np.atleast_3d(np.asarray(_loaded(image))) if _is_deep(image) else None


def read_header(source: Any) -> Header:
    """The size and orientation of what `read_image` would give, without decoding any pixels.

    Args:
        source: A path or encoded bytes.
    """
    with _open(source) as file:
        header = _jpeg_header(file)
        if header is None and (deep := deep_file(file)):
            header = _header(deep.width, deep.height, _deep_orientation(file, deep))
        if header is None:
            image = _identify(file)
            if image.format == "TIFF":  # Pillow turns these upright itself.
                return Header(*image.size, _valid(image.getexif().get(ExifTags.Base.Orientation)))
            return _header(*image.size, _orientation(image.info.get("exif")))
        _check_size(header.width, header.height)
        return header


def verify_image(source: Any, decode: bool = False) -> None:
    """Raises InputError for a half-written file.

    Args:
        source: A path or encoded bytes.
        decode: Also decodes a file that ends as it should, which finds damage in its middle.
    """
    with _open(source) as file:
        is_jpeg = file.read(2) == b"\xff\xd8"
        file.seek(max(0, file.seek(0, os.SEEK_END) - 8))
        ends_well = file.read().endswith(b"\xff\xd9" if is_jpeg else b"IEND\xaeB`\x82")
        if ends_well and not decode:
            return
        if deep := deep_file(file):
            _deep_pixels(file, deep, (0, 1))
            return
        file.seek(0)
        # A download that stopped leaves zeros, which the decoder would take for pixels.
        image = _identify(io.BytesIO(file.read().rstrip(b"\0")) if is_jpeg else file)
        image.draft("RGB", (1, 1))
        _loaded(image)


@contextlib.contextmanager
def _naming_errors(name: Any) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError:
        raise InputError(f"{name}: larger than the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except Image.UnidentifiedImageError:
        formats = ", ".join(_FORMATS)
        raise InputError(f"{name}: not a readable image (the formats read are {formats})") from None
    except ModuleNotFoundError as error:
        raise InputError(f"{name}: reading such a file needs `pip install {error.name}`") from None
    except InputError:
        raise
    except (OSError, ValueError, SyntaxError, EOFError, struct.error) as error:
        reason = getattr(error, "strerror", None) or f"the image is damaged or half-written ({error})"
        raise InputError(f"{name}: {reason}") from None


@contextlib.contextmanager
def _open(source: Any) -> Iterator[IO[bytes]]:
    if isinstance(source, io.TextIOBase):
        raise InputError("An image file must be opened in binary mode, with 'rb'")
    is_bytes = isinstance(source, bytes | bytearray | memoryview)
    is_stream = hasattr(source, "read") and not hasattr(source, "read_bytes")
    with _naming_errors(getattr(source, "name", "The encoded image") if is_bytes or is_stream else source):
        if isinstance(source, str | os.PathLike):
            with open(source, "rb") as file:  # noqa: PTH123
                yield file
        elif is_stream:
            with contextlib.suppress(AttributeError, OSError):  # A pipe or a download has no way back.
                source.seek(0)
            yield io.BytesIO(source.read())
        elif is_bytes or hasattr(source, "read_bytes"):
            yield io.BytesIO(source if is_bytes else source.read_bytes())
        else:
            kind = type(source).__name__
            raise InputError(f"Expected a path, bytes, an open file, a PIL image or an array, not {kind}")


def _identify(file: IO[bytes]) -> ImageFile.ImageFile:
    """`Image.open` under our size limit. Pillow's is below a phone's 200 megapixels, and process-wide."""
    Image.preinit()
    file.seek(0)
    start = file.read(16)
    for name in _FORMATS:
        if name not in Image.OPEN:
            Image.init()
        plugin, accepts = Image.OPEN.get(name, (None, None))
        if plugin and accepts and accepts(start) is True:
            file.seek(0)
            with (
                contextlib.suppress(SyntaxError, IndexError, TypeError, struct.error),
                _without_pillows_limit(),
            ):
                image = plugin(file, "")
                _check_size(*image.size)
                return image
    raise Image.UnidentifiedImageError


@contextlib.contextmanager
def _without_pillows_limit() -> Iterator[None]:
    """Only while a header is read. Pillow has no way to give one file another limit."""
    with _LIMIT_LOCK:
        theirs, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = theirs


def _loaded(image: ImageFile.ImageFile) -> Image.Image:
    if isinstance(image, TiffImagePlugin.TiffImageFile):  # Left to find its own room, it asks Pillow's limit.
        stored = image.tag_v2[ExifTags.Base.ImageWidth], image.tag_v2[ExifTags.Base.ImageLength]
        image.im = Image.new(image.mode, stored).im
    image.load()
    return image


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Image.DecompressionBombError


def _valid(orientation: Any) -> int:
    return int(orientation) if orientation in _TO_UPRIGHT else 1


def _orientation(exif: bytes | None) -> int:
    if not exif:
        return 1
    tags = Image.Exif()
    try:
        tags.load(exif)
        return _valid(tags.get(ExifTags.Base.Orientation))
    except SyntaxError, ValueError, OSError, struct.error:  # Viewers show such a photo as it is stored.
        return 1


def _header(width: int, height: int, orientation: int) -> Header:
    return Header(height, width, orientation) if orientation > 4 else Header(width, height, orientation)


def _jpeg_header(file: IO[bytes]) -> Header | None:
    """Several times faster than Pillow, which counts over 100,000 files. None for anything unusual."""
    if file.read(2) != b"\xff\xd8":
        return None
    exif = None
    while len(segment := file.read(4)) == 4 and segment[0] == 0xFF:
        marker, length = segment[1], (segment[2] << 8 | segment[3]) - 2
        if length < 0 or not 0xC0 <= marker < 0xFF or marker == 0xDA:
            break
        data = file.read(length)
        if marker <= 0xC2 and len(data) >= 5:
            bits, height, width = struct.unpack_from(">BHH", data)
            return _header(width, height, _orientation(exif)) if bits == 8 and width and height else None
        if marker == 0xE1 and exif is None and data.startswith(b"Exif\0\0"):
            exif = data
    return None


def _deep_orientation(file: IO[bytes], deep: DeepFile) -> int:
    if deep.orientation is None:
        return _orientation(_identify(file).info.get("exif"))
    return _valid(deep.orientation)


def _deep_pixels(file: IO[bytes], deep: DeepFile, pixel_range: PixelRange | None) -> np.ndarray:
    _check_size(deep.width, deep.height)
    pixels, orientation = to_rgb(deep.decode(file), pixel_range), _deep_orientation(file, deep)
    return np.asarray(_turned(Image.fromarray(pixels), orientation)) if orientation > 1 else pixels


def _turned(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(_TO_UPRIGHT[orientation]) if orientation > 1 else image


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith("I") or image.mode == "F"


def _upright_pixels(image: Image.Image, pixel_range: PixelRange | None) -> np.ndarray:
    image = _turned(image, _orientation(image.info.get("exif")))
    if _is_deep(image):
        return to_rgb(np.atleast_3d(np.asarray(image)), pixel_range)
    if image.has_transparency_data:
        return to_rgb(np.asarray(image.convert("RGBA")), None)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
