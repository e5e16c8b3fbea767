"""Training with a teacher, and on photos that nobody labelled."""

import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import keras_frcnn as frcnn
from keras_frcnn.cli.main import _parse, main
from keras_frcnn.data.records import Record
from keras_frcnn.data.source import DataSource
from keras_frcnn.data.synthetic import write_shapes
from keras_frcnn.training.distillation import distilled
from keras_frcnn.training.going_on import advice_on_going_on
from keras_frcnn.training.run_folder import RunFolder, State
from keras_frcnn.training.settings import RunSettings
from tests.detection.painted import PaintReader, photo
from tests.tiny import tiny_model

LEFT, RIGHT, BELOW = (2, 2, 20, 20), (35, 2, 55, 20), (2, 24, 30, 38)


class Teacher(PaintReader):
    """It numbers the classes in its own way, and knows one more."""

    def __init__(self):
        super().__init__(("bird", "dog", "cat"))
        self.seen = 0

    def find(self, images):
        self.seen += len(images)
        return super().find(images)


@pytest.fixture
def labelled(tmp_path, monkeypatch):
    """A cat with a label, and a dog that was overlooked."""
    monkeypatch.chdir(tmp_path)
    photo("photos/a.png", [(LEFT, 2, 0.9), (RIGHT, 1, 0.9), (BELOW, 1, 0.3)])
    record = Record(Path("photos/a.png"), 60, 40, np.float32([[3, 3, 20, 20]]), np.int32([0]), np.int32([0]))
    return frcnn.Dataset([record], ("cat", "dog"))


def rows(record):
    return list(zip(map(tuple, record.boxes.tolist()), record.labels, record.ignore, strict=True))


def test_sure_boxes_teach_and_doubtful_ones_are_left_open(labelled):
    photo("photos/b.png", [(LEFT, 1, 0.8), (RIGHT, 2, 0.3), (BELOW, 2, 0.1)])
    photo("photos/c.png", [(LEFT, 2, 0.6), (RIGHT, 0, 0.9)])
    own, b, c = distilled(labelled, Teacher(), "photos", [], None)
    assert rows(own) == [((3, 3, 20, 20), 0, 0), (RIGHT, 1, 1)]
    assert (rows(b), rows(c)) == ([(LEFT, 1, 0), (RIGHT, 0, 1)], [(LEFT, 0, 0)])


def test_neither_empty_photos_nor_the_teachers_labels_swamp_the_rest(labelled):
    for number in range(30):
        photo(f"photos/{number}.png", [(LEFT, 1, 0.8)] * (number < 8), size=(40, 61 + number))
    names = [record.image.stem for record in distilled(labelled, Teacher(), "photos", [], None)]
    assert (names.count("a"), len(names)) == (5, 5 + 8 + 2)


def test_scored_photos_their_near_copies_and_broken_files_stay_out(labelled, caplog):
    scored = frcnn.load_dataset(write_shapes(Path("scored"), train=2, test=0, size=64))
    shutil.copy(scored[0].image, "photos/same.jpg")
    Image.open(scored[1].image).resize((96, 96)).save("photos/larger.jpg")
    Path("photos/broken.jpg").write_bytes(b"not a photo")
    photo("photos/b.png", [(LEFT, 1, 0.8)])
    teacher = Teacher()
    assert [each.image.stem for each in distilled(labelled, teacher, "photos", scored.records, None)] == [
        "a",
        "b",
    ]
    assert teacher.seen == 3 and "broken.jpg" in caplog.text


def test_a_teacher_is_asked_once_even_after_a_kill_and_another_is_asked_anew(labelled):
    for number in range(40):
        photo(f"photos/{number}.png", [(LEFT, 1, 0.8)], size=(40, 61 + number))
    notes, first, again, other = Path("notes.jsonl"), Teacher(), Teacher(), Teacher()
    whole = distilled(labelled, first, "photos", [], notes).fingerprint()
    notes.write_bytes(notes.read_bytes()[:-20])
    for seen in (1 + 9, 1 + 9 + 1):
        assert distilled(labelled, again, "photos", [], notes).fingerprint() == whole and again.seen == seen
    other.display_threshold = 0.4
    distilled(labelled, other, "photos", [], notes)
    assert other.seen == first.seen == 1 + 41


def test_what_would_teach_nothing_or_the_wrong_thing_is_refused(labelled):
    photo("blank/b.png", [])
    for teacher, folder, cause in (
        (PaintReader(("dog",)), None, "does not know cat"),
        (Teacher(), "nowhere", "not a folder with photos"),
        (Teacher(), "photos", "no new photo"),
        (Teacher(), "blank", "finds nothing"),
    ):
        with pytest.raises(frcnn.InputError, match=cause):
            distilled(labelled, teacher, folder, [], None)
    with pytest.raises(frcnn.InputError, match="need a teacher"):
        frcnn.train(labelled, "run", unlabelled="photos")


def test_the_command_trains_a_student_that_resumes_with_the_same_teacher_alone(trained, tmp_path, capsys):
    data, out = write_shapes(tmp_path / "data", train=6, test=2, size=96, seed=7), tmp_path / "run"
    more = write_shapes(tmp_path / "more", train=8, test=0, size=96, seed=8)
    added = frcnn.load_dataset(more)
    shutil.copytree(data / "JPEGImages", more / "all")
    tiny_model().save(start := tmp_path / "start.keras")
    options = ["--teacher", trained.path, "--unlabelled", more, "--model", start, "--epochs", 1, "--out", out]
    assert not main(["train", str(data), *map(str, options)])
    assert "of 8 unlabelled photos" in capsys.readouterr().err
    seen = frcnn.load_model(out).provenance.has_trained_on
    assert all(seen(record.digest()) for record in added)
    assert not any(seen(record.digest()) for record in frcnn.load_dataset(data, "test"))

    assert frcnn.train(data, out, resume=True) == out / "model.keras"
    with pytest.raises(frcnn.InputError, match="not those that the run began with"):
        frcnn.train(data, out, resume=True, unlabelled=added.subset(range(4)))


@pytest.mark.parametrize(
    ("settings", "epochs", "scores", "is_advised"),
    [
        ({}, 20, {100: 0.3, 300: 0.4}, True),
        ({}, 20, {100: 0.395, 300: 0.4}, False),
        ({}, 20, {250: 0.3, 300: 0.4}, True),
        ({}, 20, {250: 0.395, 300: 0.4}, False),
        ({}, 150, {100: 0.3, 300: 0.4}, False),
        ({"epochs": 20}, 20, {100: 0.3, 300: 0.4}, False),
    ],
)
def test_a_run_that_the_clock_cut_short_says_how_to_go_on(tmp_path, settings, epochs, scores, is_advised):
    rows = [{"epoch": epochs * at // 300, "seconds": at, "val_ap": ap} for at, ap in scores.items()]
    settings = RunSettings(seed=3, image_size=(64, 96), **settings)
    state = State(settings, [], {}, seconds=300, history=rows, places={"val": "other photos"})
    (out := tmp_path / "run").mkdir()
    advice = advice_on_going_on(state, RunFolder(out), DataSource("my boxes.csv", names="names.txt"))
    assert bool(advice) == is_advised
    if advice:
        asked = vars(_parse(shlex.split(advice.splitlines()[1])[1:]))
        expected = {
            "val": "other photos",
            "seed": 3,
            "image_size": (64, 96),
            "model": str(out / "model.keras"),
        }
        assert expected.items() <= asked.items() and "my boxes.csv" in advice and "names.txt" in advice
        assert not Path(asked["out"]).exists()
