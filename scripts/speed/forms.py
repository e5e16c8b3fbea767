"""Opens each form of our models for `take_turns`."""

import functools
import io
import subprocess
import sys
import tarfile
from collections.abc import Callable
from pathlib import Path

from measuring import THREADS

from keras_frcnn.files import atomic_path
from keras_frcnn.runtime.fixed_size import FixedSizeDetector, fit
from speed.turns import Form

Forms = dict[str, Callable[[], Form]]


def in_keras(model: str | Path, dtype: str | None = None) -> Form:
    import keras_frcnn as frcnn

    return Form(frcnn.FasterRCNN.from_preset(model, dtype=dtype) if dtype else frcnn.load_model(model))


def served(folder: Path) -> Form:
    import tensorflow as tf

    from keras_frcnn.prediction import open_predictor

    model = open_predictor(folder)
    serve = model.module.signatures["serving_default"]
    return Form(
        model, from_jpeg=lambda jpeg: serve(image_bytes=tf.constant([jpeg]))["detection_boxes"].numpy()
    )


def in_litert(path: Path) -> Form:
    from keras_frcnn.runtime import LiteDetector

    return _of_file(LiteDetector(path, THREADS))


def in_onnx_runtime(path: Path) -> Form:
    from keras_frcnn.runtime import OnnxDetector

    return _of_file(OnnxDetector(path, THREADS))


def in_openvino(path: Path, exact: bool) -> Form:
    from keras_frcnn.runtime import OpenVinoDetector

    return _of_file(OpenVinoDetector(path, THREADS, exact))


def of_files(folder: Path) -> Forms:
    """Each file that the folder has, in each engine that runs it."""
    engines = {
        "LiteRT float32": (in_litert, "float.tflite"),
        "ONNX Runtime float32": (in_onnx_runtime, "float.onnx"),
        "OpenVINO float32": (in_openvino, "float.onnx", True),
        "OpenVINO bfloat16": (in_openvino, "float.onnx", False),
        "LiteRT int8": (in_litert, "int8.tflite"),
        "ONNX Runtime int8": (in_onnx_runtime, "int8.onnx"),
        "OpenVINO int8": (in_openvino, "int8.onnx", True),
        "OpenVINO int8 and bfloat16": (in_openvino, "int8.onnx", False),
    }
    return {
        name: functools.partial(open_form, folder / file, *options)
        for name, (open_form, file, *options) in engines.items()
        if (folder / file).exists()
    }


def _of_file(model: FixedSizeDetector) -> Form:
    return Form(
        model,
        network=model._invoke,
        prepare=lambda pixels: fit(pixels, model._size, model.image_config)[None],
    )


def unpack_release(commit: str, folder: Path) -> None:
    if not folder.exists():
        clone = Path(__file__).parents[2]
        archive = subprocess.check_output(
            ["git", "archive", commit, "keras_frcnn", "saved_models"], cwd=clone
        )
        with atomic_path(folder) as partial, tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(partial)


def switch_to_release(folder: Path) -> None:
    """From here on, this process imports the package from that folder."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "keras_frcnn"]:
        del sys.modules[name]
    sys.path.insert(0, str(folder))


def of_release(folder: Path, open_form: Callable[[], Form]) -> Form:
    switch_to_release(folder)
    form = open_form()
    assert Path(sys.modules[type(form.model).__module__].__file__).is_relative_to(folder)
    return form
