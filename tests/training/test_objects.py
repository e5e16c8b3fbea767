"""`train` on a data set and a model that are objects, and on stored features."""

from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_frcnn as frcnn
from keras_frcnn.data.pipeline import Batches
from keras_frcnn.data.stored_views import StoredViews
from keras_frcnn.models import resizing
from keras_frcnn.training import thrift, trainer
from keras_frcnn.training.run_folder import RunFolder, State
from keras_frcnn.training.settings import RunSettings
from tests.models.test_keras_habits import Tallying
from tests.tiny import same_weights, tiny_model
from tests.training.test_run import assert_same_run, ctrl_c, on_call


@pytest.fixture(scope="module")
def data(shapes):
    return frcnn.load_dataset(shapes, "train").subset(range(9))


def test_a_subclass_with_its_own_optimizer_trains_resumes_and_ends_with_the_best_weights(
    data, tmp_path, monkeypatch
):
    tiny_model().save(tmp_path / "start.keras")

    def make():
        keras.utils.set_random_seed(0)
        model = Tallying.from_preset(tmp_path / "start.keras")
        model.compile(keras.optimizers.RMSprop(0.002))
        return model

    model = make()
    saved = frcnn.load_model(frcnn.train(data, tmp_path / "straight", model=model, epochs=2))
    assert type(saved) is Tallying and same_weights(saved.get_weights(), model.get_weights())
    assert type(model.optimizer) is keras.optimizers.RMSprop
    assert float(model.optimizer.learning_rate) == pytest.approx(0.002)
    assert "count_loss" in RunFolder(tmp_path / "straight").read_state()[0].history[0]

    on_call(monkeypatch, trainer.Trainer, "on_train_batch_end", 2, ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        frcnn.train(data, tmp_path / "broken", model=make(), epochs=2)
    with pytest.raises(frcnn.InputError, match="began with a model object"):
        frcnn.train(data, tmp_path / "broken", resume=True)
    frcnn.train(data, tmp_path / "broken", model=make(), resume=True)
    assert_same_run(tmp_path / "broken", tmp_path / "straight")


@pytest.mark.parametrize(
    "option", [{"image_size": 96}, {"weights": "random"}, {"precision": "mixed_float16"}]
)
def test_options_that_cannot_change_a_built_model_are_refused(data, tmp_path, option):
    with pytest.raises(frcnn.InputError, match="cannot change a model object"):
        frcnn.train(data, tmp_path, model=tiny_model(), **option)


@pytest.mark.parametrize("image", [{}, {"keep_aspect": True, "size": (48, 80), "pad_multiple": 16}])
def test_stored_features_give_the_losses_of_the_pixels(data, tmp_path, image):
    model = tiny_model(backbone={"pyramid": "thin"}, image=image, training={"rois_sampled": 64})
    stored = StoredViews(data.records[:1], model, 1)

    def trunk(pixels):
        return [
            keras.tree.flatten(model.trunk(resizing.pad_to_multiple(pixels[None], model.config.image)))[0][0]
        ]

    assert len(list(stored.store(tmp_path, 1, trunk))) == 1 and not list(stored.store(tmp_path, 1, trunk))
    features, pixels = stored.rest_of_epoch(0), Batches(data.records[:1], model, 1).plain()
    ours, theirs = (model.compute_losses(next(iter(batches))) for batches in (features, pixels))
    np.testing.assert_allclose(tf.nest.flatten(ours), tf.nest.flatten(theirs), rtol=0.01)


def test_a_run_on_stored_views_leaves_the_trunk_alone_and_clears_up(data, tmp_path, monkeypatch):
    model, views = tiny_model(backbone={"pyramid": "thin"}), []
    trunk, pyramid = model.trunk.get_weights(), model.pyramid.get_weights()
    on_call(
        monkeypatch, trainer.Trainer, "on_train_batch_end", 1, lambda: views.extend(tmp_path.glob("*/*.npz"))
    )
    saved = frcnn.load_model(frcnn.train(data, tmp_path, model=model, stored_views=3, epochs=2))
    assert same_weights(saved.trunk.get_weights(), trunk) and not same_weights(
        saved.pyramid.get_weights(), pyramid
    )
    assert len(views) == 3 * 8 and not RunFolder(tmp_path).views.exists()


def test_storing_views_does_not_bring_on_a_validation(data, tmp_path, monkeypatch):
    store, seen = StoredViews.store, []

    def slowly(self, *arguments):
        yield from store(self, *arguments)
        clock.late += 900

    clock = SimpleNamespace(late=0, monotonic=lambda: clock.late)
    monkeypatch.setattr(trainer, "time", clock)
    monkeypatch.setattr(StoredViews, "store", slowly)

    def end_after_two_epochs(self, phase_ends, end=trainer.Trainer._end_epoch):
        end(self, phase_ends)
        seen.append(self.state.validation_seconds)
        clock.late += 1000 * (len(seen) == 2)

    monkeypatch.setattr(trainer.Trainer, "_end_epoch", end_after_two_epochs)
    frcnn.train(data, tmp_path, model=tiny_model(), stored_views=3, minutes=30)
    assert ["val_ap" in row for row in RunFolder(tmp_path).read_state()[0].history] == [False, False, True]
    assert seen[0] == 900 / (3 * 8)  # The one validation photo takes as long as one view.


def test_a_heavy_frozen_trunk_gets_the_views_that_time_and_room_allow(data, tmp_path, monkeypatch):
    model = tiny_model()
    monkeypatch.setattr(thrift.timeit, "repeat", lambda *_, **__: [0.1])
    monkeypatch.setattr(thrift.device_defaults, "is_heavy", lambda _: True)

    def planned(**settings):
        thrift.plan(
            model, state := State(RunSettings(**settings), [], {}), data, data.subset([0, 1]), tmp_path
        )
        return state.settings.stored_views

    assert planned(minutes=0.2) is None  # The trunk learns.
    model.trunk.trainable = False
    # A view of all nine photos takes 0.9 seconds, and 8 * 8 * 8 bytes for each. Validating takes 0.2.
    assert [planned(minutes=minutes) for minutes in (0.001, 0.021, 0.023, 0.2, 60)] == [None, None, 1, 7, 40]
    assert planned(epochs=100) is None
    monkeypatch.setattr(thrift.shutil, "disk_usage", lambda _: SimpleNamespace(free=2 * 7 * 9 * 512))
    assert planned(minutes=60) == 7
    monkeypatch.setattr(thrift.shutil, "disk_usage", lambda _: SimpleNamespace(free=2 * 2 * 9 * 512))
    assert [planned(minutes=minutes) for minutes in (0.06, 60)] == [2, None]
