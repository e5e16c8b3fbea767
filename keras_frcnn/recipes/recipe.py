"""The recipe, and the two that the presets use."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import keras

from keras_frcnn.data.augmentation import Augmentation
from keras_frcnn.objectives import Matcher, Objective, fast_objective, paper_objective
from keras_frcnn.recipes.muon import Muon
from keras_frcnn.recipes.optimizers import CaffeSGD
from keras_frcnn.recipes.schedules import step_down, warm_cosine

_HALF_OVERLAP = Matcher(positive=0.5, negative=0.5)


@dataclass(frozen=True)
class Recipe:
    """Everything about how a model learns. Make your own from one of ours, and give it to `compile`.

    >>> import dataclasses
    >>> steady = dataclasses.replace(FAST, schedule=lambda step, progress: 1.0)

    Args:
        objective: From the network's `Outputs` and the `Targets` to a dict of losses, which are summed.
        augmentation: How training photos are varied.
        optimizer: From the peak learning rate to a new Keras optimizer.
        schedule: From the steps taken and the share of the run that is done, to a share of the peak rate.
        region_matcher: Decides which proposals are objects for the detector.
        averages_weights: Whether `train` validates and saves a running average of the weights.
        threshold_range: `train` sets the display threshold to that of the best F1, within these limits.
            With None it keeps the model's own.
        rpn_deviation: That of a new RPN's hidden weights. With None they start as He et al. advise.
        object_prior: How sure of an object a new RPN is at every anchor.
    """

    objective: Objective
    augmentation: Augmentation
    optimizer: Callable[[float], keras.Optimizer]
    schedule: Callable[[int, float], float]
    region_matcher: Matcher = _HALF_OVERLAP
    averages_weights: bool = False
    threshold_range: tuple[float, float] | None = None
    rpn_deviation: float | None = None
    object_prior: float = 0.5


PAPER = Recipe(
    paper_objective,
    Augmentation(reframe=None, steps=()),
    functools.partial(CaffeSGD, momentum=0.9, weight_decay=0.0005),
    step_down,
    rpn_deviation=0.01,
)
"""The recipe of Ren et al.: sampled anchors, smooth L1, SGD, and mirrors as the only augmentation."""

FAST = Recipe(
    fast_objective,
    Augmentation(),
    functools.partial(Muon, beta_2=0.99),
    warm_cosine,
    averages_weights=True,
    threshold_range=(0.25, 0.6),  # A small validation set can put the best F1 anywhere.
    object_prior=0.01,  # Every anchor teaches, so at 0.5 the background would swamp the loss.
)
"""The default recipe, for short runs: every anchor teaches, GIoU, Muon, and mosaics."""

RECIPES = {"fast": FAST, "paper": PAPER}
"""The recipes that `TrainingConfig.recipe` can name."""
