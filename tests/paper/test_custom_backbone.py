"""A user's Keras model as the trunk."""

import keras
import numpy as np
import pytest
from keras import layers

import keras_frcnn as frcnn
from keras_frcnn.backbones.input_scaling import input_scaling
from keras_frcnn.runtime import LiteDetector
from tests.tiny import as_dataset, assert_same_detections, batch, same_weights

PIXELS = np.random.default_rng(0).uniform(0, 255, (1, 64, 64, 3)).astype(np.float32)


def classifier():
    """As people build one: a fixed input size, augmentation, a nested base, and a dense top."""
    keras.utils.set_random_seed(0)
    inputs = keras.Input((64, 64, 3))
    x = layers.Conv2D(4, 4, 4, name="stem")(inputs)
    x = layers.BatchNormalization(moving_mean_initializer="random_normal", name="norm")(x)
    x = layers.Conv2D(6, 3, 2, padding="same", activation="relu", name="fine")(x)
    base = keras.Model(inputs, layers.Conv2D(8, 2, 2, name="coarse")(x * 0.5), name="base")
    scaling = layers.Normalization()
    scaling.adapt(PIXELS)
    return keras.Sequential(
        [keras.Input((64, 64, 3)), layers.RandomFlip(), scaling, base, layers.Flatten(), layers.Dense(2)]
    )


def detector(backbone, feature_layers, preset="mobile", **options):
    small = {"image_size": 64, "rpn": {"proposals": 20, "train_proposals": 20}, "head": {"widths": (8,)}}
    return frcnn.FasterRCNN.from_preset(
        preset, ["cat", "dog"], backbone=backbone, feature_layers=feature_layers, **small, **options
    )


def trunk_features(model, pixels):
    return model.custom_trunk(model.backbone.get_layer("normalize")(pixels))


def test_features_are_the_named_layers_own_from_fine_to_coarse():
    source = classifier()
    model, (_, scaling, base, *_) = detector(source, ["coarse", "fine"]), source.layers
    assert model.config.backbone.strides == (8, 16)
    expected = keras.Model(base.input, [base.get_layer("fine").output, base.output])(scaling(PIXELS))
    for found, wanted in zip(trunk_features(model, PIXELS), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-5)
    assert same_weights(model.features(PIXELS, training=True), model.features(PIXELS))


def test_four_steps_in_mixed_precision_then_save_load_and_export(tmp_path):
    source = classifier()
    before = source.get_weights()
    model = detector(source, ["fine", "coarse"], dtype="mixed_bfloat16")
    norm = model.custom_trunk.get_layer("norm")
    gamma, _, *statistics = norm.get_weights()
    model.backbone.trainable = True
    model.fit_alternating(as_dataset(batch()), epochs=1, verbose=0)
    assert norm.compute_dtype == "bfloat16"
    assert same_weights(norm.get_weights()[2:], statistics) and not np.array_equal(norm.gamma, gamma)
    assert same_weights(source.get_weights(), before)

    model.save(tmp_path / "own.keras")
    assert_same_detections(frcnn.load_model(tmp_path / "own.keras")(PIXELS), model(PIXELS))
    frcnn.export(model, tmp_path / "own.tflite")  # It raises unless the file finds what the model finds.
    assert len(LiteDetector(tmp_path / "own.tflite").find([np.uint8(PIXELS[0])])[0].boxes)


def test_a_keras_application_gets_its_own_scaling():
    source = keras.applications.VGG16(include_top=False, weights=None)
    cut = keras.Model(source.input, source.get_layer("block3_pool").output)
    expected = cut(keras.applications.vgg16.preprocess_input(PIXELS.copy()))
    np.testing.assert_allclose(trunk_features(detector(cut, None, "zf"), PIXELS), expected, atol=1e-4)


def test_an_untrained_trunk_keeps_its_signal():
    keras.utils.set_random_seed(0)
    blocks = [
        (layers.Conv2D(8, 1, kernel_initializer="random_normal"), layers.BatchNormalization())
        for _ in range(6)
    ]
    source = keras.Sequential(
        [keras.Input((64, 64, 3)), layers.AveragePooling2D(8), *keras.tree.flatten(blocks)]
    )
    assert np.std(source(PIXELS / 255)) < 1e-4
    assert 0.05 < np.std(trunk_features(detector(source, None, preprocess="unit"), PIXELS)) < 5


@pytest.mark.parametrize(
    ("family", "mode"), [("resnet50", "caffe"), ("mobilenet_v2", "tf"), ("densenet", "torch")]
)
def test_a_preprocess_function_becomes_numbers(family, mode):
    found = input_scaling(None, getattr(keras.applications, family).preprocess_input)
    np.testing.assert_allclose(np.hstack(found), np.hstack(input_scaling(None, mode)), rtol=1e-5)


@pytest.mark.parametrize(("preset", "strides"), [("resnet50_fpn", (8, 16, 32)), ("resnet50", (8, 16))])
def test_other_architectures_get_anchors_for_each_level(preset, strides):
    model = detector(classifier(), ["fine", "coarse"], preset)
    assert model.config.backbone.strides == strides and len(model.config.rpn.anchors) == len(strides)
    assert model(PIXELS)["num_detections"] > 0


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        (["fien"], {}, "closest names are fine"),
        (["stem", "norm"], {}, "stem has 4, norm has 4"),
        (None, {}, "any size"),
        (["fine", "coarse"], {"preset": "vgg16"}, "name one feature layer"),
        (["fine"], {"preprocess": "pytorch"}, "one of caffe"),
        (["fine"], {"preprocess": np.sqrt}, "scale, shift and reverse"),
        (["fine"], {"weights": "timm/resnet50.a1_in1k"}, "its own weights"),
    ],
)
def test_mistakes_are_named(names, options, message):
    with pytest.raises(frcnn.InputError, match=message):
        detector(classifier(), names, **options)


class Unregistered(layers.Layer):
    def call(self, x):
        return 2 * x


@pytest.mark.parametrize("layer", [layers.Lambda(lambda x: 2 * x, name="twice"), Unregistered(name="twice")])
def test_a_layer_that_would_not_load_again_is_refused_before_training(layer):
    with pytest.raises(frcnn.InputError, match="'twice' could not be opened again"):
        detector(keras.Sequential([keras.Input((8, 8, 3)), layer, layers.Conv2D(2, 8, 8)]), None)


@keras.saving.register_keras_serializable("tests")
class Subclassed(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.fine, self.coarse = layers.Conv2D(4, 8, 8, trainable=False), layers.Conv2D(4, 4, 4)

    def call(self, x):
        return {"fine": self.fine(x), "coarse": self.coarse(self.fine(x))}


def test_a_subclassed_model_gives_its_outputs_and_its_frozen_layer_stays_frozen(tmp_path):
    source = Subclassed()
    expected = source(PIXELS)
    detector(source, None, preprocess="none").save(tmp_path / "own.keras")
    model = frcnn.load_model(tmp_path / "own.keras")
    assert model.config.backbone.strides == (8, 32) and len(model.custom_trunk.trainable_weights) == 2
    assert same_weights(trunk_features(model, PIXELS), [expected["fine"], expected["coarse"]])
