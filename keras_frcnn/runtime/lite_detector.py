"""A `.tflite` file as a detector."""

import os
import zipfile
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from keras_frcnn.errors import InputError
from keras_frcnn.runtime.contract import (
    CHECKSUM_FILE,
    DESCRIPTION_FILE,
    ExportDescription,
    graph_checksum,
)
from keras_frcnn.runtime.fixed_size import FixedSizeDetector, default_threads


class LiteDetector(FixedSizeDetector):
    """Runs a file that `export` wrote. Threads may share one; their images then take turns.

        detector = LiteDetector("cells.tflite")
        for detection in detector.detect("smear.jpg"):
            print(detection.label, detection.score, detection.box)

    Args:
        path: The `.tflite` file.
        threads: How many cores run the network. By default all, up to four.
    """

    def __init__(self, path: str | Path, threads: int | None = None) -> None:
        description = _read_description(path)
        try:
            self._interpreter = Interpreter(os.fspath(path), num_threads=threads or default_threads())
            self._interpreter.allocate_tensors()
        except (ValueError, RuntimeError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"{path} is damaged, or too new for this LiteRT: {cause}") from None
        floor = description.score_floor
        (pixels,) = self._interpreter.get_input_details()
        super().__init__(description, _floor_of_format_1(path) if floor is None else floor, pixels["shape"])
        self._input = pixels["index"]
        self._outputs = [output["index"] for output in self._interpreter.get_output_details()]

    def _invoke(self, batch: np.ndarray) -> list[np.ndarray]:
        self._interpreter.set_tensor(self._input, batch)
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(output) for output in self._outputs]


def _read_description(path: str | Path) -> ExportDescription:
    if not Path(path).is_file():
        raise InputError(f"{path}: no such model file")
    try:
        with zipfile.ZipFile(path) as packed:  # TFLite's metadata files are a zip archive after the graph.
            text, entries = packed.read(DESCRIPTION_FILE), packed.infolist()
            checksum = packed.read(CHECKSUM_FILE) if CHECKSUM_FILE in packed.namelist() else None
    except zipfile.BadZipFile, KeyError, ValueError, EOFError, RuntimeError:
        raise InputError(f"{path} is not a whole .tflite file from `keras-frcnn export`") from None
    # LiteRT would run damaged weights without a word, and may crash on a damaged graph.
    if checksum is not None:
        with Path(path).open("rb") as file:
            if checksum != graph_checksum(file.read(max(0, min(entry.header_offset for entry in entries)))):
                raise InputError(f"{path} is damaged: its graph is not the one that was exported")
    return ExportDescription.from_json(text, path)


def _floor_of_format_1(path: str | Path) -> float:
    """Those files hold it as the constant of their last `>`, where their exporter put it."""
    model = schema.ModelT.InitFromPackedBuf(Path(path).read_bytes())
    (graph,), kinds = model.subgraphs, [code.builtinCode for code in model.operatorCodes]
    *_, last = (each for each in graph.operators if kinds[each.opcodeIndex] == schema.BuiltinOperator.GREATER)
    return model.buffers[graph.tensors[last.inputs[1]].buffer].data.view(np.float32).item()
