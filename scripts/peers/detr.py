"""`facebook/detr-resnet-50` on OpenVINO, as a detector. It labels photos for the zoo's recipes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from measuring import THREADS
from PIL import Image

from keras_frcnn.backbones import trunk_named
from keras_frcnn.config import ImageConfig
from keras_frcnn.detections import Found, Predictor

PUBLISHED_SIZE = 800, 1333
_UNUSED_IDS = {0, 12, 26, 29, 30, 45, 66, 68, 69, 71, 83}  # COCO numbers its 80 classes up to 90.
_IDS = [index for index in range(91) if index not in _UNUSED_IDS]


class Detr(Predictor):
    """`size` is the short side and the long one's cap. With photos to calibrate on, its ResNet is int8."""

    display_threshold = 0.8

    def __init__(
        self, size: tuple[int, int] = PUBLISHED_SIZE, calibration: Sequence[np.ndarray] = ()
    ) -> None:
        import openvino
        import torch
        from transformers import DetrForObjectDetection

        published = trunk_named("detr").published
        network = DetrForObjectDetection.from_pretrained(published.repository, revision=published.revision)
        self.classes = tuple(network.config.id2label[index] for index in _IDS)
        self._image = ImageConfig(size=size, keep_aspect=True)

        class Outputs(torch.nn.Sequential):
            def forward(self, pixels: torch.Tensor) -> tuple:
                outputs = self[0](pixels.permute(0, 3, 1, 2))
                return outputs.logits, outputs.pred_boxes

        sides = dict.fromkeys((1, 2), torch.export.Dim.DYNAMIC)
        example = torch.zeros(1, 448, 560, 3)
        program = torch.export.export(Outputs(network).eval(), (example,), dynamic_shapes=[sides])
        model = openvino.convert_model(program, input=[1, -1, -1, 3])
        if calibration:
            import nncf

            rest = nncf.IgnoredScope(names=_beyond_resnet(model), validate=False)
            photos = nncf.Dataset(calibration, self._prepare)
            model = nncf.quantize(
                model,
                photos,
                subset_size=len(calibration),
                preset=nncf.QuantizationPreset.MIXED,
                ignored_scope=rest,
            )
        settings = {"INFERENCE_NUM_THREADS": THREADS}
        self._request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()

    def input_size(self, height: int, width: int) -> tuple[int, int]:
        return self._image.resized(height, width)

    def find(self, images: Sequence[np.ndarray]) -> list[Found]:
        return [self._find_one(image) for image in images]

    def _prepare(self, image: np.ndarray) -> np.ndarray:
        size = self.input_size(*image.shape[:2])[::-1]
        pixels = np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BILINEAR), np.float32)
        return (pixels[None] - np.float32(self._image.mean)) / np.float32(self._image.std)

    def _find_one(self, image: np.ndarray) -> Found:
        (logits,), (boxes,) = self._request.infer(self._prepare(image), share_inputs=True).to_tuple()
        scores = (np.exp(logits) / np.exp(logits).sum(1, keepdims=True))[:, _IDS]
        order = np.argsort(-scores.max(1))
        centres, sides = np.split(boxes[order], 2, axis=1)
        corners = np.hstack([centres - sides / 2, centres + sides / 2]).clip(0, 1)
        scale = np.float32(image.shape[1::-1] * 2)
        return Found(corners * scale, scores.max(1)[order], scores.argmax(1)[order].astype(np.int32))


def _beyond_resnet(model: Any) -> list[str]:
    """The names of the operations that do not lead up to a convolution."""
    resnet = set()
    for operation in reversed(model.get_ordered_ops()):
        if operation.get_type_name() == "Convolution" or operation.friendly_name in resnet:
            resnet |= {operation.friendly_name}
            resnet |= {value.get_node().friendly_name for value in operation.input_values()}
    return [operation.friendly_name for operation in model.get_ops() if operation.friendly_name not in resnet]
