"""The losses by which `scripts/benchmark_imitation.py` teaches a student."""

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import rel_entr, softmax

from keras_frcnn.objectives import DetectorOutputs, Regions
from scripts.recipes.imitation import divergence, unexplained


@pytest.mark.parametrize("seed", range(3))
def test_the_feature_loss_is_what_least_squares_leaves_over(seed):
    rng = np.random.default_rng(seed)
    theirs = rng.normal(1, 2, (2, 8, 8, 5))
    ours = theirs[..., :3] + rng.normal(0, 0.5, (2, 8, 8, 3))
    rows, wanted = np.column_stack([ours.reshape(-1, 3), np.ones(128)]), theirs.reshape(128, -1)
    share = np.linalg.lstsq(rows, wanted)[1].sum() / (128 * wanted.var(0).sum())
    assert float(unexplained(ours, theirs)) == pytest.approx(share, 1e-3)


def test_the_teachers_features_cost_nothing_in_any_order_and_scale_and_beside_dead_channels():
    theirs = np.random.default_rng(0).normal(0, 1, (2, 8, 8, 5))
    assert float(unexplained(np.concatenate([50 * theirs[..., ::-1] + 7, 0 * theirs], -1), theirs)) < 1e-4


def test_the_score_loss_counts_only_the_regions_that_are_used():
    ours, theirs = np.float32(np.random.default_rng(0).normal(0, 3, (2, 1, 2, 4)))
    student = DetectorOutputs(ours, None, Regions(None, None, None, None, tf.constant([[1.0, 0]])), None)
    expected = 4 * rel_entr(softmax(theirs[0, 0] / 2), softmax(ours[0, 0] / 2)).sum()
    assert float(divergence(student, theirs)) == pytest.approx(expected, 1e-4)
