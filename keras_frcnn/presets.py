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


@dataclass(frozen=True)
class Preset:
    config: ModelConfig
    weights: str | None  # The trunk's repository on the Hugging Face hub.


_MOBILE = ModelConfig(rpn=RpnConfig(anchors=pyramid_shapes((8, 16, 32), scales=(3, 5))))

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
    image=ImageConfig(size=(800, 1333), keep_aspect=True, pad_multiple=32),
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
    ),
    head=HeadConfig(
        pooling="align_legacy", samples=2, canonical_size=224, widths=(1024, 1024), deltas_per_class=True
    ),
    training=TrainingConfig(rois_sampled=512, roi_positive_share=0.25, batch_size=2, learning_rate=1e-4),
)

PRESETS = {
    "mobile": Preset(_MOBILE, "timm/mobilenetv4_conv_small.e2400_r224_in1k"),
    "resnet50": Preset(_RESNET50, "timm/resnet50.a1_in1k"),
    "resnet50_fpn": Preset(_RESNET50_FPN, "timm/resnet50.a1_in1k"),
    "vgg16": Preset(_VGG16, "timm/vgg16.tv_in1k"),
    "zf": Preset(_ZF, None),
}
