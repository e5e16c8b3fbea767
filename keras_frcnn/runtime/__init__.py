"""Runs an exported `.tflite` file with LiteRT, NumPy and Pillow alone."""

from keras_frcnn.runtime.lite_detector import LiteDetector

__all__ = ["LiteDetector"]
