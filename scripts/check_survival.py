"""Kills a training run at random moments, and checks that it always resumes and ends as an unbroken one does.

    python scripts/check_survival.py [--kills 20] [--small-disk DIR]

Every second kill waits for a file to be in the middle of its writing. DIR is on a file system that this
may fill, such as a tmpfs of 100 MB: a run there must stop with one line, and go on once there is room.
"""

import contextlib
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from measuring import parser_of

from keras_frcnn.data.synthetic import write_shapes
from keras_frcnn.files import PARTIAL_PREFIX
from keras_frcnn.training.run_folder import RunFolder


def start(data: Path, out: Path, epochs: int) -> subprocess.Popen:
    options = f"--weights random --image-size 64 --epochs {epochs} --schedule alternating --resume".split()
    command = [sys.executable, "-m", "keras_frcnn", "train", data, "--out", out, *options]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def finish(process: subprocess.Popen) -> None:
    errors = process.communicate()[1]
    if process.returncode:
        sys.exit(f"The run failed:\n{errors}")


def wait_for(happened: Callable[[], bool], process: subprocess.Popen) -> None:
    while not happened():
        if process.poll() is not None:
            finish(process)
            sys.exit("The run ended too early.")
        time.sleep(0.002)


def wait_for_checkpoint(out: Path, process: subprocess.Popen) -> None:
    checkpoint, began = RunFolder(out).checkpoint, time.time()
    wait_for(lambda: checkpoint.exists() and checkpoint.stat().st_mtime > began, process)


def kill_repeatedly(data: Path, out: Path, epochs: int, kills: int) -> None:
    rng, during_saves = random.Random(0), 0

    def is_saving() -> bool:
        return any(out.glob(f"{PARTIAL_PREFIX}*"))

    for kill in range(kills):
        process = start(data, out, epochs)
        wait_for_checkpoint(out, process)
        time.sleep(rng.uniform(0, 0.5))
        if kill % 2:
            wait_for(is_saving, process)
        process.kill()
        process.communicate()
        during_saves += is_saving()
    phases = {row["phase"] for row in RunFolder(out).read_state()[0].history}
    print(f"{kills} kills over {len(phases)} steps of the schedule, {during_saves} of them during a save.")


def fill_disk(data: Path, out: Path, epochs: int) -> None:
    process, filler = start(data, out, epochs), out.parent / "filler"
    wait_for_checkpoint(out, process)
    with contextlib.suppress(OSError), filler.open("wb", buffering=0) as file:
        while process.poll() is None:
            with contextlib.suppress(OSError):
                file.write(bytes(2**20))
    message = process.communicate()[1].splitlines()[-1]
    filler.unlink()
    print(f"On a full disk, status {process.returncode}: {message}")


def require_same(out: Path, unbroken: Path) -> None:
    with np.load(RunFolder(out).checkpoint) as ours, np.load(RunFolder(unbroken).checkpoint) as theirs:
        gap = max(np.abs(ours[name] - theirs[name]).max() for name in ours.files if name != "facts")
    print(f"Resumed to the end. The largest difference from an unbroken run's variables is {gap:g}.")
    if gap > 1e-6:
        sys.exit(1)


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--small-disk", type=Path, metavar="DIR")
    arguments = parser.parse_args()
    epochs = 4 * max(2, arguments.kills)
    with tempfile.TemporaryDirectory() as folder:
        data = write_shapes(Path(folder, "data"), train=18, test=1, size=64)
        unbroken, killed = Path(folder, "unbroken"), Path(folder, "killed")
        finish(start(data, unbroken, epochs))
        kill_repeatedly(data, killed, epochs, arguments.kills)
        finish(start(data, killed, epochs))
        require_same(killed, unbroken)
        if arguments.small_disk:
            with tempfile.TemporaryDirectory(dir=arguments.small_disk) as small:
                cramped = Path(small, "run")
                fill_disk(data, cramped, epochs)
                finish(start(data, cramped, epochs))
                require_same(cramped, unbroken)


if __name__ == "__main__":
    main()
