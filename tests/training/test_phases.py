import keras
import numpy as np
import pytest

import keras_frcnn as frcnn
from tests.tiny import as_dataset, batch, same_weights, tiny_model


def snapshot(model):
    return {part.name: part.get_weights() for part in model.backbones_and_heads}


def moved_by_fit(model):
    before = snapshot(model)
    history = model.fit(as_dataset(batch()), verbose=0).history
    after = snapshot(model)
    return {name for name in before if not same_weights(before[name], after[name])}, set(history) - {"loss"}


def test_which_weights_move_in_each_step():
    model = tiny_model()
    pretrained = model.backbone.get_weights()
    rpn_losses, detector_losses = ({f"{name}_class_loss", f"{name}_box_loss"} for name in ("rpn", "detector"))

    model.compile(phase="rpn")
    assert moved_by_fit(model) == ({"backbone", "anchor_head"}, rpn_losses)
    step_1, photo = model.backbone.get_weights(), batch()[0][0].astype("uint8")
    ((_, proposals),) = model.find_and_propose([photo])

    model.compile(phase="detector")
    assert same_weights(model.backbone.get_weights(), pretrained)
    assert same_weights(snapshot(model)["spare_backbone"], step_1)
    assert moved_by_fit(model) == ({"backbone", "box_head"}, detector_losses)
    np.testing.assert_array_equal(model.find_and_propose([photo])[0][1], proposals)
    step_2 = model.backbone.get_weights()

    model.compile(phase="shared_rpn")
    assert moved_by_fit(model) == ({"anchor_head"}, rpn_losses)
    model.compile(phase="shared_detector")
    assert moved_by_fit(model) == ({"box_head"}, detector_losses)
    assert same_weights(model.backbone.get_weights(), step_2)
    assert set(snapshot(model)) == {"backbone", "anchor_head", "box_head"}

    model.compile()
    assert moved_by_fit(model) == ({"backbone", "anchor_head", "box_head"}, rpn_losses | detector_losses)


def test_one_call_runs_the_four_steps_with_a_fresh_optimizer_each():
    model = tiny_model()
    count = model.count_params()
    histories = model.fit_alternating(
        as_dataset(batch()), (2, 1, 1, 3), keras.optimizers.RMSprop(), verbose=0
    )
    epochs = {phase: len(history.epoch) for phase, history in histories.items()}
    assert epochs == {"rpn": 2, "detector": 1, "shared_rpn": 1, "shared_detector": 3}
    assert isinstance(model.optimizer, keras.optimizers.RMSprop) and int(model.optimizer.iterations) == 3
    assert model.count_params() == count


def test_an_unknown_phase_lists_the_real_ones():
    with pytest.raises(frcnn.InputError, match="shared_rpn"):
        tiny_model().compile(phase="step1")
