import csv
import errno
import itertools
import os
import shutil
import signal
from types import SimpleNamespace

import keras
import numpy as np
import pytest

import keras_frcnn as frcnn
from keras_frcnn.cli.main import main
from keras_frcnn.data.synthetic import write_shapes
from keras_frcnn.presets import PRESETS
from keras_frcnn.training import averaging, thrift, trainer
from keras_frcnn.training.run_folder import RunFolder
from keras_frcnn.training.settings import RunSettings
from tests.tiny import same_weights, tiny_model


class Killed(BaseException):
    pass


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    tiny_model(head={"dropout": 0.2}).save(folder / "start.keras")
    data = write_shapes(folder / "data", train=12, test=1, size=64)
    return {"data": data, "model": str(folder / "start.keras"), "image_size": 64}


@pytest.fixture(scope="module")
def finished(job, tmp_path_factory):
    return frcnn.train(out=tmp_path_factory.mktemp("finished"), epochs=4, **job).parent


def on_call(monkeypatch, owner, name, number, action):
    """Runs `action` just after the given call of a function."""
    original, calls = getattr(owner, name), itertools.count(1)

    def counted(*args, **kwargs):
        result = original(*args, **kwargs)
        if next(calls) == number:
            action()
        return result

    monkeypatch.setattr(owner, name, counted)


def fail(error):
    def action():
        raise error

    return action


def ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)


def assert_same_run(first, second):
    ours, theirs = (RunFolder(folder).read_state()[0] for folder in (first, second))
    assert (ours.phase, ours.step, ours.images, ours.best_ap) == (
        theirs.phase,
        theirs.step,
        theirs.images,
        theirs.best_ap,
    )
    for row, other in zip(ours.history, theirs.history, strict=True):
        assert row.pop("phase") == other.pop("phase")
        assert row | {"seconds": 0} == pytest.approx(other | {"seconds": 0}, rel=1e-5)
    with np.load(first / "checkpoint.npz") as a, np.load(second / "checkpoint.npz") as b:
        for name in set(a.files) - {"facts"}:
            np.testing.assert_allclose(a[name], b[name], atol=1e-6)


def test_a_run_leaves_its_best_model_history_and_curves(finished):
    assert {path.name for path in finished.iterdir()} == {
        "model.keras",
        "checkpoint.npz",
        "history.csv",
        "curves.png",
    }
    rows = list(csv.DictReader((finished / "history.csv").read_text().splitlines()))
    assert [row["epoch"] for row in rows] == ["1", "2", "3", "4"]
    assert RunFolder(finished).read_state()[0].best_ap == max(float(row["val_ap"]) for row in rows)


def test_a_worse_epoch_does_not_replace_the_best_model(job, tmp_path, monkeypatch):
    scores, saved = iter([0.2, 0.5, 0.3]), []
    monkeypatch.setattr(trainer, "average_precision", lambda *_: {"ap": next(scores)})
    write = RunFolder.write_checkpoint
    monkeypatch.setattr(
        RunFolder, "write_checkpoint", lambda *args: (saved.append(args[2].get_weights()), write(*args))
    )
    assert same_weights(frcnn.load_model(frcnn.train(out=tmp_path, epochs=3, **job)).get_weights(), saved[2])


