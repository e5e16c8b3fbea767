"""Draws the README's picture: what `large_coco` finds in two freely licensed photos from scikit-image."""

from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

import keras_frcnn as frcnn
from keras_frcnn.drawing import draw_boxes

_HEIGHT = 300


def main() -> None:
    model, pictures = frcnn.load_model("large_coco"), []
    for photo in (data.coffee(), data.chelsea()):
        width = round(_HEIGHT * photo.shape[1] / photo.shape[0])
        picture = Image.fromarray(photo).resize((width, _HEIGHT))
        labels, scores, boxes = zip(*((d.label, d.score, d.box) for d in model.detect(picture)), strict=True)
        pictures.append(draw_boxes(picture, boxes, labels, scores))
    Image.fromarray(np.hstack(pictures)).save(Path(__file__).parents[1] / "docs/images/zoo.jpg", quality=88)


if __name__ == "__main__":
    main()
