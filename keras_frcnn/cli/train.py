"""`keras-frcnn train`: from labelled photos to a model."""

import argparse
import contextlib
import dataclasses
import itertools
from collections.abc import Iterator
from pathlib import Path

from keras_frcnn.cli.data_options import add_data_arguments
from keras_frcnn.cli.sizes import parse_size
from keras_frcnn.presets import DEFAULT_MINUTES, PRESETS
from keras_frcnn.training.settings import PRECISIONS, SCHEDULES, RunSettings

_DEFAULT_OUT = Path("runs/train")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_arguments(parser)
    add = parser.add_argument
    add("--out", metavar="DIR", help=f"the run's folder (default: {_DEFAULT_OUT}, numbered if that is taken)")
    add("--val", metavar="DATA", help="validation data (default: DATA's own, or a small hold-out)")
    add(
        "--model",
        metavar="M",
        help="mobile (default), large, resnet50, resnet50_fpn, vgg16, zf, a zoo name or a .keras file",
    )
    add(
        "--weights",
        metavar="W",
        help="a zoo name, imagenet, random or a .safetensors file (default: the model's usual start)",
    )
    add(
        "--minutes",
        type=float,
        metavar="N",
        help=f"the run's length (default: {DEFAULT_MINUTES:g}; {PRESETS['large'].minutes:g} for large)",
    )
    add("--epochs", type=int, metavar="N", help="passes over the data, in place of --minutes")
    add("--schedule", choices=SCHEDULES, help="default: alternating for vgg16 and zf, else joint")
    add("--seed", type=int, metavar="N", help="default: 0")
    add("--image-size", type=parse_size, metavar="HxW", help="default: from the labels")
    add("--batch-size", type=int, metavar="N", help="images a step, over all devices")
    add("--learning-rate", type=float, metavar="R", help="the highest rate of the schedule")
    add(
        "--flip",
        action=argparse.BooleanOptionalAction,
        help="mirror photos (default: yes, unless that turns one class into another)",
    )
    add("--stored-views", type=int, metavar="N", help="freeze the trunk, and train on its stored features")
    add("--teacher", metavar="MODEL", help="a trained model, in any form, to learn from as well")
    add("--unlabelled", metavar="DIR", help="more photos, for the teacher to label")
    add("--precision", choices=PRECISIONS, help="default: what suits the device")
    earlier = parser.add_mutually_exclusive_group()
    earlier.add_argument("--resume", action="store_true", help="go on from the checkpoint in DIR")
    earlier.add_argument("--overwrite", action="store_true", help="replace the run in DIR")


def run(arguments: argparse.Namespace) -> None:
    given = {field.name: getattr(arguments, field.name) for field in dataclasses.fields(RunSettings)}
    options = {name: value for name, value in given.items() if value is not None}
    RunSettings(**options)  # A mistake shows before TensorFlow's slow import.

    from keras_frcnn.training.run import train

    others = "val", "images", "teacher", "unlabelled", "resume", "overwrite"
    how = {name: getattr(arguments, name) for name in others}
    out = arguments.out
    if arguments.resume and not out:
        checkpoints = _DEFAULT_OUT.parent.glob(f"{_DEFAULT_OUT.name}*/checkpoint.npz")
        latest = max(checkpoints, key=lambda path: path.stat().st_mtime, default=None)
        out = latest and latest.parent
    with contextlib.nullcontext(out) if out else _new_folder() as folder:
        print(train(arguments.data, folder, **how, **options))


@contextlib.contextmanager
def _new_folder() -> Iterator[Path]:
    """Made at once, so that two runs that start together get a folder each. It goes if it stays empty."""
    _DEFAULT_OUT.parent.mkdir(exist_ok=True)
    for number in itertools.count(1):
        folder = Path(f"{_DEFAULT_OUT}-{number}") if number > 1 else _DEFAULT_OUT
        with contextlib.suppress(FileExistsError):
            folder.mkdir()
            break
    try:
        yield folder
    finally:
        with contextlib.suppress(OSError):
            folder.rmdir()
            folder.parent.rmdir()
