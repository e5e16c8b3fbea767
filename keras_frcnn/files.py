"""Files and folders that appear whole or not at all."""

import contextlib
import itertools
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

PARTIAL_PREFIX = ".partial-"


@contextlib.contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """Yields a path to write a file or folder at, which takes the place of `path` if the block succeeds."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=PARTIAL_PREFIX) as folder:
        partial = Path(folder) / path.name
        yield partial
        if partial.is_file():
            # Without this a power cut can leave the new name pointing at no data.
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
        partial.replace(path)


def unused_path(path: Path) -> Path:
    """`path`, or if that exists the first of `path-2`, `path-3`, ... that does not."""
    numbered = (path.with_name(f"{path.name}-{number}") for number in itertools.count(2))
    return next(candidate for candidate in itertools.chain([path], numbered) if not candidate.exists())
