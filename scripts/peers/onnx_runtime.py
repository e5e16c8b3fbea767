"""ONNX Runtime with all its optimizations, on the benchmark's threads."""

from pathlib import Path

import onnxruntime
from measuring import THREADS


def open_session(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = THREADS, 3
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
