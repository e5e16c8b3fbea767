"""Learning a teacher's features and scores."""

import dataclasses

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.special import softmax

import keras_frcnn as frcnn
from keras_frcnn.objectives import DetectorOutputs, Imitation, Outputs, Regions
from keras_frcnn.recipes import FAST
from tests.tiny import as_dataset, batch, same_weights, tiny_model

IMAGES = tf.constant(batch()[0])
BOXES = tf.constant([[[0.0, 0, 30, 30], [20, 10, 60, 50]]] * 2)


@pytest.fixture(scope="module")
def teacher():
    model, rng = tiny_model(), np.random.default_rng(1)
    model.set_weights([rng.normal(0, 0.25, weight.shape) for weight in model.get_weights()])
    return model


def losses_of(teacher, maps, logits=None, classes=None, used=((1.0, 1), (1, 1)), **weights):
    imitation = Imitation(teacher, classes or teacher.classes, objective=lambda *_: {}, **weights)
    regions = Regions(BOXES, None, None, None, tf.constant(used))
    detector = None if logits is None else DetectorOutputs(tf.cast(logits, "float32"), None, regions, None)
    levels = [tf.ones([2, 16, 16, 3]), tf.cast(maps, "float32")]  # The teacher has no map at stride 4.
    outputs = Outputs(IMAGES, None, levels, None, detector, None, None, (4, 8))
    return {name: float(value) for name, value in imitation(outputs, None).items()}


@pytest.mark.parametrize("seed", range(3))
def test_the_feature_loss_is_what_least_squares_leaves_over(teacher, seed):
    rng, theirs = np.random.default_rng(seed), teacher.features(IMAGES)[0].numpy()
    ours = theirs[..., :3] + rng.normal(0, 0.5, (2, 8, 8, 3))
    rows, wanted = np.column_stack([ours.reshape(-1, 3), np.ones(128)]), theirs.reshape(128, -1)
    share = np.linalg.lstsq(rows, wanted)[1].sum() / (128 * wanted.var(0).sum())
    assert 0.1 < share < 0.95
    assert losses_of(teacher, ours, features=2.0) == pytest.approx({"feature_loss": 2 * share}, 1e-3)


def test_the_teachers_features_in_another_order_width_and_scale_cost_nothing(teacher):
    theirs = teacher.features(IMAGES)[0].numpy()
    ours = np.concatenate([50 * theirs[..., ::-1] + 7, 0 * theirs], -1)
    assert losses_of(teacher, ours, features=1.0)["feature_loss"] < 0.001
    assert losses_of(teacher, 0 * ours, features=1.0)["feature_loss"] == pytest.approx(1, 1e-4)


def test_scores_match_by_name_and_the_teachers_other_classes_are_background(teacher):
    features = teacher.features(IMAGES)
    logits = teacher.box_head({"features": features, "boxes": BOXES})["logits"].numpy()
    background, circle, square, triangle = softmax(logits, -1).transpose(2, 0, 1)
    right = np.log(np.stack([background + square, triangle, circle], -1))
    options = {"classes": ("triangle", "circle"), "features": 0.0}
    assert losses_of(teacher, features[0], right, **options) == pytest.approx({"score_loss": 0}, abs=1e-5)
    # Equal scores, on the one region that is used.
    soft = softmax(right[0, 0] / 2)
    expected = {"score_loss": 4 * np.sum(soft * np.log(3 * soft))}
    assert expected["score_loss"] > 0.01
    found = losses_of(teacher, features[0], 0 * right, used=((1.0, 0), (0, 0)), **options)
    assert found == pytest.approx(expected, 1e-3)


def test_fit_brings_the_student_nearer_and_leaves_the_teacher_alone(teacher, tmp_path):
    student, before = tiny_model(), teacher.get_weights()
    count = student.count_params()
    objective = Imitation(teacher, student.classes)
    student.compile(keras.optimizers.Adam(0.005), recipe=dataclasses.replace(FAST, objective=objective))
    history = student.fit(as_dataset(batch()).repeat(10), epochs=8, verbose=0).history
    assert all(history[name][-1] < 0.8 * history[name][0] for name in ("feature_loss", "score_loss"))
    assert same_weights(teacher.get_weights(), before)
    student.save(tmp_path / "student.keras")
    assert frcnn.load_model(tmp_path / "student.keras").count_params() == count


def test_a_teacher_that_does_not_fit_is_refused(teacher):
    with pytest.raises(frcnn.InputError, match="does not know cat"):
        Imitation(teacher, ["circle", "cat"])
    imitation = Imitation(teacher, ["cat"], scores=0)
    outputs = Outputs(IMAGES, None, [IMAGES], None, None, None, None, (16,))
    with pytest.raises(frcnn.InputError, match=r"strides are \(8,\), and the student has none"):
        imitation(outputs, None)
    with pytest.raises(frcnn.InputError, match="stored views"):
        imitation(outputs._replace(images=IMAGES[:0]), None)
