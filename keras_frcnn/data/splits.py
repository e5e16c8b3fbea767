"""The names of splits, and the hold-out that stands in for a missing one."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from keras_frcnn.data.dataset import Dataset

TRAIN, VAL, TRAINVAL, TEST, ALL = "train", "val", "trainval", "test", "all"
STANDARD = frozenset({TRAIN, VAL, TRAINVAL, TEST})
HOLD_OUT = "hold-out"
HOLD_OUT_SHARE = 0.1
MAX_HOLD_OUT = 300
_TOO_FEW_TO_HOLD_OUT = 5
_WORDS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "validate", "eval"), VAL),
    **dict.fromkeys(("test", "testing"), TEST),
    TRAINVAL: TRAINVAL,
}


def split_name(name: str) -> str:
    """The standard name for `Valid`, `train2017` and the like. Any other is kept, in lower case."""
    name = name.strip().lower()
    return _WORDS.get(name.rstrip("0123456789"), name)


def split_in(names: Sequence[str]) -> str | None:
    """The split that a path's parts speak of, as in `instances_val2017` or `TrainSet`. The last one wins."""
    return next(filter(None, map(_split_in_name, reversed(names))), None)


@functools.lru_cache(4096)
def _split_in_name(name: str) -> str | None:
    words = [re.sub("(set|data|images|labels)$", "", word) for word in re.findall("[a-z]+", name.lower())]
    found = {_WORDS[word] for word in words if word in _WORDS}
    return TRAINVAL if found == {TRAIN, VAL} else found.pop() if len(found) == 1 else None


def select(wanted: str, available: Iterable[str]) -> frozenset[str] | None:
    """The splits that `train`, `train+val` and so on stand for; None if one of them is not there."""
    available, chosen = set(available), set()
    for name in map(split_name, re.split("[+,]", wanted)):
        if name in available:
            chosen.add(name)
        elif name == TRAINVAL and {TRAIN, VAL} <= available:
            chosen |= {TRAIN, VAL}
        else:
            return None
    return frozenset(chosen)


def hold_out(dataset: Dataset, seed: int) -> tuple[list[int], list[int]]:
    """Positions for training and for validation. The second list is empty where nothing can be spared."""
    groups = defaultdict(list)
    for index, record in enumerate(dataset):
        # Roboflow names a photo's augmented copies `photo_jpg.rf.<hash>.jpg`. They stay on one side.
        photo, is_copy, _ = record.image.name.partition(".rf.")
        groups[photo if is_copy else str(record.image)].append(index)
    photos = list(groups.values())
    classes = [{label for i in photo for label in _taught(dataset, i)} for photo in photos]
    remaining = Counter(label for labels in classes for label in labels)
    order = np.random.default_rng(seed).permutation(len(photos)).tolist()
    wanted = min(MAX_HOLD_OUT, max(1, round(len(dataset) * HOLD_OUT_SHARE)))
    held: list[int] = []
    for photo in order if len(dataset) >= _TOO_FEW_TO_HOLD_OUT else []:
        # The first has boxes, so that there is something to score; no class loses its last example.
        if (held or classes[photo]) and all(remaining[label] > 1 for label in classes[photo]):
            held += photos[photo]
            remaining.subtract(classes[photo])
            if len(held) >= wanted:
                break
    return sorted(set(range(len(dataset))) - set(held)), sorted(held)


def _taught(dataset: Dataset, index: int) -> list[int]:
    return dataset[index].labels[dataset[index].ignore == 0].tolist()
