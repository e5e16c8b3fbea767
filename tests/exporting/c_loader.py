"""Runs a SavedModel as TF Serving does, through TensorFlow's C library, with no Python side of TensorFlow.

    python c_loader.py VERSION_FOLDER INPUT_TENSOR OUTPUT_TENSOR,OUTPUT_TENSOR IMAGE...

Prints the float32 outputs, flattened, as JSON.
"""

import ctypes
import importlib.util
import json
import sys
from ctypes import POINTER, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

_STRING, _STRING_SIZE = 7, 24  # TF_STRING, and sizeof(TF_TString).


class Output(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


def main(folder, input_name, output_names, *images):
    home = Path(importlib.util.find_spec("tensorflow").origin).parent
    library = ctypes.CDLL(str(next(home.glob("libtensorflow_cc.*2*"))))

    def call(name, *arguments, returns=c_void_p):
        function = getattr(library, f"TF_{name}")
        function.restype = returns
        result = function(*arguments)
        return c_void_p(result) if returns is c_void_p else result

    def check():
        if call("GetCode", status, returns=c_int):
            sys.exit(call("Message", status, returns=c_char_p).decode())

    def find(names):
        parts = [name.split(":") for name in names]
        return (Output * len(parts))(
            *(Output(call("GraphOperationByName", graph, name.encode()), int(at)) for name, at in parts)
        )

    status, graph, options = call("NewStatus"), call("NewGraph"), call("NewSessionOptions")
    tags = (c_char_p * 1)(b"serve")
    session = call("LoadSessionFromSavedModel", options, None, folder.encode(), tags, 1, graph, None, status)
    check()

    batch = call(
        "AllocateTensor", _STRING, (c_int64 * 1)(len(images)), 1, c_size_t(_STRING_SIZE * len(images))
    )
    for index, image in enumerate(images):
        content, slot = (
            Path(image).read_bytes(),
            c_void_p(call("TensorData", batch).value + _STRING_SIZE * index),
        )
        call("StringInit", slot)
        call("StringCopy", slot, content, c_size_t(len(content)))

    wanted = find(output_names.split(","))
    results = (c_void_p * len(wanted))()
    feeds = find([input_name]), (c_void_p * 1)(batch), 1
    call("SessionRun", session, None, *feeds, wanted, results, len(wanted), None, 0, None, status)
    check()
    values = [
        call("TensorData", tensor, returns=POINTER(c_float))[
            : call("TensorElementCount", tensor, returns=c_int64)
        ]
        for tensor in map(c_void_p, results)
    ]
    assert not {"tensorflow", "keras", "keras_frcnn"} & set(sys.modules)
    print(json.dumps(values))


if __name__ == "__main__":
    main(*sys.argv[1:])
