"""What people do with any Keras model either works, or is refused by name."""

import dataclasses
import logging

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_frcnn as frcnn
from keras_frcnn import recipes
from keras_frcnn.adapting import fit_to_data
from keras_frcnn.presets import PRESETS
from tests.models.test_creation import labelled
from tests.tiny import CONFIG, as_dataset, assert_same_detections, batch, same_weights, tiny_model


class Tallying(frcnn.FasterRCNN):
    """A subclass as users write one: an argument, a layer and a loss of its own, and no decorator."""

    def __init__(self, *args, weight=1.0, **kwargs):
        super().__init__(*args, **kwargs)
        self.weight = weight
        self.counter = keras.layers.Dense(1)
        self.counter.build((None, self.config.backbone.width))

    def compute_losses(self, data, training=False):
        losses = super().compute_losses(data, training)
        counts = self.counter(tf.reduce_mean(self.features(data[0])[0], axis=(1, 2)))
        extra = self.weight * tf.reduce_mean(tf.square(counts - 3))
        return losses | {"count_loss": extra, "loss": losses["loss"] + extra}

    def get_config(self):
        return super().get_config() | {"weight": self.weight}


class Penalty(keras.layers.Layer):
    def call(self, x):
        self.add_loss(tf.constant(2.0))
        return x


keras.saving.register_keras_serializable("tests")(Penalty)


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    tiny_model().save(path := tmp_path_factory.mktemp("start") / "start.keras")
    return path


@pytest.fixture(scope="module")
def few(shapes):
    return frcnn.load_dataset(shapes, "train").subset(range(6))


@pytest.fixture
def notices(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("keras_frcnn"), "propagate", True)
    return caplog


def test_a_subclass_trains_its_own_layer_logs_its_own_loss_and_saves(start, tmp_path):
    model = Tallying.from_preset(start, weight=0.5)
    before = model.counter.get_weights()
    history = model.fit(as_dataset(batch()), validation_data=as_dataset(batch()), epochs=2, verbose=0).history
    parts = [name for name in history if name.endswith("_loss") and not name.startswith("val")]
    assert "count_loss" in parts and history["val_count_loss"][0] > 0
    assert history["loss"][1] == pytest.approx(sum(history[name][1] for name in parts))
    assert not same_weights(before, model.counter.get_weights())

    model.save(tmp_path / "own.keras")
    loaded = frcnn.load_model(tmp_path / "own.keras")
    assert (type(loaded), loaded.weight) == (Tallying, 0.5)
    assert same_weights(loaded.get_weights(), model.get_weights())


def test_regularizers_and_add_loss_are_part_of_the_loss():
    pixels = keras.Input((None, None, 3))
    convolution = keras.layers.Conv2D(8, 8, 8, kernel_regularizer=keras.regularizers.L2(0.5))
    model = frcnn.FasterRCNN(CONFIG, ["a", "b"], keras.Model(pixels, Penalty()(convolution(pixels))))
    expected = 2 + 0.5 * np.square(convolution.kernel).sum()
    for _ in range(2):  # Nothing piles up from call to call.
        losses = {name: float(value) for name, value in model.compute_losses(batch()).items()}
        assert losses["regularization_loss"] == pytest.approx(expected)
        assert 2 * losses["loss"] == pytest.approx(sum(losses.values()))
    model.compile(keras.optimizers.SGD(0.1))
    history = model.fit(as_dataset(batch()), epochs=2, verbose=0).history["regularization_loss"]
    assert history[0] == pytest.approx(expected) and history[1] - 2 < 0.9 * (expected - 2)


def test_add_loss_in_a_subclass_counts_once_at_every_step(start):
    class Adding(frcnn.FasterRCNN):
        def compute_losses(self, data, training=False):
            losses = super().compute_losses(data, training)
            self.add_loss(tf.constant(3.0))
            return losses

    model = Adding.from_preset(start)
    model.compile(run_eagerly=True)
    history = model.fit(as_dataset(batch()), epochs=2, verbose=0).history
    assert history.pop("regularization_loss") == [3, 3]
    assert 2 * history["loss"][1] == pytest.approx(3 + sum(values[1] for values in history.values()))


@pytest.mark.parametrize("option", [{"loss": "mse"}, {"metrics": ["accuracy"]}, {"loss_weights": [1]}])
def test_keras_losses_and_metrics_are_refused(option):
    with pytest.raises(frcnn.InputError, match="would have no effect"):
        tiny_model().compile(**option)


