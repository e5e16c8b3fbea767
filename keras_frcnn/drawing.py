"""Boxes drawn on pictures, and pictures laid out on a sheet."""

import colorsys
import functools
import hashlib
import importlib.util
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont, ImageOps

Colour = tuple[int, int, int]

_IGNORED_COLOUR = (170, 170, 170)
_SMALLEST_TEXT = 10
_CELL_WIDTH = 480
_GAP = 6
_CAPTION_TEXT = 14


def colour_of(name: str) -> Colour:
    """A bright colour that depends on the name alone, so that a class looks the same in every picture."""
    hue, saturation, value = hashlib.sha256(name.encode(errors="replace")).digest()[13:16]
    red, green, blue = colorsys.hsv_to_rgb(hue / 256, 0.65 + 0.35 * saturation / 255, 200 + 55 * value / 255)
    return round(red), round(green), round(blue)


def draw_boxes(
    pixels: np.ndarray | Image.Image,
    boxes: ArrayLike,
    labels: Sequence[str],
    scores: ArrayLike | None = None,
    ignore: ArrayLike | None = None,
    colours: Sequence[Colour] | None = None,
) -> Image.Image:
    """A copy of the picture, of the same size, with a named outline for each box.

    Ignored boxes are grey. Where name tags compete for room, earlier boxes win.

        draw_boxes(pixels, [[10, 20, 90, 80]], ["cat"], scores=[0.97]).save("cat.png")
    """
    picture = (Image.fromarray(pixels) if isinstance(pixels, np.ndarray) else pixels).convert("RGB")
    corners = np.asarray(boxes, np.float64).reshape(-1, 2, 2).clip(0, picture.size)
    corners = np.sort(corners, axis=1).reshape(-1, 4)
    if not len(corners):
        return picture
    texts = list(labels)
    if scores is not None:
        texts = [f"{text} {score:.2f}" for text, score in zip(texts, np.asarray(scores), strict=True)]
    inks = [colour_of(label) for label in labels] if colours is None else list(colours)
    for index in np.flatnonzero([] if ignore is None else ignore):
        texts[index], inks[index] = f"{texts[index]} (ignored)".strip(), _IGNORED_COLOUR

    canvas = ImageDraw.Draw(picture)
    text_size = _text_size(picture, corners)
    for box, ink in zip(corners.tolist(), inks, strict=True):
        _draw_outline(canvas, box, ink, max(1, round(text_size / 6)))
    _draw_tags(picture, corners, texts, inks, text_size)
    return picture


def contact_sheet(pictures: Sequence[Image.Image], captions: Sequence[str] | None = None) -> Image.Image:
    """The pictures in a grid of equal cells, each above its caption.

    contact_sheet([first, second], ["a.jpg", "b.jpg"]).save("sheet.jpg")
    """
    columns = max(1, math.ceil(math.sqrt(len(pictures))))
    rows = max(1, math.ceil(len(pictures) / columns))
    aspect = np.median([picture.height / picture.width for picture in pictures] or [1])
    cell = (_CELL_WIDTH, round(_CELL_WIDTH * np.clip(aspect, 0.4, 1.5)))
    step_x, step_y = cell[0] + _GAP, cell[1] + _GAP + (_CAPTION_TEXT + _GAP if captions else 0)
    sheet = Image.new("RGB", (columns * step_x + _GAP, rows * step_y + _GAP), "white")
    canvas, font = ImageDraw.Draw(sheet), _font(_CAPTION_TEXT)
    for index, picture in enumerate(pictures):
        left, top = _GAP + index % columns * step_x, _GAP + index // columns * step_y
        sheet.paste(fit_within(picture, cell, pad=True), (left, top))
        if captions:
            caption = " ".join(captions[index].split())
            while font.getlength(caption) > cell[0]:  # The end of a path says most.
                caption = "..." + caption[4:]
            canvas.text((left, top + cell[1] + 2), caption, fill="black", font=font)
    return sheet


def fit_within(picture: Image.Image, size: tuple[int, int], pad: bool = False) -> Image.Image:
    """The picture enlarged or shrunk to fit a (width, height), and padded to fill it if asked."""
    scale = min(size[0] / picture.width, size[1] / picture.height)
    fitted = picture.resize((max(1, round(picture.width * scale)), max(1, round(picture.height * scale))))
    return ImageOps.pad(fitted, size, color=(235, 235, 235)) if pad else fitted


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    # Pillow's own font stops at ASCII. Matplotlib ships a wider one, found here without the slow import.
    matplotlib = importlib.util.find_spec("matplotlib")
    if matplotlib is None or matplotlib.origin is None:
        return ImageFont.load_default(size)
    return ImageFont.truetype(Path(matplotlib.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)


def _text_size(picture: Image.Image, boxes: np.ndarray) -> int:
    """Text grows with the picture, but less where it would bury small objects."""
    typical_side = np.median((boxes[:, 2:] - boxes[:, :2]).min(axis=1))
    longest = max(picture.size)
    return max(_SMALLEST_TEXT, round(np.clip(typical_side / 5, longest / 140, longest / 42)))


def _draw_outline(canvas: ImageDraw.ImageDraw, box: list[float], ink: Colour, width: int) -> None:
    left, top, right, bottom = (round(value) for value in box)
    # Pillow's corners are inclusive pixels.
    canvas.rectangle((left, top, max(left, right - 1), max(top, bottom - 1)), outline=ink, width=width)


def _draw_tags(
    picture: Image.Image, boxes: np.ndarray, texts: list[str], inks: list[Colour], text_size: int
) -> None:
    canvas, font = ImageDraw.Draw(picture), _font(text_size)
    margin, height = round(text_size / 5), round(text_size * 1.25)
    texts = [" ".join(text.split()) for text in texts]
    tags = np.zeros((len(boxes), 4))
    for index in np.flatnonzero([bool(text) for text in texts]):
        left, top, _, bottom = boxes[index]
        width = font.getlength(texts[index]) + 2 * margin
        left = max(0, min(left, picture.width - width))
        # Above the box, inside its top, inside its bottom or below it: the first place least covered.
        tops = np.array([top - height, top, bottom - height, bottom]).clip(0, max(0, picture.height - height))
        across = (np.minimum(tags[:, 2], left + width) - np.maximum(tags[:, 0], left)).clip(0)
        down = (np.minimum(tags[:, 3], tops[:, None] + height) - np.maximum(tags[:, 1], tops[:, None])).clip(
            0
        )
        top = tops[(down @ across).argmin()]
        tags[index] = left, top, left + width, top + height
    for tag, text, ink in reversed(list(zip(tags.tolist(), texts, inks, strict=True))):
        if text:
            canvas.rectangle(tag, fill=ink)
            is_light = np.dot(ink, (0.299, 0.587, 0.114)) > 135
            canvas.text((tag[0] + margin, tag[1]), text, fill="black" if is_light else "white", font=font)