def test_the_saved_model_is_the_average_and_a_resumed_run_keeps_it(job, finished, tmp_path, monkeypatch):
    monkeypatch.setattr(averaging, "_EVERY", 1)
    monkeypatch.setattr(averaging, "_SPAN", 0.5)
    monkeypatch.setattr(trainer, "average_precision", lambda *_: {"ap": 0.5})
    model = frcnn.load_model(frcnn.train(out=tmp_path / "straight", epochs=4, **job))
    average = RunFolder(tmp_path / "straight").read_average()
    assert same_weights([weight.numpy() for weight in model.trainable_weights], average)
    with np.load(tmp_path / "straight/checkpoint.npz") as ours, np.load(finished / "checkpoint.npz") as plain:
        np.testing.assert_allclose(ours["0"], plain["0"], atol=1e-6)  # Training itself is untouched.
        assert np.abs(ours["0"] - average[0]).max() > 1e-5
    on_call(monkeypatch, trainer.Trainer, "on_train_batch_end", 7, ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        frcnn.train(out=tmp_path / "broken", epochs=4, **job)
    frcnn.train(job["data"], tmp_path / "broken", resume=True)
    assert_same_run(tmp_path / "broken", tmp_path / "straight")


def test_the_average_trails_by_a_twentieth_of_the_run():
    weight = keras.Variable([0.0])
    average = averaging.WeightAverage([weight])
    for step in range(1, 2001):
        weight.assign([step])
        average.update(step)
    with average.applied():
        assert float(weight[0]) == pytest.approx(1900, abs=15)
    assert float(weight[0]) == 2000


def test_a_run_killed_during_a_save_resumes_exactly(job, finished, tmp_path, monkeypatch):
    on_call(monkeypatch, np, "savez", 4, fail(Killed()))
    with pytest.raises(Killed):
        frcnn.train(out=tmp_path, epochs=4, **job)
    assert len(RunFolder(tmp_path).read_state()[0].history) == 2
    frcnn.train(job["data"], tmp_path, resume=True)
    assert_same_run(tmp_path, finished)


def test_ctrl_c_within_the_second_step_leaves_a_model_and_resumes_exactly(job, tmp_path, monkeypatch):
    options = job | {"epochs": 5, "schedule": "alternating"}
    frcnn.train(out=tmp_path / "straight", **options)
    on_call(monkeypatch, trainer.Trainer, "on_train_batch_end", 4, ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        frcnn.train(out=tmp_path / "broken", **options)
    state = RunFolder(tmp_path / "broken").read_state()[0]
    assert (state.phase, state.step) == (1, 2)
    assert frcnn.load_model(tmp_path / "broken/model.keras").detect(np.zeros((9, 9, 3), "uint8"), 0)
    model = frcnn.load_model(frcnn.train(out=tmp_path / "broken", resume=True, **options))
    assert_same_run(tmp_path / "broken", tmp_path / "straight")
    assert len(list(model.backbones_and_heads)) == 3


def test_a_resumed_run_gets_the_minutes_that_were_left(job, tmp_path, monkeypatch):
    clock = itertools.count(0, 2)
    monkeypatch.setattr(trainer, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    on_call(monkeypatch, trainer.Trainer, "on_train_batch_end", 7, ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        frcnn.train(out=tmp_path, minutes=1, **job)
    assert 15 < RunFolder(tmp_path).read_state()[0].seconds < 35
    clock = itertools.count(9000, 2)
    frcnn.train(out=tmp_path, minutes=1, resume=True, **job)
    assert 56 <= RunFolder(tmp_path).read_state()[0].seconds <= 66


def test_resuming_after_a_change_is_refused_by_name(job, finished, tmp_path):
    with pytest.raises(frcnn.InputError, match="epochs was 4 and is 6; batch size was not set and is 2"):
        frcnn.train(out=finished, resume=True, epochs=6, batch_size=2, **job)
    data = shutil.copytree(job["data"], tmp_path / "data")
    label = data / "Annotations/train_0000.xml"
    label.write_text(label.read_text().replace("</xmin>", ".5</xmin>"))
    with pytest.raises(frcnn.InputError, match="images or labels have changed"):
        frcnn.train(data, finished, resume=True)
    label.write_text(label.read_text().replace("<name>", "<name>red "))
    with pytest.raises(frcnn.InputError, match=r"classes were .* red "):
        frcnn.train(data, finished, resume=True)


def test_a_new_run_never_overwrites_an_earlier_one(job, finished, capsys):
    before = (finished / "model.keras").read_bytes()
    assert main(["train", str(job["data"]), "--out", str(finished)]) == 2
    assert "holds an earlier run" in capsys.readouterr().err
    assert (finished / "model.keras").read_bytes() == before


def test_a_wild_learning_rate_stops_and_keeps_the_last_good_checkpoint(job, tmp_path):
    with pytest.raises(frcnn.InputError, match="diverged"):
        frcnn.train(out=tmp_path, epochs=4, learning_rate=1000, **job)
    with np.load(tmp_path / "checkpoint.npz") as arrays:
        assert np.abs(arrays["0"]).max() < 10


def test_a_full_disk_is_one_line_and_the_checkpoint_stays_whole(job, tmp_path, monkeypatch):
    on_call(monkeypatch, np, "savez", 3, fail(OSError(errno.ENOSPC, "No space left on device")))
    with pytest.raises(frcnn.InputError, match=r"No space left on device.*--resume"):
        frcnn.train(out=tmp_path, epochs=4, **job)
    assert len(RunFolder(tmp_path).read_state()[0].history) == 1
    assert not list(tmp_path.glob(".*"))


def test_overwriting_keeps_the_earlier_model_until_there_is_a_new_one(job, finished, tmp_path):
    out = shutil.copytree(finished, tmp_path / "run")
    options = job | {"model": out / "model.keras", "overwrite": True}
    with pytest.raises(frcnn.InputError, match="diverged"):
        frcnn.train(out=out, epochs=4, learning_rate=1000, **options)
    assert (out / "model.keras").read_bytes() == (finished / "model.keras").read_bytes()


def test_a_second_run_in_a_folder_is_refused_while_the_first_lasts(job, tmp_path):
    with RunFolder(tmp_path).locked(), pytest.raises(frcnn.InputError, match="Another run is training"):
        frcnn.train(out=tmp_path, overwrite=True, **job)
    assert not list(tmp_path.iterdir())


def test_runs_that_start_together_get_a_folder_each(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders = []

    def train(data, out, **_):
        folders.append(str(out))
        return len(folders) == 1 and main(["train", "second"])

    monkeypatch.setattr("keras_frcnn.training.run.train", train)
    assert main(["train", "first"]) == 0
    assert folders == ["runs/train", "runs/train-2"] and not list(tmp_path.glob("runs/*"))


def test_a_run_in_minutes_begins_on_smaller_images_and_ends_at_the_full_size(job, tmp_path, monkeypatch):
    mobile = PRESETS["mobile"].config
    large = mobile.updated(image={"size": (512, 704)})
    assert thrift.first_size(large, RunSettings()) == (352, 512)
    assert thrift.first_size(large, RunSettings(image_size=600)) is None
    assert thrift.first_size(mobile, RunSettings()) is None

    sizes, plan = [], trainer.Trainer._plan_augmentation
    monkeypatch.setattr(thrift, "first_size", lambda *_: (32, 32))
    monkeypatch.setattr(trainer.Trainer, "_progress", lambda self: self.state.step / 10)
    monkeypatch.setattr(
        trainer.Trainer,
        "_plan_augmentation",
        lambda self: sizes.append((self.state.step, self.model.config.image.size[0])) or plan(self),
    )
    on_call(monkeypatch, trainer.Trainer, "on_train_batch_end", 1, ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        frcnn.train(out=tmp_path, minutes=60, **job)
    assert frcnn.load_model(frcnn.train(job["data"], tmp_path, resume=True)).config.image.size == (64, 64)
    assert [dict(reversed(sizes))[step] for step in range(1, 11)] == [32] * 6 + [64] * 4


def test_a_slow_last_validation_on_larger_images_fits_in_the_minutes(job, tmp_path, monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)

    def step(*_, **__):
        clock.now += 100

    def validate(self):
        clock.now += {32: 300, 64: 1200}[self.model.config.image.size[0]]
        return {"ap": 0.0}

    monkeypatch.setattr(thrift, "first_size", lambda *_: (32, 32))
    monkeypatch.setattr(trainer, "time", clock)
    monkeypatch.setattr(trainer.Trainer, "on_train_batch_begin", step)
    monkeypatch.setattr(trainer.Trainer, "_validate", validate)
    frcnn.train(out=tmp_path, minutes=60, **job)
    assert clock.now == 3600


def test_a_closed_terminal_leaves_a_checkpoint_that_resumes_without_the_earlier_val(
    job, tmp_path, monkeypatch
):
    val = write_shapes(tmp_path / "val", train=3, test=0, size=64, seed=5)
    on_call(
        monkeypatch, trainer.Trainer, "on_train_batch_end", 1, lambda: os.kill(os.getpid(), signal.SIGHUP)
    )
    inherited = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # `nohup` would have it ignored.
    with pytest.raises(KeyboardInterrupt):
        frcnn.train(out=tmp_path / "run", val=val, epochs=1, **job)
    signal.signal(signal.SIGHUP, inherited)
    assert RunFolder(tmp_path / "run").read_state()[0].step == 2
    frcnn.train(job["data"], tmp_path / "run", resume=True)
    assert RunFolder(tmp_path / "run").read_state()[0].images == 12  # None was held out.


def test_evaluate_scores_only_the_photos_that_the_run_held_out(job, finished, tmp_path):
    folder = shutil.copytree(
        job["data"], tmp_path / "moved", ignore=shutil.ignore_patterns("ImageSets", "test_*")
    )
    figures = frcnn.evaluate(finished, folder)
    assert (figures["split"], figures["images"], figures["trained_images"]) == ("hold-out", 1, 0)
    assert frcnn.evaluate(finished, folder, split="all")["trained_images"] == 11
