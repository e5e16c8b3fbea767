"""Finds half-written images, and leaves a few of them out so that the rest can be used."""

import itertools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from tqdm import tqdm

from keras_frcnn.data.dataset import Dataset
from keras_frcnn.data.near_copies import Looks
from keras_frcnn.data.problems import BROKEN, Problem
from keras_frcnn.data.records import Record
from keras_frcnn.errors import InputError
from keras_frcnn.images import verify_image

_FEW = 3  # These are left out of a small set too, up to a tenth of it.
_MANY = 0.05  # More than this share points to a failed copy, which the user will want to repeat.


def find_broken_images(records: Sequence[Record]) -> list[Problem]:
    """Half-written images, told by their ends."""

    def verify(chunk: Sequence[Record]) -> list[Problem]:
        problems = []
        for record in chunk:
            try:
                verify_image(record.image)
            except InputError as error:
                problems.append(Problem.broken(record.image, error))
        return problems

    chunks = list(itertools.batched(records, 64, strict=False))
    with ThreadPoolExecutor(4) as pool:
        results = tqdm(
            pool.map(verify, chunks), "Checking images", len(chunks), delay=2, leave=False, disable=None
        )
        return [problem for problems in results for problem in problems]


def without_undecodable(dataset: Dataset, looks: Looks) -> Dataset:
    """Like `without_broken_images`, for damage in the middle of a file, which only decoding finds."""
    found = [look for look in looks.of(dataset.records) if isinstance(look, Problem)]
    return _without(dataset, found, {str(record.image) for record in dataset}, len(dataset))


def without_broken_images(dataset: Dataset, images: set[str], set_size: int) -> Dataset:
    """The data without its broken images. If they are many, their problems still stop the loading.

    Args:
        dataset: The records, and the problems met in making them.
        images: The images that were asked for, with those that gave no record.
        set_size: The number of images in all splits together.
    """
    return _without(dataset, find_broken_images(dataset.records), images, set_size)


def _without(dataset: Dataset, found: list[Problem], images: set[str], set_size: int) -> Dataset:
    problems = [*dataset.problems, *found]
    broken = {problem.file for problem in problems if problem.kind == BROKEN} & images
    if len(broken) <= max(1, min(_FEW, set_size // 10), _MANY * set_size) and 2 * len(broken) < len(images):
        problems = [
            replace(problem, kind="broken image", message=f"{problem.message}; it is left out")
            if problem.kind == BROKEN and problem.file in broken
            else problem
            for problem in problems
        ]
    records = [record for record in dataset if str(record.image) not in broken] if broken else dataset.records
    return replace(dataset, records=records, problems=problems)
