"""Cuts an image into overlapping tiles, and joins what was found in them across the seams.

Two views show the same object when their boxes agree inside the window that both can see.
That one test joins repeats in an overlap, the pieces of an object that seams cut, and the whole image's box.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from keras_frcnn.detections import Found
from keras_frcnn.overlaps import area, intersection, paired_iou

DEFAULT_OVERLAP = 0.25
_EDGE = 0.02  # A box that ends within this share of a tile from a seam may go on beyond it.
_SAME_IOU = 0.5
_INSIDE = 0.7  # The share of a left-over piece that lies in a larger box of which it is taken to be part.
_COMPARABLE = 1 / 3  # A far weaker box may not reshape a strong one.


class _Seen(NamedTuple):
    """Detections in the pixels of the whole image."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    is_cut: np.ndarray
    views: np.ndarray  # Indices of windows. The last window is the whole image.


class Grid(NamedTuple):
    """The tiles of one image: where each row and each column of them starts and ends."""

    rows: list[tuple[int, int]]
    columns: list[tuple[int, int]]
    overlap: float

    @classmethod
    def over(cls, size: tuple[int, ...], tile: tuple[int, int], overlap: float = DEFAULT_OVERLAP) -> Grid:
        """For an image and a tile of these heights and widths. No tile is larger than the image."""
        rows, columns = (
            _spans(side, min(own, side), overlap) for side, own in zip(size[:2], tile, strict=True)
        )
        return cls(rows, columns, overlap)

    @property
    def windows(self) -> list[tuple[int, int, int, int]]:
        """Each tile as a box, row by row."""
        return [(left, top, right, bottom) for top, bottom in self.rows for left, right in self.columns]

    def join(self, in_tiles: Iterable[Found], whole: Found | None) -> Found:
        """Each object once, from what was found in each of `windows`, and optionally in the whole image."""
        windows, parts = self.windows, []
        for view, found in enumerate(in_tiles):
            row, column = divmod(view, len(self.columns))
            # A tile may have been padded, and nothing lies in the padding.
            boxes = intersection(
                found.boxes + np.tile(windows[view][:2], 2), np.array(windows[view], np.float64)
            )
            cut_across, redundant_across = _cuts(boxes[:, 0], boxes[:, 2], self.columns, column)
            cut_down, redundant_down = _cuts(boxes[:, 1], boxes[:, 3], self.rows, row)
            seen = _Seen(boxes, found.scores, found.labels, cut_across | cut_down, np.full(len(boxes), view))
            parts.append(_take(seen, ~(redundant_across | redundant_down) & (area(boxes) > 0)))

        whole = whole or Found(np.zeros((0, 4)), np.zeros(0), np.zeros(0, np.int32))
        # What fits in an overlap lies whole in some tile, where it is seen far better.
        sides = whole.boxes[:, 2:] - whole.boxes[:, :2]
        is_large = (sides > self.overlap * np.array(windows[0][2:])).any(axis=1)
        parts.append(
            _take(_Seen(*whole, np.zeros(len(sides), bool), np.full(len(sides), len(windows))), is_large)
        )
        return _merge(parts, np.array([*windows, (0, 0, *windows[-1][2:])], np.float64))


def cut(
    image: np.ndarray, window: tuple[int, int, int, int], size: tuple[int, ...], fill: tuple
) -> np.ndarray:
    """A window of the image, padded below and to the right up to this height and width."""
    left, top, right, bottom = window
    part = image[top:bottom, left:right]
    if part.shape[:2] == size[:2]:
        return np.ascontiguousarray(part)
    canvas = np.tile(np.round(fill).astype(image.dtype), (1, size[1], 1)).repeat(size[0], axis=0)
    canvas[: bottom - top, : right - left] = part
    return canvas


def _spans(length: int, tile: int, overlap: float) -> list[tuple[int, int]]:
    """The fewest evenly spaced tiles that cover a length and overlap by at least this share."""
    count = 1 + math.ceil((length - tile) / (tile * (1 - overlap)))
    return [
        (start, start + tile) for start in np.linspace(0, length - tile, count).round().astype(int).tolist()
    ]


def _cuts(
    low: np.ndarray, high: np.ndarray, spans: list[tuple[int, int]], index: int
) -> tuple[np.ndarray, np.ndarray]:
    """Along one axis: which boxes a seam cuts, and which of those the next tile sees all of, and more."""
    start, end = spans[index]
    edge = max(2, _EDGE * (end - start))
    is_cut, is_redundant = np.zeros((2, len(low)), bool)
    if index > 0:
        is_cut |= (touches := low < start + edge)
        is_redundant |= touches & (high < spans[index - 1][1] - 2 * edge)
    if index < len(spans) - 1:
        is_cut |= (touches := high > end - edge)
        is_redundant |= touches & (low > spans[index + 1][0] + 2 * edge)
    return is_cut, is_redundant


def _take(seen: _Seen, rows: np.ndarray) -> _Seen:
    return _Seen(*(column[rows] for column in seen))


def _merge(parts: list[_Seen], windows: np.ndarray) -> Found:
    seen = _Seen(*map(np.concatenate, zip(*parts, strict=True)))
    pairs = _touching_pairs(parts, windows)
    groups = _group(seen, pairs[seen.labels[pairs[:, 0]] == seen.labels[pairs[:, 1]]], windows)
    merged = _combine(seen, groups, windows)
    in_no_tile = (merged.views == len(windows) - 1) & (np.bincount(groups) == 1)
    # At a scale that it never learnt, a model sees things. Some tile would have shown much of such an object.
    fits_a_tile = (merged.boxes[:, 2:] - merged.boxes[:, :2] <= windows[0, 2:]).all(axis=1)
    best_first = _survivors(merged, groups[pairs], in_no_tile, dropped=in_no_tile & fits_a_tile)
    return Found(
        merged.boxes[best_first].astype(np.float32),
        merged.scores[best_first].astype(np.float32),
        merged.labels[best_first].astype(np.int32),
    )


