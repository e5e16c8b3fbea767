import csv

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_frcnn as frcnn
from keras_frcnn.recipes import CaffeSGD, FusedAdam
from tests.tiny import as_dataset, assert_same_detections, batch, same_weights, tiny_model

LOSSES = {"loss", "rpn_class_loss", "rpn_box_loss", "detector_class_loss", "detector_box_loss"}


def losses_of(model, data):
    return {name: float(value) for name, value in model.compute_losses(data, training=False).items()}


def update_of(model, data, **options):
    before = model.get_weights()
    model.compile(keras.optimizers.SGD(0.01), **options)
    model.fit(as_dataset(data), verbose=0)
    return np.concatenate([(new - old).ravel() for new, old in zip(model.get_weights(), before, strict=True)])


def test_history_and_callbacks_get_each_loss_and_the_validation_ap(shapes, tmp_path):
    model, data = tiny_model(), frcnn.load_dataset(shapes, "train").subset(range(5))
    model.compile()
    callbacks = [
        keras.callbacks.ModelCheckpoint(tmp_path / "best.keras", "val_ap", mode="max", save_best_only=True),
        keras.callbacks.EarlyStopping("val_ap", min_delta=0.9, patience=1, mode="max"),
        keras.callbacks.CSVLogger(tmp_path / "log.csv"),
        keras.callbacks.TensorBoard(tmp_path / "board", write_graph=False),
    ]
    batches = data.batches(model, batch_size=2)
    history = model.fit(batches, validation_data=batches, epochs=9, callbacks=callbacks, verbose=0).history
    assert history.keys() == LOSSES | {f"val_{name}" for name in (*LOSSES, "ap", "ap50")}
    assert len(history["loss"]) == 2 and int(model.optimizer.iterations) == 6
    assert history["loss"][0] == pytest.approx(sum(history[name][0] for name in LOSSES - {"loss"}))
    assert "val_ap" in next(csv.reader((tmp_path / "log.csv").read_text().splitlines()))
    assert any(b"epoch_ap50" in path.read_bytes() for path in tmp_path.glob("board/validation/events*"))
    assert frcnn.load_model(tmp_path / "best.keras").classes == model.classes


def test_validation_ap_is_that_of_evaluate(trained):
    logs = trained.model.evaluate(
        trained.data.batches(trained.model, training=True), return_dict=True, verbose=0
    )
    assert logs["ap"] == pytest.approx(frcnn.evaluate(trained.model, trained.data)["ap"], abs=0.005)


@pytest.mark.parametrize("recipe", ["fast", "paper"])
def test_empty_images_teach_background(recipe):
    model = tiny_model(training={"recipe": recipe})
    images, targets = batch(objects=0)
    losses = losses_of(model, (images, targets))
    assert losses["rpn_box_loss"] == losses["detector_box_loss"] == 0
    assert 0 < losses["rpn_class_loss"] < 10 and 0 < losses["detector_class_loss"] < 10
    update = update_of(model, (images, targets))
    assert np.isfinite(update).all() and update.any()


@pytest.mark.parametrize("recipe", ["fast", "paper"])
def test_padding_rows_anywhere_leave_the_loss_unchanged(recipe):
    model, (images, targets) = tiny_model(training={"recipe": recipe, "rois_sampled": 16}), batch()
    where = [0, 0, 2, *[3] * 30]
    padded = {
        "boxes": np.insert(targets["boxes"], where, np.nan, 1),
        "labels": np.insert(targets["labels"], where, -1, 1),
    }
    ragged = {name: tf.RaggedTensor.from_tensor(values) for name, values in targets.items()}
    for other in (padded, ragged):
        assert losses_of(model, (images, other)) == pytest.approx(
            losses_of(model, (images, targets)), rel=1e-6
        )


def test_boxes_are_resized_with_their_images():
    model, (images, targets) = tiny_model(), batch()
    doubled = images.repeat(2, 1).repeat(4, 2), targets | {"boxes": targets["boxes"] * [4, 2, 4, 2]}
    assert losses_of(model, doubled) == pytest.approx(losses_of(model, (images, targets)), rel=1e-4)


