"""What a teacher finds in photos. It is written down as it goes, since many photos can take hours."""

import contextlib
import itertools
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from keras_frcnn.data.records import Record
from keras_frcnn.detections import Found, Predictor
from keras_frcnn.evaluation.finding import find_all

_PHOTOS_AT_ONCE = 32
_Table = list[list[float]]  # A row for each detection: its box, its score and its label.


def ask_teacher(
    teacher: Predictor, photos: Sequence[Record], least_score: float, notes: Path | None
) -> list[Found]:
    """For each photo, the detections from `least_score` up. The file `notes` saves asking twice."""

    def ask(some: Sequence[Record]) -> list[_Table]:
        return [
            np.column_stack(each)[each.scores >= least_score].tolist() for each in find_all(teacher, some)[0]
        ]

    # A teacher can be any object, so it is known by its classes and by its best guesses on one photo.
    (probe,), _ = find_all(teacher, photos[:1])
    mark = {"classes": list(teacher.classes), "scores": [least_score, *probe.scores[:5].tolist()]}
    known = _read(notes, mark) if notes else {}
    keys = [photo.digest().hex() for photo in photos]
    new = list({key: photo for key, photo in zip(keys, photos, strict=True) if key not in known}.items())
    with contextlib.ExitStack() as stack:
        file = notes and stack.enter_context(notes.open("a" if known else "w", encoding="utf-8"))
        bar = stack.enter_context(
            tqdm(None, "The teacher labels", len(new), False, unit="photo", disable=None)
        )
        if file:
            file.write("\n" if known else json.dumps(mark) + "\n")  # A kill may have left half a line.
        for batch in itertools.batched(new, _PHOTOS_AT_ONCE, strict=False):
            names, some = zip(*batch, strict=True)
            known |= (answers := dict(zip(names, ask(some), strict=True)))
            if file:
                print(json.dumps(answers), file=file, flush=True)
            bar.update(len(some))
    tables = (np.array(known[key], np.float32).reshape(-1, 6) for key in keys)
    return [Found(table[:, :4], table[:, 4], table[:, 5].astype(np.int32)) for table in tables]


def _read(notes: Path, mark: dict) -> dict[str, _Table]:
    """The answers so far, by the photos' digests; none if they are another teacher's."""
    lines = []
    with contextlib.suppress(FileNotFoundError), notes.open(encoding="utf-8") as file:
        for line in file:
            with contextlib.suppress(json.JSONDecodeError):
                lines.append(json.loads(line))
    if not lines or lines[0].get("classes") != mark["classes"]:
        return {}
    theirs, ours = lines[0]["scores"], mark["scores"]
    is_same = len(theirs) == len(ours) and np.allclose(theirs, ours, atol=1e-4)
    return {key: table for line in lines[1:] for key, table in line.items()} if is_same else {}
