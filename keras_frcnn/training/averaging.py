"""A running average of the weights, which is what `train` validates and saves."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

_EVERY = 8  # Steps. Neighbouring ones hardly differ, and each update reads every weight.
_SPAN = 0.05  # Of the steps so far, so that short and long runs both forget their start.


class WeightAverage:
    """Smooths out the noise of single steps, which is largest while the learning rate is high."""

    def __init__(self, weights: Sequence[Any]) -> None:
        self._weights = list(weights)
        self.values: list[np.ndarray] = []  # Empty until there are enough steps to average.

    def update(self, step: int) -> None:
        """To be called after every step, with the number of steps taken."""
        if step % _EVERY == 0 and step * _SPAN >= _EVERY:
            latest = self._read()
            for average, weight in zip(self.values, latest, strict=False):
                weight += np.float32(1 - _EVERY / (step * _SPAN)) * (average - weight)
            self.values = latest

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        """Gives the model the average, and then its own weights back."""
        own = self._read() if self.values else []
        self._write(self.values)
        try:
            yield
        finally:
            self._write(own)

    def _read(self) -> list[np.ndarray]:
        return [np.array(weight.numpy()) for weight in self._weights]

    def _write(self, values: list[np.ndarray]) -> None:
        for weight, value in zip(self._weights, values, strict=False):
            weight.assign(value)
