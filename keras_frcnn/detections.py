"""What every form of a model offers: Keras, SavedModel and TFLite alike."""

import difflib
import itertools
import logging
import numbers
import weakref
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from keras_frcnn.colours import Palette
from keras_frcnn.config import OutputConfig
from keras_frcnn.errors import InputError
from keras_frcnn.images import read_image
from keras_frcnn.pictures import Picture
from keras_frcnn.results import Detection, Detections
from keras_frcnn.sources import Batch, is_collection, is_folder, read_ahead, read_batches, read_photo
from keras_frcnn.video.addresses import is_video

__all__ = ["Detection", "Detections", "Found", "Predictor", "Selection", "check_threshold", "read_ahead"]

logger = logging.getLogger(__name__)

_MOST_BYTES_HELD = 256_000_000  # By the results of one call, of pixels that cannot be read again.


class Found(NamedTuple):
    """All that a model finds in one image, best first, in the pixels of that image.

    Args:
        boxes: [N, 4] float32.
        scores: [N] float32.
        labels: [N] int32, places in the model's classes.
    """

    boxes: np.ndarray  # [N, 4] float32
    scores: np.ndarray  # [N] float32
    labels: np.ndarray  # [N] int32, indices into the model's classes


class Predictor:
    """Turns images into named detections. Each form of a model supplies `find` and the attributes."""

    classes: Sequence[str]
    display_threshold: float
    # Of a video, for each `find`. A frame is best used while still in the cache, unless a group runs faster.
    frames_at_once = 1

    def read(self, source: Any) -> np.ndarray:
        """A path, encoded bytes, a PIL image or an array as the pixels that `find` takes.

        Args:
            source: A path, encoded bytes, a PIL image or an array.
        """
        return read_image(source)

    def find(self, images: Sequence[np.ndarray]) -> list[Found]:
        """For each image, every detection above the score floor.

        Args:
            images: Upright uint8 RGB arrays of any sizes.
        """
        raise NotImplementedError

    def find_and_propose(self, images: Sequence[np.ndarray]) -> list[tuple[Found, np.ndarray | None]]:
        """`find`, and with each result the RPN's boxes for that image, where the form shows them.

        Args:
            images: Upright uint8 RGB arrays of any sizes.
        """
        return [(found, None) for found in self.find(images)]

    def input_size(self, height: int, width: int) -> tuple[int, int]:
        """The height and width at which the network sees an image of this size.

        Args:
            height: The photo's.
            width: The photo's.
        """
        raise NotImplementedError

    def detect(
        self, images: Any, threshold: float | None = None, classes: Iterable[str] | None = None
    ) -> Any:
        """Finds the objects in one photo, or in several.

            for detection in model.detect("smear.jpg"):
                print(detection.label, detection.score, detection.box)

        Args:
            images: A path, encoded bytes, a PIL image or an RGB array. Or several: a list or another
                iterable of those, a batch of arrays, a folder or a video file.
            threshold: The lowest score to keep, from 0 to 1. The default is `display_threshold`.
            classes: The names of the classes to keep. The default is all of them.

        Returns:
            A `Detections` for one photo, and a list of them for several.
        """
        selection = Selection.of(self, threshold, classes)
        if is_collection(images) or is_folder(images) or is_video(images):
            return list(
                selection.results(read_batches(images, self.read, self.frames_at_once, is_streaming=False))
            )
        picture, pixels = read_photo(images, self.read)
        (found,) = selection.results([([picture], [pixels])])
        return found

    def stream(
        self, source: Any, threshold: float | None = None, classes: Iterable[str] | None = None
    ) -> Generator[Detections]:
        """Yields a `Detections` for each frame or photo, as it is asked for, in constant memory.

        A camera or a live stream gives its newest frame each time, so a slow loop does not fall behind.

            for found in model.stream("clip.mp4"):
                print(found.frame, found.seconds, found.counts())

        Args:
            source: A video file, a camera's number, a stream's URL, or anything that `detect` takes.
            threshold: The lowest score to keep, from 0 to 1. The default is `display_threshold`.
            classes: The names of the classes to keep. The default is all of them.
        """
        return Selection.of(self, threshold, classes).results(
            read_batches(source, self.read, self.frames_at_once, is_streaming=True)
        )


