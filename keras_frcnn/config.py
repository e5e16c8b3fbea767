"""Everything that defines a model, as frozen dataclasses that are saved with it."""

import dataclasses
import typing
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from keras_frcnn.checked import Checked, Within, changed, refuse_unknown
from keras_frcnn.errors import InputError

Count = Annotated[int, Within(1)]
Share = Annotated[float, Within(0, 1)]
Positive = Annotated[float, Within(1e-30)]
Shape = tuple[Positive, Positive]  # An anchor's width and height.


@dataclass(frozen=True)
class ImageConfig(Checked):
    """How a photo becomes the network's input.

    Args:
        size: The height and width to stretch to. With `keep_aspect`, the short side and the long side's cap.
        keep_aspect: Whether each photo keeps its shape.
        round_down: Whether to resize as torchvision does: with no smoothing, and with the scaled sides
            truncated, so that 800 can come out as 799.
        pad_multiple: The input is padded until this divides its sides.
        mean: What is subtracted from each channel.
        std: What each channel is then divided by.
        pixel_range: For photos of more than 8 bits, the stored values that become 0 and 255.
        photo_size: The height and width, in a photo's own pixels, of what the network was trained on: the
            usual training photo, or a tile. Tiled detection cuts pieces of this size.
        tiles: Whether the network learnt from tiles, and so always looks at photos in tiles.
        largest_object: The longest side of a training object, in a photo's own pixels.
    """

    size: tuple[Count, Count] = (352, 352)
    keep_aspect: bool = False
    round_down: bool = False
    pad_multiple: Count = 1
    mean: tuple[float, float, float] = (123.675, 116.28, 103.53)
    std: tuple[float, float, float] = (58.395, 57.12, 57.375)
    pixel_range: tuple[float, float] | None = None
    photo_size: tuple[Count, Count] | None = None
    tiles: bool = False
    largest_object: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.tiles and not self.photo_size:
            raise InputError("tiles needs photo_size, the height and width of a tile.")

    def has_objects_over(self, side: float) -> bool:
        """Whether an object may be that long, for all that the model knows.

        Args:
            side: In a photo's own pixels.
        """
        return self.largest_object is None or self.largest_object > side

    def resized(self, height: int, width: int) -> tuple[int, int]:
        """The height and width at which the network sees a photo of this size.

        Args:
            height: The photo's.
            width: The photo's.
        """
        if not self.keep_aspect:
            return self.size
        scale = min(self.size[0] / min(height, width), self.size[1] / max(height, width))
        half = 0.0 if self.round_down else 0.5
        return max(1, int(height * scale + half)), max(1, int(width * scale + half))


@dataclass(frozen=True)
class BackboneConfig(Checked):
    """The trunk, and the pyramid on top of it.

    Args:
        trunk: A name in `keras_frcnn.backbones.TRUNKS`, or "custom" for a Keras model of your own.
        pyramid: "thin" is this package's, "full" is torchvision's, and "none" passes the trunk's maps on.
        width: The pyramid's channels.
        strides: Those of the feature maps, finest first.
    """

    trunk: str = "mobilenet_v4"
    pyramid: Literal["none", "thin", "full"] = "thin"
    width: Count = 64
    strides: tuple[Count, ...] = (8, 16, 32)


@dataclass(frozen=True)
class RpnConfig(Checked):
    """The region proposal network: its anchors, its layers and how proposals are chosen.

    Args:
        anchors: For each stride, the widths and heights of its anchors. Every stride has equally many.
        grid: "torchvision" centres anchors on the cells' corners, and spaces them by image size // grid size.
        width: The channels of the hidden convolutions.
        convolutions: How many hidden convolutions there are.
        two_way_softmax: Whether each anchor has two logits, as in the paper, or one.
        min_size: A proposal with a shorter side is dropped.
        nms_iou: A proposal that overlaps a better one by more is dropped.
        train_nms_iou: The same in training, if it differs. A higher one gives the detector more close boxes.
        nms_per_level: Whether each level of the pyramid suppresses only its own proposals.
        train_candidates: How many of the best anchors enter NMS in training.
        train_proposals: How many leave it in training.
        candidates: How many enter it in use.
        proposals: How many leave it in use, for an ordinary photo.
        most_proposals: How many may leave it for a crowded photo, which then also gets more rows than
            `max_detections`. With None, every photo gets the same.
        least_objectness: Beyond the first few, proposals that score less are dropped, which saves time.
    """

    anchors: tuple[tuple[Shape, ...], ...]
    grid: Literal["centred", "torchvision"] = "centred"
    width: Count = 64
    convolutions: Annotated[int, Within(0)] = 1
    two_way_softmax: bool = False
    min_size: Annotated[float, Within(0)] = 1.0
    nms_iou: Share = 0.7
    train_nms_iou: Share | None = None
    nms_per_level: bool = False
    train_candidates: Count = 1000
    train_proposals: Count = 300
    candidates: Count = 1500
    proposals: Count = 300
    most_proposals: Count | None = None
    least_objectness: Share = 0.0


