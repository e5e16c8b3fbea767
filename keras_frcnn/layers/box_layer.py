"""The base of the layers that handle coordinates."""

import inspect
from typing import Any

import keras

serializable = keras.saving.register_keras_serializable(package="keras_frcnn")


class BoxLayer(keras.layers.Layer):
    """A layer with no weights, whose inputs keep their dtype: float16 cannot hold the area of a 300 px box.

    Each constructor argument is stored under its own name, from which the config follows.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.built = True

    def get_config(self) -> dict[str, Any]:
        names = [
            name
            for name in inspect.signature(type(self).__init__).parameters
            if name not in ("self", "kwargs")
        ]
        own = {name: getattr(self, name) for name in names}
        return {"name": self.name, "trainable": self.trainable, "dtype": self.dtype_policy.name, **own}


def pair(size: Any) -> tuple[int, int]:
    """`7` or `(7, 5)` as rows and columns."""
    rows, columns = (size, size) if isinstance(size, int) else size
    return rows, columns
