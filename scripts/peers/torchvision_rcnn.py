"""torchvision's Faster R-CNNs, trained from ImageNet weights as its tutorial does, in each of their forms."""

import itertools
import math
import time
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from torchvision import models

from keras_frcnn.data.dataset import Dataset
from keras_frcnn.data.records import Record
from keras_frcnn.detections import Found, Predictor
from keras_frcnn.files import atomic_path
from peers.engines import open_network

# The builder, its trunk's builder, and that trunk on the Hugging Face hub, where our own trunks come from.
_KINDS = {
    "mobile": (
        "fasterrcnn_mobilenet_v3_large_320_fpn",
        "mobilenet_v3_large",
        "timm/mobilenetv3_large_100.ra_in1k",
    ),
    "resnet50_fpn": ("fasterrcnn_resnet50_fpn", "resnet50", "timm/resnet50.a1_in1k"),
}


def build(kind: str, class_count: int, **settings: float) -> torch.nn.Module:
    import timm

    detector, trunk, repository = _KINDS[kind]
    # The two libraries name the trunk's arrays differently, and list them in the same order.
    published = timm.create_model(f"hf_hub:{repository}", pretrained=True).state_dict().values()
    wanted = models.get_model(trunk).state_dict().items()
    weights = {name: array.reshape(like.shape) for (name, like), array in zip(wanted, published, strict=True)}
    with mock.patch.object(models.WeightsEnum, "get_state_dict", return_value=weights):
        return models.get_model(detector, weights=None, num_classes=class_count + 1, **settings)


def as_tensor(pixels: np.ndarray) -> torch.Tensor:
    return torch.tensor(pixels).permute(2, 0, 1) / 255


class Learner:
    """SGD with momentum on flipped images."""

    def __init__(self, model: torch.nn.Module, data: Dataset, batch_size: int) -> None:
        self.model = model.train().to(memory_format=torch.channels_last)
        self.optimizer = torch.optim.SGD(model.parameters(), 1e-5, momentum=0.9, weight_decay=1e-4)
        self._examples, self._batch_size = _shuffled(data), batch_size

    def step(self, form: str) -> None:
        images, targets = zip(*itertools.islice(self._examples, self._batch_size), strict=True)
        self.optimizer.zero_grad()
        with torch.autocast("cpu", enabled=form == "bfloat16"):
            loss = sum(self.model(list(images), list(targets)).values())
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 10.0)
        self.optimizer.step()

    def fastest_form(self, steps: int = 2) -> tuple[str, float]:
        """Of float32 and bfloat16, and the seconds of its quickest step."""

        def seconds(form: str) -> float:
            began = time.perf_counter()
            self.step(form)
            return time.perf_counter() - began

        times = {form: min(seconds(form) for _ in range(steps)) for form in ("eager", "bfloat16")}
        return min(times.items(), key=lambda item: item[1])

    def train(self, seconds: float, form: str, peak_rate: float = 0.01) -> float:
        """A warm-up and a cosine decay that fill the time. Returns the images a second."""
        began, steps = time.perf_counter(), 0
        while (done := (time.perf_counter() - began) / seconds) < 1:
            steps += 1
            rate = peak_rate * min(1, steps / 30) * (1 + math.cos(math.pi * done)) / 2
            self.optimizer.param_groups[0]["lr"] = rate
            self.step(form)
        return steps * self._batch_size / (time.perf_counter() - began)


def _shuffled(data: Dataset) -> Iterator[tuple[torch.Tensor, dict]]:
    rng = np.random.default_rng(0)
    while True:
        for index in rng.permutation(len(data)):
            yield _example(data[index], flip=rng.random() < 0.5)


def _example(record: Record, flip: bool) -> tuple[torch.Tensor, dict]:
    image, taught = as_tensor(record.read()), record.ignore == 0
    boxes, labels = torch.tensor(record.boxes[taught]), torch.tensor(record.labels[taught]).long() + 1
    if flip:
        image, boxes[:, [0, 2]] = image.flip(2), record.width - boxes[:, [2, 0]]
    return image, {"boxes": boxes, "labels": labels}


def export(model: torch.nn.Module, example: np.ndarray, path: Path) -> None:
    """An ONNX file for photos of the example's size."""
    with atomic_path(path) as partial, warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model.eval(), ([as_tensor(example)],), partial, dynamo=False)


class Detector(Predictor):
    """A model in the form "eager" or "bfloat16", or its ONNX file in an engine of `open_network`."""

    display_threshold = 0.5

    def __init__(self, model: torch.nn.Module | Path, classes: Sequence[str], form: str) -> None:
        self.classes, self._form, self._network = classes, form, None
        if isinstance(model, Path):
            self._network, _ = open_network(model, form)
        else:
            layout = torch.channels_last if form == "bfloat16" else torch.contiguous_format
            self._model = model.eval().to(memory_format=layout)

    def find(self, images: Sequence[np.ndarray]) -> list[Found]:
        return [self._find_one(as_tensor(image)) for image in images]

    def _find_one(self, image: torch.Tensor) -> Found:
        if self._network:
            boxes, labels, scores = self._network(image.contiguous().numpy())
        else:
            with torch.inference_mode(), torch.autocast("cpu", enabled=self._form == "bfloat16"):
                boxes, labels, scores = (array.float().numpy() for array in self._model([image])[0].values())
        # Where nothing is found, OpenVINO gives one row of leftover memory.
        is_real = (labels > 0) & (labels <= len(self.classes))
        return Found(boxes[is_real], scores[is_real], labels[is_real].astype(np.int32) - 1)
