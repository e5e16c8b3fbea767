"""From RGB pixels to the feature maps that both stages share."""

import keras

from keras_frcnn.backbones.custom import CustomTrunk, copy_trunk
from keras_frcnn.backbones.detr import detr
from keras_frcnn.backbones.mobilenet import mobilenet_v4
from keras_frcnn.backbones.normalize import Normalize
from keras_frcnn.backbones.pyramid import pyramid
from keras_frcnn.backbones.resnet import resnet50
from keras_frcnn.backbones.vgg import vgg16
from keras_frcnn.backbones.zf import zf
from keras_frcnn.config import ModelConfig

_TRUNKS = {"mobilenet_v4": mobilenet_v4, "resnet50": resnet50, "detr": detr, "vgg16": vgg16, "zf": zf}


def trunk_layers(backbone: keras.Model) -> list[keras.Layer]:
    """The layers that have weights, apart from the pyramid's."""
    return [
        layer
        for layer in backbone.layers
        if layer.weights and not layer.name.startswith(("lateral_", "pyramid_"))
    ]


def build_backbone(
    config: ModelConfig, trunk: keras.Model | None = None, name: str = "backbone"
) -> keras.Model:
    """A model from [B, H, W, 3] RGB, 0 to 255, to a list of maps: one for each stride, finest first.

    `trunk` is the user's own model where the config's trunk is "custom"; it returns such a list too, and
    the backbone holds a copy of it.
    """
    images = keras.Input((None, None, 3), name="images")
    x = Normalize(config.image.mean, config.image.std, name="normalize")(images)
    if trunk is None:
        by_stride = _TRUNKS[config.backbone.trunk](x)
        features = [by_stride[stride] for stride in config.backbone.strides if stride in by_stride]
    else:
        features = CustomTrunk(copy_trunk(trunk), name="trunk")(x)
    if config.backbone.pyramid != "none":
        features = pyramid(features, config.backbone)
    return keras.Model(images, features, name=name)
