"""No GPU is at hand, so these describe cards to the code that chooses for them."""

import logging

import numpy as np
import pytest
import tensorflow as tf

import keras_frcnn as frcnn
from keras_frcnn.backbones.catalog import TRUNKS
from keras_frcnn.data.synthetic import write_shapes
from keras_frcnn.models import FasterRCNN
from keras_frcnn.presets import PRESETS
from keras_frcnn.training import device_defaults, hardware
from keras_frcnn.training.hardware import Gpu
from keras_frcnn.training.run_folder import RunFolder
from tests.tiny import batch, tiny_model

A100, T4 = Gpu("NVIDIA A100", (8, 0)), Gpu("Tesla T4", (7, 5))
ONE_DEVICE = tf.distribute.get_strategy()
MOBILE = PRESETS["mobile"].config


@pytest.mark.parametrize(
    ("gpus", "precision"),
    [
        ([A100, A100], "mixed_bfloat16"),
        ([T4], "mixed_float16"),
        ([A100, T4], "float32"),
        ([Gpu("NVIDIA GeForce GTX 1660", (7, 5))], "float32"),
        ([Gpu("Quadro T1000", (7, 5))], "float32"),
        ([Gpu("Tesla P100", (6, 0))], "float32"),
        ([Gpu("METAL")], "float32"),
    ],
)
def test_a_gpu_gets_the_precision_of_its_tensor_cores(monkeypatch, gpus, precision):
    monkeypatch.setattr(hardware, "visible_gpus", lambda: gpus)
    monkeypatch.setattr(hardware, "cpu_runs_bfloat16", lambda: False)
    assert device_defaults.precision_for(MOBILE, ONE_DEVICE) == precision
    assert device_defaults.precision_for(MOBILE, tf.distribute.OneDeviceStrategy("CPU:0")) == "float32"


@pytest.mark.parametrize(
    ("flags", "onednn", "pays"),
    [("avx512_bf16", "1", True), ("avx512f", "1", False), ("amx_bf16", "0", False)],
)
def test_a_cpu_gets_bfloat16_for_our_trunks_if_it_is_native(monkeypatch, tmp_path, flags, onednn, pays):
    (tmp_path / "cpuinfo").write_text(f"flags : avx2 {flags}\n")
    monkeypatch.setattr(hardware, "_CPU_INFO", tmp_path / "cpuinfo")
    monkeypatch.setattr(hardware, "visible_gpus", list)
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", onednn)
    for trunk in (*TRUNKS, "custom"):
        is_mixed = pays and trunk != "custom"
        chosen = device_defaults.precision_for(MOBILE.updated(backbone={"trunk": trunk}), ONE_DEVICE)
        assert chosen == ("mixed_bfloat16" if is_mixed else "float32")


@pytest.mark.parametrize(
    ("preset", "size", "images", "epochs", "grown"),
    [
        ("mobile", (320, 416), 5000, None, 16),
        ("mobile", (320, 416), 200, None, 8),
        ("mobile", (320, 416), 90, None, 4),
        ("mobile", (320, 416), 400, 10, 4),
        ("mobile", (320, 416), 400, 100, 16),
        ("mobile", (1024, 1024), 5000, None, 4),
        ("resnet50", (448, 448), 5000, None, 8),
        ("vgg16", (192, 320), 5000, None, 2),
    ],
)
def test_a_gpus_batch_grows_while_steps_and_memory_remain(monkeypatch, preset, size, images, epochs, grown):
    config = PRESETS[preset].config.updated(image={"size": size})
    monkeypatch.setattr(hardware, "visible_gpus", list)
    assert device_defaults.batch_growth(config, images, epochs, ONE_DEVICE) == 1
    monkeypatch.setattr(hardware, "visible_gpus", lambda: [A100])
    growth = device_defaults.batch_growth(config, images, epochs, ONE_DEVICE)
    assert config.training.batch_size * growth == grown


@pytest.mark.external
def test_a_run_keeps_what_the_gpu_decided_and_its_model_does_not(monkeypatch, tmp_path, caplog):
    tiny_model().save(tmp_path / "start.keras")
    data, out = write_shapes(tmp_path / "data", train=20, test=1, size=64), tmp_path / "run"
    monkeypatch.setattr(hardware, "visible_gpus", lambda: [A100])
    monkeypatch.setattr(device_defaults, "_FEWEST_STEPS_IN_EPOCH", 1)
    monkeypatch.setattr(device_defaults, "_FEWEST_STEPS_IN_RUN", 1)
    shares = []
    monkeypatch.setattr(FasterRCNN, "set_scheduled_rate", lambda _, share: shares.append(share))
    caplog.set_level(logging.INFO)
    model = frcnn.load_model(frcnn.train(data, out, model=tmp_path / "start.keras", image_size=64, epochs=1))
    assert shares[0] == pytest.approx(2 * model.recipe.schedule(0, 0))
    assert np.isfinite(RunFolder(out).read_state()[0].history[-1]["loss"])
    assert model.dtype_policy.name == "float32"
    assert (model.config.training.batch_size, model.config.training.learning_rate) == (4, 1e-3)
    monkeypatch.setattr(hardware, "visible_gpus", list)
    frcnn.train(data, out, resume=True, precision="mixed_bfloat16")
    assert [line for line in caplog.messages if line.startswith("Training on")] == [
        f"Training on {device} in mixed_bfloat16, with batches of 16."
        for device in ("NVIDIA A100", "the CPU")
    ]


def test_a_full_device_is_one_line(monkeypatch):
    def run_out(*_, **__):
        raise tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor")

    model = tiny_model()
    model.compile()
    monkeypatch.setattr(model, "train_function", run_out)
    with pytest.raises(frcnn.InputError, match="Lower the batch size"):
        model.fit(*batch(), verbose=0)


@pytest.mark.parametrize(
    ("vendor", "driver", "visible", "reason"),
    [
        ("0x1002", None, None, None),
        ("0x1002", "echo no driver; exit 9", None, None),
        ("0x10de", None, None, "driver"),
        ("0x1002", "echo GPU 0: Tesla T4", None, "`cuda` extra"),  # As in WSL, whose bus hides the card.
        ("0x10de", "echo GPU 0: Tesla T4", "-1", "CUDA_VISIBLE_DEVICES"),
    ],
)
def test_an_unused_card_is_explained(monkeypatch, tmp_path, vendor, driver, visible, reason):
    (tmp_path / "card").mkdir()
    (tmp_path / "card/vendor").write_text(vendor)
    (tmp_path / "card/class").write_text("0x030200")
    if driver:
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{driver}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setattr(hardware, "_PCI_DEVICES", tmp_path)
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda _: [])
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible or "0")
    said = hardware.why_no_gpu()
    assert reason in said if reason else said is None
