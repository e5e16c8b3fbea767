"""The default recipe's optimizer."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_frcnn.recipes import FusedAdam, Muon


def first_step(optimizer, gradient):
    weight = keras.Variable(np.zeros(gradient.shape, np.float32))
    optimizer.apply([tf.constant(gradient, tf.float32)], [weight])
    return -weight.numpy()


@pytest.mark.parametrize("shape", [(3, 3, 16, 48), (40, 200), (64, 64), (1, 1, 96, 32)])
@pytest.mark.parametrize("size", [1e-5, 1e3])
def test_a_step_keeps_the_gradients_directions_and_evens_out_their_lengths(shape, size):
    rng = np.random.default_rng(0)
    left, _, right = np.linalg.svd(rng.normal(size=shape).reshape(-1, shape[-1]), full_matrices=False)
    gradient = left * np.geomspace(size, size / 30, len(right)) @ right
    step = first_step(Muon(0.01), gradient.reshape(shape)).reshape(gradient.shape)
    lengths = left.T @ step @ right.T / (0.01 * 0.4 * max(gradient.shape) ** 0.5)
    np.testing.assert_allclose(lengths, np.diag(np.diag(lengths)), atol=0.01)
    assert np.diag(lengths).min() > 0.65 and np.diag(lengths).max() < 1.25


def test_xla_takes_the_same_step():
    gradient = np.random.default_rng(0).normal(size=(40, 32)).astype(np.float32)
    weight, optimizer = keras.Variable(0 * gradient), Muon(0.01)
    optimizer.build([weight])
    tf.function(lambda: optimizer.apply([tf.constant(gradient)], [weight]), jit_compile=True)()
    np.testing.assert_allclose(-weight.numpy(), first_step(Muon(0.01), gradient), atol=1e-6)


def test_a_wide_kernel_steps_in_blocks():
    gradient = np.random.default_rng(0).normal(size=(300, 256))
    halves = [first_step(Muon(0.01), half) for half in np.hsplit(gradient, 2)]
    np.testing.assert_allclose(first_step(Muon(0.01), gradient), np.hstack(halves), atol=1e-6)


@pytest.mark.parametrize("shape", [(), (64,), (256, 4), (3, 3, 1, 96), (131, 200)])
def test_biases_and_thin_kernels_get_adam(shape):
    gradient = np.asarray(np.random.default_rng(0).normal(size=shape))
    np.testing.assert_array_equal(first_step(Muon(0.01), gradient), first_step(FusedAdam(0.01), gradient))


@pytest.mark.parametrize("size", [0, 1e-30, 1e-12, 1e-10, 1e-8])
def test_a_vanishing_gradient_gives_no_wild_step(size):
    step = first_step(Muon(0.01), np.full((64, 64), size))
    assert np.abs(step).max() < 0.01
