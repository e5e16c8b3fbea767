"""PyTorch comes through fixtures, so that collecting these tests never imports it."""

import importlib
import importlib.resources

import pytest

from keras_frcnn.images import read_image

# Freely licensed photos in scikit-image's wheel; `skimage.data` credits each.
PHOTOS = """astronaut.png chelsea.png coffee.png rocket.jpg motorcycle_left.png motorcycle_right.png
camera.png coins.png brick.png cell.png clock_motion.png grass.png gravel.png hubble_deep_field.jpg ihc.png
microaneurysms.png moon.png page.png retina.jpg text.png"""


@pytest.fixture(scope="session")
def torch():
    return importlib.import_module("torch")


@pytest.fixture(scope="session")
def torchvision():
    return importlib.import_module("torchvision")


@pytest.fixture(scope="session")
def timm():
    return importlib.import_module("timm")


@pytest.fixture(scope="session")
def photos():
    """Twenty real photos of their own sizes, as uint8 RGB."""
    folder = importlib.resources.files("skimage") / "data"
    return [read_image(folder / name) for name in PHOTOS.split()]
