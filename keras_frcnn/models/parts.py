"""Small pieces that the two networks share."""

import contextlib
from collections.abc import Iterator

import keras


def feature_inputs(backbone: keras.Model) -> list[keras.KerasTensor]:
    return [keras.Input(output.shape[1:], dtype=output.dtype) for output in backbone.outputs]


def small_normal(deviation: float) -> keras.Initializer:
    return keras.initializers.RandomNormal(stddev=deviation)


@contextlib.contextmanager
def dtype_policy(policy: keras.DTypePolicy) -> Iterator[None]:
    """Layers made within take this policy, whatever the global one is."""
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(policy)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)
