"""MobileNetV4-Conv-Small (Qin et al., 2024). All its activations are ReLU, which int8 runs well."""

import re

import keras

from keras_frcnn.backbones.conv_norm import ConvNorm
from keras_frcnn.backbones.trunk import Published, Trunk

# For each block: the kernels of its first and middle depthwise layers (0: none), and its inner width.
_STAGES = (
    (2, 96, ((5, 5, 192), (0, 3, 192), (0, 3, 192), (0, 3, 192), (0, 3, 192), (3, 0, 384))),
    (3, 128, ((3, 3, 576), (5, 5, 512), (0, 5, 512), (0, 5, 384), (0, 3, 512), (0, 3, 512))),
)
_LEVELLING = 8
_ADDS_TO_STRIDE_16 = re.compile(r"blocks\.2\.\d\.pw_proj")
_READS_STRIDE_16 = re.compile(r"blocks\.(2\.[1-4]\.pw_exp|(2\.5|3\.0)\.dw_start)")


def mobilenet_v4(x: keras.KerasTensor) -> dict[int, keras.KerasTensor]:
    """Features by stride. Layers carry timm's names.

    The first layers and the depthwise ones are frozen. They hold under a tenth of the weights, their
    gradients are the slowest on a CPU, and learning them gains no accuracy on small sets.
    """
    x = ConvNorm(32, 3, 2, trainable=False, name="conv_stem")(x)
    x = ConvNorm(32, 3, 2, trainable=False, name="blocks.0.0.conv")(x)
    features = {4: ConvNorm(32, trainable=False, name="blocks.0.1.conv")(x)}
    x = ConvNorm(96, 3, 2, name="blocks.1.0.conv")(features[4])
    x = features[8] = ConvNorm(64, name="blocks.1.1.conv")(x)
    for stage, width, blocks in _STAGES:
        for index, (first_kernel, middle_kernel, inner_width) in enumerate(blocks):
            name, shortcut = f"blocks.{stage}.{index}", x
            if first_kernel:
                x = ConvNorm(None, first_kernel, relu=False, trainable=False, name=f"{name}.dw_start.conv")(x)
            x = ConvNorm(inner_width, name=f"{name}.pw_exp.conv")(x)
            if middle_kernel:
                x = ConvNorm(
                    None, middle_kernel, 1 if index else 2, trainable=False, name=f"{name}.dw_mid.conv"
                )(x)
            x = ConvNorm(width, relu=False, name=f"{name}.pw_proj.conv")(x)
            if index:
                x = keras.layers.Add()([shortcut, x])
        features[4 << stage] = x
    features[32] = ConvNorm(960, name="blocks.4.0.conv")(x)
    return features


def _level(trunk: keras.Model) -> None:
    """The published map at stride 16 is over 100 times as loud as that at 32, and would drown it.

    This makes the first `_LEVELLING` times quieter and the second as much louder, and changes nothing else.
    """
    for layer in trunk.layers:
        if _ADDS_TO_STRIDE_16.match(layer.name):
            layer.scale_outputs(1 / _LEVELLING)
        elif _READS_STRIDE_16.match(layer.name):
            layer.expect_scaled_inputs(1 / _LEVELLING)
        elif layer.name == "blocks.4.0.conv":
            layer.scale_outputs(_LEVELLING)


MOBILENET_V4 = Trunk(
    mobilenet_v4,
    Published("timm/mobilenetv4_conv_small.e2400_r224_in1k", "331fb803779522b685cf942e15f914fb6741c1eb"),
    norm_of=lambda name: re.sub(r"(conv_stem|(?<=\d\.)conv)$", "bn1", name).replace(".conv", ".bn"),
    level=_level,
)
