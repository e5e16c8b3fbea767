"""Finds photos that are nearly the same: copies that were resized or saved anew, and frames of one clip."""

import itertools
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from PIL import Image
from tqdm import tqdm

from keras_frcnn.data.problems import Problem
from keras_frcnn.data.records import Record
from keras_frcnn.data.splits import TRAINVAL
from keras_frcnn.errors import InputError

# Two photos are near-copies up to this distance, where unrelated ones are about 1.4 apart.
NEAR = 0.3
_NEXT_FRAME = 0.5  # Photos whose names follow each other count as this much nearer.
_SIDE = 16  # Of the thumbnails that are compared.
_ORDERS = 12
_NEIGHBOURS = 3
_PAIRS_AT_ONCE = 256  # So few stay in the processor's cache.
_PHOTOS_AT_ONCE = 16
Look = tuple[np.ndarray, np.ndarray]  # A hash of 64 bits, and a thumbnail.


class Pairs(NamedTuple):
    """Near-copies, as positions among the records, the lower first, with the distance of each pair."""

    first: np.ndarray
    second: np.ndarray
    distances: np.ndarray


class Looks:
    """Decodes each photo once, for all the steps that need to see it."""

    def __init__(self) -> None:
        self._known: dict[object, Look | Problem] = {}

    def of(self, records: Sequence[Record]) -> list[Look | Problem]:
        """Each photo's look, or what keeps it from being decoded."""
        new = [record for record in records if record.image not in self._known]
        chunks = list(itertools.batched(new, _PHOTOS_AT_ONCE, strict=False))
        with ThreadPoolExecutor(4) as pool:
            results = pool.map(lambda chunk: {record.image: _look_at(record) for record in chunk}, chunks)
            for found in tqdm(results, "Looking at photos", len(chunks), delay=2, leave=False, disable=None):
                self._known |= found
        return [self._known[record.image] for record in records]


def find_near_copies(records: Sequence[Record], looks: Looks | None = None) -> Pairs:
    """The pairs that are NEAR or closer. Each photo is compared with a fixed number of others.

    A perceptual hash proposes the pairs, and their thumbnails decide. A hash alone would not do, since
    all photos from a fixed camera have much the same one.
    """
    seen = {at: look for at, look in enumerate((looks or Looks()).of(records)) if isinstance(look, tuple)}
    readable = np.array(list(seen))
    if len(readable) < 2:
        return Pairs(np.zeros(0, int), np.zeros(0, int), np.zeros(0))
    hashes, thumbnails = (np.stack(column) for column in zip(*seen.values(), strict=True))
    names = [_natural(records[at]) for at in seen]
    by_name = np.array(sorted(range(len(names)), key=names.__getitem__))
    pairs = _candidates(hashes, by_name)
    average = _centred(np.asarray(thumbnails.mean(0, np.float32)))
    chunks = np.array_split(pairs, len(pairs) // _PAIRS_AT_ONCE + 1)
    spreads = np.array([_spread(_centred(thumbnail), average) for thumbnail in thumbnails])
    gaps = np.concatenate([_gaps(thumbnails[chunk[:, 0]], thumbnails[chunk[:, 1]]) for chunk in chunks])
    distances = gaps / np.maximum(spreads[pairs].max(-1), 1e-6)
    distances[np.abs(np.diff(np.argsort(by_name)[pairs])).ravel() == 1] *= _NEXT_FRAME
    near = distances <= NEAR
    return Pairs(readable[pairs[near, 0]], readable[pairs[near, 1]], distances[near])


def find_twins(
    photos: Sequence[Record], among: Sequence[Record], looks: Looks | None = None
) -> dict[Record, Record]:
    """For each of `photos` that has a near-copy `among` the others, the nearest."""
    if not photos or not among:
        return {}
    first, second, distances = find_near_copies([*photos, *among], looks)
    across = np.flatnonzero((first < len(photos)) & (second >= len(photos)))
    farthest_first = across[np.argsort(-distances[across])]
    twins = {first[at]: among[second[at] - len(photos)] for at in farthest_first}
    return {photos[index]: twins[index] for index in sorted(twins)}


def find_leaks(training: Sequence[Record], others: Sequence[Record], looks: Looks) -> list[Problem]:
    """A problem for each of `others` that has a near-copy in `training`, which flatters its score."""
    return [
        Problem(
            "copy in another split",
            str(photo.image),
            f"is in {min(photo.splits - {TRAINVAL} or photo.splits, default='the validation data')}, "
            f"and its near-copy {twin.image} is in {min(twin.splits, default='the training data')}",
        )
        for photo, twin in find_twins(others, training, looks).items()
    ]


def _look_at(record: Record) -> Look | Problem:
    import imagehash  # It brings SciPy, which most commands can start without.

    try:
        picture = Image.fromarray(record.read(at_least=(4 * _SIDE, 4 * _SIDE)))
    except InputError as error:
        return Problem.broken(record.image, error)
    picture = picture.resize((2 * _SIDE, 2 * _SIDE), Image.Resampling.BOX)
    thumbnail = picture.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)
    return imagehash.phash(picture).hash.ravel(), np.asarray(thumbnail).ravel()


def _natural(record: Record) -> str:
    """The path in a form that sorts `frame9` before `frame10`."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), str(record.image))


def _candidates(hashes: np.ndarray, by_name: np.ndarray) -> np.ndarray:
    """[N, 2] neighbours by name, as a clip's frames are, and by the hash with its bits in several orders."""
    rng, count = np.random.default_rng(0), len(hashes)
    orders = [by_name]
    for _ in range(_ORDERS):
        keys = np.ascontiguousarray(np.packbits(hashes[:, rng.permutation(64)], axis=1)).view(">u8").ravel()
        orders.append(np.argsort(keys, kind="stable"))
    steps = range(1, _NEIGHBOURS + 1)
    pairs = np.concatenate([np.column_stack([order[:-n], order[n:]]) for order in orders for n in steps])
    return np.column_stack(np.divmod(np.unique(pairs.min(1) * count + pairs.max(1)), count))


def _centred(thumbnails: np.ndarray) -> np.ndarray:
    """Without the brightness, which a camera changes from frame to frame."""
    return thumbnails - thumbnails.mean(-1, np.float32, keepdims=True)


def _gaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    differences = _centred(np.subtract(first, second, dtype=np.float32))
    return np.sqrt(np.einsum("ij,ij->i", differences, differences))


def _spread(thumbnail: np.ndarray, average: np.ndarray) -> float:
    """How much of a photo is its own: not a plain colour, and not the scene that the whole set shares."""
    colours = thumbnail.reshape(-1, 3)
    return float(min(np.linalg.norm(colours - colours.mean(0)), np.linalg.norm(thumbnail - average)))
