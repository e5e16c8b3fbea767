"""Reads checkpoints in the format from before PyTorch 1.6, which PyTorch opens only by running their code.

Such a file is five pickles, the fourth of them the content and the fifth the order of its storages.
Then come the storages, each after its length.
"""

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

_DTYPES = {
    "FloatStorage": "<f4",
    "HalfStorage": "<f2",
    "DoubleStorage": "<f8",
    "LongStorage": "<i8",
    "IntStorage": "<i4",
    "ShortStorage": "<i2",
    "CharStorage": "i1",
    "ByteStorage": "u1",
    "BoolStorage": "?",
}


class Inert:
    """Stands in for each class or function that a checkpoint names, such as that of its training options."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


class _Tensor(NamedTuple):
    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Unpickler(pickle.Unpickler):
    """Makes plain data only. A pickle could corrupt an array that it got hold of, so those come later."""

    def __init__(self, file: BinaryIO, dtypes: dict[str, str]) -> None:
        super().__init__(file, encoding="latin1")
        self.dtypes = dtypes

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name in _DTYPES:
            return _DTYPES[name]
        if name == "_rebuild_tensor_v2":
            return lambda *arguments: _Tensor(*arguments[:4])
        if name == "_rebuild_parameter":
            return lambda tensor, *_: tensor
        return OrderedDict if name == "OrderedDict" else Inert

    def persistent_load(self, reference: Any) -> str:
        _, dtype, key, *_ = reference
        if dtype not in _DTYPES.values():
            raise pickle.UnpicklingError("A storage has an unknown type")
        self.dtypes[key] = dtype
        return key


def read_old_checkpoint(path: Path) -> Any:
    """Its content, with the tensors in its dicts as float32 arrays."""
    dtypes: dict[str, str] = {}
    with path.open("rb") as file:
        *_, content, order = (_Unpickler(file, dtypes).load() for _ in range(5))
        storages = {
            key: np.fromfile(file, dtypes[key], int.from_bytes(file.read(8), "little")).astype(np.float32)
            for key in order
        }
    return _with_arrays(content, storages)


def _with_arrays(content: Any, storages: dict[str, np.ndarray]) -> Any:
    if isinstance(content, dict):
        return {key: _with_arrays(value, storages) for key, value in content.items()}
    if not isinstance(content, _Tensor):
        return content
    steps = (stride * np.arange(size) for size, stride in zip(content.shape, content.strides, strict=True))
    # Indexing checks the bounds, which a view with the file's own strides would not.
    return np.asarray(storages[content.storage][sum(np.ix_(*steps), content.offset)])
