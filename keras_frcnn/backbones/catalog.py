"""The trunks by name. A new one is a file that describes it, and a line here."""

from keras_frcnn.backbones import detr, dinov2, mobilenet, resnet, vgg, zf
from keras_frcnn.backbones.trunk import Trunk
from keras_frcnn.errors import InputError

TRUNKS = {
    "mobilenet_v4": mobilenet.MOBILENET_V4,
    "dinov2": dinov2.DINOV2,
    "dinov2_x10": dinov2.DINOV2_X10,
    "resnet50": resnet.RESNET50,
    "detr": detr.DETR,
    "vgg16": vgg.VGG16,
    "zf": zf.ZF,
}
"""The trunks that `BackboneConfig.trunk` can name."""


def trunk_named(name: str) -> Trunk:
    """A trunk's description, or an `InputError` that lists the names.

    Args:
        name: A key of `TRUNKS`.
    """
    if name not in TRUNKS:
        raise InputError(f"The trunk is one of {', '.join(TRUNKS)}, or a Keras model; it cannot be {name!r}.")
    return TRUNKS[name]
