"""Tells a user whose run ended by the clock, while the model was still learning, how to go on."""

import os
import shlex
from pathlib import Path
from typing import Any

from keras_frcnn.data.source import DataSource
from keras_frcnn.files import unused_path
from keras_frcnn.training.run_folder import RunFolder, State

_AMPLE_EPOCHS = 100
_CLEAR_GAIN = 0.01  # Of validation AP, over the last third of the run.


def advice_on_going_on(state: State, folder: RunFolder, data: Any) -> str | None:
    """For a finished run. None where it was measured in epochs, or has levelled off."""
    scored = [row for row in state.history if "val_ap" in row]
    if (
        not (seconds := state.settings.seconds)
        or not scored
        or (epochs := scored[-1]["epoch"]) >= _AMPLE_EPOCHS
    ):
        return None
    early = [row["val_ap"] for row in scored if row["seconds"] <= state.seconds * 2 / 3]
    early = early or [row["val_ap"] for row in scored[:-1][:1]]  # Storing views may have taken that long.
    if early and max(row["val_ap"] for row in scored) - max(early) < _CLEAR_GAIN:
        return None
    settings = state.settings
    options = {
        "model": folder.model,
        "minutes": f"{3 * seconds / 60:g}",
        "out": unused_path(folder.path.absolute() if folder.path.name in ("", "..") else folder.path),
        # These keep the same photos out of training, and the same teacher.
        **{"split": settings.split, "seed": settings.seed, **state.places},
        "image-size": _size(settings.image_size),
    }
    ending = f"The clock ended this run in epoch {epochs}, while the model was still improving. To go on"
    if not isinstance(data, str | Path | DataSource) or not _is_typable(data):
        return f"{ending}, train it again for longer, with model={str(folder.model)!r}."
    if isinstance(data, DataSource):
        options |= {"columns": data.columns, "names": data.names}
    words = [word for name, value in options.items() if value for word in (f"--{name}", str(value))]
    return f"{ending}:\n  {shlex.join(['keras-frcnn', 'train', os.fspath(data), *words])}"


def _size(size: int | tuple[int, int] | None) -> Any:
    return "{}x{}".format(*size) if isinstance(size, tuple) else size


def _is_typable(data: Any) -> bool:
    """Python can give a `DataSource` lists, which no option takes."""
    given = (data.columns, data.names) if isinstance(data, DataSource) else ()
    return all(isinstance(each, str | Path | None) for each in given)