def test_thirty_sizes_and_box_counts_trace_once():
    model = tiny_model(image={"size": (48, 80), "keep_aspect": True})
    data = as_dataset(*(batch(1 + n % 2, 40 + n, 90 - n, objects=n) for n in range(30)))
    traces, step = [], model.train_step
    model.train_step = lambda data: traces.append(1) or step(data)
    model.compile()
    assert np.isfinite(model.fit(data, epochs=5, verbose=0).history["loss"]).all()
    assert len(traces) <= 3


def test_freeze_fit_unfreeze_fit():
    model, data = tiny_model(), as_dataset(batch())
    start = model.backbone.get_weights()
    model.backbone.trainable = False
    model.compile("adam")
    model.fit(data, verbose=0)
    assert same_weights(start, model.backbone.get_weights())
    model.backbone.trainable = True
    model.fit(data, verbose=0)
    assert not np.array_equal(start[0], model.backbone.get_weights()[0])


def test_batch_norm_statistics_never_move(trained):
    start, statistics = (
        [weight.numpy() for weight in model.backbone.weights if weight.name in ("mean", "variance")]
        for model in (frcnn.load_model("mobile_coco"), trained.model)
    )
    assert len(statistics) > 50 and same_weights(start, statistics)


def test_a_float16_update_is_close_to_a_float32_one():
    # Every anchor becomes a region and is sampled, so that rounding cannot change which ones learn.
    parts = {"rpn": {"nms_iou": 1.0, "train_proposals": 192}, "training": {"rois_sampled": 256}}
    exact, half = (
        update_of(tiny_model(dtype=dtype, **parts), batch()) for dtype in ("float32", "mixed_float16")
    )
    assert np.linalg.norm(half - exact) < 0.05 * np.linalg.norm(exact)
    boxes = tf.constant([[0, 0, 300, 300]], tf.float16)
    assert float(frcnn.iou(boxes, boxes)[0, 0]) == 1


def test_bfloat16_trains_and_keeps_boxes_in_float32():
    model = tiny_model(dtype="mixed_bfloat16")
    history = model.fit(as_dataset(batch()), epochs=20, verbose=0).history
    assert history["loss"][-1] < history["loss"][0]
    assert model.backbone.outputs[0].dtype == "bfloat16" and model(batch()[0])["boxes"].dtype == tf.float32


@pytest.mark.external  # XLA compiles slowly.
def test_fit_evaluate_and_predict_run_under_xla():
    plain, compiled = tiny_model(), tiny_model()
    compiled.compile(jit_compile=True)
    assert_same_detections(plain.predict(batch()[0], verbose=0), compiled.predict(batch()[0], verbose=0))
    expected, update = update_of(plain, batch()), update_of(compiled, batch(), jit_compile=True)
    assert compiled.jit_compile is True
    np.testing.assert_allclose(update, expected, atol=1e-5)
    logs = [model.evaluate(*batch(), return_dict=True, verbose=0) for model in (plain, compiled)]
    assert logs[1] == pytest.approx(logs[0], rel=1e-3)


def test_the_fused_optimizers_follow_their_formulas():
    def descend(optimizer):
        weight = keras.Variable([[1.0, -2.0]])
        for _ in range(3):
            optimizer.apply([weight * weight], [weight])
        return weight.numpy()

    np.testing.assert_allclose(descend(FusedAdam(0.1)), descend(keras.optimizers.Adam(0.1)), rtol=1e-5)
    weight, velocity = np.array([[1.0, -2.0]]), 0
    for _ in range(3):
        velocity = 0.9 * velocity + 0.1 * (weight * weight + 0.5 * weight)
        weight = weight - velocity
    np.testing.assert_allclose(descend(CaffeSGD(0.1, momentum=0.9, weight_decay=0.5)), weight, rtol=1e-5)


def test_a_rate_set_on_the_default_optimizer_becomes_the_schedules_peak(tmp_path):
    model, data = tiny_model(), as_dataset(batch())
    model.compile()
    model.optimizer.learning_rate = 0.02
    model.fit(data, epochs=3, verbose=0, callbacks=[keras.callbacks.ModelCheckpoint(tmp_path / "last.keras")])
    loaded = frcnn.load_model(tmp_path / "last.keras")
    assert 0.002 < float(loaded.optimizer.learning_rate) < 0.01
    loaded.fit(data, verbose=0)
    assert loaded.config.training.learning_rate == pytest.approx(0.02)
