"""torchvision's detectors, trained for a few steps and converted, against themselves."""

import argparse
import collections
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import keras_frcnn as frcnn
from keras_frcnn.cli.main import main
from keras_frcnn.conversion.checkpoint import CLASSIFIER, read_detector
from keras_frcnn.conversion.classes import name_outputs
from keras_frcnn.runtime import LiteDetector

pytestmark = pytest.mark.external

SMALL = {"min_size": 128, "max_size": 200, "rpn_post_nms_top_n_test": 60}
LITE_SIZE = 150, 200


def resized(photo, height, width):
    return np.array(Image.fromarray(photo).resize((width, height)))


def as_tensor(torch, photo):
    return torch.tensor(photo).permute(2, 0, 1) / 255


def train_briefly(torch, timm, model, photos, labels):
    """From timm's trunk, on photos into which smaller ones are pasted as the objects."""
    trunk = timm.create_model("hf_hub:timm/resnet50.a1_in1k", pretrained=True, num_classes=0)
    model.backbone.body.load_state_dict(trunk.state_dict())
    model.roi_heads.fg_bg_sampler.batch_size_per_image = 24
    model.train().backbone.body.eval().requires_grad_(False)
    optimizer = torch.optim.Adam([weight for weight in model.parameters() if weight.requires_grad], 3e-4)
    rng = np.random.default_rng(0)
    for _ in range(12):
        scene, boxes = resized(photos[rng.integers(len(photos))], 128, 160), []
        for photo in photos[: len(labels)]:
            (height, width), (top, left) = rng.integers(30, 64, 2), rng.integers(0, (64, 96))
            scene[top : top + height, left : left + width] = resized(photo, height, width)
            boxes.append([left, top, left + width, top + height])
        target = {"boxes": torch.tensor(boxes).float(), "labels": torch.tensor(labels)}
        sum(model([as_tensor(torch, scene)], [target]).values()).backward()
        optimizer.step()
        optimizer.zero_grad()
    return model.eval().requires_grad_(False)


@pytest.fixture(scope="module")
def v1(torch, torchvision, timm, photos):
    """With COCO's 91 outputs. It learns person, cat, toothbrush, and label 12, which COCO does not use."""
    torch.manual_seed(0)
    model = torchvision.models.detection.fasterrcnn_resnet50_fpn(weights_backbone=None, **SMALL)
    return train_briefly(torch, timm, model, photos, [1, 17, 90, 12])


@pytest.fixture(scope="module")
def v2(torch, torchvision, timm, photos):
    """With settings of its own, which the converter must read from the live model."""
    torch.manual_seed(0)
    own = {
        "box_detections_per_img": 30,
        "box_nms_thresh": 0.4,
        "rpn_nms_thresh": 0.6,
        "image_mean": [0.5] * 3,
    }
    model = torchvision.models.detection.fasterrcnn_resnet50_fpn_v2(num_classes=4, **SMALL, **own)
    anchors = torchvision.models.detection.rpn.AnchorGenerator(
        [[16], [30], [50], [90], [200]], [[0.4, 1, 3]] * 5
    )
    model.rpn.anchor_generator = anchors
    for layer in model.backbone.body.modules():
        layer.eps = 1e-3
    return train_briefly(torch, timm, model, photos, [1, 2, 3])


def assert_same_detections(torch, theirs, ours, names, photos, record_property):
    """Every detection of either has one twin in the other."""
    box_errors, score_errors = [], []
    for photo in photos:
        (expected,), (found,) = theirs([as_tensor(torch, photo)]), ours.find([photo])
        labels = np.array([names[label] for label in expected["labels"].tolist()], object)
        boxes, scores = (expected[name].numpy()[labels != "N/A"] for name in ("boxes", "scores"))
        assert len(found.boxes) == len(boxes)
        if len(boxes):
            distances = abs(boxes[:, None] - found.boxes).max(axis=2)
            distances[labels[labels != "N/A"][:, None] != np.array(ours.classes)[found.labels]] = np.inf
            twins = distances.argmin(axis=1)
            assert sorted(twins) == list(range(len(boxes)))
            box_errors += distances.min(axis=1).tolist()
            score_errors += abs(scores - found.scores[twins]).tolist()
    record_property(type(ours).__name__, (len(box_errors), max(box_errors), max(score_errors)))
    assert len(box_errors) > 3 * len(photos)
    assert max(box_errors) < 0.5 and max(score_errors) < 1e-3


