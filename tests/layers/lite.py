"""Runs a function as a TFLite file of built-in ops."""

import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter


def as_lite(function, *examples):
    """`function` for arrays shaped like `examples`. It returns a flat list of arrays."""
    specs = [tf.TensorSpec(example.shape, example.dtype) for example in examples]
    traced = tf.function(lambda *inputs: tuple(tf.nest.flatten(function(*inputs))), autograph=False)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced.get_concrete_function(*specs)])
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    content = converter.convert()
    assert schema.Model.GetRootAs(content).SubgraphsLength() == 1, "MediaPipe runs no loop or branch."
    interpreter = Interpreter(model_content=content)
    interpreter.allocate_tensors()

    def run(*inputs):
        for details, value in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(details["index"], value)
        interpreter.invoke()
        return [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]

    return run
