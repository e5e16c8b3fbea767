"""What the package must know of a trunk. Each has one such description, in the file that builds it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import keras
import numpy as np

from keras_frcnn.config import ImageConfig


@dataclass(frozen=True)
class Published:
    """Weights on the Hugging Face hub, under the names that the trunk's layers carry.

    Args:
        repository: Its name on the hub.
        revision: The commit that was measured, so that a later upload cannot change a result.
        prefix: What some of the names start with there, and not here.
        convert: For weights in another form. From all their arrays, it gives each layer's by its name.
        layers: What the names of the layers that it has weights for start with.
    """

    repository: str
    revision: str
    prefix: str = ""
    convert: Callable[[Mapping[str, np.ndarray]], dict[str, list[np.ndarray]]] | None = None
    layers: str = ""


@dataclass(frozen=True)
class Trunk:
    """A network from pixels to feature maps.

    Args:
        build: Takes the scaled pixels, and gives the maps by their strides. It freezes what should not learn.
        published: The weights that a new model starts from, if there are any.
        mean: What those weights expect to be subtracted from each channel.
        std: What they expect each channel to be divided by.
        norm_of: From a `ConvNorm` layer's name, the published name of its BatchNorm.
        head: The detector's layers that start from published ones, with those layers' names.
        beside: Another trunk that `build` holds too. Its channels come first, and its weights are its own.
        is_heavy: Whether it takes most of a step's time. On a CPU, `train` stores the features of a heavy
            trunk that is frozen. On a GPU, its default batch is smaller.
        level: Rescales the published weights once they are loaded, so that the maps are of a like size.
    """

    build: Callable[[keras.KerasTensor], dict[int, keras.KerasTensor]]
    published: Published | None = None
    mean: tuple[float, float, float] = ImageConfig.mean
    std: tuple[float, float, float] = ImageConfig.std
    norm_of: Callable[[str], str] = "{}.bn".format
    head: Mapping[str, str] = field(default_factory=dict)
    beside: str | None = None
    is_heavy: bool = False
    level: Callable[[keras.Model], None] | None = None
