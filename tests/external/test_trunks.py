"""Each preset's trunk, as `from_preset` loads it, against timm on a real photo."""

import keras
import numpy as np
import pytest

import keras_frcnn as frcnn
from keras_frcnn.backbones import TRUNKS
from keras_frcnn.models.packing import pack, unpack
from keras_frcnn.presets import PRESETS

pytestmark = pytest.mark.external


def timm_model_and_input(torch, timm, preset, photo):
    model = (
        timm.create_model(
            f"hf_hub:{TRUNKS[PRESETS[preset].config.backbone.trunk].published.repository}", pretrained=True
        )
        .eval()
        .requires_grad_(False)
    )
    scaled = (photo / 255 - model.pretrained_cfg["mean"]) / model.pretrained_cfg["std"]
    return model, torch.tensor(scaled, dtype=torch.float32).permute(2, 0, 1)[None]


def assert_same_map(ours, theirs, record_property):
    theirs = theirs.permute(0, 2, 3, 1).numpy()
    assert theirs.std() > 0.01
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-3, strict=True)
    record_property("largest_difference", float(abs(ours - theirs).max()))


@pytest.mark.parametrize(("preset", "gains"), [("mobile", (1, 1 / 8, 8)), ("resnet50", (1, 1, 1))])
def test_the_maps_under_the_pyramid(torch, timm, photos, preset, gains, record_property):
    photo = photos[1][:299]  # Both sides are odd, where padding rules part ways.
    theirs, pixels = timm_model_and_input(torch, timm, preset, photo)
    model = frcnn.FasterRCNN.from_preset(preset, classes=["cat"], weights="imagenet")
    ours = model.trunk(np.float32(photo[None]))
    expected = theirs.forward_intermediates(pixels, intermediates_only=True)[-3:]
    for one, other, gain in zip(ours, expected, gains, strict=True):
        assert_same_map(one.numpy() / gain, other, record_property)


def test_the_maps_of_a_new_mobile_are_of_a_like_size(photos):
    model = frcnn.FasterRCNN.from_preset("mobile", classes=["cat"], weights="imagenet")
    spreads = [np.std(values) for values in model.trunk(np.float32(photos[1][None]))]
    assert max(spreads) < 4 * min(spreads)


def test_vgg16_and_the_two_wide_layers_of_its_detector(torch, timm, photos, record_property):
    photo = photos[1][40:264, 100:324]
    theirs, pixels = timm_model_and_input(torch, timm, "vgg16", photo)
    model = frcnn.FasterRCNN.from_preset("vgg16", classes=["cat"])
    features = model.features(np.float32(photo[None]))
    assert_same_map(features[0].numpy(), theirs.features[:-1](pixels), record_property)

    # Pooling a 14x14 map to 7x7 is what the classifier's last pooling layer does.
    fc7 = keras.Model(model.box_head.input, model.box_head.get_layer("fc7").output)
    ours = fc7({"features": features, "boxes": keras.ops.array([[[0.0, 0, 208, 208]]])}).numpy()
    assert_same_map(ours[:, None, None], theirs.pre_logits(theirs.features(pixels)), record_property)


def test_a_packed_model_leaves_detrs_trunk_on_the_hub(photos, tmp_path):
    repository = "facebook/detr-resnet-50"
    model = frcnn.FasterRCNN.from_preset("resnet50", classes=["cat"], weights=repository)
    pack(model, tmp_path / "packed.safetensors", published_trunk=repository)
    assert (tmp_path / "packed.safetensors").stat().st_size < 8e6
    photo = np.float32(photos[1][None, :128, :128])
    for ours, theirs in zip(
        unpack(tmp_path / "packed.safetensors", frcnn.FasterRCNN).features(photo),
        model.features(photo),
        strict=True,
    ):
        assert np.linalg.norm(ours - theirs) < 1e-3 * np.linalg.norm(theirs)


def test_detrs_encoder_gives_the_features_of_transformers(torch, photos):
    import transformers

    repository = "facebook/detr-resnet-50"
    theirs = transformers.DetrModel.from_pretrained(repository).eval().requires_grad_(False)
    model = frcnn.FasterRCNN.from_preset("resnet50", ["cat"], weights=repository, backbone={"trunk": "detr"})
    photo, image = np.float32(photos[1][None, :160, :224]), model.config.image
    scaled = torch.tensor((photo - image.mean) / image.std, dtype=torch.float32).permute(0, 3, 1, 2)
    expected = theirs(scaled).encoder_last_hidden_state.numpy().reshape(1, 5, 7, 256)
    ours = keras.Model(model.backbone.input, model.backbone.get_layer("lateral_32").input)(photo)
    assert expected.std() > 0.1
    np.testing.assert_allclose(ours, expected, rtol=0, atol=1e-3, strict=True)


def test_dinov2_gives_the_features_of_transformers(torch, photos):
    import transformers

    theirs = transformers.Dinov2Model.from_pretrained("facebook/dinov2-small").eval().requires_grad_(False)
    model = frcnn.FasterRCNN.from_preset("large", ["cat"], weights="imagenet")
    # 37 patches a side is the published grid, and an odd side is not cut into windows.
    photo, image = keras.ops.image.resize(np.float32(photos[1][None]), (592, 592)).numpy(), model.config.image
    scaled = torch.tensor((photo - image.mean) / image.std, dtype=torch.float32).permute(0, 3, 1, 2)
    shrunk = torch.nn.functional.interpolate(scaled, (518, 518), mode="bilinear")
    blocks = theirs(shrunk, output_hidden_states=True).hidden_states[3::3]
    expected = torch.cat([torch.nn.functional.layer_norm(x[:, 1:], [384], eps=1e-6) for x in blocks], -1)
    ours = model.trunk(photo)[1].numpy()
    np.testing.assert_allclose(ours[..., 96:] / 10, expected.reshape(1, 37, 37, -1), rtol=0, atol=1e-3)
    beside = frcnn.FasterRCNN.from_preset("mobile", ["cat"], weights="imagenet").trunk(photo)[1]
    np.testing.assert_allclose(ours[..., :96], 8 * beside, atol=1e-5)


def test_large_begins_as_mobile_coco_and_packs_without_dinov2(photos, tmp_path):
    start = frcnn.load_model("mobile_coco")
    fields = {"image_size": start.config.image.size, "rpn": {"anchors": start.config.rpn.anchors}}
    large, mobile = (
        frcnn.FasterRCNN.from_preset(name, start.classes, **fields) for name in ("large", "mobile")
    )
    ours, theirs = (model.detect(photos[0], threshold=0.2) for model in (large, mobile))
    assert (
        not large.trunk.trainable_weights and len(theirs) and ours.labels.tolist() == theirs.labels.tolist()
    )
    np.testing.assert_allclose(ours.boxes, theirs.boxes, atol=0.01)

    pack(large, path := tmp_path / "packed.safetensors", published_trunk="facebook/dinov2-small")
    assert path.stat().st_size < 11e6
    photo = np.float32(photos[1][None, :128, :128])
    for one, other in zip(unpack(path, frcnn.FasterRCNN).trunk(photo), large.trunk(photo), strict=True):
        assert np.linalg.norm(one - other) < 1e-2 * np.linalg.norm(other)
