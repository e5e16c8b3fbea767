"""The parts of Faster R-CNN as Keras layers: batched, serializable, and made of TFLite's built-in ops."""

from keras_frcnn.layers.anchor_generator import AnchorGenerator
from keras_frcnn.layers.bbox_deltas import BBoxDeltas
from keras_frcnn.layers.per_class_nms import PerClassNMS
from keras_frcnn.layers.proposal_layer import ProposalLayer
from keras_frcnn.layers.roi_align import RoIAlign
from keras_frcnn.layers.roi_pooling import RoIPooling
from keras_frcnn.layers.row_sums import tensorflow_only

__all__ = [
    "AnchorGenerator",
    "BBoxDeltas",
    "PerClassNMS",
    "ProposalLayer",
    "RoIAlign",
    "RoIPooling",
    "tensorflow_only",
]
