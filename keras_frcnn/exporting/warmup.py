"""The requests that TF Serving runs before it lets a new version answer."""

from collections.abc import Iterable
from pathlib import Path

import tensorflow as tf


def write_warmup(path: Path, requests: Iterable[tuple[str, str, tf.Tensor]]) -> None:
    """Writes a `PredictionLog` for each (signature, input name, batch).

    Six nested fields do not earn a dependency on `tensorflow-serving-api`; the tests parse them with it.
    """
    with tf.io.TFRecordWriter(str(path)) as writer:
        for signature, name, batch in requests:
            model_spec = _field(3, signature.encode())
            tensor = tf.make_tensor_proto(batch.numpy()).SerializeToString()
            named_input = _field(1, name.encode()) + _field(2, tensor)
            predict_request = _field(1, model_spec) + _field(2, named_input)
            writer.write(_field(6, _field(1, predict_request)))


def _field(number: int, content: bytes) -> bytes:
    """A protocol buffer field that holds text or a message: its number, its length in base 128, itself."""
    head, length = [number << 3 | 2], len(content)
    while length > 127:
        length, digit = divmod(length, 128)
        head.append(digit | 128)
    return bytes([*head, length]) + content