def test_hooks_that_would_never_run_and_weights_that_would_never_count_are_refused(start):
    class Hooked(frcnn.FasterRCNN):
        def compute_loss(self, *args, **kwargs):
            return 0.0

    with pytest.raises(frcnn.InputError, match=r"override of compute_loss .* override compute_losses"):
        Hooked.from_preset(start).compile()
    model = tiny_model()
    with pytest.raises(frcnn.InputError, match="compute_losses"):
        model.compute_loss(*batch())
    with pytest.raises(frcnn.InputError, match="sample weights"):
        model.fit(as_dataset((*batch(), np.ones(2))))
    with pytest.raises(frcnn.InputError, match="class_weight"):
        model.fit(as_dataset(batch()), class_weight={0: 2})


@pytest.mark.parametrize(
    ("optimizer", "trunk_rate", "head_rate"),
    [
        (None, 1e-6, 1e-5),  # The first step of the warm-up.
        ("adam", 1e-6, 1e-5),
        (lambda: keras.optimizers.Adam(1e-2), 1e-3, 1e-2),
        (lambda: keras.optimizers.Adam(1e-4), 1e-4, 1e-4),  # Safe as it is.
    ],
)
def test_the_trunk_learns_at_its_lower_rate(optimizer, trunk_rate, head_rate):
    model = tiny_model()
    model.compile(optimizer() if callable(optimizer) else optimizer, run_eagerly=True)
    biases = model.trunk.weights[1], model.box_head.get_layer("fc6").bias
    model.fit(as_dataset(batch()), verbose=0)
    # They start at 0, and Adam's first step is as long as its rate.
    assert [np.abs(bias).max() for bias in biases] == pytest.approx([trunk_rate, head_rate], rel=0.02)


def test_evaluate_lists_its_results_in_the_order_of_metrics_names():
    model = tiny_model()
    by_name = model.evaluate(*batch(), return_dict=True, verbose=0)
    assert model.metrics_names[0] == "loss" and set(model.metrics_names) == set(by_name)
    assert model.evaluate(*batch(), verbose=0) == [by_name[name] for name in model.metrics_names]


def test_prediction_and_validation_get_plain_images_behind_any_transformation(few):
    model = tiny_model()
    plain, training = (
        few.batches(model, training=False),
        few.batches(tiny_model()).prefetch(1).map(lambda *x: x),
    )
    assert_same_detections(model.predict(training, verbose=0), model.predict(plain, verbose=0), atol=0)
    assert_same_detections(model.predict(few, verbose=0), model.predict(plain, verbose=0), atol=0)
    history = model.fit(few, validation_data=training, verbose=0).history
    for name, value in model.evaluate(few, return_dict=True, verbose=0).items():
        assert history[f"val_{name}"] == [pytest.approx(value)]
    assert not np.array_equal(next(iter(training))[0], next(iter(plain))[0])


@pytest.mark.parametrize(
    ("pixels", "boxes", "labels", "message"),
    [(1 / 255, 1, 0, "Pixels run from 0 to 255"), (1, 1 / 64, 0, "from 0 to 1"), (1, 1, 2, "count from 0")],
)
def test_own_batches_in_another_convention_get_one_clear_error(pixels, boxes, labels, message):
    images, targets = batch()
    wrong = images * pixels, {"boxes": targets["boxes"] * boxes, "labels": targets["labels"] + labels}
    for data in ([as_dataset(wrong)], wrong, [(each for each in [wrong])]):
        with pytest.raises(frcnn.InputError, match=message) as error:
            tiny_model().fit(*data, verbose=0)
        assert "\n" not in str(error.value)


def test_a_label_without_a_class_is_caught_in_any_batch():
    images, targets = batch()
    with pytest.raises(frcnn.InputError, match="3 classes have 0 to 2"):
        tiny_model().fit(
            as_dataset(batch(), (images, targets | {"labels": targets["labels"] + 2})), verbose=0
        )


