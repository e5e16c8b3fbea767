"""From whatever a user hands to `detect` or `stream`, to small batches of decoded pictures."""

import contextlib
import functools
import itertools
import logging
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from keras_frcnn.errors import InputError
from keras_frcnn.images import DRAWN_SUFFIX, IMAGE_SUFFIXES
from keras_frcnn.listing import list_files
from keras_frcnn.pictures import Picture, while_unchanged
from keras_frcnn.video.addresses import DRAWN_VIDEO_SUFFIX, is_video, is_video_file, shown_name
from keras_frcnn.video.library import import_av
from keras_frcnn.video.reading import Frame, Video, read_frame

logger = logging.getLogger(__name__)

Read = Callable[[Any], np.ndarray]
Batch = tuple[list[Picture], list[np.ndarray]]

_IMAGES_AT_ONCE = 8
_BYTES_AT_ONCE = 32_000_000
_ENCODED = bytes | bytearray | memoryview


class _Listed(str):
    """A path that was found in a folder, and that the user did not name."""


def is_folder(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and bool(str(source)) and os.path.isdir(source)  # noqa: PTH112


def is_collection(source: Any) -> bool:
    """Whether this is a list, a batch or another iterable of sources, and not a single one."""
    if hasattr(source, "shape"):
        return len(source.shape) == 4
    return (
        isinstance(source, Iterable)
        and not isinstance(source, str | _ENCODED)
        and not hasattr(source, "read")
    )


def is_photo(path: str) -> bool:
    """Whether a file's name is an image's, and not that of one of our drawings."""
    return Path(path).suffix.lower() in IMAGE_SUFFIXES and not path.endswith(DRAWN_SUFFIX)


def list_folder(folder: str | os.PathLike) -> list[str]:
    """The photos below a folder or, where it has none, its videos. Our own drawings are passed over."""
    files = list_files(str(Path(folder)))
    photos = list(filter(is_photo, files))
    videos = [path for path in files if is_video_file(path) and not path.endswith(DRAWN_VIDEO_SUFFIX)]
    if not photos and not videos:
        raise InputError(f"{folder}: there are no images in this folder")
    if photos and videos:
        logger.warning("%s: videos beside photos are read only when named, such as %s", folder, videos[0])
    return photos or videos


def read_batches(source: Any, read: Read, frames_at_once: int, is_streaming: bool) -> Generator[Batch]:
    """The pictures of any source, in order. Only while streaming may a source be live."""
    items = source if is_collection(source) else [source]
    is_held = isinstance(items, Sequence | np.ndarray)
    for are_videos, group in itertools.groupby(_open_folders(items), is_video):
        if are_videos:
            for address in group:
                yield from _whole_video(address, read, frames_at_once, is_streaming)
        elif is_streaming and not is_held:  # The user's iterator may be a camera, so it is not read ahead.
            yield from _one_by_one(_read_photos(group, read, is_held))
        else:
            yield from read_ahead(_read_photos(group, read, is_held))


def read_photo(source: Any, read: Read, is_held: bool = True) -> tuple[Picture, np.ndarray]:
    """`is_held` says that the caller keeps the source, so that to keep it too costs no memory."""
    if isinstance(source, str | os.PathLike):
        again = while_unchanged(source, read)
        pixels = read(source)
        return Picture(pixels, again, str(source)), pixels
    pixels = read(source)
    if is_held and isinstance(source, np.ndarray | _ENCODED):
        return Picture(pixels, functools.partial(read, source)), pixels
    if isinstance(source, np.ndarray):  # An iterator may fill the same array again.
        pixels = pixels.copy()
    return Picture(pixels), pixels


def video_batches(video: Video, read: Read, frames_at_once: int) -> Generator[Batch]:
    """A file is decoded ahead of the model. A live source gives its newest frame, one at a time."""

    def picture(frame: Frame) -> tuple[Picture, np.ndarray]:
        pixels, number, stamp, again = read(frame.image), frame.number, frame.stamp, None
        if video.path:
            again = while_unchanged(video.path, lambda path: read(read_frame(path, number, stamp)))
        return Picture(pixels, again, video.name, number, frame.seconds), pixels

    with contextlib.closing(video.frames()) as frames:
        pictures = map(picture, frames)
        yield from _one_by_one(pictures) if video.is_live else read_ahead(pictures, frames_at_once)


def read_ahead[Source](
    images: Iterable[tuple[Source, np.ndarray]], at_once: int = _IMAGES_AT_ONCE
) -> Iterator[tuple[list[Source], list[np.ndarray]]]:
    """Small batches of lazily decoded (source, pixels) pairs; a thread decodes one batch ahead."""
    remaining = iter(images)

    def fill(batch: list[tuple[Source, np.ndarray]]) -> None:
        for image in remaining:
            batch.append(image)
            if len(batch) == at_once or sum(pixels.nbytes for _, pixels in batch) >= _BYTES_AT_ONCE:
                break

    with ThreadPoolExecutor(max_workers=1) as decoder:
        coming: list[tuple[Source, np.ndarray]] = []
        filled = decoder.submit(fill, coming)
        # The images before one that cannot be read still come out, and then its error does.
        while (error := filled.exception()) or coming:
            batch, coming = coming, []
            if not error:
                filled = decoder.submit(fill, coming)
            if batch:
                yield [source for source, _ in batch], [pixels for _, pixels in batch]
            if error:
                raise error


def _open_folders(items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        yield from map(_Listed, list_folder(item)) if is_folder(item) else [item]


@contextlib.contextmanager
def _skipped_if_listed(source: Any) -> Iterator[None]:
    """One broken file must not cost the results of a whole folder."""
    try:
        yield
    except InputError as error:
        if not isinstance(source, _Listed):
            raise
        logger.warning("%s; it is skipped", error)


def _read_photos(sources: Iterable[Any], read: Read, is_held: bool) -> Iterator[tuple[Picture, np.ndarray]]:
    for source in sources:
        with _skipped_if_listed(source):
            yield read_photo(source, read, is_held)


def _whole_video(address: Any, read: Read, frames_at_once: int, is_streaming: bool) -> Iterator[Batch]:
    if not is_streaming and not is_video_file(address):
        raise InputError(f"{shown_name(address)}: a camera or a stream may never end, so use `model.stream`")
    import_av()  # Its absence is no reason to skip a file.
    with _skipped_if_listed(address):
        video = Video(address)
        yield from video_batches(video, read, frames_at_once)
        if video.damage:
            logger.warning("%s", video.damage)


def _one_by_one(pictures: Iterable[tuple[Picture, np.ndarray]]) -> Iterator[Batch]:
    return (([picture], [pixels]) for picture, pixels in pictures)
