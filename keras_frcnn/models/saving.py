"""Opening and copying models."""

import dataclasses
import re
import zipfile
from pathlib import Path

import keras

from keras_frcnn import zoo
from keras_frcnn.config import ModelConfig
from keras_frcnn.errors import InputError
from keras_frcnn.models.network import Network
from keras_frcnn.models.packing import unpack
from keras_frcnn.models.weight_paths import copy_weights


def open_model[Model: Network](path: str | Path, kind: type[Model], compile: bool) -> Model:
    """A zoo model as this kind, or a file that holds one of this kind."""
    if (in_run := Path(path, "model.keras")).is_file():  # The folder that `train` wrote.
        path = in_run
    if str(path) in zoo.names():
        return unpack(zoo.weights_path(str(path)), kind)
    if not Path(path).is_file():
        raise InputError(f"There is no model file {path}, and the zoo has {', '.join(zoo.names())}.")
    if Path(path).suffix != ".keras" or not zipfile.is_zipfile(path):
        raise InputError(f"{path} is not a whole .keras file.")
    try:
        model = keras.saving.load_model(path, compile=compile)
    except (OSError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        cause = str(error).partition("\n")[0]
        if missing := re.search(r"Could not locate class '(\w+)'", str(error)):
            cause = f"it holds the class {missing[1]}, so the code that defines that must be imported first."
        raise InputError(f"Cannot open {path}: {cause}") from error
    if not isinstance(model, kind):
        raise InputError(f"{path} holds a Keras model, but not a Faster R-CNN of this package.")
    return model


def copy_model[Model: Network](
    model: Model, config: ModelConfig | None = None, dtype: str = "float32"
) -> Model:
    """An uncompiled copy in this dtype, optionally with settings changed that leave the weights' shapes."""
    phase = "detector" if model.phase == "detector" else "joint"  # Step 2 alone detects with two backbones.
    changes = {"dtype": dtype, "config": dataclasses.asdict(config or model.config), "phase": phase}
    copy = type(model).from_config(model.get_config() | changes)
    copy_weights(model, copy)
    return copy