def assert_same_in_keras_and_tflite(torch, theirs, ours, names, photos, folder, record_property):
    assert_same_detections(torch, theirs, ours, names, photos, record_property)
    frcnn.export(ours, folder / "model.tflite", size=LITE_SIZE)
    photos = [resized(photo, *LITE_SIZE) for photo in photos]  # A TFLite file has one input size.
    assert_same_detections(
        torch, theirs, LiteDetector(folder / "model.tflite"), names, photos, record_property
    )


def test_v1_from_a_training_checkpoint_by_the_command(
    torch, torchvision, v1, photos, tmp_path, record_property
):
    torch.save(
        {"model": v1.state_dict(), "epoch": 3, "args": argparse.Namespace(lr=0.02)}, tmp_path / "v1.pth"
    )
    options = [f"--{name.replace('_', '-')}={value}" for name, value in SMALL.items()]
    assert main(["convert", str(tmp_path / "v1.pth"), str(tmp_path / "v1.keras"), *options]) == 0
    ours = frcnn.load_model(tmp_path / "v1.keras")
    names = torchvision.models.detection.FasterRCNN_ResNet50_FPN_Weights.COCO_V1.meta["categories"]
    assert list(ours.classes) == [name for name in names[1:] if name != "N/A"]
    assert_same_in_keras_and_tflite(torch, v1, ours, names, photos, tmp_path, record_property)


def test_v2_from_the_live_model(torch, v2, photos, tmp_path, record_property):
    names = ["__background__", "astronaut", "cat", "cup"]
    ours = frcnn.from_torchvision(v2, names)
    assert_same_in_keras_and_tflite(torch, v2, ours, names, photos, tmp_path, record_property)


def test_coco_names_sit_at_torchvisions_labels(torchvision):
    names = torchvision.models.detection.FasterRCNN_ResNet50_FPN_V2_Weights.COCO_V1.meta["categories"]
    assert name_outputs(91, None) == {
        label: name for label, name in enumerate(names) if label and name != "N/A"
    }


def prefixed(weights, prefix):
    return collections.OrderedDict((prefix + key, value) for key, value in weights.items())


def with_old_names(weights):
    wrapped = r"(_blocks\.\d)\.0|(head\.conv)\.0\.0"
    return {re.sub(wrapped, r"\1\2", key): value for key, value in weights.items()}


