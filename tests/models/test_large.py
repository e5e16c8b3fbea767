"""The layers of the `large` preset. tests/external/test_trunks.py has its published weights."""

import keras
import numpy as np
import pytest

import keras_frcnn as frcnn
from keras_frcnn.backbones.dinov2 import Block, TokenMap, Tokens
from keras_frcnn.models.copying import copy_trained
from tests.tiny import tiny_model


def patches(rows, columns):
    values = np.random.default_rng(0).normal(size=(2, rows, columns, 384)).astype(np.float32)
    return keras.ops.array(values / np.sqrt(np.square(values).mean(-1, keepdims=True)))


@pytest.mark.parametrize("grid", [(4, 6), (3, 6), (4, 5), (1, 1)])
def test_each_token_returns_to_its_patch(grid):
    x = patches(*grid)
    np.testing.assert_allclose(TokenMap()(Tokens()(x), x), x, atol=1e-4)
    np.testing.assert_allclose(TokenMap(gain=10.0)(Tokens()(x), x), 10 * x, atol=1e-3)


@pytest.mark.parametrize("is_global", [False, True])
def test_a_patch_reaches_its_quarter_or_its_whole_image_and_no_other_image(is_global):
    x, tokens, block = patches(4, 6), Tokens(), Block(is_global)
    changed = x.numpy()
    changed[0, 3, 0] *= -1
    before, after = (TokenMap()(block(tokens(each)), x).numpy() for each in (x, changed))
    expected = np.zeros((2, 4, 6), bool)
    expected[np.s_[0] if is_global else np.s_[0, 2:, :3]] = True
    np.testing.assert_array_equal(abs(after - before).max(-1) > 1e-5, expected)


def test_a_widened_model_begins_by_finding_the_same():
    narrow = tiny_model()
    wider = {"backbone": {"width": 24}, "rpn": {"width": 24}, "head": {"widths": (80,)}}
    wide = frcnn.FasterRCNN(narrow.config.updated(**wider), narrow.classes, narrow.custom_trunk)
    assert copy_trained(narrow, wide, widen=True) == [] and wide.count_params() > narrow.count_params()
    images = np.random.default_rng(0).uniform(0, 255, (1, 64, 64, 3)).astype(np.float32)
    theirs, ours = narrow(images), wide(images)
    assert theirs["num_detections"][0] > 0
    np.testing.assert_allclose(ours["confidence"], theirs["confidence"], atol=1e-5)
