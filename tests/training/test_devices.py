import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import keras_frcnn as frcnn
from keras_frcnn.data.synthetic import write_shapes
from keras_frcnn.training.run_folder import RunFolder
from tests.tiny import tiny_model


@pytest.fixture
def start(tmp_path):
    tiny_model(head={"widths": (32,)}).save(tmp_path / "start.keras")
    data = write_shapes(tmp_path / "data", train=10, test=1, size=64)

    def process(mode, *options, **environment):
        train = [
            "train",
            data,
            "--model",
            tmp_path / "start.keras",
            "--image-size",
            "64",
            "--out",
            tmp_path / "run",
        ]
        command = [sys.executable, "-m", "tests.training.distributed_worker", mode, *train, *options]
        return subprocess.Popen(
            command, stdout=subprocess.PIPE, cwd=Path(__file__).parents[2], env=os.environ | environment
        )

    return process


@pytest.mark.external  # A CPU is slow in float16.
def test_two_devices_give_the_loss_and_update_of_one(start, tmp_path):
    with start("logical", "--epochs", "2") as process:
        output = process.communicate()[0]
    assert process.returncode == 0
    (one, two), (resizer, skips_an_overflow) = map(json.loads, output.splitlines()[:2])
    assert two["pictures"] == one["pictures"] and list(map(len, two["pictures"])) == [4, 1]
    assert resizer.endswith("CPU:0")
    assert skips_an_overflow
    assert two["logs"] == pytest.approx(one["logs"], rel=1e-3)
    np.testing.assert_allclose(two["update"], one["update"], atol=1e-6)
    np.testing.assert_allclose(two["boxes"], one["boxes"], atol=1e-3)
    np.testing.assert_allclose(two["muon"], 2 * one["muon"], atol=1e-6)
    # The run was this process's second, with a model of another size. It took the devices for Tesla T4s.
    state, average = RunFolder(tmp_path / "run").read_state()[0], RunFolder(tmp_path / "run").read_average()
    assert (state.batch_size, state.settings.precision) == (8, "mixed_float16")
    assert average and all(np.isfinite(values).all() for values in average)
    # The model keeps the batch of one device, or each fine-tuning would multiply it again.
    assert frcnn.load_model(tmp_path / "run/model.keras").config.training.batch_size == 4


@pytest.mark.external  # It starts two more TensorFlows.
def test_two_workers_train_one_model_and_stop_together(start, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (first, second)]}
    configs = [
        json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}}) for index in (0, 1)
    ]
    workers = [start("workers", "--minutes", "0.15", TF_CONFIG=config) for config in configs]
    try:
        outputs = [worker.communicate(timeout=900)[0] for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    assert [worker.returncode for worker in workers] == [0, 0]
    first, second = (set(json.loads(output.splitlines()[-1])) for output in outputs)
    assert len(first) == len(second) == 4 and not first & second
    state = RunFolder(tmp_path / "run").read_state()[0]
    assert state.phase == 1 and np.isfinite(state.history[-1]["loss"])
    assert state.batch_size == 8 and frcnn.load_model(tmp_path / "run/model.keras").classes
