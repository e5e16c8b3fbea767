"""How a model is trained, as one value. `PAPER` and `FAST` are two such values."""

from keras_frcnn.data.augmentation import Augmentation, Example, Reframing, tinted
from keras_frcnn.recipes.muon import Muon
from keras_frcnn.recipes.optimizers import CaffeSGD, FusedAdam
from keras_frcnn.recipes.recipe import FAST, PAPER, RECIPES, Recipe
from keras_frcnn.recipes.schedules import step_down, warm_cosine

__all__ = [
    "FAST",
    "PAPER",
    "RECIPES",
    "Augmentation",
    "CaffeSGD",
    "Example",
    "FusedAdam",
    "Muon",
    "Recipe",
    "Reframing",
    "step_down",
    "tinted",
    "warm_cosine",
]
