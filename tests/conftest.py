import os
import random
from types import SimpleNamespace

import pytest

import keras_frcnn as frcnn
from keras_frcnn.data.synthetic import write_shapes

os.environ |= {"CI": "true", "ORT_DISABLE_TELEMETRY": "1"}  # OpenVINO and ONNX Runtime then report nothing.
if "PYTEST_XDIST_WORKER" in os.environ:  # Each worker has a core, and more threads would only wait for it.
    os.environ |= {"TF_NUM_INTRAOP_THREADS": "1", "OMP_NUM_THREADS": "1"}


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    random.seed(0)  # Keras draws its initializers' seeds from this, in fixtures too.


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """A VOC folder of generated shapes, with `train` and `test` splits."""
    return write_shapes(tmp_path_factory.mktemp("shapes"), train=200, test=24, size=96)


@pytest.fixture(scope="session")
def trained(shapes, tmp_path_factory):
    """A small `mobile` that has learnt the shapes. Tests must not change it."""
    import keras

    keras.utils.set_random_seed(0)
    train, test = (frcnn.load_dataset(shapes, split) for split in ("train", "test"))
    model = frcnn.FasterRCNN.from_preset("mobile", data=train, image_size=96)
    model.compile()
    history = model.fit(train.batches(model), epochs=5, verbose=0).history
    path = tmp_path_factory.mktemp("trained") / "shapes.keras"
    model.save(path)
    return SimpleNamespace(model=model, path=path, data=test, folder=shapes, history=history)
