"""COCO's photos as further training data for VOC's classes."""

from dataclasses import replace

import numpy as np

from keras_frcnn.data.dataset import Dataset
from keras_frcnn.data.records import DIFFICULT, Record

VOC_NAMES = {
    "airplane": "aeroplane",
    "couch": "sofa",
    "dining table": "diningtable",
    "motorcycle": "motorbike",
    "potted plant": "pottedplant",
    "tv": "tvmonitor",
}
_TOO_SMALL = 0.04  # Of a photo's side. VOC calls such objects difficult, and COCO has no such flag.


def coco_as_voc(coco: Dataset, classes: tuple[str, ...]) -> Dataset:
    """The photos that show one of these classes, with those boxes alone."""
    coco = coco.rename_classes({name: new for name, new in VOC_NAMES.items() if name in coco.classes})
    coco = coco.drop_classes(set(coco.classes) - set(classes))
    records = [
        replace(record, ignore=np.where(_is_tiny(record), DIFFICULT, record.ignore)) for record in coco
    ]
    return Dataset([record for record in records if not record.ignore.all()], coco.classes, "train")


def _is_tiny(record: Record) -> np.ndarray:
    sides = record.boxes[:, 2:] - record.boxes[:, :2]
    return sides.prod(1) < _TOO_SMALL**2 * record.width * record.height
