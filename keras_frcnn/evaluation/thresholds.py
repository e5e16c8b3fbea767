"""The score threshold with the best F1, and the mistakes that are left at a threshold."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_frcnn.detections import Found
from keras_frcnn.evaluation import voc
from keras_frcnn.evaluation.comparison import Comparison, Labelled

BACKGROUND = -1
_THRESHOLD_WITHOUT_HITS = 0.5


def best_threshold(truths: Sequence[Labelled], found: Sequence[Found]) -> float:
    """The score threshold with the best F1 at IoU 0.5, over all classes; 0.5 if nothing is hit.

        best_threshold(data.records, model.find([record.read() for record in data]))

    Args:
        truths: For each image, something with `boxes`, `labels` and `ignore`, such as a `Record`.
        found: A `Found` for each image, in the same order.
    """
    comparison = Comparison(truths, found)
    return Sweep(comparison, voc.match(comparison)).best_threshold()


def rates(hits: np.ndarray, false: np.ndarray, objects: np.ndarray | np.integer) -> dict[str, np.ndarray]:
    """Precision, recall and F1 from counts; each is 0 where there is nothing to divide by."""
    return {
        "precision": hits / np.maximum(hits + false, 1),
        "recall": hits / np.maximum(objects, 1),
        "f1": 2 * hits / np.maximum(hits + false + objects, 1),
    }


class Sweep:
    """Precision, recall and F1 over all classes, at every threshold."""

    def __init__(self, comparison: Comparison, outcomes: voc.Outcomes) -> None:
        judged = outcomes.is_hit | outcomes.is_false
        self._scores = comparison.found.scores[judged]
        self._hits = np.append(0, np.cumsum(outcomes.is_hit[judged]))
        self._objects = comparison.objects_per_class.sum()

    def at(self, thresholds: np.ndarray) -> dict[str, np.ndarray]:
        shown = np.searchsorted(-self._scores, -thresholds, side="right")
        return rates(self._hits[shown], shown - self._hits[shown], self._objects)

    def best_threshold(self) -> float:
        if not self._hits[-1]:
            return _THRESHOLD_WITHOUT_HITS
        lowest_shown = self._scores[self.at(self._scores)["f1"].argmax()]
        highest_hidden = self._scores[self._scores < lowest_shown].max(initial=0)
        # The middle of the gap survives the small changes in scores that new photos and exports bring.
        middle = float(lowest_shown + highest_hidden) / 2
        roundings = (round(middle, digits) for digits in range(2, 9))
        return next((value for value in roundings if highest_hidden < value < lowest_shown), middle)


class Tally(NamedTuple):
    """Indices of the hits, the false detections and the missed objects at one threshold."""

    hits: np.ndarray
    false: np.ndarray
    missed: np.ndarray


def tally(comparison: Comparison, outcomes: voc.Outcomes, threshold: float) -> Tally:
    shown = comparison.found.scores >= threshold
    hits = np.flatnonzero(shown & outcomes.is_hit)
    missed = np.setdiff1d(np.flatnonzero(comparison.counted), outcomes.matched[hits])
    return Tally(hits, np.flatnonzero(shown & outcomes.is_false), missed)


def confusion(comparison: Comparison, counts: Tally) -> Counter[tuple[int, int]]:
    """How often each (true class, detected class) occurs. Either may be BACKGROUND."""
    true_labels, found_labels, pairs = comparison.truth.labels, comparison.found.labels, comparison.pairs
    differs = true_labels[pairs.truth] != found_labels[pairs.found]
    left_over = np.isin(pairs.found, counts.false) & np.isin(pairs.truth, counts.missed)
    mixed_up = pairs.where(differs & left_over).closest().first_claims()
    cells = Counter((label, label) for label in found_labels[counts.hits].tolist())
    cells.update(
        zip(true_labels[mixed_up.truth].tolist(), found_labels[mixed_up.found].tolist(), strict=True)
    )
    cells.update(
        (label, BACKGROUND) for label in true_labels[np.setdiff1d(counts.missed, mixed_up.truth)].tolist()
    )
    cells.update(
        (BACKGROUND, label) for label in found_labels[np.setdiff1d(counts.false, mixed_up.found)].tolist()
    )
    return cells
