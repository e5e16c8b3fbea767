"""Faster R-CNN as a Keras model: making one, and saving and opening it."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import keras

from keras_frcnn.adapting import fit_to_data
from keras_frcnn.backbones.freezing import set_trainable
from keras_frcnn.backbones.input_scaling import Preprocess
from keras_frcnn.config import ModelConfig, from_dict
from keras_frcnn.data.dataset import Dataset
from keras_frcnn.data.pixel_range import pixel_range_of
from keras_frcnn.errors import InputError
from keras_frcnn.layers.box_layer import serializable
from keras_frcnn.models.fitting import Fitting
from keras_frcnn.models.saving import open_model
from keras_frcnn.models.starts import choose_start
from keras_frcnn.presets import with_image_size
from keras_frcnn.provenance import Provenance

FORMAT_VERSION = 2
Fields = dict[str, Any] | None


@serializable
class FasterRCNN(Fitting):
    """Faster R-CNN (Ren, He, Girshick and Sun, 2015). `from_preset` is the usual way to make one.

    ```python
    data = frcnn.load_dataset("BCCD", split="trainval")
    model = frcnn.FasterRCNN.from_preset("mobile", data=data)
    model.fit(data, epochs=20)
    model.detect("smear.jpg")
    ```

    Args:
        config: The architecture.
        classes: Their names, with no background.
        trunk: Where the config's trunk is "custom", a model that gives a feature map for each stride.
        name: As for any Keras model.
        dtype: A Keras dtype policy, such as "mixed_float16". By default the global one.

    Attributes:
        classes: The names that the labels index.
        backbone: A Keras model from images at the network's size to the feature maps of both stages.
        trunk: The backbone's first part, up to the pyramid.
        pyramid: Its second part, or None.
        rpn: A Keras model from images to the proposals: `boxes`, `scores` (logits) and `valid`.
        detector: A Keras model from `[images, proposals]` to refined `boxes`, and `scores` for each
            class.
        anchor_head: The RPN's own layers.
        box_head: The detector's own layers.
    """

    def __init__(
        self,
        config: ModelConfig,
        classes: Sequence[str],
        trunk: keras.Model | None = None,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(config, classes, trunk, name, dtype)

    def __init_subclass__(cls) -> None:
        """A subclass's files open wherever the class has been defined, with no decorator."""
        keras.saving.register_keras_serializable()(cls)

    @classmethod
    def from_preset(
        cls,
        name: str | Path,
        classes: Sequence[str] | None = None,
        *,
        data: Dataset | None = None,
        image_size: int | tuple[int, int] | None = None,
        weights: str | Path | None = "default",
        dtype: Any = None,
        backbone: keras.Model | Fields = None,
        feature_layers: Sequence[str] | None = None,
        preprocess: Preprocess = None,
        image: Fields = None,
        rpn: Fields = None,
        head: Fields = None,
        output: Fields = None,
        training: Fields = None,
        **kwargs: Any,
    ) -> Self:
        """A model of this class that is ready to train, from a named architecture or from a trained model.

        ```python
        model = frcnn.FasterRCNN.from_preset("mobile", classes=["cat", "dog"], output={"nms_iou": 0.3})
        ```

        Args:
            name: An architecture (`mobile`, `large`, `resnet50`, `resnet50_fpn`, `vgg16`, `zf`), a model of
                the zoo or a `.keras` file.
            classes: Their names, with no background. A trained model keeps its weights for those it knows.
            data: Training data. It gives the classes and the pixel range and, unless the paper or
                torchvision fixes them, the image size and the anchors.
            image_size: Height and width; where photos keep their shape, the short side and the long's cap.
            weights: What an architecture starts from. "default" is its best start: `mobile_coco` for `mobile`
                and `large`, and "imagenet" for the others. Or a zoo model with the same trunk; a hub
                repository or a `.safetensors` file with the trunk's weights; or None for random ones.
            dtype: A Keras dtype policy, such as "mixed_float16". By default the global one.
            backbone: A Keras model to take the trunk's place; it is copied, with its weights. Or the
                fields of `BackboneConfig` to change.
            feature_layers: The names of that model's layers that give the features. By default, its outputs.
            preprocess: How that model wants its pixels: its `preprocess_input` function, or "caffe", "tf",
                "torch", "unit" or "none". The models of `keras.applications` are recognized without it.
            image: The fields of `ImageConfig` to change.
            rpn: Those of `RpnConfig`.
            head: Those of `HeadConfig`.
            output: Those of `OutputConfig`.
            training: Those of `TrainingConfig`.
            **kwargs: Passed to a subclass's constructor.
        """
        if data is not None and not isinstance(data, Dataset):
            raise InputError("data must be a Dataset, as frcnn.load_dataset(path) gives.")
        own_trunk, backbone = (backbone, None) if isinstance(backbone, keras.Layer) else (None, backbone)
        parts = {
            "backbone": backbone,
            "image": image,
            "rpn": rpn,
            "head": head,
            "output": output,
            "training": training,
        }
        changes = {part: fields for part, fields in parts.items() if fields is not None}
        classes = data.classes if classes is None and data is not None else classes
        start = choose_start(
            name, classes, weights, changes, own_trunk, feature_layers, preprocess, load_model
        )
        config = start.config
        if data is not None:
            config = fit_to_data(config, data, image_size, start.is_trained)
            config = config.updated(image={"pixel_range": pixel_range_of(data.records)})
        elif image_size is not None:
            config = with_image_size(config, image_size)
        model = cls(config.updated(**changes), start.classes, start.trunk, dtype=dtype, **kwargs)
        start.fill(model)
        return model

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "dtype": self.dtype_policy.name,
            "format_version": FORMAT_VERSION,
            "config": dataclasses.asdict(self.config),
            "classes": list(self.classes),
            "trunk": self.custom_trunk and keras.saving.serialize_keras_object(self.custom_trunk),
            "phase": self.phase,
            "trainable_weights": [weight.trainable for weight in self.weights],
            "provenance": self.provenance and self.provenance.to_json(),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        """Keys that a subclass has added to `get_config` go to its constructor."""
        rest = dict(config)
        if rest.pop("format_version") > FORMAT_VERSION:
            raise InputError("This model was saved by a newer keras_frcnn. Upgrade the package to open it.")
        trunk, phase, trainable = (rest.pop(name) for name in ("trunk", "phase", "trainable_weights"))
        trunk = trunk and keras.saving.deserialize_keras_object(trunk, custom_objects)
        provenance = Provenance.from_json(rest.pop("provenance", None))
        model = cls(from_dict(ModelConfig, rest.pop("config")), rest.pop("classes"), trunk, **rest)
        set_trainable(model, dict(zip(map(id, model.weights), trainable, strict=True)))
        model._enter(phase)
        model.provenance = provenance
        return model


def load_model(path: str | Path, compile: bool = True) -> FasterRCNN:
    """Opens a trained model. A `.keras` file holds all its weights, so it needs no network.

    ```python
    model = frcnn.load_model("mobile_voc")
    ```

    Args:
        path: A zoo model's name, a `.keras` file, or the folder that `train` wrote.
        compile: Whether to restore the optimizer too, where the file holds one.
    """
    return open_model(path, FasterRCNN, compile)
