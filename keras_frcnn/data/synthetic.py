"""Generated pictures of shapes, labelled as they are drawn, for the demo and for tests."""

import colorsys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from PIL import Image, ImageDraw

CLASSES = ("circle", "square", "triangle")


def write_shapes(
    folder: str | Path, train: int = 400, test: int = 50, size: int = 128, seed: int = 0
) -> Path:
    """Writes a VOC folder with `train` and `test` splits. Images vary in size and shape around `size`."""
    folder, rng = Path(folder), np.random.default_rng(seed)
    for name in ("JPEGImages", "Annotations", "ImageSets/Main"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for split, count in (("train", train), ("test", test)):
        stems = [f"{split}_{index:04d}" for index in range(count)]
        for stem in stems:
            height, width = (size * rng.uniform(0.85, 1.2, 2)).astype(int).tolist()
            picture, objects = draw_shapes(height, width, int(rng.integers(1, 5)), rng)
            picture.save(folder / "JPEGImages" / f"{stem}.jpg", quality=92)
            _as_xml(f"{stem}.jpg", picture, objects).write(folder / "Annotations" / f"{stem}.xml")
        (folder / "ImageSets/Main" / f"{split}.txt").write_text("".join(f"{stem}\n" for stem in stems))
    return folder


def draw_shapes(
    height: int, width: int, count: int, rng: np.random.Generator
) -> tuple[Image.Image, list[tuple[str, list[int]]]]:
    """Up to `count` shapes of any colour that do not touch, on a dark ground, with names and boxes."""
    ground = Image.fromarray(rng.integers(20, 90, (6, 6, 3), np.uint8))
    picture = ground.resize((width, height), Image.Resampling.BICUBIC)
    pen, taken = ImageDraw.Draw(picture), np.zeros((height, width), bool)
    objects: list[tuple[str, list[int]]] = []
    for _ in range(5 * count):
        side = int(min(height, width) * rng.uniform(0.2, 0.45))
        left, top = int(rng.integers(width - side)), int(rng.integers(height - side))
        if len(objects) == count or taken[top : top + side, left : left + side].any():
            continue
        taken[top : top + side, left : left + side] = True
        name = CLASSES[rng.integers(len(CLASSES))]
        colour = tuple(
            int(255 * part) for part in colorsys.hsv_to_rgb(rng.random(), rng.uniform(0.2, 0.7), 1)
        )
        right, bottom = left + side - 1, top + side - 1  # Pillow includes the last pixel.
        if name == "triangle":
            pen.polygon([(left, bottom), (right, bottom), ((left + right) / 2, top)], fill=colour)
        else:
            (pen.ellipse if name == "circle" else pen.rectangle)((left, top, right, bottom), fill=colour)
        objects.append((name, [left, top, left + side, top + side]))
    return picture, objects


def _as_xml(
    filename: str, picture: Image.Image, objects: list[tuple[str, list[int]]]
) -> ElementTree.ElementTree:
    def add(parent: ElementTree.Element, tag: str, **texts: object) -> ElementTree.Element:
        element = ElementTree.SubElement(parent, tag)
        for name, text in texts.items():
            ElementTree.SubElement(element, name).text = str(text)
        return element

    root = ElementTree.Element("annotation")
    add(root, "filename").text = filename
    add(root, "size", width=picture.width, height=picture.height)
    for name, (xmin, ymin, xmax, ymax) in objects:
        add(add(root, "object", name=name), "bndbox", xmin=xmin + 1, ymin=ymin + 1, xmax=xmax, ymax=ymax)
    return ElementTree.ElementTree(root)
