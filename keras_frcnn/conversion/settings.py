"""What a checkpoint does not hold: the arguments that torchvision's model was built with."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_frcnn.anchors import pyramid_shapes
from keras_frcnn.config import ModelConfig
from keras_frcnn.errors import InputError
from keras_frcnn.presets import PRESETS, with_image_size


@dataclass(frozen=True)
class TorchvisionSettings:
    """The names and defaults are those of torchvision's `FasterRCNN` and `AnchorGenerator`."""

    min_size: int = 800
    max_size: int = 1333
    image_mean: Sequence[float] = (0.485, 0.456, 0.406)
    image_std: Sequence[float] = (0.229, 0.224, 0.225)
    anchor_sizes: Sequence[Any] = (32, 64, 128, 256, 512)  # For each level, a size or several.
    aspect_ratios: Sequence[Any] = (0.5, 1.0, 2.0)  # For all levels, or a sequence for each.
    rpn_pre_nms_top_n_test: int = 1000
    rpn_post_nms_top_n_test: int = 1000
    rpn_nms_thresh: float = 0.7
    box_score_thresh: float = 0.05
    box_nms_thresh: float = 0.5
    box_detections_per_img: int = 100
    norm_eps: float = 1e-5  # Of the trunk's BatchNorm.

    def __post_init__(self) -> None:
        for name in ("rpn_nms_thresh", "box_score_thresh", "box_nms_thresh"):
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"{name} must be from 0 to 1, not {getattr(self, name)}.")
        for name in ("rpn_pre_nms_top_n_test", "rpn_post_nms_top_n_test", "box_detections_per_img"):
            if getattr(self, name) < 1:
                raise InputError(f"{name} must be at least 1, not {getattr(self, name)}.")
        if not (len(self.image_mean) == len(self.image_std) == 3 and min(self.image_std) > 0):
            raise InputError("image_mean and image_std need three numbers each, and the latter's above 0.")
        if not self.norm_eps >= 0:
            raise InputError(f"norm_eps must be at least 0, not {self.norm_eps}.")

    @classmethod
    def of_model(cls, model: Any) -> TorchvisionSettings:
        """Those of a live torchvision model."""
        try:
            transform, rpn, head = model.transform, model.rpn, model.roi_heads
            return cls(
                min_size=transform.min_size[-1],
                max_size=transform.max_size,
                image_mean=transform.image_mean,
                image_std=transform.image_std,
                anchor_sizes=rpn.anchor_generator.sizes,
                aspect_ratios=rpn.anchor_generator.aspect_ratios,
                rpn_pre_nms_top_n_test=rpn._pre_nms_top_n["testing"],
                rpn_post_nms_top_n_test=rpn._post_nms_top_n["testing"],
                rpn_nms_thresh=rpn.nms_thresh,
                box_score_thresh=head.score_thresh,
                box_nms_thresh=head.nms_thresh,
                box_detections_per_img=head.detections_per_img,
                norm_eps=model.backbone.body.bn1.eps,
            )
        except AttributeError as error:
            raise InputError(f"This is not one of torchvision's ResNet-50-FPN detectors: {error}.") from error

    def changed(self, changes: dict[str, Any]) -> TorchvisionSettings:
        names = [field.name for field in dataclasses.fields(self)]
        if unknown := changes.keys() - set(names):
            raise InputError(f"There is no setting {min(unknown)}. Choose from {', '.join(names)}.")
        return dataclasses.replace(self, **changes)

    def config(self) -> ModelConfig:
        # The long side's cap binds the short side too.
        size = min(self.min_size, self.max_size), self.max_size
        config = with_image_size(PRESETS["resnet50_fpn"].config, size)
        return config.updated(
            image={
                "mean": tuple(255 * float(value) for value in self.image_mean),
                "std": tuple(255 * float(value) for value in self.image_std),
            },
            rpn={
                "anchors": self._anchors(config.backbone.strides),
                "candidates": self.rpn_pre_nms_top_n_test,
                "proposals": self.rpn_post_nms_top_n_test,
                "nms_iou": self.rpn_nms_thresh,
            },
            output={
                "score_floor": self.box_score_thresh,
                "nms_iou": self.box_nms_thresh,
                "max_detections": self.box_detections_per_img,
            },
        )

    def _anchors(self, strides: tuple[int, ...]) -> tuple:
        ratios = self.aspect_ratios if np.ndim(self.aspect_ratios[0]) else [self.aspect_ratios] * len(strides)
        if not len(self.anchor_sizes) == len(ratios) == len(strides):
            raise InputError(f"The anchors need an entry for each of the pyramid's {len(strides)} levels.")
        if not min(np.min(values) for values in (*self.anchor_sizes, *ratios)) > 0:
            raise InputError("Anchor sizes and aspect ratios must be above 0.")
        return tuple(
            pyramid_shapes([1], np.ravel(sizes).tolist(), level_ratios)[0]
            for sizes, level_ratios in zip(self.anchor_sizes, ratios, strict=True)
        )
