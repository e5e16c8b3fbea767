"""Everyday photos with boxes of COCO's 80 classes: by people where there are such, and else by DETR."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from peers.detr import Detr

import keras_frcnn as frcnn
from keras_frcnn.data.dataset import Dataset
from keras_frcnn.data.near_copies import find_twins
from keras_frcnn.data.records import DIFFICULT, Record
from keras_frcnn.training.distillation import model_labelled, photos_in, with_new_boxes
from recipes.coco_as_voc import VOC_NAMES
from recipes.stages import held_out

_TEACHER_SIZE, _CALIBRATION_PHOTOS, _SAME_IOU = (448, 560), 24, 0.6
_HELD_OUT_EVERY = 36  # Of COCO's photos, since only those have all their labels from people.
_VOC_HELD_OUT_EVERY = 25


@dataclass(frozen=True)
class Everyday:
    """A folder that holds `coco`, `voc` and `unlabelled`, as saved_models/README.md describes it."""

    folder: Path

    def listed(self, *lists: str) -> tuple[Dataset, Dataset]:
        """The photos that these files of ours name, to train and to validate on. DETR's labels are kept."""
        wanted = {name for file in lists for name in Path(__file__).with_name(file).read_text().split()}
        coco, voc = self.load("coco", "train"), self.load("voc", "trainval")
        teacher = Detr(_TEACHER_SIZE, [record.read() for record in voc.records[:_CALIBRATION_PHOTOS]])
        voc = voc.rename_classes({theirs: ours for ours, theirs in VOC_NAMES.items()})
        parts = coco, voc.with_classes(coco.classes), photos_in(self.folder / "unlabelled")
        whole, partial, bare = ([each for each in part if each.image.stem in wanted] for part in parts)
        if missing := wanted - {record.image.stem for record in (*whole, *partial, *bare)}:
            raise SystemExit(f"{self.folder} lacks {len(missing)} of the photos, such as {min(missing)}")
        if twins := find_twins([*whole, *partial, *bare], self.scored()):
            raise SystemExit(f"{next(iter(twins)).image} is a near-copy of a photo that the zoo is scored on")
        answers = model_labelled([*partial, *bare], teacher, coco.classes, self.folder / "detr-labels.jsonl")
        known = [coco.classes.index(name) for name in voc.classes]
        completed = [_completed(*pair, known) for pair in zip(partial, answers, strict=False)]
        own, val = held_out(replace(coco, records=whole), _HELD_OUT_EVERY)
        return replace(coco, records=[*own, *completed, *answers[len(partial) :]]), val

    def voc(self) -> tuple[Dataset, Dataset]:
        """VOC's trainval, to train and to validate on, less the near-copies of scored photos."""
        own, val = held_out(self.load("voc", "trainval"), _VOC_HELD_OUT_EVERY)
        twins = find_twins(own.records, self.scored())
        return own.subset(index for index, record in enumerate(own) if record not in twins), val

    def scored(self) -> list[Record]:
        return [*self.load("coco", "val"), *self.load("voc", "test")]

    def load(self, name: str, split: str) -> Dataset:
        return frcnn.load_dataset(self.folder / name, split)


def for_whole_photos(model: frcnn.FasterRCNN, size: tuple[int, int]) -> frcnn.FasterRCNN:
    """Most of the training photos were shrunk. The model is for, and cuts tiles of, COCO's usual size."""
    model.config = model.config.updated(image={"size": size, "photo_size": (480, 640)})
    return model


def _completed(record: Record, answer: Record, known: list[int]) -> Record:
    """VOC's boxes, and the teacher's of the other classes. Its further ones of VOC's teach nothing."""
    ignore = np.where(np.isin(answer.labels, known), DIFFICULT, answer.ignore)
    return with_new_boxes(record, answer.boxes, answer.labels, ignore, _SAME_IOU)