def test_backup_and_restore_goes_on_at_the_unbroken_runs_rate(tmp_path):
    def rates(stop_at=None):
        model, seen = tiny_model(), []

        def record(epoch, logs):
            if epoch == stop_at:
                raise KeyboardInterrupt
            seen.append(float(model.optimizer.learning_rate))

        model.compile(run_eagerly=True)
        callbacks = [
            keras.callbacks.LambdaCallback(on_epoch_end=record),
            keras.callbacks.BackupAndRestore(tmp_path),
        ]
        model.fit(as_dataset(batch()), epochs=5, callbacks=callbacks, verbose=0)
        return seen

    unbroken = rates()
    with pytest.raises(KeyboardInterrupt):
        rates(stop_at=3)
    assert rates() == unbroken[3:] and len(set(unbroken)) == 5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"head": {"pooling": "Align"}}, "pooling must be one of 'max', 'align'"),
        ({"output": {"nms": 0.3}}, "no setting 'nms'. Did you mean nms_iou"),
        ({"output": {"nms_iou": 30}}, "nms_iou must be a number from 0 to 1"),
        ({"head": {"widths": 256}}, "widths must be a list"),
        ({"rpn": {"proposals": 2.5}}, "a whole number"),
        ({"training": "paper"}, "takes a dict"),
        ({"backbone": {"trunk": "resnet"}}, "one of mobilenet_v4"),
        ({"backbone": {"strides": (2, 8)}}, "has maps at the strides"),
        ({"image_size": 60_000}, "at most 8192"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(change, message):
    with pytest.raises(frcnn.InputError, match=message):
        frcnn.FasterRCNN.from_preset("mobile", ["a"], weights=None, **change)


def test_assigning_the_config_takes_effect_or_is_refused():
    model, images = tiny_model(), batch()[0]
    changes = {
        "output": {"max_detections": 3, "nms_iou": 0.1},
        "rpn": {"proposals": 9},
        "image": {"size": (48, 48)},
    }
    model.predict(images, verbose=0), model.detect(images[0], 0)
    model.config = model.config.updated(**changes)
    assert_same_detections(model.predict(images, verbose=0), tiny_model(**changes)(images))
    assert len(model.detect(images[0], 0)) == 3
    with pytest.raises(frcnn.InputError, match=r"head\.widths cannot change .* from_preset"):
        model.config = model.config.updated(head={"widths": (4,)})


def test_weights_are_refused_beside_a_model_that_has_its_own(start):
    for name in (start, "mobile_bccd"):
        with pytest.raises(frcnn.InputError, match="brings its own weights"):
            frcnn.FasterRCNN.from_preset(name, weights="imagenet")


def test_from_preset_starts_where_train_does_even_with_another_head(notices):
    source = frcnn.load_model("mobile_coco")
    for head in ({}, {"widths": (32,)}):
        model = frcnn.FasterRCNN.from_preset("mobile", ["a"], head=head)
        assert same_weights(model.rpn.get_weights(), source.rpn.get_weights())
    assert "untrained" not in notices.text


def test_classes_that_a_trained_model_does_not_know_are_named(start, notices):
    frcnn.FasterRCNN.from_preset(start, classes=["circle", "cup"])
    assert notices.text.rstrip().endswith("start untrained: cup")


@pytest.mark.parametrize("photo", ["a.png", ["a.png"]])
def test_a_path_given_to_keras_names_the_call_that_takes_it(photo):
    with pytest.raises(frcnn.InputError, match=r"model\.detect\(photo\)"):
        tiny_model().predict(photo)


def test_plot_model_shows_the_stages_as_the_model_runs_them(monkeypatch):
    monkeypatch.setattr("keras.src.utils.model_visualization.check_pydot", lambda: True)  # It needs Graphviz.
    model = tiny_model()
    drawing = keras.utils.model_to_dot(model)
    assert all(name in drawing.to_string() for name in ("backbone", "anchor_head", "box_head", "PerClassNMS"))
    assert len(drawing.get_edges()) > 8
    assert_same_detections(keras.Model(model.input, model.output)(batch()[0]), model(batch()[0]))


@pytest.mark.parametrize("size", [None, 96])
def test_fine_tuning_again_and_again_keeps_the_image_size(size):
    data = labelled(4000, 3000, 70, 3)
    configs = [fit_to_data(PRESETS["mobile"].config, data, size)]
    for _ in range(4):
        configs.append(fit_to_data(configs[-1], data, is_trained=True))
    assert {config.image.size for config in configs[bool(size) :]} == {(512, 704)}


def test_a_file_does_not_train_on_without_the_recipe_that_it_cannot_hold(tmp_path):
    model, recipe = tiny_model(), dataclasses.replace(recipes.FAST, schedule=lambda *_: 1.0)
    model.compile(recipe=recipe)
    model.save(tmp_path / "own.keras")
    with pytest.raises(frcnn.InputError, match=r"compile\(recipe="):
        frcnn.load_model(tmp_path / "own.keras").fit(as_dataset(batch()))
