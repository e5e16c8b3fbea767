"""The named architectures."""

from dataclasses import dataclass

from keras_frcnn.anchors import paper_shapes, pyramid_shapes
from keras_frcnn.config import (
    BackboneConfig,
    HeadConfig,
    ImageConfig,
    ModelConfig,
    OutputConfig,
    RpnConfig,
    TrainingConfig,
)
from keras_frcnn.errors import InputError

DEFAULT_MINUTES = 5.0


@dataclass(frozen=True)
class Preset:
    """A named architecture.

    Args:
        config: Its settings before it has met any data.
        start: The zoo model that it starts from by default. With None, its trunk's published weights.
        minutes: How long `train` runs by default.
    """

    config: ModelConfig
    start: str | None = None
    minutes: float = DEFAULT_MINUTES


MOST_PROPOSALS, _LEAST_OBJECTNESS = 6000, 0.05

_MOBILE = ModelConfig(
    rpn=RpnConfig(
        anchors=pyramid_shapes((8, 16, 32), scales=(4,)),
        train_nms_iou=0.85,
        most_proposals=MOST_PROPOSALS,
        least_objectness=_LEAST_OBJECTNESS,
    )
)

_LARGE = _MOBILE.updated(
    image={"size": (448, 448)},
    backbone={"trunk": "dinov2_x10", "width": 96},
    rpn={"width": 96},
    head={"widths": (512, 512)},
    training={"learning_rate": 4e-4},
)

_RESNET50 = _MOBILE.updated(
    image={"size": (448, 448)},
    backbone={"trunk": "resnet50", "width": 96},
    rpn={"width": 96},
    head={"widths": (512, 512)},
    training={"learning_rate": 5e-4},
)

_VGG16 = ModelConfig(
    image=ImageConfig(size=(600, 1000), keep_aspect=True),
    backbone=BackboneConfig(trunk="vgg16", pyramid="none", width=512, strides=(16,)),
    rpn=RpnConfig(
        anchors=(paper_shapes(),),
        width=512,
        two_way_softmax=True,
        min_size=16,
        train_candidates=12000,
        train_proposals=2000,
        candidates=6000,
        proposals=300,
    ),
    head=HeadConfig(pooling="max", pooled_size=7, widths=(4096, 4096), dropout=0.5, deltas_per_class=True),
    output=OutputConfig(nms_iou=0.3, display_threshold=0.6),
    training=TrainingConfig(
        recipe="paper", rois_sampled=64, roi_positive_share=0.25, schedule="alternating", batch_size=2
    ),
)

_ZF = _VGG16.updated(backbone={"trunk": "zf", "width": 256}, rpn={"width": 256}, head={"pooled_size": 6})

_RESNET50_FPN = ModelConfig(
    image=ImageConfig(size=(800, 1333), keep_aspect=True, round_down=True, pad_multiple=32),
    backbone=BackboneConfig(trunk="resnet50", pyramid="full", width=256, strides=(4, 8, 16, 32, 64)),
    rpn=RpnConfig(
        anchors=pyramid_shapes((4, 8, 16, 32, 64), scales=(8,)),
        grid="torchvision",
        width=256,
        min_size=1e-3,
        nms_per_level=True,
        train_candidates=2000,
        train_proposals=2000,
        candidates=1000,
        proposals=1000,
        most_proposals=MOST_PROPOSALS,
    ),
    head=HeadConfig(
        pooling="align_legacy", samples=2, canonical_size=224, widths=(1024, 1024), deltas_per_class=True
    ),
    training=TrainingConfig(rois_sampled=512, roi_positive_share=0.25, batch_size=2, learning_rate=1e-4),
)

PRESETS = {
    "mobile": Preset(_MOBILE, start="mobile_coco"),
    "large": Preset(_LARGE, start="mobile_coco", minutes=30.0),
    "resnet50": Preset(_RESNET50),
    "resnet50_fpn": Preset(_RESNET50_FPN),
    "vgg16": Preset(_VGG16),
    "zf": Preset(_ZF),
}
"""The architectures that `from_preset` and `train --model` take by name."""

MIN_SIDE, _MAX_SIDE = 32, 8192


def with_image_size(config: ModelConfig, size: int | tuple[int, int]) -> ModelConfig:
    """The config at another image size. The paper's anchors shrink or grow with it."""
    short, long = config.image.size
    if isinstance(size, int):
        size = size, round(size * long / short) if config.image.keep_aspect else size
    if min(size) < MIN_SIDE:
        raise InputError(f"The image size must be at least {MIN_SIDE} pixels a side, not {min(size)}.")
    if (side := min(size) if config.image.keep_aspect else max(size)) > _MAX_SIDE:
        raise InputError(f"The image size must be at most {_MAX_SIDE} pixels a side, not {side}.")
    if not config.image.keep_aspect:
        return config.updated(image={"size": tuple(size)})
    config = config.updated(image={"size": (min(size), max(size))})
    if config.backbone.pyramid != "none":
        return config
    scale = min(size) / short
    anchors = tuple(tuple((w * scale, h * scale) for w, h in level) for level in config.rpn.anchors)
    return config.updated(rpn={"anchors": anchors, "min_size": config.rpn.min_size * scale})


def with_trunk_strides(config: ModelConfig, strides: tuple[int, ...]) -> ModelConfig:
    """The config for a user's own trunk. A pyramid's anchors keep their size relative to the stride."""
    if config.backbone.pyramid == "none":
        if len(strides) > 1:
            raise InputError(f"This architecture has no pyramid: name one feature layer, not {len(strides)}.")
        return config.updated(backbone={"trunk": "custom", "strides": strides})
    if config.backbone.pyramid == "full":
        strides = (*strides, 2 * strides[-1])
    finest, shapes = config.backbone.strides[0], config.rpn.anchors[0]
    anchors = tuple(
        tuple((w * stride / finest, h * stride / finest) for w, h in shapes) for stride in strides
    )
    return config.updated(backbone={"trunk": "custom", "strides": strides}, rpn={"anchors": anchors})
