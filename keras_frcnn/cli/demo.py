"""`keras-frcnn demo`: the whole job on generated data, with no download."""

import argparse
import shlex
import sys
from pathlib import Path

from keras_frcnn.errors import InputError
from keras_frcnn.files import unused_path

_DEFAULT_OUT = Path("frcnn-demo")
_OUTPUTS = "data", "pictures", "serving", "model.tflite", "model.keras"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", metavar="DIR", type=Path, help=f"where everything goes (default: {_DEFAULT_OUT})"
    )
    parser.add_argument(
        "--minutes", type=float, default=0.75, metavar="N", help="training time (default: 0.75)"
    )


def run(arguments: argparse.Namespace) -> int:
    from keras_frcnn.cli.main import main
    from keras_frcnn.data.synthetic import write_shapes

    out = arguments.out or unused_path(_DEFAULT_OUT)
    if taken := [name for name in _OUTPUTS if (out / name).exists()]:
        raise InputError(f"{out} already holds {taken[0]}. Give another --out.")
    data, pictures, serving, lite, model = (out / name for name in _OUTPUTS)
    write_shapes(data)
    photos = sorted((data / "JPEGImages").glob("test_*.jpg"))[:3]
    commands = (
        [
            "train",
            data,
            "--out",
            out,
            "--weights",
            "random",
            "--image-size",
            128,
            "--minutes",
            arguments.minutes,
        ],
        ["evaluate", model, data, "--out", out],
        ["export", model, lite],
        ["export", model, serving],
        ["detect", lite, *photos, "--out", pictures],
    )
    for command in commands:
        words = list(map(str, command))
        print("\n$ keras-frcnn", shlex.join(words), file=sys.stderr)
        if status := main(words):
            return status
    print(f"\nThe model, its report, its exports and the drawn pictures are in {out}")
    return 0