def _touching_pairs(parts: list[_Seen], windows: np.ndarray) -> np.ndarray:
    """[N, 2] indices of boxes from different views that overlap at all. Two tiles' boxes share a class."""
    firsts = np.cumsum([0, *(len(part.scores) for part in parts)])
    pairs = [np.zeros((0, 2), np.int64)]
    for view, part in enumerate(parts):
        shared = intersection(windows[view], windows[:view])
        for other in np.flatnonzero(area(shared)):
            ours, theirs = (
                np.flatnonzero(area(intersection(side.boxes, shared[other]))) for side in (part, parts[other])
            )
            same_class = part.labels[ours, None] == parts[other].labels[theirs]
            rows, columns = np.nonzero(same_class | (view == len(parts) - 1))
            ours, theirs = ours[rows], theirs[columns]
            touch = area(intersection(part.boxes[ours], parts[other].boxes[theirs])) > 0
            pairs.append(np.stack([firsts[view] + ours[touch], firsts[other] + theirs[touch]], axis=1))
    return np.concatenate(pairs)


def _group(seen: _Seen, pairs: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """Numbers the objects, joining the surest pairs first. Two boxes of one view are never one object."""
    first, second = pairs.T
    first_boxes = intersection(seen.boxes[first], windows[seen.views[second]])
    second_boxes = intersection(seen.boxes[second], windows[seen.views[first]])
    # An object that a tile shows whole is not a piece of some larger box in the whole image.
    as_it_is = (seen.views[first] == len(windows) - 1) & ~seen.is_cut[second]
    agreement = paired_iou(np.where(as_it_is[:, None], seen.boxes[first], first_boxes), second_boxes)
    weaker, stronger = np.sort(seen.scores[pairs], axis=1).T
    agree = (agreement >= _SAME_IOU) & (weaker >= _COMPARABLE * stronger)

    groups, views = list(range(len(seen.views))), seen.views.tolist()
    members: dict[int, dict[int, int]] = {}  # For each group, its box in each view.
    for pair in pairs[agree][np.argsort(-(agreement * weaker)[agree], kind="stable")].tolist():
        few, many = sorted((members.setdefault(groups[box], {views[box]: box}) for box in pair), key=len)
        if few.keys().isdisjoint(many.keys()):
            group = groups[next(iter(many.values()))]
            for box in few.values():
                groups[box] = group
            many.update(few)
    return np.unique(np.array(groups, np.int64), return_inverse=True)[1]


def _combine(seen: _Seen, groups: np.ndarray, windows: np.ndarray) -> _Seen:
    """One row for each group, with its best score. The box is the mean of the tiles that show the object
    whole, weighed by their scores; failing that, the whole image's; failing that, one around all the pieces.
    """
    rank = np.where(seen.is_cut, 2, seen.views == len(windows) - 1)
    order = np.lexsort((rank, groups))
    seen, rank, groups = _take(seen, order), rank[order], groups[order]
    starts = np.unique(groups, return_index=True)[1]
    chosen = _take(seen, starts)
    weights = (np.maximum(seen.scores, 1e-9) * (rank == rank[starts][groups]))[:, None].astype(np.float64)
    mean = np.add.reduceat(weights * seen.boxes, starts) / np.add.reduceat(weights, starts)
    around = np.hstack(
        [np.minimum.reduceat(seen.boxes[:, :2], starts), np.maximum.reduceat(seen.boxes[:, 2:], starts)]
    )
    return chosen._replace(
        boxes=np.where(chosen.is_cut[:, None], around, mean),
        scores=np.maximum.reduceat(seen.scores, starts),
    )


def _survivors(merged: _Seen, pairs: np.ndarray, in_no_tile: np.ndarray, dropped: np.ndarray) -> np.ndarray:
    """The objects, best first, without the repeats and pieces that joined no group."""
    pairs = pairs[(pairs[:, 0] != pairs[:, 1]) & ~dropped[pairs].any(axis=1)]
    one, other = np.concatenate([pairs, pairs[:, ::-1]]).T
    boxes, other_boxes = merged.boxes[one], merged.boxes[other]
    same_class = merged.labels[one] == merged.labels[other]
    same_place = paired_iou(boxes, other_boxes) > _SAME_IOU
    is_piece = (
        (merged.is_cut[one] & same_class & ~same_place)
        & (area(intersection(boxes, other_boxes)) >= _INSIDE * area(boxes))
        & (area(boxes) < area(other_boxes))
        & (merged.scores[other] >= _COMPARABLE * merged.scores[one])
    )
    dropped = dropped.copy()
    dropped[one[is_piece]] = True

    best_first = np.argsort(-merged.scores, kind="stable")
    ranks = np.argsort(best_first)
    # Shrunk with the whole image, an object is easily taken for one of a smaller kind.
    is_repeat = same_place & (same_class | in_no_tile[one]) & (ranks[other] < ranks[one])
    for index in sorted(np.flatnonzero(is_repeat), key=lambda index: ranks[one[index]]):
        dropped[one[index]] |= not dropped[other[index]]
    return best_first[~dropped[best_first]]