@dataclass(frozen=True)
class HeadConfig(Checked):
    """The detector's layers on each proposal.

    Args:
        pooling: "max" is the paper's, "align" is RoIAlign, and "align_legacy" is RoIAlign without its
            half-pixel shift, as in torchvision's detectors.
        pooled_size: The side of the grid that each region is pooled to.
        samples: RoIAlign takes this many samples along each side of a bin.
        canonical_size: A box of this size is pooled at stride 16.
        convolutions: How many 3x3 convolutions follow the pooling.
        widths: Those of the dense layers.
        dropout: The share that is dropped after each dense layer.
        backgrounds: How many logits mean "no object". A converted model's unused labels count among them.
        deltas_per_class: Whether each class refines a box in its own way.
        delta_std: What the four deltas are divided by.
    """

    pooling: Literal["max", "align", "align_legacy"] = "align"
    pooled_size: Count = 7
    samples: Count = 1
    canonical_size: Positive = 112.0
    convolutions: Annotated[int, Within(0)] = 0
    widths: tuple[Count, ...] = (256, 256)
    dropout: Share = 0.0
    backgrounds: Count = 1
    deltas_per_class: bool = False
    delta_std: tuple[Positive, Positive, Positive, Positive] = (0.1, 0.1, 0.2, 0.2)


@dataclass(frozen=True)
class OutputConfig(Checked):
    """Which detections leave the graph, and which of them `detect` shows.

    Args:
        nms_iou: A detection that overlaps a better one of its class by more is dropped.
        score_floor: The lowest score that leaves the graph.
        max_detections: The rows of the model's outputs, for an ordinary photo.
        display_threshold: The lowest score that `detect` shows by default.
    """

    nms_iou: Share = 0.5
    score_floor: Share = 0.005
    max_detections: Count = 300
    display_threshold: Share = 0.5


@dataclass(frozen=True)
class TrainingConfig(Checked):
    """Which recipe trains the model, and the numbers that it is run with.

    Args:
        recipe: "paper" trains as Ren et al. do. "fast" is this package's recipe for short runs.
        anchors_sampled: How many anchors of an image teach, in a recipe that samples them.
        rois_sampled: How many regions of an image teach the detector.
        roi_positive_share: The largest share of those that may be objects.
        schedule: Whether `train` runs both stages together, or the paper's four steps.
        batch_size: Images in a step, on each device.
        learning_rate: The highest rate of the schedule.
        trunk_rate_share: The trunk learns at this share of the rate, under any optimizer but SGD.
        flip: Whether training may mirror the photos. It turns False when the labels show that it must not.
    """

    recipe: Literal["fast", "paper"] = "fast"
    anchors_sampled: Count = 256
    rois_sampled: Count = 64
    roi_positive_share: Share = 0.5
    schedule: Literal["joint", "alternating"] = "joint"
    batch_size: Count = 4
    learning_rate: Annotated[float, Within(0)] = 1e-3
    trunk_rate_share: Annotated[float, Within(0)] = 0.1
    flip: bool = True


@dataclass(frozen=True)
class ModelConfig(Checked):
    """A whole architecture. `keras_frcnn.presets.PRESETS` has the named ones.

    Args:
        rpn: The first stage.
        image: How photos are resized and scaled.
        backbone: The features that both stages share.
        head: The second stage.
        output: Which detections are kept.
        training: How the model learns.
    """

    rpn: RpnConfig
    image: ImageConfig = ImageConfig()
    backbone: BackboneConfig = BackboneConfig()
    head: HeadConfig = HeadConfig()
    output: OutputConfig = OutputConfig()
    training: TrainingConfig = TrainingConfig()

    def updated(self, **parts: dict[str, Any]) -> ModelConfig:
        """A copy with some fields changed, as in `config.updated(output={"nms_iou": 0.3})`.

        A `max_detections` that is given here holds for crowded photos too, unless `most_proposals` is given.

        Args:
            **parts: For each part to change, a dict of its new fields.
        """
        refuse_unknown(parts, vars(self))
        for name, fields in parts.items():
            if not isinstance(fields, dict):
                raise InputError(f"{name} takes a dict of the fields to change, not {fields!r}.")
        if "max_detections" in parts.get("output", ()):
            parts["rpn"] = {"most_proposals": None} | parts.get("rpn", {})
        return changed(self, {name: changed(getattr(self, name), fields) for name, fields in parts.items()})


def from_dict[Part](kind: type[Part], fields: dict[str, Any]) -> Part:
    """Undoes `dataclasses.asdict` and a trip through JSON, which turns tuples into lists."""
    types = typing.get_type_hints(kind)

    def restore(name: str, value: Any) -> Any:
        if isinstance(value, dict) and dataclasses.is_dataclass(part := types[name]):
            return from_dict(typing.cast(type, part), value)
        return tuple(restore(name, item) for item in value) if isinstance(value, list | tuple) else value

    return kind(**{name: restore(name, value) for name, value in fields.items()})