WRAPPERS = {
    "plain": lambda weights: weights,
    "old_names": with_old_names,
    "data_parallel": lambda weights: {
        "model_state_dict": prefixed(weights, "module."),
        "best": np.float64(0.5),
    },
    "lightning": lambda weights: {"state_dict": prefixed(weights, "net."), "hparams": {"data": Path("pets")}},
    "half": lambda weights: {key: value.bfloat16() for key, value in weights.items()},
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_checkpoints_as_people_save_them(torch, v1, tmp_path, wrapper):
    names = [key for key in v1.state_dict() if "num_batches" not in key]
    weights = {key: torch.tensor([index % 256.0]) for index, key in enumerate(names)}
    is_old = wrapper == "old_names"
    torch.save(WRAPPERS[wrapper](weights), tmp_path / "saved.pth", _use_new_zipfile_serialization=not is_old)
    assert is_old == (with_old_names(weights).keys() == WRAPPERS[wrapper](weights).keys())
    found = read_detector(tmp_path / "saved.pth")
    assert {key: array.item() for key, array in found.items()} == {
        key: t.item() for key, t in weights.items()
    }


@pytest.mark.parametrize("zipped", [True, False])
def test_nothing_in_a_checkpoint_is_run(torch, tmp_path, zipped):
    class MakesAFile:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    torch.save({"model": MakesAFile()}, tmp_path / "saved.pth", _use_new_zipfile_serialization=zipped)
    with pytest.raises(frcnn.InputError, match="state_dict"):
        frcnn.from_torchvision(tmp_path / "saved.pth")
    assert not (tmp_path / "made").exists()


def test_the_old_format_gives_each_tensor_whole_or_is_refused(torch, tmp_path):
    shared, path = torch.arange(24.0).reshape(2, 3, 4), tmp_path / "saved.pth"
    weights = collections.OrderedDict(
        whole=shared,
        view=shared[1, :, 1:].T,
        half=shared.half() / 8,
        parameter=torch.nn.Parameter(-shared),
        scalar=torch.tensor(7),
    )
    weights[CLASSIFIER] = shared.double()
    content = {"args": argparse.Namespace(rate=0.1), "model": weights}
    torch.save(content, path, _use_new_zipfile_serialization=False)
    assert {key: array.tolist() for key, array in read_detector(path).items()} == {
        key: tensor.tolist() for key, tensor in weights.items()
    }
    saved = path.read_bytes()
    for length in range(0, len(saved), 7):
        path.write_bytes(saved[:length])
        with pytest.raises(frcnn.InputError, match="not a whole PyTorch checkpoint"):
            read_detector(path)


def test_files_that_hold_no_state_dict(torch, tmp_path):
    torch.save(torch.nn.Linear(2, 2), tmp_path / "whole_model.pth")
    (tmp_path / "cut.pth").write_bytes((tmp_path / "whole_model.pth").read_bytes()[:300])
    for name in ("whole_model.pth", "cut.pth"):
        with pytest.raises(frcnn.InputError, match=r"torch\.save\(model\.state_dict"):
            frcnn.from_torchvision(tmp_path / name)


def test_other_architectures_are_refused(torch, torchvision, v1):
    weights = v1.state_dict()
    with pytest.raises(frcnn.InputError, match=r"layer3\.6"):  # ResNet-101
        frcnn.from_torchvision(weights | {"backbone.body.layer3.6.conv1.weight": torch.zeros(1)})
    with pytest.raises(frcnn.InputError, match="3 anchors a cell, not 1"):
        frcnn.from_torchvision(weights, aspect_ratios=[1])
    mobile = torchvision.models.detection.fasterrcnn_mobilenet_v3_large_fpn(weights_backbone=None)
    with pytest.raises(frcnn.InputError, match="Only fasterrcnn_resnet50_fpn"):
        frcnn.from_torchvision(mobile.state_dict())


def test_a_mask_rcnn_with_anchors_of_its_own_by_the_command(torch, torchvision, tmp_path, capsys):
    anchors = torchvision.models.detection.rpn.AnchorGenerator([[16, 24]] * 5, [[0.3, 1]] * 5)
    model = torchvision.models.detection.maskrcnn_resnet50_fpn(
        weights_backbone=None, num_classes=2, rpn_anchor_generator=anchors
    )
    torch.save(model.state_dict(), tmp_path / "mask.pth")
    options = ["--classes", "nut", "--aspect-ratios", "0.3", "1", "--anchor-sizes", *["16,24"] * 5]
    assert main(["convert", str(tmp_path / "mask.pth"), str(tmp_path / "mask.keras"), *options]) == 0
    assert "Only its boxes" in capsys.readouterr().err
    ours = frcnn.load_model(tmp_path / "mask.keras")
    np.testing.assert_array_equal(ours.config.rpn.anchors[0], 2 * anchors.cell_anchors[0][:, 2:])
