"""An image size on the command line."""

import argparse
import re


def parse_size(text: str) -> int | tuple[int, int]:
    """`320` as 320, and `320x416` as (320, 416)."""
    found = re.fullmatch(r"\s*([1-9]\d*)\s*(?:[xX×,]\s*([1-9]\d*)\s*)?", text)  # noqa: RUF001
    if not found:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 320 or 320x416 (height x width)")
    return (int(found[1]), int(found[2])) if found[2] else int(found[1])
