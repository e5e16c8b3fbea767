"""`RoIPooling` and `RoIAlign` against torchvision.ops: 300 boxes on a 38x50x512 map."""

import numpy as np
from measuring import alone, median_ms

from speed.job import Job, show, show_ratio

_STRIDE, _CALLS = 16, 12


def compare(job: Job) -> None:
    ours, theirs = alone(_time_ours), alone(_time_theirs)
    for name in ours:
        peer = theirs[name.split()[0]]
        show(name, {"ms": ours[name], "torchvision_ms": peer})
        show_ratio(name, peer / ours[name])


def _inputs() -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    corners = np.sort(rng.uniform(0, 1, (1, 300, 2, 2)), axis=2) * (800, 600)
    return rng.normal(size=(1, 38, 50, 512)).astype(np.float32), corners.reshape(1, 300, 4).astype(np.float32)


def _time_ours() -> dict[str, float]:
    import tensorflow as tf

    from keras_frcnn.layers import RoIAlign, RoIPooling

    features, boxes = map(tf.constant, _inputs())
    calls = {}
    for layer in (RoIPooling(7, _STRIDE), RoIAlign(7, _STRIDE, samples=2)):
        calls[type(layer).__name__] = layer
        calls[f"{type(layer).__name__} in a tf.function"] = tf.function(layer, autograph=False)
    return {
        name: median_ms(lambda call: call(features, boxes), [call] * _CALLS) for name, call in calls.items()
    }


def _time_theirs() -> dict[str, float]:
    import torch
    from torchvision import ops

    features, boxes = map(torch.tensor, _inputs())
    features, boxes = features.permute(0, 3, 1, 2).contiguous(), list(boxes)
    calls = {
        "RoIPooling": lambda _: ops.roi_pool(features, boxes, 7, 1 / _STRIDE),
        "RoIAlign": lambda _: ops.roi_align(features, boxes, 7, 1 / _STRIDE, 2, aligned=True),
    }
    return {name: median_ms(call, range(_CALLS)) for name, call in calls.items()}
