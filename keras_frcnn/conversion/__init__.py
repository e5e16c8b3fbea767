"""torchvision's ResNet-50-FPN detectors as models of this package."""

from keras_frcnn.conversion.convert import from_torchvision

__all__ = ["from_torchvision"]