@dataclass(frozen=True)
class Selection:
    """A model, and which of all that it finds the user wants."""

    model: Predictor
    threshold: float
    classes: tuple[str, ...]  # In the model's order.

    @classmethod
    def of(cls, model: Predictor, threshold: float | None, classes: Iterable[str] | None) -> Selection:
        """Checks the user's choices. None stands for the model's threshold, and for all its classes."""
        if threshold is not None:
            check_threshold(threshold)
            _name_floor_above(threshold, model)
        wanted = tuple(model.classes) if classes is None else _known_classes(classes, model.classes)
        return cls(model, model.display_threshold if threshold is None else threshold, wanted)

    def of_wanted_classes(self, found: Found) -> Found:
        if len(self.classes) == len(self.model.classes):
            return found
        is_wanted = np.isin(found.labels, [self.model.classes.index(name) for name in self.classes])
        return Found(*(column[is_wanted] for column in found))

    def result(self, found: Found, picture: Picture, palette: Palette | None = None) -> Detections:
        """What is wanted of `found`, by name. The frames of a video share a palette."""
        found, names = self.of_wanted_classes(found), self.model.classes
        shown = found.scores >= self.threshold
        rows = zip(*(column[shown].tolist() for column in found), strict=True)
        detections = [Detection(names[label], score, tuple(box)) for box, score, label in rows]
        height, width = picture.load().shape[:2]
        return Detections(detections, (width, height), picture, palette or Palette(names))

    def results(self, batches: Iterable[Batch]) -> Generator[Detections]:
        """Runs the model. A result holds its pixels until the next is asked for, or longer if it must."""
        held: weakref.WeakValueDictionary[int, Picture] = weakref.WeakValueDictionary()
        palette, keys = Palette(self.model.classes), itertools.count()
        for pictures, images in batches:
            for picture, pixels, found in zip(pictures, images, self.model.find(images), strict=True):
                is_photo_file = picture.source and picture.frame is None
                yield self.result(found, picture, None if is_photo_file else palette)
                if picture.read_again:
                    picture.pixels = None
                    continue
                # Results that the user has dropped leave `held` by themselves.
                held[next(keys)] = picture
                while len(held) > max(2, _MOST_BYTES_HELD // pixels.nbytes):
                    held.pop(next(iter(held))).pixels = None


def check_threshold(threshold: float) -> None:
    if not isinstance(threshold, numbers.Real):
        raise InputError(f"The threshold is a score from 0 to 1, not {threshold!r}")
    if not 0 <= threshold <= 1:
        raise InputError(f"The threshold is a score from 0 to 1, not {threshold:g}")


def _known_classes(names: Iterable[str], known: Sequence[str]) -> tuple[str, ...]:
    names = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not names:
        raise InputError("The list of classes to keep is empty; leave it out to keep them all")
    for name in names:
        if name not in known:
            by_case = {each.lower(): each for each in known}
            close = difflib.get_close_matches(str(name).lower(), by_case, 1)
            hint = f" Did you mean {by_case[close[0]]!r}?" if close else ""
            raise InputError(f"The model has no class {name!r}.{hint} Its classes are {list(known)}")
    return tuple(name for name in known if name in names)


def _name_floor_above(threshold: float, model: Predictor) -> None:
    floor = getattr(model, "score_floor", 0)
    is_raised = floor > OutputConfig.score_floor
    if is_raised and threshold < floor and not getattr(model, "_has_named_floor", False):
        vars(model)["_has_named_floor"] = True
        logger.warning(
            "This export drops all that scores under %g, so the threshold %g shows no more than that. "
            "Export it again with a lower --threshold.",
            floor,
            threshold,
        )
