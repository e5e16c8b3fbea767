"""`keras-frcnn train`: from labelled photos to a model."""

import argparse
import dataclasses
from pathlib import Path

from keras_frcnn.cli.data_options import add_data_arguments
from keras_frcnn.cli.sizes import parse_size
from keras_frcnn.files import unused_path
from keras_frcnn.training.settings import DEFAULT_MINUTES, PRECISIONS, SCHEDULES, Settings

_DEFAULT_OUT = Path("runs/train")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_arguments(parser)
    add = parser.add_argument
    add("--out", metavar="DIR", help=f"the run's folder (default: {_DEFAULT_OUT}, numbered if that is taken)")
    add("--val", metavar="DATA", help="validation data (default: DATA's own, or a small hold-out)")
    add(
        "--model",
        metavar="M",
        help="mobile (default), resnet50, resnet50_fpn, vgg16, zf, a zoo name or a .keras file",
    )
    add(
        "--weights",
        metavar="W",
        help="mobile_voc (default for mobile), imagenet (for the others), random, or a .safetensors file",
    )
    add(
        "--minutes",
        type=float,
        metavar="N",
        help=f"time for the whole schedule (default: {DEFAULT_MINUTES:g})",
    )
    add("--epochs", type=int, metavar="N", help="passes over the data, in place of --minutes")
    add("--schedule", choices=SCHEDULES, help="default: alternating for vgg16 and zf, else joint")
    add("--seed", type=int, metavar="N", help="default: 0")
    add("--image-size", type=parse_size, metavar="HxW", help="default: from the labels")
    add("--batch-size", type=int, metavar="N", help="images a step, over all devices")
    add("--learning-rate", type=float, metavar="R", help="the highest rate of the schedule")
    add(
        "--no-flip", dest="flip", action="store_false", default=None, help="for classes that a mirror changes"
    )
    add("--precision", choices=PRECISIONS, help="default: float32")
    earlier = parser.add_mutually_exclusive_group()
    earlier.add_argument("--resume", action="store_true", help="go on from the checkpoint in DIR")
    earlier.add_argument("--overwrite", action="store_true", help="replace the run in DIR")


def run(arguments: argparse.Namespace) -> None:
    given = {field.name: getattr(arguments, field.name) for field in dataclasses.fields(Settings)}
    options = {name: value for name, value in given.items() if value is not None}
    Settings(**options)  # A mistake shows before TensorFlow's slow import.

    from keras_frcnn.training.run import train

    out = arguments.out or unused_path(_DEFAULT_OUT)
    if arguments.resume and not arguments.out:
        checkpoints = _DEFAULT_OUT.parent.glob(f"{_DEFAULT_OUT.name}*/checkpoint.npz")
        out = max(checkpoints, key=lambda path: path.stat().st_mtime, default=out / "none").parent
    how = {name: getattr(arguments, name) for name in ("val", "images", "resume", "overwrite")}
    print(train(arguments.data, out, **how, **options))
