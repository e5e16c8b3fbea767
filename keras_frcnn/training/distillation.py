"""Learning from a teacher model: it labels the photos that nobody has, and notices gaps in the others."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from keras_frcnn.data.dataset import Dataset
from keras_frcnn.data.near_copies import Looks, find_twins
from keras_frcnn.data.problems import Problem
from keras_frcnn.data.records import DIFFICULT, Record
from keras_frcnn.detections import Found, Predictor
from keras_frcnn.errors import InputError
from keras_frcnn.images import read_header
from keras_frcnn.listing import list_files
from keras_frcnn.overlaps import paired_iou
from keras_frcnn.sources import is_folder, is_photo
from keras_frcnn.training.teacher_labels import ask_teacher

logger = logging.getLogger(__name__)

_DOUBTFUL = 0.5  # From this share of the teacher's threshold, a box is neither an object nor background.
_SAME_IOU, _APART_IOU = 0.7, 0.3
_LEAST_LABELLED = 1 / 3  # People's labels are repeated until they make up this share of an epoch,
_MOST_REPEATS = 10  # but not so often that they are learnt by heart.
_MOST_EMPTY = 0.25  # Photos in which the teacher finds nothing, for each in which it finds something.


def distilled(
    labelled: Dataset,
    teacher: Predictor,
    unlabelled: Dataset | str | Path | None,
    scored: Sequence[Record],
    notes: Path | None,
) -> Dataset:
    """What a student trains on. The teacher's classes are matched to the data's by their names.

    `scored` has the validation and test photos, which stay out even if `unlabelled` holds them.
    """
    taught = [name for name, count in labelled.class_counts().items() if count]
    if missing := [name for name in taught if name not in teacher.classes]:
        raise InputError(
            f"The teacher does not know {', '.join(missing)}, and would teach that as background. "
            "Train the teacher on this data first."
        )
    others = [] if unlabelled is None else _new_photos(unlabelled, labelled.records, scored)
    answers = model_labelled([*labelled, *others], teacher, labelled.classes, notes)
    checked = [_with_doubts(record, answer) for record, answer in zip(labelled, answers, strict=False)]
    doubts = sum(len(new.boxes) - len(old.boxes) for new, old in zip(checked, labelled, strict=True))
    if doubts or not others:
        logger.info("The teacher finds %d objects that your labels lack. Those teach nothing.", doubts)
    if not others:
        return replace(labelled, records=checked)

    added = answers[len(labelled) :]
    full = [record for record in added if (record.ignore == 0).any()]
    if not full:
        raise InputError(f"The teacher finds nothing in the {len(others)} unlabelled photos.")
    empty = [record for record in added if record.ignore.all()][: math.ceil(_MOST_EMPTY * len(full))]
    objects = sum(int((record.ignore == 0).sum()) for record in full)
    logger.info(
        "The teacher labels %d objects in %d of %d unlabelled photos.", objects, len(full), len(added)
    )
    wanted = (len(full) + len(empty)) * _LEAST_LABELLED / (1 - _LEAST_LABELLED)
    return replace(
        labelled, records=checked * min(math.ceil(wanted / len(checked)), _MOST_REPEATS) + full + empty
    )


def model_labelled(
    photos: Sequence[Record], teacher: Predictor, classes: Sequence[str], notes: Path | None
) -> list[Record]:
    """The photos with the teacher's boxes alone. Those that it is not sure of are marked difficult."""
    sure = teacher.display_threshold
    places = np.array([classes.index(name) if name in classes else -1 for name in teacher.classes])
    found = ask_teacher(teacher, photos, _DOUBTFUL * sure, notes)
    pairs = zip(photos, found, strict=True)
    return [_labelled(photo, _of_known_classes(each, places), sure) for photo, each in pairs]


def _new_photos(
    unlabelled: Dataset | str | Path, labelled: Sequence[Record], scored: Sequence[Record]
) -> list[Record]:
    """Each once, without those that have labels already, and without near-copies of the scored ones."""
    given = unlabelled.records if isinstance(unlabelled, Dataset) else photos_in(unlabelled)
    known, looks = {record.digest() for record in (*labelled, *scored)}, Looks()
    photos = [
        photo for digest, photo in {each.digest(): each for each in given}.items() if digest not in known
    ]
    for problem in (look for look in looks.of(photos) if isinstance(look, Problem)):
        logger.warning("%s; it is skipped", problem)
    twins = find_twins(photos, scored, looks)
    pairs = zip(photos, looks.of(photos), strict=True)
    kept = [photo for photo, look in pairs if photo not in twins and not isinstance(look, Problem)]
    if not kept:
        raise InputError(
            f"{unlabelled} has no new photo: each is broken, has labels already, or is one that is scored."
        )
    if twins:
        logger.info(
            "%d unlabelled photos are left out as near-copies of validation or test ones.", len(twins)
        )
    return kept


def photos_in(folder: str | Path) -> list[Record]:
    paths = list(filter(is_photo, list_files(str(folder)))) if is_folder(folder) else []
    if not paths:
        raise InputError(f"{folder}: this is not a folder with photos in it")
    records, none = [], np.zeros(0, np.int32)
    for path in map(Path, paths):
        try:
            width, height, _ = read_header(path)
        except InputError as error:
            logger.warning("%s; it is skipped", error)
        else:
            records.append(Record(path, width, height, np.zeros((0, 4), np.float32), none, none))
    return records


def _of_known_classes(found: Found, places: np.ndarray) -> Found:
    """Numbered as in the data. An object that the teacher gives two classes keeps the likelier."""
    boxes, scores, labels = (column[places[found.labels] >= 0] for column in found)
    is_repeat = np.tril(paired_iou(boxes[:, None], boxes) > _SAME_IOU, -1).any(1)
    return Found(boxes[~is_repeat], scores[~is_repeat], places[labels[~is_repeat]].astype(np.int32))


def _labelled(photo: Record, found: Found, sure: float) -> Record:
    ignore = np.where(found.scores >= sure, 0, DIFFICULT).astype(np.int32)
    return Record(photo.image, photo.width, photo.height, found.boxes, found.labels, ignore)


def _with_doubts(record: Record, answer: Record) -> Record:
    """A person's boxes stand. Where the teacher is sure of one more, the student is taught nothing."""
    sure = answer.ignore == 0
    return with_new_boxes(record, answer.boxes[sure], answer.labels[sure], DIFFICULT, _APART_IOU)


def with_new_boxes(
    record: Record, boxes: np.ndarray, labels: np.ndarray, ignore: np.ndarray | int, same_iou: float
) -> Record:
    """With those of the boxes that overlap each of its own by less than `same_iou`."""
    is_new = (paired_iou(boxes[:, None], record.boxes) < same_iou).all(1)
    return replace(
        record,
        boxes=np.concatenate([record.boxes, boxes[is_new]]),
        labels=np.concatenate([record.labels, labels[is_new]]),
        ignore=np.concatenate([record.ignore, np.full(len(boxes), ignore, np.int32)[is_new]]),
        areas=None,
    )
