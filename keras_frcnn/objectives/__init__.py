"""What a detector is taught: matching, sampling, and the losses. Each piece works on its own."""

from keras_frcnn.objectives.losses import (
    dense_rpn_losses,
    giou_loss,
    paper_detector_losses,
    quality_detector_losses,
    sampled_rpn_losses,
    smooth_l1,
)
from keras_frcnn.objectives.matching import Matcher, Matches
from keras_frcnn.objectives.objective import (
    DetectorOutputs,
    Objective,
    Outputs,
    RpnOutputs,
    fast_objective,
    paper_objective,
)
from keras_frcnn.objectives.sampling import Regions, Sample, sample, sample_regions
from keras_frcnn.objectives.targets import Targets

__all__ = [
    "DetectorOutputs",
    "Matcher",
    "Matches",
    "Objective",
    "Outputs",
    "Regions",
    "RpnOutputs",
    "Sample",
    "Targets",
    "dense_rpn_losses",
    "fast_objective",
    "giou_loss",
    "paper_detector_losses",
    "paper_objective",
    "quality_detector_losses",
    "sample",
    "sample_regions",
    "sampled_rpn_losses",
    "smooth_l1",
]
