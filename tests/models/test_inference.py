import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import keras_frcnn as frcnn
from keras_frcnn.config import ImageConfig
from keras_frcnn.models import resizing
from tests.tiny import assert_same_detections, batch, tiny_model

KEEP_ASPECT = {"image": {"size": (48, 80), "keep_aspect": True, "pad_multiple": 16}}


def test_a_trained_model_finds_the_shapes(trained):
    assert trained.history["loss"][-1] < 0.6 * trained.history["loss"][0]
    assert frcnn.evaluate(trained.model, trained.data)["ap50"] > 0.7


def test_call_predict_and_detect_agree_on_a_photo_that_is_not_square(trained):
    photo = np.asarray(Image.fromarray(trained.data[0].read()).resize((210, 130)))
    called = trained.model(photo[None])
    assert_same_detections(called, trained.model.predict(photo[None], verbose=0))
    found = trained.model.detect(photo, threshold=0)
    np.testing.assert_allclose([d.box for d in found], called["boxes"][0, : len(found)], atol=1e-2)
    assert len(found) == called["num_detections"][0]
    scaled = trained.data[0].boxes * ([210 / trained.data[0].width, 130 / trained.data[0].height] * 2)
    assert np.max(frcnn.iou([found[0].box], scaled)) > 0.6


@pytest.mark.parametrize("parts", [{}, KEEP_ASPECT], ids=["stretched", "aspect kept"])
def test_an_image_gives_the_same_detections_alone_and_in_a_mixed_batch(parts):
    model = tiny_model(**parts)
    images = [batch(1, *size)[0][0] for size in ((90, 50), (40, 70))]
    ragged = tf.ragged.stack([tf.RaggedTensor.from_tensor(image) for image in images])
    padded = {"images": ragged.to_tensor(255.0), "image_sizes": np.array([(90, 50), (40, 70)])}
    for together in (model(ragged), model.predict(padded, verbose=0)):
        for index, image in enumerate(images):
            assert_same_detections(model(image[None]), {k: v[index : index + 1] for k, v in together.items()})


def test_photos_of_mixed_sizes_give_the_same_results_in_a_list_as_alone():
    model, photos = (
        tiny_model(),
        [batch(1, 40 + 9 * n, 90 - 7 * n, seed=n)[0][0].astype("uint8") for n in range(5)],
    )
    for photo, together in zip(photos, model.find_and_propose(photos), strict=True):
        for ours, alone in zip(
            *map(keras.tree.flatten, (together, model.find_and_propose([photo]))), strict=True
        ):
            np.testing.assert_allclose(ours, alone, atol=1e-3)


def test_each_stage_runs_alone_and_they_compose_to_the_model():
    model, (images, _) = tiny_model(), batch()
    assert isinstance(model.rpn, keras.Model)
    proposals = model.rpn(images)
    found = model.detector([tf.constant(images), proposals["boxes"]])
    scores = found["scores"] * tf.cast(proposals["valid"], tf.float32)[..., None]
    assert_same_detections(model.final_nms(tf.clip_by_value(found["boxes"], 0, 64), scores), model(images))


def test_the_backbone_gives_the_same_features_in_training(trained):
    images = batch(2, 70, 90)[0]
    for pair in zip(*(trained.model.features(images, training) for training in (True, False)), strict=True):
        np.testing.assert_allclose(*pair, atol=1e-4)


def test_sizes_worked_out_in_the_graph_match_the_config():
    config = ImageConfig(size=(600, 1000), keep_aspect=True)
    sizes = np.random.default_rng(0).integers(1, 5000, (500, 2))
    expected = [config.resized(*size) for size in sizes.tolist()]
    np.testing.assert_array_equal(resizing._resized_sizes(tf.constant(sizes, tf.int32), config), expected)


def test_images_of_the_wrong_shape_are_refused():
    with pytest.raises(ValueError, match=r"\[B, H, W, 3\]"):
        tiny_model()(np.zeros((64, 64, 3)))
